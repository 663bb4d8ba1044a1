//! What the PCI bus says of GPUs, whether or not a driver can use them.

use std::path::{Path, PathBuf};

use super::sysfs;

const AMD: u32 = 0x1002;
const NVIDIA: u32 = 0x10de;
const CLASS_DISPLAY: u32 = 0x03;
const CLASS_3D_CONTROLLER: u32 = 0x0302;
const CLASS_ACCELERATOR: u32 = 0x1200;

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

/// GB/s one way of what the slot and the card are capable of, which is not what they trained to.
pub fn link_peak(address: &str) -> Option<f64> {
    let capability = |folder: &Path| {
        let (speed, lanes): (f64, f64) =
            (sysfs::value(folder.join("max_link_speed"))?, sysfs::value(folder.join("max_link_width"))?);
        Some((speed, lanes)).filter(|_| (1.0..=256.0).contains(&speed) && (1.0..=32.0).contains(&lanes))
    };
    let device = folder(address).canonicalize().ok()?;
    let (speed, lanes) = device.ancestors().filter_map(capability).reduce(|a, b| (a.0.min(b.0), a.1.min(b.1)))?;
    let payload_share = if speed < 8.0 { 8.0 / 10.0 } else { 128.0 / 130.0 };
    // A narrower link only configures a GPU whose data takes another way, as on a Grace Hopper module.
    (lanes >= 4.0).then_some(speed * lanes * payload_share / 8.0)
}
