//! Writes and verifies the data of a call in GPU memory. It uses only kernels, since the copies are what is on trial.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};

use super::device::grid;
use super::sample_data::WrongByte;
use crate::model::location::MemoryKind;
use crate::sys::gpu::kernels::{InspectArgs, Kernel, PaintArgs, Picture, Variant};
use crate::sys::gpu::{Allocation, GpuDevice, Stream};

const BLANK: u64 = u64::MAX;

pub struct Painter {
    stream: Stream,
    cus: u32,
    paint: Kernel<PaintArgs>,
    inspect: Kernel<InspectArgs>,
    report: Allocation,
}

impl Painter {
    pub fn new(device: &GpuDevice) -> Result<Self> {
        Ok(Self {
            stream: device.utility,
            cus: device.facts.gpu.cus,
            paint: device.kernel(Variant::Calls, 0)?,
            inspect: device.kernel(Variant::Calls, 0)?,
            report: device.allocate(MemoryKind::Coherent, 4096)?,
        })
    }

    /// # Safety
    /// The picture's memory is allocated, and nothing else uses it.
    pub unsafe fn paint(&mut self, picture: Picture) -> Result<()> {
        // SAFETY: the caller vouches for the memory until this returns.
        unsafe { self.stream.launch(self.paint, grid(picture.words as usize, self.cus), PaintArgs { picture }) }?;
        self.stream.synchronize()
    }

    /// # Safety
    /// As for `paint`.
    pub unsafe fn inspect(&mut self, picture: Picture) -> Result<Option<WrongByte>> {
        // SAFETY: the report is aligned, lives as long as `self`, and is only ever accessed atomically.
        let report = unsafe { &*(self.report.address() as *const [AtomicU64; 2]) };
        report.iter().for_each(|word| word.store(BLANK, Ordering::SeqCst));
        let inspect = InspectArgs { picture, report: self.report.address() as u64 };
        // SAFETY: the caller vouches for the memory until this returns.
        unsafe { self.stream.launch(self.inspect, grid(picture.words as usize, self.cus), inspect) }?;
        self.stream.synchronize()?;
        let [ran, finding] = report.each_ref().map(|word| word.load(Ordering::SeqCst));
        ensure!(ran != BLANK, "the kernel that verifies the data did not run");
        Ok((finding != BLANK).then_some(WrongByte { position: (finding >> 8) as usize, found: finding as u8 }))
    }
}
