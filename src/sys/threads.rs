//! Threads that are started and pinned once, and then serve every run of a round.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::topology::Topology;

const STAYS_AWAKE: Duration = Duration::from_millis(10);

type Closure = Box<dyn FnOnce() + Send>;

/// Names a thread. Those of a node are pinned to its CPUs in order; the others go where the scheduler likes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ThreadSlot {
    pub node: Option<u32>,
    pub number: usize,
}

pub struct Threads {
    cpus: Vec<Vec<usize>>,
    running: RefCell<HashMap<ThreadSlot, Sender<Closure>>>,
}

pub struct Pending<T>(Receiver<T>);

impl<T> Pending<T> {
    pub fn wait(self) -> Result<T> {
        self.0.recv().context("a thread of the worker died")
    }
}

/// A pinned thread stays awake between samples, so that no sample starts on a core that has just been idle.
fn next_task(inbox: &Receiver<Closure>, is_pinned: bool) -> Option<Closure> {
    let idle_since = Instant::now();
    while is_pinned && idle_since.elapsed() < STAYS_AWAKE {
        if let Ok(task) = inbox.try_recv() {
            return Some(task);
        }
        std::thread::yield_now();
    }
    inbox.recv().ok()
}

/// Keeps this thread to these CPUs. With none, it stays free.
pub fn confine_to(cpus: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|cpu| set.set(*cpu));
    if cpus.is_empty() { Ok(()) } else { sched_setaffinity(None, &set).context("cannot pin a thread to its CPU") }
}

impl Threads {
    /// Ranks that share a host start at different CPUs. This one is at `place` among `ranks` of them.
    pub fn new(topology: &Topology, place: usize, ranks: usize) -> Self {
        let cpus = topology.nodes.iter().map(|node| {
            let mut cpus = node.cpus.clone();
            cpus.rotate_left((node.facts.cores as usize * place / ranks).min(node.cpus.len()));
            cpus
        });
        Self { cpus: cpus.collect(), running: RefCell::default() }
    }

    pub fn start<T: Send + 'static>(
        &self,
        slot: ThreadSlot,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Pending<T>> {
        let (answer, pending) = mpsc::sync_channel(1);
        let mut running = self.running.borrow_mut();
        let thread = match running.entry(slot) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.spawn(slot)?),
        };
        thread.send(Box::new(move || drop(answer.send(task())))).ok().context("a thread of the worker died")?;
        Ok(Pending(pending))
    }

    fn spawn(&self, slot: ThreadSlot) -> Result<Sender<Closure>> {
        let cpus = slot.node.and_then(|node| self.cpus.get(node as usize)).filter(|cpus| !cpus.is_empty());
        let cpu = cpus.map(|cpus| cpus[slot.number % cpus.len()]);
        let (tasks, inbox) = mpsc::channel::<Closure>();
        let (pinned, outcome) = mpsc::sync_channel(1);
        let serve = move || {
            pinned.send(confine_to(cpu.as_slice())).ok();
            std::iter::from_fn(|| next_task(&inbox, cpu.is_some())).for_each(|task| task());
        };
        std::thread::Builder::new().spawn(serve).context("cannot start a thread")?;
        outcome.recv()??;
        Ok(tasks)
    }
}
