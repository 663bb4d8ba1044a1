//! A cap on the memory of one thread. A thread cannot be killed, so past its cap it is put to sleep for good.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

thread_local! {
    /// The bytes that are left, and whether the thread is halted.
    static ALLOWANCE: Cell<Option<(isize, &'static AtomicBool)>> = const { Cell::new(None) };
}

/// Sets `is_halted` once this thread wants more than `bytes`, or more than the system gives. Whoever else sets it
/// halts the thread at its next allocation.
pub fn limit_this_thread(bytes: isize, is_halted: &'static AtomicBool) {
    ALLOWANCE.set(Some((bytes, is_halted)));
}

fn charged(bytes: isize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let Some((left, is_halted)) = ALLOWANCE.get() else { return allocate() };
    let pointer = if bytes <= left && !is_halted.load(Relaxed) { allocate() } else { std::ptr::null_mut() };
    while pointer.is_null() {
        is_halted.store(true, Relaxed);
        std::thread::sleep(std::time::Duration::MAX);
    }
    ALLOWANCE.set(Some((left - bytes, is_halted)));
    pointer
}

struct Metered;

#[global_allocator]
static ALLOCATOR: Metered = Metered;

// SAFETY: each method hands its arguments to `System` unchanged, and `charged` neither allocates nor unwinds.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` needs.
        charged(layout.size() as isize, || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        charged(layout.size() as isize, || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        charged(size as isize - layout.size() as isize, || unsafe { System.realloc(pointer, layout, size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        if let Some((left, is_halted)) = ALLOWANCE.get() {
            ALLOWANCE.set(Some((left + layout.size() as isize, is_halted)));
        }
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}
