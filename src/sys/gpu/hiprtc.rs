//! AMD's run-time compiler.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Result, ensure};

use super::library::{self, function_table};
use super::runtime::text_in;

type Program = *mut c_void;

function_table!(Hiprtc {
    fn hiprtcCreateProgram(*mut Program, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char) -> c_int;
    fn hiprtcCompileProgram(Program, c_int, *const *const c_char) -> c_int;
    fn hiprtcGetProgramLogSize(Program, *mut usize) -> c_int;
    fn hiprtcGetProgramLog(Program, *mut u8) -> c_int;
    fn hiprtcGetCodeSize(Program, *mut usize) -> c_int;
    fn hiprtcGetCode(Program, *mut u8) -> c_int;
    fn hiprtcDestroyProgram(*mut Program) -> c_int;
});

impl Hiprtc {
    /// The one beside the HIP library, so that both are of one release.
    pub fn beside(folder: &Path) -> Result<Self> {
        let names = super::rocm::names_of("libhiprtc");
        Self::open(library::open(&format!("libhiprtc in {}", folder.display()), library::within(folder, names))?)
    }

    /// hiprtc opens comgr, which does the compiling, when it makes its first program.
    pub fn load_comgr(&self) {
        let mut program = null_mut();
        // SAFETY: the strings are static, and a program that was made is destroyed once.
        unsafe {
            if (self.hiprtcCreateProgram)(&mut program, c";".as_ptr(), c"empty.hip".as_ptr(), 0, null(), null()) == 0 {
                (self.hiprtcDestroyProgram)(&mut program);
            }
        }
    }

    pub fn compile(&self, source: &CStr, target: &str, hip_version: i32) -> Result<Vec<u8>> {
        // Asked for a target that it does not know, hiprtc crashes.
        let first_version =
            [("gfx950", 60_400_000), ("gfx125", 70_000_000)].into_iter().find(|(arch, _)| target.starts_with(arch));
        ensure!(
            first_version.is_none_or(|(_, first)| hip_version >= first),
            "this ROCm is too old to compile for {target}"
        );
        let options = [CString::new(format!("--offload-arch={target}"))?, c"-O3".into(), c"-std=c++17".into()];
        let options = options.each_ref().map(|option| option.as_ptr());
        // SAFETY: the strings outlive the calls, each buffer has the size that hiprtc asked for, and the program is
        // destroyed once, after its last use.
        unsafe {
            let mut program = null_mut();
            let status =
                (self.hiprtcCreateProgram)(&mut program, source.as_ptr(), c"kernels.hip".as_ptr(), 0, null(), null());
            ensure!(status == 0, "hiprtcCreateProgram failed with {status}");
            let status = (self.hiprtcCompileProgram)(program, options.len() as c_int, options.as_ptr());
            let (size_of, get) = match status {
                0 => (self.hiprtcGetCodeSize, self.hiprtcGetCode),
                _ => (self.hiprtcGetProgramLogSize, self.hiprtcGetProgramLog),
            };
            let mut size = 0;
            size_of(program, &mut size);
            let mut output = vec![0; size + 1];
            let fetched = get(program, output.as_mut_ptr());
            (self.hiprtcDestroyProgram)(&mut program);
            ensure!(
                status == 0 && fetched == 0,
                "hiprtc cannot compile the kernels for {target}: {}",
                text_in(&output)
            );
            output.truncate(size);
            Ok(output)
        }
    }
}
