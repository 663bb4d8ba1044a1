//! What executors are given: transfers with their buffers, and all that they share in one run.

use std::cell::{Cell, RefCell};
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
    pinned_taken: RefCell<HashMap<u32, usize>>,
    helpers_taken: Cell<usize>,
}

impl<'a> RunContext<'a> {
    pub fn new(hardware: &'a Hardware, team: &'a Team<'a>, options: &'a Options, passes: u32) -> Self {
        Self {
            hardware,
            team,
            options,
            passes,
            notes: Default::default(),
            details: Default::default(),
            pinned_taken: Default::default(),
            helpers_taken: Cell::new(0),
        }
    }

    /// A pinned thread of `node` that nothing else in this run has.
    pub(super) fn pinned_thread(&self, node: u32) -> ThreadSlot {
        let mut taken = self.pinned_taken.borrow_mut();
        ThreadSlot { node: Some(node), number: *taken.entry(node).and_modify(|number| *number += 1).or_insert(0) }
    }

    /// As `pinned_thread`, for a thread that mostly waits.
    pub(super) fn helper(&self) -> ThreadSlot {
        ThreadSlot { node: None, number: self.helpers_taken.replace(self.helpers_taken.get() + 1) }
    }
}
