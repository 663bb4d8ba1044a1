//! Anonymous memory on huge pages.

use std::io;

use rustix::mm::{self, Advice, MapFlags, ProtFlags};

const HUGE_PAGE: usize = 2 << 20;

pub struct Mapping {
    start: usize,
    length: usize,
    address: usize,
    bytes: usize,
}

impl Mapping {
    /// The kernel places each page when it is first written.
    pub fn new(bytes: usize) -> io::Result<Self> {
        let alignment = if bytes >= HUGE_PAGE { HUGE_PAGE } else { rustix::param::page_size() };
        let length = bytes + alignment;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe {
            mm::mmap_anonymous(std::ptr::null_mut(), length, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE)
        }?;
        let mapping =
            Self { start: start as usize, length, address: (start as usize).next_multiple_of(alignment), bytes };
        // SAFETY: the advice covers part of the new mapping, and changes no contents. Small pages will do if refused.
        unsafe { mm::madvise(mapping.address as *mut _, bytes, Advice::LinuxHugepage) }.ok();
        Ok(mapping)
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: exactly what `new` mapped; whoever uses its address keeps this value alive.
        unsafe { mm::munmap(self.start as *mut _, self.length) }.ok();
    }
}

/// Makes the kernel place each page now, under this thread's memory policy.
///
/// # Safety
/// The range is writable, and holds nothing that matters.
pub unsafe fn touch_pages(address: usize, bytes: usize) {
    for page in (address..address + bytes).step_by(rustix::param::page_size()) {
        // SAFETY: the caller vouches for the range.
        unsafe { (page as *mut u8).write_volatile(0) };
    }
}
