//! A worker's hold on the hardware, which lasts for a round.

use std::cell::OnceCell;
use std::rc::Rc;

use anyhow::Result;

use super::discover::Access;
use super::gpu::hipfile::HipFile;
use super::gpu::hsa::Hsa;
use super::gpu::{self, Device, Gpus};
use super::threads::Threads;
use super::topology::Topology;
use crate::model::machine::Machine;

pub struct Hardware {
    /// As it was when the runs were planned.
    pub machine: Machine,
    pub access: Access,
    pub topology: Topology,
    pub threads: Threads,
    gpus: OnceCell<Gpus>,
    hsa: OnceCell<&'static Hsa>,
    hipfile: OnceCell<Option<&'static HipFile>>,
}

fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

impl Hardware {
    pub fn new(machine: Machine, access: Access) -> Self {
        let topology = Topology::read(access.all_numa_nodes);
        let threads = Threads::new(&topology);
        Self {
            machine,
            access,
            topology,
            threads,
            gpus: OnceCell::new(),
            hsa: OnceCell::new(),
            hipfile: OnceCell::new(),
        }
    }

    pub fn has_gpus(&self) -> bool {
        self.machine.hosts.iter().any(|host| !host.gpus.is_empty())
    }

    fn gpus(&self) -> Result<&Gpus> {
        once(&self.gpus, || gpu::load(self.access.rocm.as_deref()).map(Gpus::new))
    }

    pub fn gpu(&self, index: u32) -> Result<&Rc<Device>> {
        self.gpus()?.device(index)
    }

    pub fn hsa(&self) -> Result<&'static Hsa> {
        once(&self.hsa, || Hsa::beside(self.gpus()?.runtime.library_folder().unwrap_or("".as_ref()))).copied()
    }

    /// `None` where it is not installed.
    pub fn hipfile(&self) -> Result<Option<&'static HipFile>> {
        once(&self.hipfile, || Ok(self.gpus()?.runtime.library_folder().and_then(HipFile::beside))).copied()
    }

    pub fn begin_run(&self) {
        self.gpus.get().inspect(|gpus| gpus.recycle());
    }
}
