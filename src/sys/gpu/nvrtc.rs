//! NVIDIA's run-time compiler, which the driver does not bring.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use cudarc::nvrtc;
use once_cell::sync::OnceCell;

use super::library;
use super::runtime::text_in;
use crate::sys::{environment, sysfs};

const NAMES: [&str; 2] = ["libnvrtc.so.13", "libnvrtc.so.12"];
/// Where NVIDIA's wheels for CUDA 13 and 12 put it, below a folder of Python's packages. PyTorch depends on those.
const IN_PYTHON: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"];

/// Only Python knows which virtual environment, prefix and user folder are in use.
fn python_folders() -> Vec<PathBuf> {
    let mut python = Command::new("python3");
    let listing = python.args(["-c", "import sys; print(*sys.path, sep='\\n')"]).stdin(Stdio::null()).output();
    let listing = listing.map_or(Vec::new(), |output| output.stdout);
    let packages = listing.split(|byte| *byte == b'\n').map(|line| Path::new(OsStr::from_bytes(line)));
    // The working folder is listed too, and no library is taken from there.
    packages.filter(|folder| folder.is_absolute()).flat_map(|folder| library::within(folder, IN_PYTHON)).collect()
}

/// cudarc asks the loader for a bare name, which also finds a library that was opened by its path.
fn open() -> Result<()> {
    // SAFETY: this opens the vendor's library, in a process of its own.
    if unsafe { nvrtc::sys::is_culib_present() } {
        return Ok(());
    }
    let named = [("CUDA_HOME", "lib64"), ("CUDA_PATH", "lib64"), ("CONDA_PREFIX", "lib")].into_iter();
    let named = named.filter_map(|(variable, below)| Some(Path::new(&environment::variable(variable)?).join(below)));
    let mut folders =
        named.chain(std::iter::once_with(python_folders).flatten()).chain(["/usr/local/cuda/lib64".into()]);
    let folder = folders.find(|folder| library::within(folder, NAMES).any(|file| file.exists())).context(
        "cannot open libnvrtc; install it with `pip install nvidia-cuda-nvrtc`, or add its folder to LD_LIBRARY_PATH",
    )?;
    // NVRTC asks for its built-in headers by a bare name too.
    let builtins = sysfs::entries(&folder).into_iter().filter(|(name, _)| name.starts_with("libnvrtc-builtins.so"));
    library::open("libnvrtc-builtins", builtins.map(|(_, file)| file)).ok();
    library::open("libnvrtc", library::within(&folder, NAMES)).map(drop)
}

/// Gives machine code rather than PTX, which a driver older than the compiler would refuse.
pub fn compile(source: &CStr, target: &str) -> Result<Vec<u8>> {
    static OPENED: OnceCell<()> = OnceCell::new();
    OPENED.get_or_try_init(open)?;
    let program = nvrtc::result::create_program(source, Some(c"kernels.cu"))?;
    // SAFETY: the buffer has the size that NVRTC asked for, and the program is destroyed once, after its last use.
    unsafe {
        let code = match nvrtc::result::compile_program(
            program,
            &[format!("--gpu-architecture={target}"), "-std=c++17".into()],
        ) {
            Ok(()) => {
                let mut size = 0;
                nvrtc::sys::nvrtcGetCUBINSize(program, &mut size).result()?;
                let mut code = vec![0u8; size];
                nvrtc::sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result()?;
                Ok(code)
            }
            Err(_) => {
                let log = nvrtc::result::get_program_log(program)?;
                Err(anyhow!("NVRTC cannot compile the kernels for {target}: {}", text_in(bytemuck::cast_slice(&log))))
            }
        };
        nvrtc::result::destroy_program(program)?;
        code
    }
}
