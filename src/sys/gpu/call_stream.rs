//! A stream that one caller has to itself, and what it issues and holds.

use std::sync::Arc;

use anyhow::Result;

use super::arguments::{Copy, Handle, IpcHandle, Pitched, Volume};
use super::current;
use super::kernels::{Kernel, RelayArgs};
use super::runtime::{Batch, Grid, Runtime};
use crate::model::location::MemoryKind;

/// One call with all its arguments, so that nothing is left to work out while it is timed.
pub enum Operation {
    Copy(Copy),
    /// With the GPUs of the destination and of the source.
    CopyPeer(Copy, [u32; 2]),
    CopyBatch(Batch),
    CopyRect {
        to: Pitched,
        from: Pitched,
        extent: Volume,
    },
    Fill {
        address: usize,
        bytes: usize,
        value: u8,
    },
    FillRect {
        to: Pitched,
        extent: Volume,
        value: u8,
    },
    /// Without a GPU, to the host.
    Prefetch {
        address: usize,
        bytes: usize,
        gpu: Option<u32>,
    },
    Relay(Kernel<RelayArgs>, Grid, RelayArgs),
    Launch(Arc<Graph>),
}

/// It is new for each attempt, because a runtime remembers which engine a stream last had.
pub struct CallStream {
    runtime: &'static dyn Runtime,
    device: u32,
    handle: Handle,
}

impl CallStream {
    pub(super) fn new(runtime: &'static dyn Runtime, device: u32) -> Result<Arc<Self>> {
        let handle = current::select(runtime, device)?.create_stream(&[])?;
        Ok(Arc::new(Self { runtime, device, handle }))
    }

    /// Makes its GPU the thread's current one. The methods that are timed leave that to their caller.
    pub fn select(&self) -> Result<()> {
        current::select(self.runtime, self.device).map(drop)
    }

    /// A copy or a fill that `blocks` takes its blocking form, on the runtime's default stream.
    ///
    /// # Safety
    /// The memory that it names is allocated, and out of the CPU's use, until the work is done.
    pub unsafe fn issue(&self, operation: &Operation, blocks: bool) -> Result<()> {
        let (&Self { runtime, handle, .. }, stream) = (self, (!blocks).then_some(self.handle));
        // SAFETY: the caller vouches for the memory, and `RelayArgs` is that kernel's parameter.
        unsafe {
            match *operation {
                Operation::Copy(copy) if blocks => runtime.copy_blocking(copy),
                Operation::Copy(copy) => runtime.copy(handle, copy, false),
                Operation::CopyPeer(copy, gpus) => runtime.copy_peer(handle, copy, gpus),
                Operation::CopyBatch(ref batch) => runtime.copy_batch(handle, batch),
                Operation::CopyRect { to, from, extent } => runtime.copy_rect(stream, to, from, extent),
                Operation::Fill { address, bytes, value } => runtime.fill(stream, address, bytes, value),
                Operation::FillRect { to, extent, value } => runtime.fill_rect(stream, to, extent, value),
                Operation::Prefetch { address, bytes, gpu } => runtime.prefetch(handle, address, bytes, gpu),
                Operation::Relay(kernel, grid, mut relay) => {
                    runtime.launch(kernel.function, handle, grid, (&raw mut relay).cast())
                }
                Operation::Launch(ref graph) => runtime.launch_graph(graph.handle, handle),
            }
        }
    }

    /// For what was issued with the same `blocks`.
    pub fn wait(&self, blocks: bool) -> Result<()> {
        self.runtime.synchronize(if blocks { Handle::default() } else { self.handle })
    }

    pub fn capture(&self, operations: &[Operation]) -> Result<Arc<Graph>> {
        self.select()?;
        self.runtime.begin_capture(self.handle)?;
        // SAFETY: the calls are only recorded, and touch no memory.
        let recorded = operations.iter().try_for_each(|operation| unsafe { self.issue(operation, false) });
        let graph = self.runtime.end_capture(self.handle).map(|handle| Graph { runtime: self.runtime, handle });
        recorded.and(graph).map(Arc::new)
    }

    fn lease(self: &Arc<Self>, source: LeaseSource, address: usize) -> Lease {
        Lease { stream: self.clone(), source: Some(source), address }
    }

    pub fn allocate(self: &Arc<Self>, kind: MemoryKind, bytes: usize) -> Result<Lease> {
        Ok(self.lease(LeaseSource::Allocator(kind), self.runtime.allocate(kind, bytes)?))
    }

    /// Other streams may use it once this one has been waited for.
    pub fn allocate_from_pool(self: &Arc<Self>, bytes: usize) -> Result<Lease> {
        Ok(self.lease(LeaseSource::Pool, self.runtime.allocate_from_pool(self.handle, bytes)?))
    }

    /// # Safety
    /// The range is host memory that outlives the lease.
    pub unsafe fn register(self: &Arc<Self>, address: usize, bytes: usize) -> Result<Lease> {
        // SAFETY: the caller vouches for the range.
        unsafe { self.runtime.register(address, bytes) }.map(|()| self.lease(LeaseSource::Registration, address))
    }

    pub fn import(self: &Arc<Self>, handle: IpcHandle) -> Result<Lease> {
        self.select()?;
        Ok(self.lease(LeaseSource::OtherProcess, self.runtime.open_ipc(handle)?))
    }

    /// `address` is the start of an allocation.
    pub fn export(&self, address: usize) -> Result<IpcHandle> {
        self.runtime.export_ipc(address)
    }
}

impl Drop for CallStream {
    fn drop(&mut self) {
        self.select().and_then(|()| self.runtime.destroy_stream(self.handle)).ok();
    }
}

pub struct Graph {
    runtime: &'static dyn Runtime,
    handle: Handle,
}

impl Drop for Graph {
    fn drop(&mut self) {
        self.runtime.destroy_graph(self.handle).ok();
    }
}

#[derive(Clone, Copy)]
enum LeaseSource {
    Allocator(MemoryKind),
    Pool,
    Registration,
    OtherProcess,
}

/// Memory that the runtime holds for us, until this value is given back or dropped.
pub struct Lease {
    stream: Arc<CallStream>,
    source: Option<LeaseSource>,
    address: usize,
}

impl Lease {
    pub fn address(&self) -> usize {
        self.address
    }

    /// The stream's GPU must be the current one.
    pub fn give_back(mut self) -> Result<()> {
        self.end()
    }

    fn end(&mut self) -> Result<()> {
        let (stream, address) = (&self.stream, self.address);
        // SAFETY: the address came from this source, and whoever queues work on it keeps this value until that is done.
        unsafe {
            match self.source.take() {
                Some(LeaseSource::Allocator(kind)) => stream.runtime.free(kind, address),
                Some(LeaseSource::Pool) => {
                    stream.runtime.free_to_pool(stream.handle, address).and_then(|()| stream.wait(false))
                }
                Some(LeaseSource::Registration) => stream.runtime.unregister(address),
                Some(LeaseSource::OtherProcess) => stream.runtime.close_ipc(address),
                None => Ok(()),
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.stream.select().and_then(|()| self.end()).ok();
    }
}
