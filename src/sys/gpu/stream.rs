//! A safe handle on a queue of work.

use anyhow::Result;
use bytemuck::Pod;

use super::kernels::{Kernel, Parameters};
use super::{Batch, Copy, Grid, Handle, Runtime, current};

/// A queue of work on one GPU, with a pair of events to time it.
#[derive(Clone, Copy)]
pub struct Stream {
    pub(super) runtime: &'static dyn Runtime,
    pub(super) device: u32,
    handle: Handle,
    events: [Handle; 2],
}

impl Stream {
    pub(super) fn new(runtime: &'static dyn Runtime, device: u32, cu_mask: &[u32]) -> Result<Self> {
        current::select(runtime, device)?;
        Ok(Self {
            runtime,
            device,
            handle: runtime.create_stream(cu_mask)?,
            events: [runtime.create_event()?, runtime.create_event()?],
        })
    }

    pub(super) fn select(&self) -> Result<&'static dyn Runtime> {
        current::select(self.runtime, self.device)
    }

    /// Makes its GPU the thread's current one, for a library that calls the runtime itself.
    pub fn select_for_library(&self) -> Result<()> {
        self.select().map(|_| current::forget())
    }

    pub fn synchronize(&self) -> Result<()> {
        current::select_any(self.runtime, self.device)?.synchronize(self.handle)
    }

    pub fn record_start(&self) -> Result<()> {
        self.select()?.record(self.events[0], self.handle)
    }

    pub fn record_end(&self) -> Result<()> {
        self.select()?.record(self.events[1], self.handle)
    }

    /// Puts what `enqueue` queues between the two events.
    pub fn timed(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<()> {
        self.record_start()?;
        enqueue()?;
        self.record_end()
    }

    pub fn elapsed_ms(&self) -> Result<f64> {
        self.select()?.elapsed_ms(self.events[0], self.events[1])
    }

    /// # Safety
    /// The memory that `parameters` name is allocated until the stream has been synchronized.
    pub unsafe fn launch<P: Parameters>(&self, kernel: Kernel<P>, grid: Grid, mut parameters: P) -> Result<()> {
        // SAFETY: `P` is this kernel's parameter, and the caller vouches for the memory.
        unsafe { self.select()?.launch(kernel.function, self.handle, grid, (&raw mut parameters).cast()) }
    }

    /// # Safety
    /// Both ranges are allocated until the stream has been synchronized.
    pub unsafe fn copy(&self, copy: Copy, by_engine: bool) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        unsafe { self.select()?.copy(self.handle, copy, by_engine) }
    }

    /// # Safety
    /// As for `copy`.
    pub unsafe fn copy_batch(&self, batch: &Batch) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        unsafe { self.select()?.copy_batch(self.handle, batch) }
    }

    /// # Safety
    /// `to` has room for the values.
    pub unsafe fn upload<T: Pod>(&self, to: usize, values: &[T]) -> Result<()> {
        // SAFETY: the caller vouches for `to`, and the slice is borrowed until the copy is done.
        unsafe { self.copy(Copy { to, from: values.as_ptr() as usize, bytes: size_of_val(values) }, false) }?;
        self.synchronize()
    }

    /// # Safety
    /// `from` holds that many values.
    pub unsafe fn download<T: Pod>(&self, from: usize, values: &mut [T]) -> Result<()> {
        // SAFETY: the caller vouches for `from`, and the slice is borrowed until the copy is done.
        unsafe { self.copy(Copy { to: values.as_mut_ptr() as usize, from, bytes: size_of_val(values) }, false) }?;
        self.synchronize()
    }
}
