//! Pods: hosts whose GPUs share a fabric, and so can address each other's memory.

use nvml_wrapper::Nvml;

use super::{pci, sysfs};
use crate::model::machine::{Feature, Host};

const NVML_FABRIC_READY: u8 = 3;

/// Names the host's pod, which is that of its first GPU, or marks its GPUs as being in none.
pub fn describe(host: &mut Host, is_forced: bool) {
    let Some(gpu) = host.gpus.first() else { return };
    let of_gpu = if gpu.is_nvidia() { nvlink } else { ualink };
    host.pod = if is_forced { Some("forced".to_owned()) } else { gpu.pci.as_deref().and_then(of_gpu) };
    if host.pod.is_none() {
        host.gpus.iter_mut().for_each(|gpu| gpu.lacks.push(Feature::Fabric));
    }
}

fn ualink(address: &str) -> Option<String> {
    let read = |file| sysfs::text(pci::folder(address).join("ualink").join(file));
    let (physical, partition) = (read("ppod_id")?, read("vpod_id")?);
    matches!(read("accel_state")?.as_str(), "active" | "ready").then(|| format!("{physical}/{partition}"))
}

fn nvlink(address: &str) -> Option<String> {
    let nvml = Nvml::init().ok()?;
    // The wrapper has no method for this function.
    let (gpu, query) = (nvml.device_by_pci_bus_id(address).ok()?, nvml.lib().nvmlDeviceGetGpuFabricInfo.as_ref().ok()?);
    // SAFETY: the struct holds only numbers, so zeros are valid, and the handle is that of this open library.
    let info = unsafe {
        let mut info = std::mem::zeroed();
        (query(gpu.handle(), &mut info) == 0).then_some(info)?
    };
    // Switches within one host report a cluster of zero.
    let cluster = u128::from_be_bytes(info.clusterUuid);
    (info.state == NVML_FABRIC_READY && info.status == 0 && cluster != 0)
        .then(|| format!("{cluster:032x}/{}", info.cliqueId))
}
