//! GPU memory that the other hosts of a pod can map. HIP and CUDA have the very same calls for it, under two prefixes.

use std::ffi::c_int;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::library::Library;

const FABRIC_HANDLE: c_int = 8;
const PINNED: c_int = 1;
const UNCACHED: c_int = 0x4000_0000;
const ON_DEVICE: c_int = 1;
const READ_AND_WRITE: c_int = 3;
const RECOMMENDED_GRANULARITY: c_int = 1;

/// `hipMemAllocationProp`, `CUmemAllocationProp`
#[repr(C)]
struct AllocationProperties {
    kind: c_int,
    handle_kind: c_int,
    location: [c_int; 2],
    unused: [u64; 2],
}

/// `hipMemAccessDesc`, `CUmemAccessDesc`
#[repr(C)]
struct AccessDescription {
    location: [c_int; 2],
    flags: c_int,
}

/// Names an allocation to any host of the pod.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct FabricHandle {
    handle: [u64; 8],
    bytes: usize,
}

#[derive(Clone, Copy)]
pub struct Fabric {
    pub(super) library: &'static Library,
    /// `hip` or `cu`
    pub(super) prefix: &'static str,
    /// What the runtime calls a status.
    pub(super) meaning: fn(&Library, c_int) -> Option<String>,
}

/// Looks a function up and calls it. None of these is called while anything is timed.
macro_rules! call {
    ($fabric:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let name = format!("{}{}", $fabric.prefix, stringify!($name));
        // SAFETY: the types are those of both vendors' headers; pointers are to locals, and handles and addresses
        // came from this runtime.
        let status = unsafe { $fabric.library.get::<unsafe extern "C" fn($($type),*) -> c_int>(name.as_str()).map(|function| function($($argument),*)) };
        match status {
            Ok(0) => Ok(()),
            Ok(status) => {
                let meaning = ($fabric.meaning)($fabric.library, status).unwrap_or("an unknown error".to_owned());
                Err(anyhow!("{name} failed: {meaning} ({status})"))
            }
            Err(_) => Err(anyhow!("this runtime has no {name}")),
        }
    }};
}

/// An allocation of this host or of another, at an address in this process.
pub struct Mapped {
    fabric: Fabric,
    allocation: usize,
    address: usize,
    bytes: usize,
}

impl Fabric {
    pub(super) fn allocate(self, gpu: u32, bytes: usize, is_uncached: bool) -> Result<Mapped> {
        let kind = if is_uncached { UNCACHED } else { PINNED };
        let properties = AllocationProperties {
            kind,
            handle_kind: FABRIC_HANDLE,
            location: [ON_DEVICE, gpu as c_int],
            unused: [0; 2],
        };
        let (mut unit, mut allocation) = (0, 0);
        call!(self, MemGetAllocationGranularity(&mut unit => *mut usize, &properties => *const AllocationProperties, RECOMMENDED_GRANULARITY => c_int))?;
        ensure!(unit > 0, "the runtime offers no memory for a fabric");
        let bytes = bytes.next_multiple_of(unit);
        call!(self, MemCreate(&mut allocation => *mut usize, bytes => usize, &properties => *const AllocationProperties, 0 => u64))?;
        self.map(allocation, bytes, gpu)
    }

    pub(super) fn import(self, gpu: u32, FabricHandle { mut handle, bytes }: FabricHandle) -> Result<Mapped> {
        let mut allocation = 0;
        call!(self, MemImportFromShareableHandle(&mut allocation => *mut usize, &mut handle => *mut [u64; 8], FABRIC_HANDLE => c_int))?;
        self.map(allocation, bytes, gpu)
    }

    fn map(self, allocation: usize, bytes: usize, gpu: u32) -> Result<Mapped> {
        let mut mapped = Mapped { fabric: self, allocation, address: 0, bytes };
        call!(self, MemAddressReserve(&mut mapped.address => *mut usize, bytes => usize, 0 => usize, 0 => usize, 0 => u64))?;
        call!(self, MemMap(mapped.address => usize, bytes => usize, 0 => usize, allocation => usize, 0 => u64))?;
        mapped.admit(gpu).map(|()| mapped)
    }
}

impl Mapped {
    /// Its address and its bytes.
    pub fn extent(&self) -> (usize, usize) {
        (self.address, self.bytes)
    }

    /// Lets a GPU of this host at it, which enabling peer access does not do for such memory.
    pub fn admit(&self, gpu: u32) -> Result<()> {
        let access = AccessDescription { location: [ON_DEVICE, gpu as c_int], flags: READ_AND_WRITE };
        call!(self.fabric, MemSetAccess(self.address => usize, self.bytes => usize, &access => *const AccessDescription, 1 => usize))
    }

    pub fn export(&self) -> Result<FabricHandle> {
        let mut handle = [0; 8];
        call!(self.fabric, MemExportToShareableHandle(&mut handle => *mut [u64; 8], self.allocation => usize, FABRIC_HANDLE => c_int, 0 => u64))
            .context("the runtime gives no fabric handle")?;
        Ok(FabricHandle { handle, bytes: self.bytes })
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        if self.address != 0 {
            call!(self.fabric, MemUnmap(self.address => usize, self.bytes => usize)).ok();
            call!(self.fabric, MemAddressFree(self.address => usize, self.bytes => usize)).ok();
        }
        call!(self.fabric, MemRelease(self.allocation => usize)).ok();
    }
}
