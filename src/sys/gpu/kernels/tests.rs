//! The kernels under real compilers. `.ci/install-tools` provides them, and sets the variables that name them.

use super::disassembly::{Disassembly, GFX9, GFX12, InstructionSet, SASS, run_on, tool};
use super::*;
use crate::sys::gpu::hiprtc::Hiprtc;
use crate::sys::gpu::nvrtc;

const PLAIN: TransferVariant = TransferVariant::PLAIN;
const OTHERS: [Variant; 4] = [
    Variant::Calls,
    Variant::Latency,
    Variant::Transfer(TransferVariant { block_size: 1024, unroll: 7, word_floats: 2, non_temporal: 1, ..PLAIN }),
    Variant::Transfer(TransferVariant { word_floats: 1, non_temporal: 2, warp_subexecs: true, ..PLAIN }),
];
/// A default shape has 1024 threads for each CU. On AMD those are four waves for each of its four SIMDs, which have 512
/// registers for each lane. An SM has 65,536 registers.
const MOST_AMD_REGISTERS: u32 = 512 / 4;
const MOST_NVIDIA_REGISTERS: u32 = 65_536 / 1024;

/// The variant's source, with assertions that its structs are laid out as their twins here.
fn checked_source(variant: Variant, warp_size: u32, can_take_offsets: bool) -> CString {
    let mut source = variant.source(warp_size).unwrap().into_string().unwrap();
    for (name, size, fields) in LAYOUTS {
        if source.contains(&format!("struct {name} {{")) {
            source += &format!("static_assert(sizeof({name}) == {size}, \"{name}\");\n");
            for (field, offset) in fields.iter().filter(|_| can_take_offsets) {
                source +=
                    &format!("static_assert(__builtin_offsetof({name}, {field}) == {offset}, \"{name}.{field}\");\n");
            }
        }
    }
    CString::new(source).unwrap()
}

fn code_by_clang(variant: Variant, target: &str, warp_size: u32) -> Vec<u8> {
    let prelude = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/standin/clang_prelude.h");
    let flags = "-x hip --cuda-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -O3 -std=c++17 -Wall -Wextra -Werror -o -";
    let target = format!("--offload-arch={target}");
    let arguments: Vec<&str> = flags.split(' ').chain([&*target, "-include", prelude]).collect();
    run_on(&tool("TB_TEST_LLVM").join("clang"), &arguments, checked_source(variant, warp_size, true).as_bytes())
}

/// So that every block of a default shape is on the GPU at once.
fn assert_resident(listing: &Disassembly, most_registers: u32, what: &str) {
    println!("{what}: {} registers", listing.registers);
    assert!((16..=most_registers).contains(&listing.registers), "{what} has {} registers", listing.registers);
    assert!(!listing.uses_scratch, "{what} spills");
}

/// Of the kernel that only copies, reads or writes.
#[cfg(not(feature = "link-hip"))]
pub fn assert_default_shape_on_amd(listing: &Disassembly, target: &str, variant: TransferVariant) {
    assert_resident(listing, MOST_AMD_REGISTERS, &format!("{variant:?} on {target}"));
    GFX9.assert_tight_loops(listing, variant.unroll, variant.non_temporal != 0);
}

/// Compiles each variant once.
fn assert_kernels(
    set: &InstructionSet,
    most_registers: u32,
    unroll: u32,
    target: &str,
    compile: impl Fn(Variant) -> Disassembly,
) {
    for (copy_only, non_temporal) in [(true, 0), (true, 3), (false, 0)] {
        let variant = TransferVariant { unroll, non_temporal, copy_only, ..PLAIN };
        let listing = compile(Variant::Transfer(variant));
        assert_resident(&listing, most_registers, &format!("{variant:?} on {target}"));
        assert!(!listing.has("flat_load_dwordx4") && !listing.has("flat_store_dwordx4"));
        assert_eq!(listing.has("HW_REG_XCC_ID"), target.starts_with("gfx94") || target.starts_with("gfx95"));
        if copy_only {
            set.assert_tight_loops(&listing, unroll, non_temporal != 0);
        }
    }
    assert!(!compile(Variant::Support).uses_scratch, "filling or verifying spills on {target}");
    OTHERS.into_iter().for_each(|variant| assert!(compile(variant).registers > 0));
}

#[test]
#[ignore = "needs ROCm's compiler"]
fn hiprtc_gives_resident_blocks_and_tight_loops() {
    let hiprtc = Hiprtc::beside(&tool("TB_TEST_ROCM").join("lib")).unwrap();
    let compile = |variant, target| hiprtc.compile(&checked_source(variant, 64, true), target, 60_300_000);
    for (target, unroll) in [("gfx90a", 8), ("gfx942:sramecc+:xnack-", 4)] {
        let listing = |variant| Disassembly::of_amd(&compile(variant, target).unwrap());
        assert_kernels(&GFX9, MOST_AMD_REGISTERS, unroll, target, listing);
    }
    assert!(compile(Variant::Support, "gfx950").unwrap_err().to_string().contains("too old"));
    assert!(hiprtc.compile(c"nonsense", "gfx942", 60_300_000).unwrap_err().to_string().contains("nonsense"));
}

#[test]
#[ignore = "needs clang 22"]
fn clang_gives_resident_blocks_and_tight_loops_on_newer_gpus() {
    let listing = |variant, target, warp_size| Disassembly::of_amd(&code_by_clang(variant, target, warp_size));
    assert_kernels(&GFX9, MOST_AMD_REGISTERS, 4, "gfx950", |variant| listing(variant, "gfx950", 64));
    assert_kernels(&GFX12, MOST_AMD_REGISTERS, 4, "gfx1250", |variant| listing(variant, "gfx1250", 32));
    let tensor = listing(Variant::Tensor, "gfx1250", 32);
    assert!(["tensor_load_to_lds", "tensor_store_from_lds", "s_wait_tensorcnt"].iter().all(|name| tensor.has(name)));
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_gives_resident_blocks_and_tight_loops() {
    let listing =
        |variant, target| Disassembly::of_nvidia(&nvrtc::compile(&checked_source(variant, 32, false), target).unwrap());
    assert_kernels(&SASS, MOST_NVIDIA_REGISTERS, 4, "sm_90", |variant| listing(variant, "sm_90"));
    assert!(listing(Variant::Tensor, "sm_90").has("UBLKCP"));
    for (target, copy_only) in itertools::iproduct!(["sm_80", "sm_100"], [false, true]) {
        let variant = Variant::Transfer(TransferVariant { copy_only, ..PLAIN });
        assert_resident(&listing(variant, target), MOST_NVIDIA_REGISTERS, &format!("{variant:?} on {target}"));
    }
}
