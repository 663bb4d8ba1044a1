//! Safe handles on a runtime. Streams, small buffers and compiled kernels are made once and serve every run.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ffi::CStr;
use std::hash::Hash;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytemuck::Pod;
use once_cell::unsync::OnceCell;

use super::call_stream::CallStream;
use super::fabric::{FabricHandle, Mapped};
use super::kernels::{Findings, Kernel, Parameters, Receipt, Variant};
use super::{CodeStore, Description, Handle, Runtime, Scratch, Stream};
use crate::model::location::MemoryKind;
use crate::model::machine::Feature;
use crate::sys::mapping::touch_pages;

/// The code that all GPUs of a worker share.
struct Compiled {
    /// By target and variant.
    at_hand: RefCell<HashMap<String, &'static [u8]>>,
    store: CodeStore,
}

/// A kernel's handle, and the shared memory that it was last allowed.
type LoadedFunction = (Handle, u32);

pub struct Gpus {
    pub runtime: &'static dyn Runtime,
    devices: Vec<OnceCell<Rc<GpuDevice>>>,
    compiled: Rc<Compiled>,
}

impl Gpus {
    pub fn new(runtime: &'static dyn Runtime, store: CodeStore) -> Self {
        Self {
            runtime,
            devices: (0..runtime.device_count()).map(|_| OnceCell::new()).collect(),
            compiled: Rc::new(Compiled { at_hand: RefCell::default(), store }),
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
            let DeviceCaches { streams, scratch, .. } = &mut *device.caches.borrow_mut();
            streams.values_mut().for_each(|cache| cache.lent = 0);
            scratch.values_mut().for_each(|cache| cache.lent = 0);
        }
    }
}

/// Things of one kind, of which the first `lent` are in use.
struct ReuseCache<T> {
    items: Vec<T>,
    lent: usize,
}

impl<T: Clone> ReuseCache<T> {
    fn lend<K: Eq + Hash>(caches: &mut HashMap<K, Self>, key: K, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let cache = caches.entry(key).or_insert(Self { items: Vec::new(), lent: 0 });
        if cache.lent == cache.items.len() {
            cache.items.push(make()?);
        }
        cache.lent += 1;
        Ok(cache.items[cache.lent - 1].clone())
    }
}

/// What a GPU has been asked for before.
#[derive(Default)]
struct DeviceCaches {
    modules: HashMap<Variant, Handle>,
    functions: HashMap<(Variant, &'static CStr), LoadedFunction>,
    enabled_peers: HashSet<u32>,
    streams: HashMap<Vec<u32>, ReuseCache<Stream>>,
    scratch: HashMap<(MemoryKind, usize), ReuseCache<usize>>,
}

pub struct GpuDevice {
    pub facts: Description,
    /// For all that is not timed: filling, verifying, uploading.
    pub utility: Stream,
    /// The first reading of the GPU's clock. Later ones count from it, to stay exact as floats.
    pub epoch: Cell<Option<u64>>,
    pub measured_clock_khz: Cell<Option<f64>>,
    compiled: Rc<Compiled>,
    caches: RefCell<DeviceCaches>,
    findings: OnceCell<(Scratch<Findings>, Scratch<Receipt>)>,
}

impl GpuDevice {
    fn new(runtime: &'static dyn Runtime, index: u32, compiled: Rc<Compiled>) -> Result<Self> {
        let (facts, utility) = (runtime.describe(index)?, Stream::new(runtime, index, &[])?);
        let (epoch, measured_clock_khz, caches, findings) = Default::default();
        Ok(Self { facts, utility, epoch, measured_clock_khz, compiled, caches, findings })
    }

    pub fn enable_peer(&self, other: u32) -> Result<()> {
        if !self.caches.borrow().enabled_peers.contains(&other) {
            self.utility.select()?.enable_peer(other)?;
            self.caches.borrow_mut().enabled_peers.insert(other);
        }
        Ok(())
    }

    pub fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Allocation> {
        let address = self.utility.select()?.allocate(kind, bytes)?;
        if kind.is_host() {
            // SAFETY: the memory is new, the CPU's own, and that long.
            unsafe { touch_pages(address, bytes) };
        }
        let is_cpu_addressable =
            kind.is_host() || kind == MemoryKind::Managed || !self.facts.gpu.lacks.contains(&Feature::LargeBar);
        Ok(Allocation { stream: self.utility, kind, address, bytes, is_cpu_addressable })
    }

    /// Memory that other hosts can map. A fabric has no fine-grained kind, and uncached memory is as coherent.
    pub fn allocate_for_fabric(&self, kind: MemoryKind, bytes: usize) -> Result<Mapped> {
        self.utility.select()?.fabric().allocate(self.utility.device, bytes, kind != MemoryKind::Device)
    }

    pub fn import(&self, handle: FabricHandle) -> Result<Mapped> {
        self.utility.select()?.fabric().import(self.utility.device, handle)
    }

    pub fn export_dmabuf(&self, address: usize, bytes: usize) -> Result<(OwnedFd, u64)> {
        self.utility.select()?.export_dmabuf(address, bytes)
    }

    /// A stream that nothing else in this run has.
    pub fn stream(&self, cu_mask: &[u32]) -> Result<Stream> {
        let make = || Stream::new(self.utility.runtime, self.utility.device, cu_mask);
        ReuseCache::lend(&mut self.caches.borrow_mut().streams, cu_mask.to_vec(), make)
    }

    pub fn call_stream(&self) -> Result<Arc<CallStream>> {
        CallStream::new(self.utility.runtime, self.utility.device)
    }

    /// The bytes that no process holds.
    pub fn free_memory(&self) -> Result<u64> {
        self.utility.select()?.free_memory()
    }

    /// GPU memory that holds `values`, and that nothing else in this run has.
    pub fn scratch<T: Pod>(&self, values: &[T]) -> Result<Scratch<T>> {
        let scratch = self.unwritten_scratch(MemoryKind::Device, values.len())?;
        scratch.write(values).map(|()| scratch)
    }

    /// As `scratch`, in GPU memory or coherent host memory, for values that a kernel writes first.
    pub fn unwritten_scratch<T: Pod>(&self, kind: MemoryKind, length: usize) -> Result<Scratch<T>> {
        let capacity = (length * size_of::<T>()).next_power_of_two().max(4096);
        let make = || self.utility.select()?.allocate(kind, capacity);
        let address = ReuseCache::lend(&mut self.caches.borrow_mut().scratch, (kind, capacity), make)?;
        // SAFETY: the cache frees nothing, and this one is large enough.
        Ok(unsafe { Scratch::new(address, length, kind, self.utility) })
    }

    /// Where verifying kernels leave what they found, and a receipt for each. Only the first call writes `blank`.
    pub fn findings(&self, blank: &[Findings]) -> Result<&(Scratch<Findings>, Scratch<Receipt>)> {
        self.findings.get_or_try_init(|| {
            let findings = self.lasting_scratch(MemoryKind::Device, blank.len())?;
            findings.write(blank)?;
            Ok((findings, self.lasting_scratch(MemoryKind::Coherent, blank.len())?))
        })
    }

    fn lasting_scratch<T: Pod>(&self, kind: MemoryKind, length: usize) -> Result<Scratch<T>> {
        let address = self.utility.select()?.allocate(kind, length * size_of::<T>())?;
        // SAFETY: it is that large, and nothing frees it.
        Ok(unsafe { Scratch::new(address, length, kind, self.utility) })
    }

    /// Compiles the variant if no GPU of this target has needed it before, in this worker or in an earlier one.
    pub fn kernel<P: Parameters>(&self, variant: Variant, shared_bytes: u32) -> Result<Kernel<P>> {
        self.function(variant, P::KERNEL, shared_bytes).map(Kernel::new)
    }

    fn function(&self, variant: Variant, name: &'static CStr, shared_bytes: u32) -> Result<Handle> {
        let DeviceCaches { functions, modules, .. } = &mut *self.caches.borrow_mut();
        if let Some((function, _)) = functions.get(&(variant, name)).filter(|(_, allowed)| *allowed == shared_bytes) {
            return Ok(*function);
        }
        let runtime = self.utility.select()?;
        let module = match modules.get(&variant) {
            Some(module) => *module,
            None => *modules.entry(variant).or_insert(runtime.load_module(self.code(variant)?)?),
        };
        let function = runtime.function(module, name, shared_bytes)?;
        functions.insert((variant, name), (function, shared_bytes));
        Ok(function)
    }

    fn code(&self, variant: Variant) -> Result<&'static [u8]> {
        let (name, mut at_hand) = (format!("{} {variant:?}", self.facts.target), self.compiled.at_hand.borrow_mut());
        if let Some(code) = at_hand.get(&name) {
            return Ok(code);
        }
        let compile = || self.utility.runtime.compile(&variant.source(self.facts.gpu.warp_size)?, &self.facts.target);
        let code = self.compiled.store.get_or_compile(&name, compile)?;
        // A runtime may read the code long after loading it.
        Ok(at_hand.entry(name).or_insert(Vec::leak(code)))
    }
}

/// Memory from the runtime, which is freed with this value.
pub struct Allocation {
    stream: Stream,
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
        let Ok(runtime) = self.stream.select() else { return };
        // SAFETY: it came from `allocate`, and whoever queues work on it keeps this value alive until that is done.
        unsafe { runtime.free(self.kind, self.address) }.ok();
    }
}
