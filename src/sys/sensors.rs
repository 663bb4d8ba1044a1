//! Reads the sensors and error counters of this host's devices. Nothing here is called during a timed sample.

mod amdgpu;
mod counters;
mod gpu_metrics;
mod nvml;

use std::collections::{BTreeMap, HashMap};

use self::gpu_metrics::ThrottleState;
use self::nvml::NvidiaSensors;
use super::kfd::KfdNode;
use super::{pci, sysfs};
use crate::model::location::{Device, DeviceKind};
use crate::model::machine::{Gpu, Machine};
use crate::model::telemetry::{Counts, Gauges, Reading};

/// A worker's view of its own host. It remembers what one attempt's readings are compared with.
#[derive(Default)]
pub struct Sensors {
    nvidia: NvidiaSensors,
    /// For each device that was met, how it had throttled when its last attempt began.
    met: HashMap<Device, Option<ThrottleState>>,
    readings: BTreeMap<Device, Reading>,
}

/// The kernel does not say which NUMA node a memory controller serves, so the first node stands for all host memory.
fn watched(device: Device) -> Option<Device> {
    match device.kind {
        DeviceKind::NumaNode => Some(Device { index: 0, ..device }),
        DeviceKind::Gpu | DeviceKind::Nic => Some(device),
        DeviceKind::Storage => None,
    }
}

fn cpu_celsius() -> Option<f32> {
    let monitors = sysfs::entries(sysfs::path("class/hwmon")).into_iter().map(|(_, folder)| folder);
    let of_cpus =
        monitors.filter(|monitor| matches!(sysfs::text(monitor.join("name")).as_deref(), Some("k10temp" | "coretemp")));
    of_cpus.filter_map(|folder| amdgpu::celsius(&folder.join("temp1_input"))).reduce(f32::max)
}

impl Sensors {
    pub fn before_attempt(&mut self, devices: impl Iterator<Item = Device>, machine: &Machine) {
        self.readings = devices.filter_map(watched).map(|device| (device, Reading::default())).collect();
        for device in self.readings.keys().copied().collect::<Vec<_>>() {
            let address = machine.gpu(device).and_then(|gpu| gpu.pci.as_deref());
            let throttle_state = address.and_then(|address| amdgpu::throttle_state(&pci::folder(address)));
            if self.met.insert(device, throttle_state).is_none() {
                let counted_before = self.counters(device, machine);
                self.readings.insert(device, Reading { counted_before, ..Reading::default() });
            }
        }
    }

    /// Clocks fall as soon as a GPU is idle, so this cannot wait until the data is verified.
    pub fn after_last_sample(&mut self, machine: &Machine) {
        let mut readings = std::mem::take(&mut self.readings);
        readings.iter_mut().for_each(|(device, reading)| reading.gauges = self.gauges(*device, machine));
        self.readings = readings;
    }

    pub fn after_attempt(&mut self, machine: &Machine) -> BTreeMap<Device, Reading> {
        let mut readings = std::mem::take(&mut self.readings);
        readings.iter_mut().for_each(|(device, reading)| reading.counted_after = self.counters(*device, machine));
        readings
    }

    /// How many processes use a GPU, this one included if it does.
    pub fn processes(&self, gpu: &Gpu) -> Option<usize> {
        let address = gpu.pci.as_deref()?;
        if gpu.is_nvidia() { self.nvidia.processes(address) } else { KfdNode::at(address)?.processes() }
    }

    fn gauges(&self, device: Device, machine: &Machine) -> Gauges {
        if device.kind == DeviceKind::NumaNode {
            return Gauges { celsius: cpu_celsius(), ..Gauges::default() };
        }
        let Some(address) = machine.pci_address(device) else { return Gauges::default() };
        let folder = pci::folder(address);
        let gauges = match machine.gpu(device) {
            Some(gpu) if gpu.is_nvidia() => self.nvidia.gauges(address),
            Some(_) => amdgpu::gauges(&folder, self.met.get(&device).copied().flatten()),
            None => Gauges::default(),
        };
        Gauges { pcie: pci::trained_link(&folder), ..gauges }
    }

    fn counters(&self, device: Device, machine: &Machine) -> Counts {
        let address = machine.pci_address(device);
        let mut counts = match (machine.gpu(device).zip(address), machine.nic(device)) {
            (Some((gpu, address)), _) if gpu.is_nvidia() => self.nvidia.counters(address),
            (Some((_, address)), _) => amdgpu::counters(&pci::folder(address)),
            (_, Some(nic)) => counters::of_ports(&sysfs::path("class/infiniband").join(&nic.name)),
            _ if device.kind == DeviceKind::NumaNode => counters::of_host_memory(),
            _ => Counts::new(),
        };
        // A NIC's own function counts, where a GPU's address may be that of a partition.
        let folder = |address: &str| match device.kind {
            DeviceKind::Nic => sysfs::path("bus/pci/devices").join(address),
            _ => pci::folder(address),
        };
        counts.extend(address.into_iter().flat_map(|address| counters::of_pcie_path(&folder(address))));
        counts
    }
}
