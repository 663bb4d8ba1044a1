//! What the PCI bus says of GPUs, whether or not a driver can use them.

use std::path::{Path, PathBuf};

use super::sysfs;
use crate::model::state::{Cap, GpuState, PcieLink, PciePath};

const AMD: u32 = 0x1002;
const NVIDIA: u32 = 0x10de;
const CLASS_DISPLAY: u32 = 0x03;
const CLASS_3D_CONTROLLER: u32 = 0x0302;
const CLASS_ACCELERATOR: u32 = 0x1200;
const LANES: std::ops::RangeInclusive<u32> = 1..=32;
/// The vendor of QEMU's own ports.
const RED_HAT: u32 = 0x1b36;
/// What a virtual machine's ports claim, whatever the real ones do: QEMU before 4.0, and since then.
const EMULATED_LINKS: [PcieLink; 2] = [PcieLink { gt_per_s: 2.5, lanes: 1 }, PcieLink { gt_per_s: 16.0, lanes: 32 }];

/// Function 0 of an address. A partition's number can stand in the function's place.
pub fn card(address: &str) -> String {
    format!("{}.0", address.split('.').next().unwrap_or(address).to_ascii_lowercase())
}

pub fn folder(address: &str) -> PathBuf {
    sysfs::path("bus/pci/devices").join(card(address))
}

pub fn numa_node(folder: &Path) -> Option<u32> {
    sysfs::value(folder.join("numa_node"))
}

/// Such as `1002:74a1`.
pub fn id(folder: &Path) -> Option<String> {
    Some(format_id(sysfs::hex(folder.join("vendor"))?, sysfs::hex(folder.join("device"))?))
}

pub fn format_id(vendor: u32, device: u32) -> String {
    format!("{vendor:04x}:{device:04x}")
}

/// The name of the driver that is bound to a device.
pub fn driver(address: &str) -> Option<String> {
    Some(folder(address).join("driver").read_link().ok()?.file_name()?.to_string_lossy().into_owned())
}

/// A laptop's second GPU is a 3D controller too, so the class alone does not tell.
fn is_data_centre_gpu(folder: &Path) -> Option<bool> {
    let [vendor, device, class] = ["vendor", "device", "class"].map(|file| sysfs::hex(folder.join(file)));
    let (device, class) = (device?, class? >> 8);
    Some(match vendor? {
        // MI300 and later are accelerators; MI50, MI100 and MI200 are display controllers.
        AMD => {
            class == CLASS_ACCELERATOR
                || (class >> 8 == CLASS_DISPLAY
                    && matches!(device, 0x66a1 | 0x7388..=0x738f | 0x7408..=0x7410 | 0x74a0..=0x74bf | 0x75a0..=0x75bf))
        }
        // V100, T4, A100 and A30, A40 and A10, Hopper, L40 and L4, and Blackwell.
        NVIDIA => {
            class == CLASS_3D_CONTROLLER
                && matches!(device, 0x1db0..=0x1dff | 0x1eb8 | 0x20b0..=0x20ff | 0x2235..=0x2237 | 0x2300..=0x237f | 0x26b5..=0x26ba | 0x27b8 | 0x2900..=0x29ff | 0x3180..=0x31ff)
        }
        _ => false,
    })
}

/// The addresses of the data-centre GPUs on the bus. Virtual functions of a card that is itself here are left out.
pub fn data_centre_gpus() -> Vec<String> {
    let devices = sysfs::entries(sysfs::path("bus/pci/devices")).into_iter();
    let gpus =
        devices.filter(|(_, folder)| is_data_centre_gpu(folder) == Some(true) && !folder.join("physfn").exists());
    gpus.map(|(address, _)| address).collect()
}

/// `which` is `max` for what a port is capable of, and `current` for what it trained to.
fn link_of(port: &Path, which: &str) -> Option<PcieLink> {
    let gt_per_s = sysfs::value(port.join(format!("{which}_link_speed")))?;
    let lanes = sysfs::value(port.join(format!("{which}_link_width")))?;
    ((1.0..=256.0).contains(&gt_per_s) && LANES.contains(&lanes)).then_some(PcieLink { gt_per_s, lanes })
}

fn least(a: PcieLink, b: PcieLink) -> PcieLink {
    PcieLink { gt_per_s: a.gt_per_s.min(b.gt_per_s), lanes: a.lanes.min(b.lanes) }
}

/// A device or a bridge, and what it is capable of.
struct PciePort {
    folder: PathBuf,
    capable: PcieLink,
}

impl PciePort {
    fn vendor(&self) -> Option<u32> {
        sysfs::hex(self.folder.join("vendor"))
    }

    fn is_emulated(&self) -> bool {
        self.vendor() == Some(RED_HAT) || EMULATED_LINKS.contains(&self.capable)
    }
}

/// From a device to its root port. The two ends of each link are neighbours.
fn ports_above(folder: &Path) -> Vec<PciePort> {
    let device = folder.canonicalize().unwrap_or_default();
    device
        .ancestors()
        .filter_map(|folder| Some(PciePort { folder: folder.to_owned(), capable: link_of(folder, "max")? }))
        .collect()
}

/// The least speed and width that the real ports have trained to, and where the slowest link is.
fn trained(ports: &[PciePort]) -> Option<(PcieLink, String)> {
    let read = |port: &PciePort| {
        Some((link_of(&port.folder, "current")?, port.folder.file_name()?.to_string_lossy().into_owned()))
    };
    ports.iter().filter(|port| !port.is_emulated()).filter_map(read).reduce(|(near, near_name), (far, far_name)| {
        (least(near, far), if far.peak() < near.peak() { far_name } else { near_name })
    })
}

/// The narrowest link on the way to the root port, as it is trained now.
pub fn trained_link(folder: &Path) -> Option<PcieLink> {
    trained(&ports_above(folder)).map(|(link, _)| link)
}

/// What a card's way to the host is capable of, which is not what it trained to.
struct Capability {
    /// The least speed and width of the whole way.
    path: PcieLink,
    /// The card's lanes, if its slot is wired for fewer.
    unwired_lanes: Option<u32>,
    /// GB/s one way. It counts all the card's lanes, so a card in a narrow slot falls short of it. A slot of an older
    /// generation lowers it, and so does a narrow link above a switch: those are a host's design.
    peak: f64,
}

/// Unknown behind a virtual machine's port, which hides the real slot.
fn capability(ports: &[PciePort]) -> Option<Capability> {
    // AMD's cards have bridges of their own, behind which the GPU always shows 16 lanes. The root port of a Grace
    // module counts as such a bridge too.
    let vendor = ports.first()?.vendor();
    let on_card = 1 + ports[1..].iter().take_while(|port| vendor.is_some() && port.vendor() == vendor).count();
    let (to_slot, uplinks) = ports.split_at(ports.len().min(on_card + 1));
    let narrowest = |ports: &[PciePort]| ports.iter().map(|port| port.capable).reduce(least);
    let (lanes, in_slot) = (narrowest(&ports[..on_card])?.lanes, narrowest(to_slot)?);
    // A card's link under four lanes only configures a GPU whose data takes another way, as on Grace Hopper.
    if lanes < 4 || ports.iter().any(PciePort::is_emulated) {
        return None;
    }
    let uplinks = uplinks.chunks(2).filter_map(narrowest).map(PcieLink::peak);
    Some(Capability {
        path: narrowest(ports)?,
        unwired_lanes: (in_slot.lanes < lanes).then_some(lanes),
        peak: uplinks.fold(PcieLink { lanes, ..in_slot }.peak(), f64::min),
    })
}

/// GB/s one way between a card and the host.
pub fn link_peak(folder: &Path) -> Option<f64> {
    capability(&ports_above(folder)).map(|found| found.peak)
}

/// GB/s one way between two cards, whose data turns around in the nearest switch that they share.
pub fn peak_between(folders: [&Path; 2]) -> Option<f64> {
    let below_shared = |own: &Path, other: &Path| {
        let (mut ports, other) = (ports_above(own), other.canonicalize().ok()?);
        ports.retain(|port| !other.starts_with(&port.folder));
        capability(&ports).map(|found| found.peak)
    };
    Some(below_shared(folders[0], folders[1])?.min(below_shared(folders[1], folders[0])?))
}

/// What the kernel and AMD's driver show of a GPU's settings.
pub fn gpu_state(folder: &Path) -> GpuState {
    let word = |file: &str| {
        let is_word = |text: &String| {
            (1..=32).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        sysfs::text(folder.join(file)).filter(is_word)
    };
    let top_level = |file: &str| {
        let levels = sysfs::text(folder.join(file))?.to_ascii_lowercase();
        levels.split_whitespace().filter_map(|word| word.strip_suffix("mhz")?.parse().ok()).max()
    };
    let power_cap = sysfs::entries(folder.join("hwmon")).into_iter().find_map(|(_, monitor)| {
        let watts =
            |file| sysfs::value::<u64>(monitor.join(file)).and_then(|micro| (micro / 1_000_000).try_into().ok());
        Some(Cap { set: watts("power1_cap")?, default: watts("power1_cap_default")? })
    });
    let ports = ports_above(folder);
    let capability = capability(&ports);
    let links = trained(&ports).zip(capability.as_ref().map(|found| found.path));
    GpuState {
        pcie: links.map(|((trained, at), capable)| PciePath { trained, capable, at }),
        card_lanes: capability.and_then(|found| found.unwired_lanes),
        compute_partition: word("current_compute_partition"),
        memory_partition: word("current_memory_partition"),
        performance_level: word("power_dpm_force_performance_level"),
        core_mhz: top_level("pp_dpm_sclk"),
        memory_mhz: top_level("pp_dpm_mclk"),
        power_cap_watts: power_cap.filter(|cap| (1..cap.default).contains(&cap.set)),
        ..GpuState::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT_PORT: &str = "0000:00:01.1";
    const CARD: &str = "0000:00:01.1/0000:05:00.0";

    /// A healthy card behind its root port, and then these files.
    fn state(changes: &[(&str, &str, &[u8])]) -> GpuState {
        let tree = tempfile::tempdir().unwrap();
        let healthy = [ROOT_PORT, CARD].into_iter().flat_map(|port| {
            let speeds = ["max_link_speed", "current_link_speed"].map(|file| (port, file, &b"32.0 GT/s PCIe\n"[..]));
            speeds.into_iter().chain(["max_link_width", "current_link_width"].map(|file| (port, file, &b"16\n"[..])))
        });
        for (port, file, text) in healthy.chain(changes.iter().copied()) {
            let path = tree.path().join(port).join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        gpu_state(&tree.path().join(CARD))
    }

    fn path(changes: &[(&str, &str, &[u8])]) -> String {
        let PciePath { trained, capable, at } = state(changes).pcie.unwrap();
        format!("{trained} of {capable} at {at}")
    }

    #[test]
    fn the_slowest_link_on_the_way_to_the_root_counts() {
        assert_eq!(path(&[]), "32 GT/s x16 of 32 GT/s x16 at 0000:05:00.0");
        assert_eq!(
            path(&[(CARD, "current_link_speed", b"2.5 GT/s PCIe")]),
            "2.5 GT/s x16 of 32 GT/s x16 at 0000:05:00.0"
        );
        assert_eq!(path(&[(ROOT_PORT, "current_link_width", b"8")]), "32 GT/s x8 of 32 GT/s x16 at 0000:00:01.1");
        let older_slot = ["max_link_speed", "current_link_speed"].map(|file| (ROOT_PORT, file, &b"16.0 GT/s PCIe"[..]));
        assert_eq!(path(&older_slot), "16 GT/s x16 of 16 GT/s x16 at 0000:00:01.1");
    }

    #[test]
    fn the_settings_of_the_driver_are_read() {
        let found = state(&[
            (CARD, "current_compute_partition", b"CPX\n"),
            (CARD, "current_memory_partition", b"NPS4\n"),
            (CARD, "power_dpm_force_performance_level", b"perf_determinism\n"),
            (CARD, "pp_dpm_sclk", b"S: 95Mhz *\n0: 500Mhz \n1: 1900Mhz \n"),
            (CARD, "pp_dpm_mclk", b"0: 900Mhz *\n1: 1300MHz\n"),
            (CARD, "hwmon/hwmon3/power1_cap", b"400000000\n"),
            (CARD, "hwmon/hwmon3/power1_cap_default", b"750000000\n"),
        ]);
        let words = [found.compute_partition, found.memory_partition, found.performance_level];
        assert_eq!(words.map(Option::unwrap), ["CPX", "NPS4", "perf_determinism"]);
        assert_eq!((found.core_mhz, found.memory_mhz), (Some(1900), Some(1300)));
        assert_eq!(found.power_cap_watts, Some(Cap { set: 400, default: 750 }));
    }

    #[test]
    fn what_is_missing_or_malformed_is_not_a_fact() {
        assert_eq!(gpu_state(Path::new("/no/such/device")), GpuState::default());
        let files = [
            "current_link_speed",
            "current_link_width",
            "current_compute_partition",
            "power_dpm_force_performance_level",
            "pp_dpm_sclk",
            "hwmon/hwmon0/power1_cap",
        ];
        for garbage in
            [&b""[..], b"Unknown speed", b"-1", b"\xff\xfe", b"0 \x1b[31m", b"NaN GT/s", b"1e999 99999999999999Mhz"]
        {
            let broken = [ROOT_PORT, CARD].into_iter().flat_map(|port| files.map(|file| (port, file, garbage)));
            let changes: Vec<_> =
                broken.chain([(CARD, "hwmon/hwmon0/power1_cap_default", &b"750000000"[..])]).collect();
            assert_eq!(state(&changes), GpuState::default(), "{garbage:?}");
        }
    }
}
