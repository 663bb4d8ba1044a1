//! RDMA through libibverbs, which is opened at run time.

mod abi;
mod port;
mod queue;

use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use self::abi::{DmabufVerbs, Verbs};
pub use self::port::{Address, GidChoice, Port};
pub use self::queue::{CompletionQueue, QueuePair, Request, Traffic};
use super::gpu::library::{self, Library};

/// An open device with a protection domain. It stays open as long as the worker lives.
pub struct Adapter {
    pub name: String,
    verbs: Verbs,
    dmabuf: Option<DmabufVerbs>,
    context: *mut abi::DeviceContext,
    domain: *mut c_void,
}

// SAFETY: libibverbs and its providers lock their own objects.
unsafe impl Sync for Adapter {}

/// Something that the library has made, with the function that destroys it.
struct Owned<T> {
    pointer: *mut T,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
}

// SAFETY: as for `Adapter`.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as for `Adapter`.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: this is its only owner, and what depends on it, as a queue pair does on its queue, keeps it alive.
        unsafe { (self.destroy)(self.pointer) };
    }
}

/// What a function that returns null on failure has made.
fn made<T>(function: &str, pointer: *mut T) -> Result<*mut T> {
    if pointer.is_null() { Err(io::Error::last_os_error()).context(format!("{function} failed")) } else { Ok(pointer) }
}

/// For a function that returns the number of its error, or -1 and leaves it in `errno`.
fn done(function: &str, status: c_int) -> Result<()> {
    let error = match status {
        0 => return Ok(()),
        -1 => io::Error::last_os_error(),
        number => io::Error::from_raw_os_error(number.abs()),
    };
    Err(error).context(format!("{function} failed"))
}

fn open_library() -> Result<(&'static Library, Verbs)> {
    let library = library::open("libibverbs", ["libibverbs.so.1".into()])?;
    Ok((library, Verbs::open(library).context("this libibverbs is older than rdma-core 28")?))
}

/// Lends the devices and their names, in the library's order.
fn with_devices<T>(verbs: &Verbs, look: impl FnOnce(Vec<(String, *mut c_void)>) -> T) -> Result<T> {
    let mut count = 0;
    // SAFETY: the list holds `count` devices, each with a name, until it is freed.
    unsafe {
        let list = made("ibv_get_device_list", (verbs.ibv_get_device_list)(&mut count))?;
        let name = |device| CStr::from_ptr((verbs.ibv_get_device_name)(device)).to_string_lossy().into_owned();
        let devices = std::slice::from_raw_parts(list, count as usize).iter().map(|device| (name(*device), *device));
        let seen = look(devices.collect());
        (verbs.ibv_free_device_list)(list);
        Ok(seen)
    }
}

/// The devices that can be opened, in the order of `ibv_get_device_list`.
pub fn device_names() -> Result<Vec<String>> {
    with_devices(&open_library()?.1, |devices| devices.into_iter().map(|(name, _)| name).collect())
}

impl Adapter {
    pub fn open(name: &str) -> Result<&'static Self> {
        let (library, verbs) = open_library()?;
        let context = with_devices(&verbs, |devices| {
            let (_, device) = devices.into_iter().find(|(known, _)| known == name)?;
            // SAFETY: the list is not yet freed, and an opened device outlives it.
            Some(made("ibv_open_device", unsafe { (verbs.ibv_open_device)(device) }))
        })?;
        let context = context
            .context("libibverbs does not list it; it needs the NIC's provider library, and /dev/infiniband")??;
        // SAFETY: the context is open, and is never closed.
        let domain = made("ibv_alloc_pd", unsafe { (verbs.ibv_alloc_pd)(context) })?;
        let dmabuf = DmabufVerbs::open(library).ok();
        Ok(Box::leak(Box::new(Self { name: name.to_owned(), verbs, dmabuf, context, domain })))
    }

    /// Lets this NIC and its peers at `bytes` from `address`. With `dmabuf`, that file holds them at that offset.
    ///
    /// # Safety
    /// The memory stays allocated until the region is dropped, and no reference to it is held while requests are under way.
    pub unsafe fn register(
        &'static self,
        (address, bytes): (usize, usize),
        dmabuf: Option<(BorrowedFd<'_>, u64)>,
        is_relaxed: bool,
    ) -> Result<Region> {
        let ordering = if is_relaxed { abi::ACCESS_RELAXED_ORDERING } else { 0 };
        let access = abi::ACCESS_LOCAL_WRITE | abi::ACCESS_REMOTE_WRITE | abi::ACCESS_REMOTE_READ | ordering;
        // SAFETY: the caller vouches for the memory, and a region that was made can be read.
        unsafe {
            let mr = match dmabuf {
                None => made(
                    "ibv_reg_mr",
                    (self.verbs.ibv_reg_mr_iova2)(self.domain, address, bytes, address as u64, access),
                ),
                Some((file, offset)) => {
                    let register = self.dmabuf.as_ref().context("this libibverbs has no dmabuf")?.ibv_reg_dmabuf_mr;
                    made(
                        "ibv_reg_dmabuf_mr",
                        register(self.domain, offset, bytes, address as u64, file.as_raw_fd(), access),
                    )
                }
            }?;
            let window = Window { address: address as u64, key: (*mr).rkey };
            Ok(Region { _mr: Owned { pointer: mr, destroy: self.verbs.ibv_dereg_mr }, local_key: (*mr).lkey, window })
        }
    }
}

/// What a peer must know to reach a region.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Window {
    address: u64,
    key: u32,
}

/// Registered memory. The NIC refuses any request that reaches beyond it.
pub struct Region {
    _mr: Owned<abi::Mr>,
    local_key: u32,
    pub window: Window,
}
