//! Why a GPU that is on the PCI bus may not be on offer.

use std::path::Path;

use itertools::Itertools;
use rustix::io::Errno;

use crate::model::joined;
use crate::model::machine::Gpu;
use crate::sys::{kfd, pci, sysfs};

pub const VISIBILITY_VARIABLES: [&str; 3] = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];

/// `unusable` are the addresses of the cards on which the runtime offers nothing.
pub fn cause(usable: &[Gpu], unusable: &[String], runtime_error: Option<anyhow::Error>) -> String {
    let mut causes: Vec<String> = VISIBILITY_VARIABLES
        .iter()
        .filter_map(|name| Some(format!("{name}=\"{}\" is set", std::env::var(name).ok()?)))
        .collect();
    let is_usable = |address: &String| usable.iter().any(|gpu| gpu.pci.as_ref() == Some(address));
    let other_nodes = kfd::TOPOLOGY.gpus.iter().filter(|node| !is_usable(&node.address));
    let render_devices: Vec<String> = other_nodes.filter_map(|node| node.render_device()).collect();

    let amd_withholds = kfd::TOPOLOGY.has_unreadable_nodes || render_devices.iter().any(is_withheld);
    // NVIDIA's device files are made on first use, so they say nothing where no runtime works.
    if amd_withholds || (!usable.is_empty() && nvidia_withholds()) {
        let share = if usable.is_empty() { "none" } else { "only some" };
        causes.push(format!("this container or job was given {share} of the host's GPUs"));
    }
    let mut devices = ["/dev/kfd", "/dev/nvidiactl"].into_iter().chain(render_devices.iter().map(String::as_str));
    if let Some(device) = devices.find(|device| refusal(device) == Some(Errno::ACCESS)) {
        causes.push(format!("there is no permission to use {device}"));
    }
    let drivers = unusable.iter().filter_map(|address| pci::driver(address)).unique();
    let other_drivers = drivers.filter(|driver| !["amdgpu", "nvidia"].contains(&driver.as_str()));
    causes.extend(other_drivers.map(|driver| format!("the driver {driver} has taken a GPU")));
    causes.extend(runtime_error.map(|error| format!("{error:#}")));
    if causes.is_empty() { "the driver does not offer more; see `dmesg`".to_owned() } else { joined(causes, "; ") }
}

fn refusal(device: impl AsRef<Path>) -> Option<Errno> {
    use rustix::fs::Access;
    rustix::fs::access(device.as_ref(), Access::READ_OK | Access::WRITE_OK).err()
}

/// A container leaves the device file out, and a cgroup refuses it whatever its mode.
fn is_withheld(device: impl AsRef<Path>) -> bool {
    matches!(refusal(device), Some(Errno::NOENT | Errno::PERM))
}

/// Whether NVIDIA's driver has more cards than this process has device files.
fn nvidia_withholds() -> bool {
    let is_gpu_file = |name: &str| name.strip_prefix("nvidia").is_some_and(|number| number.parse::<u32>().is_ok());
    let given = sysfs::entries("/dev").into_iter().filter(|(name, path)| is_gpu_file(name) && !is_withheld(path));
    let driven = pci::data_centre_gpus().into_iter().filter(|card| pci::driver(card).as_deref() == Some("nvidia"));
    driven.count() > given.count()
}
