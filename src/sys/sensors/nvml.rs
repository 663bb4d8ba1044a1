//! The sensors and counters of NVIDIA GPUs, through NVML.

use std::cell::OnceCell;

use itertools::Itertools;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, EccCounter, MemoryError, TemperatureSensor};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::{Device, Nvml};

use super::counters::known;
use crate::model::telemetry::{Counter, Counts, Gauges, Throttling};

/// Less than any CUDA context takes, and more than the driver keeps for those that are listed.
const LEAST_CONTEXT_BYTES: u64 = 200 << 20;

/// NVML is opened when the first NVIDIA GPU is met. Without it, everything is unknown.
#[derive(Default)]
pub struct NvidiaSensors(OnceCell<Option<Nvml>>);

fn throttling(reasons: ThrottleReasons) -> Throttling {
    if reasons.intersects(ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN) {
        Throttling::Heat
    } else if reasons.intersects(ThrottleReasons::SW_POWER_CAP | ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN) {
        Throttling::Power
    } else {
        Throttling::None
    }
}

impl NvidiaSensors {
    fn at(&self, address: &str) -> Option<Device<'_>> {
        self.0.get_or_init(|| Nvml::init().ok()).as_ref()?.device_by_pci_bus_id(address).ok()
    }

    pub fn gauges(&self, address: &str) -> Gauges {
        let Some(gpu) = self.at(address) else { return Gauges::default() };
        let [core_mhz, memory_mhz] =
            [Clock::SM, Clock::Memory].map(|clock| gpu.clock_info(clock).ok().map(|mhz| mhz as f32));
        Gauges {
            celsius: gpu.temperature(TemperatureSensor::Gpu).ok().map(|celsius| celsius as f32),
            watts: gpu.power_usage().ok().map(|milliwatts| (milliwatts as f32 / 1e3).round()),
            core_mhz,
            memory_mhz,
            throttling: gpu.current_throttle_reasons().ok().map(throttling),
            pcie: None,
        }
    }

    pub fn counters(&self, address: &str) -> Counts {
        let Some(gpu) = self.at(address) else { return Counts::new() };
        let ecc = |kind| gpu.total_ecc_errors(kind, EccCounter::Volatile).ok();
        known([
            (Counter::EccCorrected, ecc(MemoryError::Corrected)),
            (Counter::EccUncorrected, ecc(MemoryError::Uncorrected)),
            (Counter::PcieReplays, gpu.pcie_replay_counter().ok().map(u64::from)),
        ])
    }

    /// In a container NVML lists no process of another one, but still counts its memory. Such memory stands for one.
    pub fn processes(&self, address: &str) -> Option<usize> {
        let gpu = self.at(address)?;
        let computing = gpu.running_compute_processes().ok()?;
        let drawing = gpu.running_graphics_processes().unwrap_or_default();
        let listed =
            computing.iter().chain(&drawing).unique_by(|process| process.pid).map(|process| {
                if let UsedGpuMemory::Used(bytes) = process.used_gpu_memory { Some(bytes) } else { None }
            });
        let unlisted = gpu.memory_info().ok().zip(listed.sum::<Option<u64>>());
        let has_hidden =
            unlisted.is_some_and(|(memory, listed)| memory.used.saturating_sub(listed) >= LEAST_CONTEXT_BYTES);
        Some(computing.len() + usize::from(has_hidden))
    }
}
