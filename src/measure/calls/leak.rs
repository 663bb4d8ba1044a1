//! Whether free memory returns to its level after calls.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::model::location::Device;
use crate::model::units::Size;
use crate::sys::hardware::Hardware;
use crate::sys::topology;

/// Runtimes take memory for themselves in blocks of a few MiB.
const TOLERANCE: i64 = 8 << 20;
/// What a runtime keeps for itself stops growing. A leak shows again in each of so many further passes.
const CONFIRMATIONS: usize = 2;

/// The free bytes of each GPU, and then the bytes that this process holds on the host, below zero.
pub struct Levels<'a> {
    gpus: &'a [Device],
    hardware: &'a Hardware,
    bytes: Vec<i64>,
}

impl<'a> Levels<'a> {
    pub fn read(gpus: &'a [Device], hardware: &'a Hardware) -> Result<Self> {
        let of_gpus = gpus.iter().map(|gpu| Ok(hardware.gpu(gpu.index)?.free_memory()? as i64));
        let bytes = of_gpus.chain([Ok(-(topology::resident_bytes() as i64))]).collect::<Result<_>>()?;
        Ok(Self { gpus, hardware, bytes })
    }

    /// How far each has fallen since it was last read.
    fn losses(&mut self) -> Result<Vec<i64>> {
        let before = std::mem::replace(self, Self::read(self.gpus, self.hardware)?);
        Ok(before.bytes.iter().zip(&self.bytes).map(|(before, now)| before - now).collect())
    }

    /// What has leaked in the pass since the levels were read, if anything. `repeat` makes another such pass, and says
    /// how many samples it had and how long it took.
    pub fn leak<E: From<anyhow::Error>>(
        mut self,
        mut repeat: impl FnMut() -> Result<(usize, Duration), E>,
    ) -> Result<Option<String>, E> {
        let (mut least, mut last) = (self.losses()?, (0, Duration::ZERO));
        for _ in 0..CONFIRMATIONS {
            if least.iter().all(|loss| *loss < TOLERANCE) {
                return Ok(None);
            }
            last = repeat()?;
            least = least
                .into_iter()
                .zip(self.losses()?)
                .map(|(earlier, loss)| if earlier < TOLERANCE { 0 } else { loss })
                .collect();
        }
        let Some(at) = least.iter().position(|loss| *loss >= TOLERANCE) else { return Ok(None) };
        let place = self.gpus.get(at).map_or("the host".to_owned(), Device::to_string);
        self.rule_out_others(at, last.1, &place)?;
        let lost = Size(least[at] as u64 / last.0.max(1) as u64).rounded();
        Ok(Some(format!("memory leaks: each sample loses {lost} of {place}'s free memory")))
    }

    /// A GPU's level is that of all processes, so it must stand still while we do nothing.
    fn rule_out_others(&mut self, at: usize, pause: Duration, place: &str) -> Result<()> {
        std::thread::sleep(pause);
        let is_still = self.losses()?[at] < TOLERANCE;
        ensure!(is_still, "cannot tell whether memory leaks, because something else keeps taking that of {place}");
        Ok(())
    }
}
