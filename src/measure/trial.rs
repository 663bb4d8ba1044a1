//! What `selftest` asks of a worker beyond ordinary transfers.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::measurer::Measurer;
use crate::exec::clock_rate::{self, ClockRate};
use crate::model::attempt::{Attempt, FaultKind, Job};
use crate::model::joined;
use crate::model::machine::Feature;
use crate::sys::gpu::kernels::{EmptyArgs, GateArgs, RelayArgs, TensorArgs, TransferArgs, TransferVariant, Variant};
use crate::sys::gpu::{self, GpuDevice};
use crate::sys::hardware::Hardware;
use crate::sys::ranks::Team;

/// How far a GPU's timer may stray from the host's clock, beyond what the readings leave open.
const TIMER_TOLERANCE: f64 = 0.01;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Trial {
    LoadRuntime,
    Compile {
        gpu: u32,
    },
    KernelClock {
        gpu: u32,
    },
    EventClock {
        gpu: u32,
    },
    /// Makes the job's transfers with one wrong word in a source. It succeeds only if they are found corrupt.
    PlantCorruption,
}

impl Trial {
    /// What it found is in the notes of the answer.
    pub fn attempt(self, hardware: Hardware, job: &Job) -> Attempt {
        let began = Instant::now();
        let outcome = match self.run(hardware, job) {
            Ok(finding) => Attempt { notes: vec![finding], ..Attempt::default() },
            Err(error) => Attempt::failed(FaultKind::Failed, format!("{error:#}"), None),
        };
        Attempt { seconds: began.elapsed().as_secs_f64(), ..outcome }
    }

    fn run(self, hardware: Hardware, job: &Job) -> Result<String> {
        match self {
            Self::LoadRuntime => {
                let software = gpu::load(hardware.access.rocm.as_deref())?.software();
                Ok(joined(software.iter().map(|(name, version)| format!("{name} {version}")), ", "))
            }
            Self::Compile { gpu } => compile(hardware.gpu(gpu)?),
            Self::KernelClock { gpu } => {
                let device = hardware.gpu(gpu)?;
                let rate = clock_rate::of_kernels(device)?;
                ensure!(rate.khz > 0.0, "the clock that kernels read stands still");
                match device.facts.clock_khz {
                    0 => Ok(format!("the driver states no rate, and {:.0} kHz were measured", rate.khz)),
                    stated => compare_with_host(rate, stated.into()),
                }
            }
            Self::EventClock { gpu } => compare_with_host(clock_rate::of_events(hardware.gpu(gpu)?)?, 1e6),
            Self::PlantCorruption => plant_corruption(hardware, job),
        }
    }
}

fn compile(device: &GpuDevice) -> Result<String> {
    device.kernel::<GateArgs>(Variant::Support, 0)?;
    device.kernel::<RelayArgs>(Variant::Calls, 0)?;
    device.kernel::<EmptyArgs>(Variant::Latency, 0)?;
    device.kernel::<TransferArgs>(Variant::Transfer(TransferVariant::PLAIN), 0)?;
    if !device.facts.gpu.lacks.contains(&Feature::TensorCopy) {
        device.kernel::<TensorArgs>(Variant::Tensor, device.facts.gpu.shared_memory)?;
    }
    Ok(format!("for {}", device.facts.target))
}

fn compare_with_host(measured: ClockRate, stated_khz: f64) -> Result<String> {
    let pace = measured.khz / stated_khz;
    let finding = format!("it counts {pace:.4} seconds for each second of the host");
    ensure!((pace - 1.0).abs() <= TIMER_TOLERANCE + measured.uncertainty, finding);
    Ok(finding)
}

fn plant_corruption(hardware: Hardware, job: &Job) -> Result<String> {
    let attempt = Measurer::with_planted_corruption(hardware).attempt(job, &Team::default());
    match attempt.fault {
        Some(fault) if fault.kind == FaultKind::Corrupt => Ok(format!("found {}", fault.message)),
        Some(fault) => anyhow::bail!(fault.message),
        None => anyhow::bail!("a wrong word was planted, and the verification did not find it"),
    }
}
