//! `allocate` and `register`. A sample takes hold of the memory and gives it back. In between, the memory has to work.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};

use super::{CallTimes, Caller, milliseconds};
use crate::memory::{Contents, GuardedRange, Layout, node_id};
use crate::model::call::{Call, HostMemory};
use crate::model::location::{Location, MemoryKind};
use crate::model::transfer::Transfer;
use crate::sys::gpu::{CallStream, Copy, Lease, Operation};
use crate::sys::hardware::Hardware;
use crate::sys::numa;

pub struct Acquisition {
    /// It ends before the pages that it registers.
    registration: Option<Lease>,
    /// The memory that is registered. Without it, `range` is allocated.
    pages: Option<GuardedRange>,
    /// What is allocated, or else the GPU memory that the registered pages are copied to.
    range: GuardedRange,
    stream: Arc<CallStream>,
    call: Arc<Call>,
    bytes: usize,
    /// Where pinned memory is to lie.
    node: Option<u32>,
}

impl Acquisition {
    pub fn new(transfer: &Transfer, call: &Arc<Call>, first: Contents, hardware: &Hardware) -> Result<Self> {
        let (exe, layout) = (transfer.route.exe, Layout::whole(transfer.bytes as usize));
        let stream = hardware.gpu(exe.index)?.call_stream()?;
        let location = transfer.buffers().next().context("this call names no memory")?;
        let (pages, range) = if location.kind == MemoryKind::Pageable {
            let on_gpu = Location { rank: exe.rank, kind: MemoryKind::Device, index: exe.index };
            let mut copy = GuardedRange::new(on_gpu, layout, HostMemory::Heap, &stream, hardware)?;
            copy.paint(first.previous(), false)?;
            (Some(GuardedRange::new(location, layout, call.host, &stream, hardware)?), copy)
        } else {
            (None, GuardedRange::without_memory(location, layout, hardware)?)
        };
        let node = range.location.kind.is_host().then(|| node_id(location, hardware)).transpose()?;
        Ok(Self { registration: None, pages, range, stream, call: call.clone(), bytes: layout.bytes, node })
    }

    fn allocate(&self) -> Result<Lease> {
        if self.call.pool {
            let lease = self.stream.allocate_from_pool(self.bytes)?;
            return self.stream.wait(false).map(|()| lease);
        }
        let lease = self.stream.allocate(self.range.location.kind, self.bytes)?;
        if self.call.ipc {
            self.stream.export(lease.address())?;
        }
        Ok(lease)
    }
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let began = Instant::now();
    work().map(|outcome| (outcome, milliseconds(began.elapsed())))
}

impl Caller for Acquisition {
    fn prepare(&mut self, contents: Contents) -> Result<()> {
        if let Some(pages) = &mut self.pages {
            pages.renew()?;
            pages.paint(contents, true)?;
        }
        self.stream.select()
    }

    fn call(&mut self) -> Result<CallTimes> {
        let (lease, done_ms) = match (self.pages.as_ref().map(GuardedRange::base).transpose()?, self.node) {
            // SAFETY: the pages are that long, and are not renewed or dropped before the registration has ended.
            (Some(address), _) => timed(|| unsafe { self.stream.register(address, self.bytes) }),
            (None, Some(node)) => numa::bound_to(node, || timed(|| self.allocate())),
            (None, None) => timed(|| self.allocate()),
        }?;
        match self.pages {
            Some(_) => self.registration = Some(lease),
            // SAFETY: it was allocated for the range's location and layout.
            None => unsafe { self.range.adopt(lease) },
        }
        Ok(CallTimes { returned_ms: done_ms, done_ms })
    }

    fn verify(&mut self, contents: Contents) -> Result<Option<String>> {
        if let Some(pages) = &self.pages {
            let copy = Operation::Copy(Copy { to: self.range.base()?, from: pages.base()?, bytes: self.bytes });
            // SAFETY: both ranges are that long, and are left alone until the wait is over.
            unsafe { self.stream.issue(&copy, false) }.and(self.stream.wait(false))?;
        } else {
            self.range.paint(contents, false)?;
        }
        let what = if self.pages.is_some() { "a copy of the registered memory" } else { "the new memory" };
        Ok(self.range.inspect(contents, false)?.map(|flaw| format!("in {what}: {flaw}")))
    }

    fn release(&mut self) -> Result<f64> {
        let lease = self.registration.take().or_else(|| self.range.take_lease()).context("nothing was acquired")?;
        self.stream.select()?;
        timed(|| lease.give_back()).map(|((), ms)| ms)
    }
}
