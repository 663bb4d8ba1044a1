//! The HIP functions in use. One list fills the table by `libloading`, or from `hip-sys` under the feature `link-hip`.
//!
//! Enums are declared as integers: hip-sys describes HIP 5.4, and later releases return values that it lacks.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::mem::offset_of;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Handle;
use super::arguments::{IpcHandle, Volume};
use super::library::{self, Library, function_table};
use super::rocm::{library_folder, names_of};

type Pointer = *mut c_void;

macro_rules! hip_functions {
    ($(fn $name:ident($($parameter:ty),*) -> $output:ty;)*) => {
        function_table!(HipApi { $(fn $name($($parameter),*) -> $output;)* });

        #[cfg(feature = "link-hip")]
        fn linked() -> HipApi {
            // SAFETY: each is the C function of that name; only the Rust spelling of its types changes.
            unsafe {
                HipApi { $($name: std::mem::transmute::<*const (), unsafe extern "C" fn($($parameter),*) -> $output>(
                    hip_sys::hiprt::$name as *const (),
                ),)* }
            }
        }
    };
}

hip_functions! {
    fn hipInit(c_uint) -> c_int;
    fn hipGetErrorString(c_int) -> *const c_char;
    fn hipRuntimeGetVersion(*mut c_int) -> c_int;
    fn hipGetDeviceCount(*mut c_int) -> c_int;
    fn hipSetDevice(c_int) -> c_int;
    fn hipDeviceGetAttribute(*mut c_int, c_int, c_int) -> c_int;
    fn hipDeviceGetPCIBusId(*mut c_char, c_int, c_int) -> c_int;
    fn hipDeviceCanAccessPeer(*mut c_int, c_int, c_int) -> c_int;
    fn hipDeviceEnablePeerAccess(c_int, c_uint) -> c_int;
    fn hipExtGetLinkTypeAndHopCount(c_int, c_int, *mut u32, *mut u32) -> c_int;
    fn hipMalloc(*mut Pointer, usize) -> c_int;
    fn hipExtMallocWithFlags(*mut Pointer, usize, c_uint) -> c_int;
    fn hipMallocManaged(*mut Pointer, usize, c_uint) -> c_int;
    fn hipHostMalloc(*mut Pointer, usize, c_uint) -> c_int;
    fn hipFree(Pointer) -> c_int;
    fn hipHostFree(Pointer) -> c_int;
    fn hipStreamCreateWithFlags(*mut Handle, c_uint) -> c_int;
    fn hipExtStreamCreateWithCUMask(*mut Handle, u32, *const u32) -> c_int;
    fn hipStreamSynchronize(Handle) -> c_int;
    fn hipEventCreate(*mut Handle) -> c_int;
    fn hipEventRecord(Handle, Handle) -> c_int;
    fn hipEventElapsedTime(*mut f32, Handle, Handle) -> c_int;
    fn hipModuleLoadData(*mut Handle, *const c_void) -> c_int;
    fn hipModuleGetFunction(*mut Handle, Handle, *const c_char) -> c_int;
    fn hipModuleLaunchKernel(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut Pointer, *mut Pointer) -> c_int;
    fn hipMemcpyAsync(Pointer, *const c_void, usize, c_uint, Handle) -> c_int;
    fn hipStreamDestroy(Handle) -> c_int;
    fn hipMemGetInfo(*mut usize, *mut usize) -> c_int;
    fn hipMemcpy(usize, usize, usize, c_uint) -> c_int;
    fn hipMemcpyPeerAsync(usize, c_int, usize, c_int, usize, Handle) -> c_int;
    fn hipMemcpy2D(usize, usize, usize, usize, usize, usize, c_uint) -> c_int;
    fn hipMemcpy2DAsync(usize, usize, usize, usize, usize, usize, c_uint, Handle) -> c_int;
    fn hipMemcpy3D(*const Copy3d) -> c_int;
    fn hipMemcpy3DAsync(*const Copy3d, Handle) -> c_int;
    fn hipMemset(usize, c_int, usize) -> c_int;
    fn hipMemsetAsync(usize, c_int, usize, Handle) -> c_int;
    fn hipMemset2D(usize, usize, c_int, usize, usize) -> c_int;
    fn hipMemset2DAsync(usize, usize, c_int, usize, usize, Handle) -> c_int;
    fn hipMemset3D(PitchedPointer, c_int, Volume) -> c_int;
    fn hipMemset3DAsync(PitchedPointer, c_int, Volume, Handle) -> c_int;
    fn hipMemPrefetchAsync(usize, usize, c_int, Handle) -> c_int;
    fn hipMallocAsync(*mut usize, usize, Handle) -> c_int;
    fn hipFreeAsync(usize, Handle) -> c_int;
    fn hipHostRegister(usize, usize, c_uint) -> c_int;
    fn hipHostUnregister(usize) -> c_int;
    fn hipIpcGetMemHandle(*mut IpcHandle, usize) -> c_int;
    fn hipIpcOpenMemHandle(*mut usize, IpcHandle, c_uint) -> c_int;
    fn hipIpcCloseMemHandle(usize) -> c_int;
    fn hipStreamBeginCapture(Handle, c_uint) -> c_int;
    fn hipStreamEndCapture(Handle, *mut Handle) -> c_int;
    fn hipGraphInstantiate(*mut Handle, Handle, *mut Handle, *mut c_char, usize) -> c_int;
    fn hipGraphDestroy(Handle) -> c_int;
    fn hipGraphLaunch(Handle, Handle) -> c_int;
    fn hipGraphExecDestroy(Handle) -> c_int;
}

// These two are newer than hip-sys, so they are looked up by name in either kind of build.
function_table!(PropertiesApi { fn hipGetDevicePropertiesR0600(*mut DeviceProperties, c_int) -> c_int; });
function_table!(BatchApi {
    fn hipMemcpyBatchAsync(*mut usize, *mut usize, *mut usize, usize, Pointer, *mut usize, usize, *mut usize, Handle) -> c_int;
});

/// `hipPitchedPtr`
#[repr(C)]
pub struct PitchedPointer {
    pub address: usize,
    pub pitch: usize,
    pub width: usize,
    pub height: usize,
}

/// `hipMemcpy3DParms`
#[repr(C)]
pub struct Copy3d {
    pub source_array_and_place: [usize; 4],
    pub source: PitchedPointer,
    pub array_and_place: [usize; 4],
    pub destination: PitchedPointer,
    pub extent: Volume,
    pub kind: c_uint,
}

/// `hipDeviceProp_tR0600`, whose layout is the same from HIP 6.0 on.
#[repr(C)]
pub struct DeviceProperties {
    pub name: [u8; 256],
    identifiers: [u8; 32],
    pub memory: u64,
    limits: [c_int; 216],
    pub target: [u8; 256],
    rest: [c_int; 14],
}

impl DeviceProperties {
    /// The integer that lies this many bytes into the struct, after `memory`.
    pub fn integer_at(&self, offset: usize) -> c_int {
        match offset.checked_sub(offset_of!(Self, rest)) {
            Some(within) => self.rest[within / 4],
            None => self.limits[(offset - offset_of!(Self, limits)) / 4],
        }
    }
}

const _: () = assert!(size_of::<DeviceProperties>() == 1472 && offset_of!(DeviceProperties, target) == 1160);

impl Default for DeviceProperties {
    fn default() -> Self {
        Self { name: [0; 256], identifiers: [0; 32], memory: 0, limits: [0; 216], target: [0; 256], rest: [0; 14] }
    }
}

/// The library and its functions: those of `rocm` if one is named.
pub fn load(rocm: Option<&Path>) -> Result<(&'static Library, HipApi)> {
    #[cfg(feature = "link-hip")]
    if rocm.is_none() {
        return Ok((Box::leak(Box::new(libloading::os::unix::Library::this().into())), linked()));
    }
    anyhow::ensure!(
        !cfg!(feature = "link-hip"),
        "this tb-suite is linked against one ROCm, so `--rocm` cannot choose another"
    );
    let (what, folders): (String, Vec<PathBuf>) = match rocm {
        Some(root) => {
            let folder = library_folder(root).unwrap_or(root.join("lib"));
            (format!("libamdhip64 in {}", folder.display()), vec![folder])
        }
        None => {
            let roots = crate::sys::environment::variable("ROCM_PATH")
                .map(PathBuf::from)
                .into_iter()
                .chain([PathBuf::from("/opt/rocm")]);
            let installed = roots.filter_map(|root| library_folder(&root));
            // The empty folder leaves the search to the loader.
            ("libamdhip64".to_owned(), [PathBuf::new()].into_iter().chain(installed).collect())
        }
    };
    let library =
        library::open(&what, folders.iter().flat_map(|folder| library::within(folder, names_of("libamdhip64"))))?;
    Ok((library, HipApi::open(library)?))
}
