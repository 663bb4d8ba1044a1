//! Host memory as an application has it: from the heap, or from a mapped file.

use std::fs::File;
use std::io;

use memmap2::{MmapMut, MmapOptions, MmapRaw};

use super::numa;

/// The C library maps large blocks just so, and asks for no huge pages.
pub fn anonymous(bytes: usize, node: u32) -> io::Result<MmapRaw> {
    let pages = MmapRaw::from(MmapMut::map_anon(bytes)?);
    numa::keep_on(node, pages.as_ptr() as usize, bytes);
    Ok(pages)
}

/// A file of our own, which has no name and so vanishes however the process ends.
pub struct TemporaryFile(File);

impl TemporaryFile {
    pub fn new(bytes: usize) -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        // On a full disk this fails, where writing to a mapping would crash.
        match rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, bytes as u64) {
            Err(rustix::io::Errno::OPNOTSUPP) => file.set_len(bytes as u64)?,
            outcome => outcome?,
        }
        Ok(Self(file))
    }

    /// What is written here, every later mapping sees.
    pub fn map_writable(&self) -> io::Result<MmapRaw> {
        MmapRaw::map_raw(&self.0)
    }

    /// None of its pages has been touched.
    pub fn map_read_only(&self) -> io::Result<MmapRaw> {
        MmapOptions::new().map_raw_read_only(&self.0)
    }

    /// It could be written, and each of its pages has been read.
    pub fn map_private(&self) -> io::Result<MmapRaw> {
        // SAFETY: nothing else has this file, and nothing writes to it while the pages are read here.
        let pages = unsafe { MmapOptions::new().map_copy(&self.0) }?;
        pages.iter().step_by(rustix::param::page_size()).for_each(|byte| _ = std::hint::black_box(*byte));
        Ok(pages.into())
    }
}
