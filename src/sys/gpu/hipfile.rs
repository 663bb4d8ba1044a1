//! hipFile, which moves data between storage and GPU memory without the host's help where the system allows.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::{Result, ensure};

use super::library::{self, function_table};

const HANDLE_IS_FILE_DESCRIPTOR: c_int = 1;

#[repr(C)]
pub struct HipFileStatus {
    status: c_int,
    hip: c_int,
}

#[repr(C)]
pub struct HipFileDescriptor {
    kind: c_int,
    /// A union, whose first member is the descriptor.
    handle: [c_int; 3],
    operations: *const c_void,
}

function_table!(HipFile {
    fn hipFileHandleRegister(*mut usize, *mut HipFileDescriptor) -> HipFileStatus;
    fn hipFileHandleDeregister(usize) -> ();
    fn hipFileBufRegister(usize, usize, c_int) -> HipFileStatus;
    fn hipFileBufDeregister(usize) -> HipFileStatus;
    fn hipFileRead(usize, usize, usize, i64, i64) -> isize;
    fn hipFileWrite(usize, usize, usize, i64, i64) -> isize;
});

fn check(function: &str, HipFileStatus { status, hip }: HipFileStatus) -> Result<()> {
    ensure!(status == 0, "{function} failed with {status} (HIP status {hip})");
    Ok(())
}

impl HipFile {
    pub fn beside(folder: &Path) -> Option<&'static Self> {
        let library =
            library::open("libhipfile", library::within(folder, ["libhipfile.so.0", "libhipfile.so"])).ok()?;
        Some(Box::leak(Box::new(Self::open(library).ok()?)))
    }

    /// # Safety
    /// The GPU memory at `buffer` stays allocated until the channel is dropped.
    pub unsafe fn connect(
        &'static self,
        file: File,
        buffer: usize,
        bytes: usize,
        register_buffer: bool,
    ) -> Result<Channel> {
        // The union is aligned for a pointer, so a word of padding comes first.
        let mut descriptor = HipFileDescriptor {
            kind: HANDLE_IS_FILE_DESCRIPTOR,
            handle: [0, file.as_raw_fd(), 0],
            operations: std::ptr::null(),
        };
        let mut handle = 0;
        // SAFETY: both pointers are to locals, and the channel keeps the file open.
        check("hipFileHandleRegister", unsafe { (self.hipFileHandleRegister)(&mut handle, &mut descriptor) })?;
        let mut channel = Channel { api: self, handle, buffer, bytes, is_registered: false, _file: file };
        if register_buffer {
            // SAFETY: the caller vouches for the buffer.
            check("hipFileBufRegister", unsafe { (self.hipFileBufRegister)(buffer, bytes, 0) })?;
            channel.is_registered = true;
        }
        Ok(channel)
    }
}

/// One file, and one GPU buffer.
pub struct Channel {
    api: &'static HipFile,
    handle: usize,
    buffer: usize,
    bytes: usize,
    is_registered: bool,
    _file: File,
}

impl Channel {
    /// Moves the part `range` of the buffer, to or from the same part of the file's region at `file_offset`.
    pub fn transfer(&self, to_file: bool, mut range: std::ops::Range<usize>, file_offset: usize) -> Result<()> {
        ensure!(range.end <= self.bytes, "a piece lies outside its buffer");
        let (name, function) =
            if to_file { ("hipFileWrite", self.api.hipFileWrite) } else { ("hipFileRead", self.api.hipFileRead) };
        while !range.is_empty() {
            // SAFETY: the range was checked to lie within the buffer, which `connect`'s caller keeps allocated.
            let moved = unsafe {
                function(self.handle, self.buffer, range.len(), (file_offset + range.start) as i64, range.start as i64)
            };
            ensure!(moved > 0, "{name} failed with {moved}");
            range.start += moved as usize;
        }
        Ok(())
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: both were registered by `connect`, and no transfer can be under way.
        unsafe {
            if self.is_registered {
                (self.api.hipFileBufDeregister)(self.buffer);
            }
            (self.api.hipFileHandleDeregister)(self.handle);
        }
    }
}
