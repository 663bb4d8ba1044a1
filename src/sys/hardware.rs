//! A worker's hold on the hardware, which lasts for a round.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use once_cell::unsync::OnceCell;

use super::discover::Access;
use super::gpu::hipfile::HipFile;
use super::gpu::hsa::Hsa;
use super::gpu::{self, GpuDevice, Gpus};
use super::threads::Threads;
use super::topology::Topology;
use super::verbs::Adapter;
use crate::model::machine::{Host, Machine};

pub struct Hardware {
    /// As it was when the runs were planned.
    pub machine: Machine,
    pub access: Access,
    /// Which of the machine's hosts this is.
    rank: usize,
    pub topology: Topology,
    pub threads: Threads,
    gpus: OnceCell<Gpus>,
    hsa: OnceCell<&'static Hsa>,
    hipfile: OnceCell<Option<&'static HipFile>>,
    adapters: RefCell<Vec<&'static Adapter>>,
}

impl Hardware {
    pub fn new(machine: Machine, access: Access, rank: usize) -> Self {
        let topology = Topology::read(access.all_numa_nodes);
        let name = machine.hosts.get(rank).map(|host| &host.name);
        let neighbours = |hosts: &[Host]| hosts.iter().filter(|host| Some(&host.name) == name).count();
        let before = neighbours(machine.hosts.get(..rank).unwrap_or_default());
        let threads = Threads::new(&topology, before, neighbours(&machine.hosts).max(1));
        Self {
            machine,
            access,
            rank,
            topology,
            threads,
            gpus: OnceCell::new(),
            hsa: OnceCell::new(),
            hipfile: OnceCell::new(),
            adapters: RefCell::default(),
        }
    }

    pub fn has_gpus(&self) -> bool {
        self.machine.hosts.get(self.rank).is_some_and(|host| !host.gpus.is_empty())
    }

    pub fn has_opened_gpus(&self) -> bool {
        self.gpus.get().is_some()
    }

    fn gpus(&self) -> Result<&Gpus> {
        self.gpus.get_or_try_init(|| Ok(Gpus::new(gpu::load(self.access.rocm.as_deref())?, self.access.code.clone())))
    }

    pub fn gpu(&self, index: u32) -> Result<&Rc<GpuDevice>> {
        self.gpus()?.device(index)
    }

    pub fn hsa(&self) -> Result<&'static Hsa> {
        self.hsa.get_or_try_init(|| Hsa::beside(self.gpus()?.runtime.library_folder().unwrap_or("".as_ref()))).copied()
    }

    /// `None` where it is not installed.
    pub fn hipfile(&self) -> Result<Option<&'static HipFile>> {
        self.hipfile.get_or_try_init(|| Ok(self.gpus()?.runtime.library_folder().and_then(HipFile::beside))).copied()
    }

    pub fn adapter(&self, name: &str) -> Result<&'static Adapter> {
        let mut adapters = self.adapters.borrow_mut();
        match adapters.iter().find(|adapter| adapter.name == name) {
            Some(adapter) => Ok(adapter),
            None => Adapter::open(name).inspect(|adapter| adapters.push(adapter)),
        }
    }

    pub fn begin_run(&self) {
        self.gpus.get().inspect(|gpus| gpus.recycle());
    }
}
