//! Anonymous memory on huge pages.

use memmap2::{Advice, MmapMut, MmapRaw};

const HUGE_PAGE: usize = 2 << 20;

pub struct Mapping {
    pages: MmapRaw,
    /// The bytes before the first aligned one.
    skipped: usize,
    bytes: usize,
}

impl Mapping {
    /// The kernel places each page when it is first written.
    pub fn new(bytes: usize) -> std::io::Result<Self> {
        let alignment = if bytes >= HUGE_PAGE { HUGE_PAGE } else { rustix::param::page_size() };
        let pages = MmapRaw::from(MmapMut::map_anon(bytes + alignment)?);
        let skipped = pages.as_ptr().align_offset(alignment);
        // Small pages will do if this is refused.
        pages.advise_range(Advice::HugePage, skipped, bytes).ok();
        Ok(Self { pages, skipped, bytes })
    }

    /// Its address and its bytes.
    pub fn extent(&self) -> (usize, usize) {
        (self.pages.as_mut_ptr() as usize + self.skipped, self.bytes)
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
