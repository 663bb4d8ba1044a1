//! Safe handles on a runtime. Streams, small buffers and compiled kernels are made once and serve every run.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use once_cell::unsync::OnceCell;

use super::fabric::{FabricHandle, Mapped};
use super::kernels::{Findings, Kernel, Parameters, Variant};
use super::{Description, Handle, Runtime, Stream};
use crate::model::location::MemoryKind;
use crate::model::machine::Feature;
use crate::sys::mapping::touch_pages;

/// Compiled code, by target and variant.
type Compiled = Rc<RefCell<HashMap<(String, Variant), &'static [u8]>>>;

pub struct Gpus {
    pub runtime: &'static dyn Runtime,
    devices: Vec<OnceCell<Rc<GpuDevice>>>,
    compiled: Compiled,
}

impl Gpus {
    pub fn new(runtime: &'static dyn Runtime) -> Self {
        Self {
            runtime,
            devices: (0..runtime.device_count()).map(|_| OnceCell::new()).collect(),
            compiled: Compiled::default(),
        }
    }

    pub fn device(&self, index: u32) -> Result<&Rc<GpuDevice>> {
        let slot =
            self.devices.get(index as usize).with_context(|| format!("GPU {index} has vanished since planning"))?;
        slot.get_or_try_init(|| GpuDevice::new(self.runtime, index, self.compiled.clone()).map(Rc::new))
    }

    /// Takes back the streams and scratch memory that the run before was lent.
    pub fn recycle(&self) {
        for device in self.devices.iter().filter_map(OnceCell::get) {
            device.streams.borrow_mut().values_mut().for_each(|cache| cache.lent = 0);
            device.scratch.borrow_mut().values_mut().for_each(|cache| cache.lent = 0);
        }
    }
}

/// Things of one kind, of which the first `lent` are in use.
struct ReuseCache<T> {
    items: Vec<T>,
    lent: usize,
}

impl<T: Clone> ReuseCache<T> {
    fn lend<K: Eq + std::hash::Hash>(
        caches: &RefCell<HashMap<K, Self>>,
        key: K,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut caches = caches.borrow_mut();
        let cache = caches.entry(key).or_insert(Self { items: Vec::new(), lent: 0 });
        if cache.lent == cache.items.len() {
            cache.items.push(make()?);
        }
        cache.lent += 1;
        Ok(cache.items[cache.lent - 1].clone())
    }
}

pub struct GpuDevice {
    pub facts: Description,
    /// For all that is not timed: filling, verifying, uploading.
    pub utility: Stream,
    /// The first reading of the GPU's clock. Later ones count from it, to stay exact as floats.
    pub epoch: Cell<Option<u64>>,
    pub measured_clock_khz: Cell<Option<f64>>,
    runtime: &'static dyn Runtime,
    index: u32,
    compiled: Compiled,
    modules: RefCell<HashMap<Variant, Handle>>,
    streams: RefCell<HashMap<Vec<u32>, ReuseCache<Stream>>>,
    scratch: RefCell<HashMap<usize, ReuseCache<usize>>>,
    findings: OnceCell<usize>,
}

impl GpuDevice {
    fn new(runtime: &'static dyn Runtime, index: u32, compiled: Compiled) -> Result<Self> {
        let (facts, utility) = (runtime.describe(index)?, Stream::new(runtime, index, &[])?);
        let (epoch, measured_clock_khz, modules, streams, scratch, findings) = Default::default();
        Ok(Self {
            facts,
            utility,
            epoch,
            measured_clock_khz,
            runtime,
            index,
            compiled,
            modules,
            streams,
            scratch,
            findings,
        })
    }

    pub fn enable_peer(&self, other: u32) -> Result<()> {
        self.runtime.select(self.index)?;
        self.runtime.enable_peer(other)
    }

    pub fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Allocation> {
        self.runtime.select(self.index)?;
        let address = self.runtime.allocate(kind, bytes)?;
        if kind.is_host() {
            // SAFETY: the memory is new, the CPU's own, and that long.
            unsafe { touch_pages(address, bytes) };
        }
        let is_cpu_addressable =
            kind.is_host() || kind == MemoryKind::Managed || !self.facts.gpu.lacks.contains(&Feature::LargeBar);
        Ok(Allocation { runtime: self.runtime, device: self.index, kind, address, bytes, is_cpu_addressable })
    }

    /// Memory that other hosts can map. A fabric has no fine-grained kind, and uncached memory is as coherent.
    pub fn allocate_for_fabric(&self, kind: MemoryKind, bytes: usize) -> Result<Mapped> {
        self.utility.select()?.fabric().allocate(self.index, bytes, kind != MemoryKind::Device)
    }

    pub fn import(&self, handle: FabricHandle) -> Result<Mapped> {
        self.utility.select()?.fabric().import(self.index, handle)
    }

    pub fn export_dmabuf(&self, address: usize, bytes: usize) -> Result<(OwnedFd, u64)> {
        self.utility.select()?.export_dmabuf(address, bytes)
    }

    /// A stream that nothing else in this run has.
    pub fn stream(&self, cu_mask: &[u32]) -> Result<Stream> {
        ReuseCache::lend(&self.streams, cu_mask.to_vec(), || Stream::new(self.runtime, self.index, cu_mask))
    }

    /// GPU memory that holds `values`, and that nothing else in this run has.
    pub fn scratch<T: Pod>(&self, values: &[T]) -> Result<Scratch<T>> {
        let capacity = size_of_val(values).next_power_of_two().max(4096);
        let address = ReuseCache::lend(&self.scratch, capacity, || self.allocate_for_good(capacity))?;
        // SAFETY: the scratch memory is never freed, and has room for the values.
        unsafe { self.utility.upload(address, values) }?;
        Ok(Scratch { address, length: values.len(), stream: self.utility, values: PhantomData })
    }

    /// Where a verifying kernel leaves what it found.
    pub fn findings(&self) -> Result<Scratch<Findings>> {
        let address = *self.findings.get_or_try_init(|| self.allocate_for_good(size_of::<Findings>()))?;
        Ok(Scratch { address, length: 1, stream: self.utility, values: PhantomData })
    }

    fn allocate_for_good(&self, bytes: usize) -> Result<usize> {
        self.runtime.select(self.index)?;
        self.runtime.allocate(MemoryKind::Device, bytes)
    }

    /// Compiles the variant if no GPU of this target has needed it before.
    pub fn kernel<P: Parameters>(&self, variant: Variant, shared_bytes: u32) -> Result<Kernel<P>> {
        self.function(variant, P::KERNEL, shared_bytes).map(Kernel::new)
    }

    fn function(&self, variant: Variant, name: &CStr, shared_bytes: u32) -> Result<Handle> {
        self.runtime.select(self.index)?;
        let mut modules = self.modules.borrow_mut();
        let module = match modules.get(&variant) {
            Some(module) => *module,
            None => *modules.entry(variant).or_insert(self.runtime.load_module(self.code(variant)?)?),
        };
        self.runtime.function(module, name, shared_bytes)
    }

    fn code(&self, variant: Variant) -> Result<&'static [u8]> {
        let (key, mut compiled) = ((self.facts.target.clone(), variant), self.compiled.borrow_mut());
        if let Some(code) = compiled.get(&key) {
            return Ok(code);
        }
        let code = self.runtime.compile(&variant.source(self.facts.gpu.warp_size)?, &self.facts.target)?;
        // A runtime may read the code long after loading it.
        Ok(compiled.entry(key).or_insert(Vec::leak(code)))
    }
}

/// Memory from the runtime, which is freed with this value.
pub struct Allocation {
    runtime: &'static dyn Runtime,
    device: u32,
    kind: MemoryKind,
    address: usize,
    bytes: usize,
    is_cpu_addressable: bool,
}

impl Allocation {
    pub fn address(&self) -> usize {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_cpu_addressable(&self) -> bool {
        self.is_cpu_addressable
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it came from `allocate`, and whoever queues work on it keeps this value alive until that is done.
        self.runtime.select(self.device).and_then(|()| unsafe { self.runtime.free(self.kind, self.address) }).ok();
    }
}

/// A short array in GPU memory, which stays allocated for as long as the worker lives.
#[derive(Clone, Copy)]
pub struct Scratch<T> {
    address: usize,
    length: usize,
    stream: Stream,
    values: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn address_of(&self, index: usize) -> u64 {
        (self.address + index * size_of::<T>()) as u64
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn read(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.length];
        // SAFETY: the scratch memory is never freed, and holds that many values.
        unsafe { self.stream.download(self.address, &mut values) }?;
        Ok(values)
    }

    pub fn write(&self, values: &[T]) -> Result<()> {
        ensure!(values.len() == self.length, "scratch memory cannot change its length");
        // SAFETY: as in `read`.
        unsafe { self.stream.upload(self.address, values) }
    }
}
