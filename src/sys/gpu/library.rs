//! Shared libraries that are opened at run time, and the tables of their functions.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
pub use libloading::Library;

/// The first of `candidates` that opens. It stays open until the process ends.
pub fn open(what: &str, candidates: impl IntoIterator<Item = PathBuf>) -> Result<&'static Library> {
    let mut reason = "it is not installed".to_owned();
    for candidate in candidates {
        // SAFETY: opening runs the library's initialisers; these are the vendor's libraries, in a process of their own.
        match unsafe { Library::new(&candidate) } {
            Ok(library) => return Ok(Box::leak(Box::new(library))),
            Err(error) if candidate.is_file() => reason = format!("{:#}", anyhow!(error)),
            Err(_) => {}
        }
    }
    Err(anyhow!("cannot open {what}: {reason}"))
}

/// Each name in `folder`.
pub fn within(folder: &Path, names: impl IntoIterator<Item = impl AsRef<Path>>) -> impl Iterator<Item = PathBuf> {
    names.into_iter().map(|name| folder.join(name))
}

/// The words for a status, from a function that returns a static string for it.
pub fn returned_text(library: &Library, function: &str, status: c_int) -> Option<String> {
    // SAFETY: callers name functions of this signature, whose strings live as long as the library.
    unsafe { text_at(library.get::<unsafe extern "C" fn(c_int) -> *const c_char>(function).ok()?(status)) }
}

/// As `returned_text`, from a function that writes the string's address through its second parameter.
pub fn written_text(library: &Library, function: &str, status: c_int) -> Option<String> {
    let mut text = std::ptr::null();
    // SAFETY: as in `returned_text`.
    unsafe {
        library.get::<unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int>(function).ok()?(status, &mut text);
        text_at(text)
    }
}

/// # Safety
/// `text` is null or a C string.
unsafe fn text_at(text: *const c_char) -> Option<String> {
    // SAFETY: the caller vouches for the string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// The real folder of the library that holds this function.
pub fn folder_of(function: *const c_void) -> Option<PathBuf> {
    // SAFETY: `dladdr` only looks the address up, and on success leaves a C string that lives as the library does.
    let path = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(function, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?
    };
    Some(Path::new(OsStr::from_bytes(path.to_bytes())).canonicalize().ok()?.parent()?.to_owned())
}

/// The files of the libraries in this process, in the order in which they were loaded.
pub fn loaded() -> Vec<PathBuf> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _size: usize, files: *mut c_void) -> c_int {
        // SAFETY: the loader passes a record whose name is a C string, and `files` is the list below.
        let (name, files) = unsafe { (CStr::from_ptr((*info).dlpi_name), &mut *files.cast::<Vec<PathBuf>>()) };
        files.push(OsStr::from_bytes(name.to_bytes()).into());
        0
    }
    let mut files: Vec<PathBuf> = Vec::new();
    // SAFETY: `add` is called only before this returns.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut files).cast()) };
    files
}

/// Declares a struct of C functions, and `open`, which looks them up by their names.
macro_rules! function_table {
    ($table:ident { $(fn $name:ident($($parameter:ty),*) -> $output:ty;)* }) => {
        #[allow(non_snake_case)]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $output,)*
        }

        impl $table {
            pub fn open(library: &'static $crate::sys::gpu::library::Library) -> anyhow::Result<Self> {
                // SAFETY: the declared signatures are those of the vendor's headers, and the library is never closed.
                Ok(unsafe { Self { $($name: *library.get(stringify!($name))?,)* } })
            }
        }
    };
}
pub(in crate::sys) use function_table;
