//! The common start of one sample, for threads and GPU streams alike.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::Result;

use crate::model::location::MemoryKind;
use crate::sys::gpu::{Allocation, GpuDevice};

/// Spinning notices the start soonest, but a thread that shares its core must let the others get ready.
const SPINS_BEFORE_YIELD: u32 = 256;

/// A word of host memory that gate kernels poll.
pub struct StartFlag {
    memory: Allocation,
    next_ticket: AtomicU32,
}

impl StartFlag {
    pub fn new(device: &GpuDevice) -> Result<Arc<Self>> {
        let flag = Self { memory: device.allocate(MemoryKind::Coherent, 4096)?, next_ticket: AtomicU32::new(1) };
        flag.store(0);
        Ok(Arc::new(flag))
    }

    fn store(&self, ticket: u32) {
        // SAFETY: the allocation is aligned, lives as long as `self`, and is only ever accessed atomically.
        unsafe { AtomicU32::from_ptr(self.memory.address() as *mut u32) }.store(ticket, Ordering::SeqCst);
    }
}

/// Opens when the last party arrives. The thread that made it is the first party.
pub struct StartBarrier {
    /// Counts the samples of an attempt, warm-ups included.
    pub sample: usize,
    absent: AtomicUsize,
    opened: OnceLock<Instant>,
    flag: Option<(Arc<StartFlag>, u32)>,
}

impl StartBarrier {
    pub fn new(sample: usize, flag: Option<Arc<StartFlag>>) -> Arc<Self> {
        let flag = flag.map(|flag| (flag.clone(), flag.next_ticket.fetch_add(1, Ordering::Relaxed)));
        Arc::new(Self { sample, absent: AtomicUsize::new(1), opened: OnceLock::new(), flag })
    }

    /// The address that a gate kernel polls, and the value that it waits for.
    pub fn ticket(&self) -> Option<(u64, u32)> {
        self.flag.as_ref().map(|(flag, ticket)| (flag.memory.address() as u64, *ticket))
    }

    pub fn expect_party(&self) {
        self.absent.fetch_add(1, Ordering::SeqCst);
    }

    pub fn arrive(&self) {
        if self.absent.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.open();
        }
    }

    /// Opens at once, if it has not yet.
    pub fn open(&self) -> Instant {
        *self.opened.get_or_init(|| {
            let now = Instant::now();
            self.flag.iter().for_each(|(flag, ticket)| flag.store(*ticket));
            now
        })
    }

    pub fn milliseconds_until(&self, later: Instant) -> f64 {
        later.saturating_duration_since(self.open()).as_secs_f64() * 1e3
    }

    pub fn arrive_and_wait(&self) {
        self.arrive();
        let mut spins = 0u32;
        while self.opened.get().is_none() {
            spins = spins.wrapping_add(1);
            if spins.is_multiple_of(SPINS_BEFORE_YIELD) { std::thread::yield_now() } else { std::hint::spin_loop() }
        }
    }
}
