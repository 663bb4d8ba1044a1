//! Real ROCm releases, which need no GPU to be loaded or to compile.

use std::process::Command;

use super::*;
use crate::sys::gpu::hip::Hip;
use crate::sys::gpu::hip_api::{self, BatchApi};
use crate::sys::gpu::hiprtc::Hiprtc;
use crate::sys::gpu::hsa::{DmabufApi, Hsa};
use crate::sys::gpu::kernels::disassembly::{Disassembly, tool};
use crate::sys::gpu::kernels::tests::assert_default_shape_on_amd;
use crate::sys::gpu::kernels::{TransferVariant, Variant};

const HAS_OWN_LOADER: &str = "TB_TEST_HAS_OWN_LOADER";

/// Returns HIP's version.
fn assert_every_symbol_resolves(root: &Path) -> i32 {
    if let Err(error) = Hip::load(Some(root)) {
        assert!(error.to_string().starts_with("hipInit failed"), "only the lack of a GPU may stop it: {error:#}");
    }
    let ((hip, api), folder) = (hip_api::load(Some(root)).unwrap(), library_folder(root).unwrap());
    let mut version = 0;
    // SAFETY: the pointer is to a local.
    assert_eq!(unsafe { (api.hipRuntimeGetVersion)(&mut version) }, 0);
    assert_eq!(BatchApi::open(hip).is_ok(), version >= 70_100_000);

    let calls = regex_lite::Regex::new(r"call!\([\w.]+, (\w+)\(").unwrap();
    let fabric: Vec<_> =
        calls.captures_iter(include_str!("../fabric.rs")).map(|call| format!("hip{}", &call[1])).collect();
    assert!(fabric.len() >= 10, "{fabric:?}");
    for name in fabric {
        // SAFETY: the symbol is not used.
        unsafe { hip.get::<*const ()>(name.as_str()) }.unwrap();
    }
    let hsa = library::open("HSA", [folder.join("libhsa-runtime64.so.1")]).unwrap();
    Hsa::open(hsa).and(DmabufApi::open(hsa)).unwrap();

    let (parts, folder) = (loaded_parts(), folder.canonicalize().unwrap());
    assert!(parts.len() == PARTS.len() && parts.values().all(|file| Path::new(file).starts_with(&folder)), "{parts:?}");
    version
}

/// Each with the number that AMD's ELF headers give its architecture, and its default unrolling.
const TARGETS: [(&str, u8, u32); 3] =
    [("gfx90a:sramecc+:xnack-", 0x3f, 8), ("gfx942:sramecc+:xnack-", 0x4c, 4), ("gfx950:sramecc+:xnack-", 0x4f, 4)];

fn assert_kernels_compile(root: &Path, version: i32) {
    const ELF_FLAGS_OFFSET: usize = 48;
    let hiprtc = Hiprtc::beside(&library_folder(root).unwrap()).unwrap();
    let unusual = TransferVariant { word_floats: 1, warp_subexecs: true, ..TransferVariant::PLAIN };
    for (target, architecture, unroll) in TARGETS {
        let compile = |variant: Variant| {
            let code = hiprtc.compile(&variant.source(64).unwrap(), target, version).unwrap();
            assert_eq!((&code[..4], code[ELF_FLAGS_OFFSET]), (&b"\x7fELF"[..], architecture), "{variant:?}, {target}");
            code
        };
        for variant in [Variant::Support, Variant::Latency, Variant::Transfer(unusual)] {
            compile(variant);
        }
        let default = TransferVariant { unroll, non_temporal: 3, copy_only: true, ..TransferVariant::PLAIN };
        assert_default_shape_on_amd(&Disassembly::of_amd(&compile(Variant::Transfer(default))), target, default);
    }
}

/// The kernels' own tests use its compiler.
#[test]
#[ignore = "needs ROCm 6.3"]
fn rocm_6_has_every_symbol() {
    assert_eq!(assert_every_symbol_resolves(&tool("TB_TEST_ROCM")) / 100_000, 603);
}

#[test]
#[ignore = "needs ROCm 7"]
fn rocm_7_has_every_symbol_and_compiles_the_kernels() {
    let root = tool("TB_TEST_ROCM7");
    if std::env::var_os(HAS_OWN_LOADER).is_none() {
        return run_with_loader_of(&root, "rocm_7_has_every_symbol_and_compiles_the_kernels");
    }
    let version = assert_every_symbol_resolves(&root);
    assert!(version >= 70_200_000, "{version}");
    assert_kernels_compile(&root, version);
}

/// Debian's ROCm 7 needs a newer C library than the host may have, and was unpacked with one.
fn run_with_loader_of(root: &Path, test: &str) {
    let folder = library_folder(root).unwrap();
    let (_, loader) = sysfs::entries(&folder).into_iter().find(|(name, _)| name.starts_with("ld-linux")).unwrap();
    let mut command = Command::new(loader);
    command.arg("--library-path").arg(folder).arg(std::env::current_exe().unwrap()).args(["--ignored", test]);
    let output = command.env(HAS_OWN_LOADER, "1").output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{}\n{stdout}\n{stderr}", output.status);
}
