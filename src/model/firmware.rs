//! The names under which firmware and boot settings are recorded.

/// Names in `Software`. That of other firmware is its part with `FIRMWARE`, such as `sdma firmware`.
pub const BIOS: &str = "bios";
pub const VBIOS: &str = "vbios";
pub const KERNEL_COMMAND_LINE: &str = "kernel command line";
pub const FIRMWARE: &str = " firmware";

/// Whether a name in `Software` is that of firmware or of a boot setting. Every host has these, so an absent one
/// could not be read.
pub fn is_below_the_system(name: &str) -> bool {
    [BIOS, VBIOS, KERNEL_COMMAND_LINE].contains(&name) || name.ends_with(FIRMWARE)
}
