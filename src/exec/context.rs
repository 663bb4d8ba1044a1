//! What executors are given: transfers with their buffers, and all that they share in one run.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use crate::memory::Buffer;
use crate::model::attempt::Details;
use crate::model::options::Options;
use crate::model::transfer::Transfer;
use crate::sys::hardware::Hardware;
use crate::sys::ranks::Team;
use crate::sys::threads::ThreadSlot;

/// A transfer with its buffers. A pingpong's way back follows its way out in both lists.
pub struct PlacedTransfer<'a> {
    pub position: usize,
    pub transfer: &'a Transfer,
    pub subexecs: u32,
    pub sources: Vec<Buffer>,
    pub destinations: Vec<Buffer>,
    /// What a transfer without a source writes.
    pub fill: u32,
}

impl PlacedTransfer<'_> {
    pub(super) fn words(&self) -> usize {
        self.transfer.bytes as usize / 4
    }

    pub fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.sources.iter().chain(&self.destinations).cloned()
    }
}

pub struct RunContext<'a> {
    pub hardware: &'a Hardware,
    pub team: &'a Team<'a>,
    pub options: &'a Options,
    pub passes: u32,
    /// What the executors have to say of how they ran.
    pub notes: RefCell<BTreeSet<String>>,
    pub details: RefCell<Details>,
    threads_taken: RefCell<HashMap<Option<u32>, usize>>,
}

impl<'a> RunContext<'a> {
    pub fn new(hardware: &'a Hardware, team: &'a Team<'a>, options: &'a Options, passes: u32) -> Self {
        let (notes, details, threads_taken) = Default::default();
        Self { hardware, team, options, passes, notes, details, threads_taken }
    }

    fn thread(&self, node: Option<u32>) -> ThreadSlot {
        let mut taken = self.threads_taken.borrow_mut();
        ThreadSlot { node, number: *taken.entry(node).and_modify(|number| *number += 1).or_insert(0) }
    }

    /// A pinned thread of `node` that nothing else in this run has.
    pub(super) fn pinned_thread(&self, node: u32) -> ThreadSlot {
        self.thread(Some(node))
    }

    /// As `pinned_thread`, for a thread that mostly waits.
    pub(super) fn helper(&self) -> ThreadSlot {
        self.thread(None)
    }
}
