//! The MPI functions in use, for both families of libraries.
//!
//! A handle is a pointer in Open MPI and an `int` in MPICH. Either fits a register or a stack slot of its own, so one
//! declaration serves both on 64-bit little-endian Linux.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use libloading::os::unix;

use crate::sys::gpu::library::{Library, function_table};
use crate::sys::ranks::launch::Protocol;
use crate::sys::sysfs;

const OPEN_MPI: [&str; 1] = ["libmpi.so.40"];
const MPICH: [&str; 3] = ["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"];
/// The programs that are the parents of ranks. Each is installed with its library.
const DAEMONS: [&str; 5] = ["orterun", "orted", "prte", "prted", "hydra_pmi_proxy"];
const THREAD_SERIALIZED: c_int = 2;
const TAG: c_int = 1;

type MpiHandle = usize;
/// Room for either family's `MPI_Status`.
#[repr(C, align(8))]
#[derive(Default)]
pub struct MpiStatus([c_int; 8]);

function_table!(Functions {
    fn MPI_Init_thread(*mut c_int, *mut c_void, c_int, *mut c_int) -> c_int;
    fn MPI_Comm_set_errhandler(MpiHandle, MpiHandle) -> c_int;
    fn MPI_Comm_rank(MpiHandle, *mut c_int) -> c_int;
    fn MPI_Comm_size(MpiHandle, *mut c_int) -> c_int;
    fn MPI_Isend(*const u8, c_int, MpiHandle, c_int, c_int, MpiHandle, *mut MpiHandle) -> c_int;
    fn MPI_Iprobe(c_int, c_int, MpiHandle, *mut c_int, *mut MpiStatus) -> c_int;
    fn MPI_Get_count(*const MpiStatus, MpiHandle, *mut c_int) -> c_int;
    fn MPI_Irecv(*mut u8, c_int, MpiHandle, c_int, c_int, MpiHandle, *mut MpiHandle) -> c_int;
    fn MPI_Ibcast(*mut u8, c_int, MpiHandle, c_int, MpiHandle, *mut MpiHandle) -> c_int;
    fn MPI_Test(*mut MpiHandle, *mut c_int, *mut MpiStatus) -> c_int;
    fn MPI_Abort(MpiHandle, c_int) -> c_int;
    fn MPI_Finalize() -> c_int;
});

pub struct Api {
    pub file: PathBuf,
    functions: Functions,
    world: MpiHandle,
    byte: MpiHandle,
    errors_return: MpiHandle,
    any_source: c_int,
    source_in_status: usize,
}

/// A message on its way. MPI may use the bytes until it is done, so they are never freed before.
pub struct MpiRequest<B> {
    handle: MpiHandle,
    bytes: Option<B>,
}

impl<B> Drop for MpiRequest<B> {
    fn drop(&mut self) {
        std::mem::forget(self.bytes.take());
    }
}

macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),*)) => {{
        // SAFETY: pointers are to locals or to bytes that an `MpiRequest` keeps, and handles are this library's own.
        let status = unsafe { ($api.functions.$name)($($argument),*) };
        if status == 0 { Ok(()) } else { Err(anyhow!("{} failed with error {status}", stringify!($name))) }
    }};
}

/// The root of the MPI whose launcher started this process, directly or through scripts.
fn launcher_root() -> Option<PathBuf> {
    let parent = |process: &str| sysfs::field::<String>(&sysfs::text(format!("/proc/{process}/status"))?, "PPid");
    let ancestors = std::iter::successors(parent("self"), |process| parent(process));
    let mut programs = ancestors.filter_map(|process| std::fs::read_link(format!("/proc/{process}/exe")).ok());
    let daemon = programs.find(|program| DAEMONS.iter().any(|daemon| program.ends_with(daemon)))?;
    Some(daemon.parent()?.parent()?.to_owned())
}

fn candidates(protocol: Protocol) -> Vec<PathBuf> {
    if let Some(named) = crate::sys::environment::variable("TB_SUITE_MPI") {
        return vec![named.into()];
    }
    // Open MPI aborts where it finds no PMIx, or makes every process rank 0.
    let names = if protocol == Protocol::Pmix { [&OPEN_MPI[..], &MPICH].concat() } else { MPICH.to_vec() };
    let beside_launcher = launcher_root().into_iter().flat_map(|root| ["lib", "lib64"].map(|folder| root.join(folder)));
    // The empty folder leaves the search to the loader.
    let folders: Vec<PathBuf> = beside_launcher.chain([PathBuf::new()]).collect();
    names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))).collect()
}

/// With this variable on, Cray MPICH aborts in `MPI_Init` unless its GPU library was linked in. Sites set it for every
/// job, and our messages are all in host memory.
fn turn_off_gpu_support() {
    const VARIABLE: &str = "MPICH_GPU_SUPPORT_ENABLED";
    if std::env::var_os(VARIABLE).is_some() {
        // SAFETY: Rust's readers take the same lock as this call, and no C library has started a thread: MPI is not
        // yet open, and only workers open the others.
        unsafe { std::env::set_var(VARIABLE, "0") };
    }
}

impl Api {
    pub fn load(protocol: Protocol) -> Result<&'static Self> {
        turn_off_gpu_support();
        let mut first_error = None;
        let opened = candidates(protocol).into_iter().find_map(|file| {
            // SAFETY: opening runs the library's initialisers. Open MPI's plug-ins need its symbols to be global.
            let library = unsafe { unix::Library::open(Some(&file), unix::RTLD_NOW | unix::RTLD_GLOBAL) };
            library.map_err(|error| _ = first_error.get_or_insert(error)).ok().map(|library| (file, library))
        });
        let (file, library) = opened.ok_or_else(|| {
            anyhow!(
                "a launcher started several ranks, but no MPI library that matches it opens ({:#}); add its folder to LD_LIBRARY_PATH, \
                 or name the file in TB_SUITE_MPI",
                first_error.map_or(anyhow!("none was tried"), Into::into)
            )
        })?;
        let library: &'static Library = Box::leak(Box::new(library.into()));
        let functions = Functions::open(library).with_context(|| format!("{} is no MPI library", file.display()))?;
        // SAFETY: only the symbol's address is taken.
        let address = |name: &str| unsafe { library.get::<*const c_void>(name) }.map(|symbol| *symbol as MpiHandle);
        let (world, byte, errors_return, any_source, source_in_status) = match address("ompi_mpi_comm_world") {
            Ok(world) => (world, address("ompi_mpi_byte")?, address("ompi_mpi_errors_return")?, -1, 0),
            Err(_) => (0x4400_0000, 0x4c00_010d, 0x5400_0001, -2, 2),
        };
        Ok(Box::leak(Box::new(Self { file, functions, world, byte, errors_return, any_source, source_in_status })))
    }

    /// Blocks until every rank has called it. Gives this process's rank, and their number.
    pub fn start(&self) -> Result<(usize, usize)> {
        let (mut provided, mut rank, mut count) = (0, 0, 0);
        call!(self, MPI_Init_thread(std::ptr::null_mut(), std::ptr::null_mut(), THREAD_SERIALIZED, &mut provided))?;
        ensure!(provided >= THREAD_SERIALIZED, "{} was built without support for threads", self.file.display());
        call!(self, MPI_Comm_set_errhandler(self.world, self.errors_return))?;
        call!(self, MPI_Comm_rank(self.world, &mut rank))?;
        call!(self, MPI_Comm_size(self.world, &mut count))?;
        Ok((rank as usize, count as usize))
    }

    /// Blocks as `start` does, and is for the thread that called that.
    pub fn finish(&self) -> Result<()> {
        call!(self, MPI_Finalize())
    }

    /// Has the launcher kill every rank, this one included.
    pub fn abort(&self, code: u8) -> Result<()> {
        call!(self, MPI_Abort(self.world, code.into()))
    }

    pub fn send(&self, to: usize, bytes: Arc<Vec<u8>>) -> Result<MpiRequest<Arc<Vec<u8>>>> {
        let (mut handle, length) = (0, c_int::try_from(bytes.len())?);
        call!(self, MPI_Isend(bytes.as_ptr(), length, self.byte, to as c_int, TAG, self.world, &mut handle))?;
        Ok(MpiRequest { handle, bytes: Some(bytes) })
    }

    /// For rank 0. Every other rank must call `join_broadcast`.
    pub fn broadcast(&self, bytes: Arc<Vec<u8>>) -> Result<MpiRequest<Arc<Vec<u8>>>> {
        let (mut handle, length) = (0, c_int::try_from(bytes.len())?);
        // The root's buffer is only read.
        call!(self, MPI_Ibcast(bytes.as_ptr().cast_mut(), length, self.byte, 0, self.world, &mut handle))?;
        Ok(MpiRequest { handle, bytes: Some(bytes) })
    }

    pub fn join_broadcast(&self, length: usize) -> Result<MpiRequest<Vec<u8>>> {
        let (mut handle, mut bytes, length) = (0, vec![0; length], c_int::try_from(length)?);
        call!(self, MPI_Ibcast(bytes.as_mut_ptr(), length, self.byte, 0, self.world, &mut handle))?;
        Ok(MpiRequest { handle, bytes: Some(bytes) })
    }

    /// The sender and the length of a message that has begun to arrive.
    pub fn probe(&self) -> Result<Option<(usize, usize)>> {
        let (mut is_there, mut status, mut length) = (0, MpiStatus::default(), 0);
        call!(self, MPI_Iprobe(self.any_source, TAG, self.world, &mut is_there, &mut status))?;
        if is_there == 0 {
            return Ok(None);
        }
        call!(self, MPI_Get_count(&status, self.byte, &mut length))?;
        Ok(Some((status.0[self.source_in_status] as usize, length as usize)))
    }

    pub fn receive(&self, from: usize, length: usize) -> Result<MpiRequest<Vec<u8>>> {
        let (mut handle, mut bytes, length) = (0, vec![0; length], c_int::try_from(length)?);
        call!(self, MPI_Irecv(bytes.as_mut_ptr(), length, self.byte, from as c_int, TAG, self.world, &mut handle))?;
        Ok(MpiRequest { handle, bytes: Some(bytes) })
    }

    /// The request's bytes, once MPI is done with them.
    pub fn test<B>(&self, request: &mut MpiRequest<B>) -> Result<Option<B>> {
        let (mut is_done, mut status) = (0, MpiStatus::default());
        call!(self, MPI_Test(&mut request.handle, &mut is_done, &mut status))?;
        Ok(request.bytes.take_if(|_| is_done != 0))
    }
}
