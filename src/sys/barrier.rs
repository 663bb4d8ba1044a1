//! A barrier for the threads of several processes, in memory that they share.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::thread::futex;

/// A thread that shares its core must let the others arrive.
const SPINS_BEFORE_YIELD: u32 = 256;

#[repr(C)]
struct BarrierState {
    arrived: AtomicU32,
    /// How often it has opened. Breaking it counts too, which ends every wait.
    generation: AtomicU32,
    is_broken: AtomicU32,
    is_flag_raised: AtomicU32,
}

/// How a party waits.
#[derive(Clone, Copy, PartialEq)]
pub enum Waiting {
    /// All leave within a microsecond, if each has a core.
    Spinning,
    /// It takes no time from those that are still at work.
    Asleep,
}

pub struct SharedBarrier {
    file: File,
    mapping: MmapRaw,
    parties: u32,
}

impl SharedBarrier {
    pub fn new(parties: u32) -> io::Result<Self> {
        let file = File::from(memfd_create("barrier", MemfdFlags::CLOEXEC)?);
        file.set_len(size_of::<BarrierState>() as u64)?;
        Ok(Self { mapping: MmapRaw::map_raw(&file)?, file, parties })
    }

    /// That of another process.
    pub fn open(path: &Path, parties: u32) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        Ok(Self { mapping: MmapRaw::map_raw(&file)?, file, parties })
    }

    pub fn path(&self) -> io::Result<PathBuf> {
        // /proc may be of another namespace than our process id.
        Ok(std::fs::canonicalize("/proc/self/fd")?.join(self.file.as_raw_fd().to_string()))
    }

    fn state(&self) -> &BarrierState {
        // SAFETY: the mapping is a page that lives as long as `self`, and every process accesses it only atomically.
        unsafe { &*self.mapping.as_ptr().cast() }
    }

    fn release(&self, waiting: Waiting) {
        self.state().generation.fetch_add(1, SeqCst);
        if waiting == Waiting::Asleep && self.parties > 1 {
            futex::wake(&self.state().generation, futex::Flags::empty(), i32::MAX as u32).ok();
        }
    }

    /// Returns once all parties have called it, with the same `waiting`. `None` if it is broken.
    pub fn meet(&self, waiting: Waiting) -> Option<()> {
        let BarrierState { arrived, generation, is_broken, .. } = self.state();
        let (entered, mut spins) = (generation.load(SeqCst), 0u32);
        if arrived.fetch_add(1, SeqCst) + 1 == self.parties {
            arrived.store(0, SeqCst);
            self.release(waiting);
        }
        while generation.load(SeqCst) == entered && is_broken.load(SeqCst) == 0 {
            spins = spins.wrapping_add(1);
            match waiting {
                Waiting::Asleep => _ = futex::wait(generation, futex::Flags::empty(), entered, None),
                Waiting::Spinning if spins.is_multiple_of(SPINS_BEFORE_YIELD) => std::thread::yield_now(),
                Waiting::Spinning => std::hint::spin_loop(),
            }
        }
        (is_broken.load(SeqCst) == 0).then_some(())
    }

    /// For a party that will not come again.
    pub fn break_up(&self) {
        self.state().is_broken.store(1, SeqCst);
        self.release(Waiting::Asleep);
    }

    /// What one party sets before a meeting, all read after it.
    pub fn set_flag(&self, is_raised: bool) {
        self.state().is_flag_raised.store(is_raised.into(), SeqCst);
    }

    pub fn is_flag_raised(&self) -> bool {
        self.state().is_flag_raised.load(SeqCst) != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nobody_passes_before_all_have_come_and_a_break_frees_everyone() {
        let (barrier, steps) = (SharedBarrier::new(3).unwrap(), AtomicU32::new(0));
        let party = |leaves: bool| {
            let opened = SharedBarrier::open(&barrier.path().unwrap(), 3).unwrap();
            for round in 1..=200 {
                steps.fetch_add(1, SeqCst);
                opened.meet(Waiting::Spinning).unwrap();
                assert_eq!(steps.load(SeqCst), 3 * round);
                // The last may see the break already.
                assert!(opened.meet(Waiting::Asleep).is_some() || round == 200);
            }
            if leaves { opened.break_up() } else { assert_eq!(opened.meet(Waiting::Asleep), None) }
        };
        std::thread::scope(|scope| _ = [false, false, true].map(|leaves| scope.spawn(move || party(leaves))));
    }
}
