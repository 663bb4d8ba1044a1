//! The kernels under real compilers. `.ci/install-tools` provides them, and sets the variables that name them.

use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;

use super::*;
use crate::sys::gpu::cuda;
use crate::sys::gpu::hiprtc::Hiprtc;

const PLAIN: TransferVariant = TransferVariant::PLAIN;
const NON_TEMPORAL: TransferVariant = TransferVariant { non_temporal: 3, copy_only: true, ..PLAIN };
const OTHERS: [Variant; 4] = [
    Variant::Support,
    Variant::Latency,
    Variant::Transfer(TransferVariant { block_size: 1024, unroll: 7, word_floats: 2, non_temporal: 1, ..PLAIN }),
    Variant::Transfer(TransferVariant { word_floats: 1, non_temporal: 2, warp_subexecs: true, ..PLAIN }),
];

fn tool(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; see .ci/install-tools")).into()
}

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

/// Runs `program` on a file that holds `input`.
fn run_on(program: &Path, arguments: &[&str], input: &[u8]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let output = Command::new(program).args(arguments).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn disassemble(code: &[u8]) -> String {
    String::from_utf8(run_on(&tool("TB_TEST_LLVM").join("llvm-objdump"), &["-d"], code)).unwrap()
}

fn with_clang(variant: Variant, target: &str, warp_size: u32) -> String {
    disassemble(&code_by_clang(variant, target, warp_size))
}

fn code_by_clang(variant: Variant, target: &str, warp_size: u32) -> Vec<u8> {
    let prelude = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/standin/clang_prelude.h");
    let flags = "-x hip --cuda-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -O3 -std=c++17 -Wall -Wextra -Werror -o -";
    let target = format!("--offload-arch={target}");
    let arguments: Vec<&str> = flags.split(' ').chain([&*target, "-include", prelude]).collect();
    run_on(&tool("TB_TEST_LLVM").join("clang"), &arguments, checked_source(variant, warp_size, true).as_bytes())
}

fn count(listing: &str, instruction: &str, suffix: &str) -> usize {
    let instructions = listing.lines().filter_map(|line| line.split("//").next());
    instructions.filter(|line| line.trim_start().starts_with(instruction) && line.trim_end().ends_with(suffix)).count()
}

fn assert_wide_accesses(compile: impl Fn(Variant) -> String, width: &str, non_temporal: [&str; 2]) {
    let (plain, streaming) = (compile(Variant::Transfer(PLAIN)), compile(Variant::Transfer(NON_TEMPORAL)));
    for (access, hint) in ["load", "store"].into_iter().zip(non_temporal) {
        let instruction = format!("global_{access}_{width}");
        assert!(count(&plain, &instruction, "") >= 8 && count(&plain, &instruction, hint) == 0, "{plain}");
        assert!(count(&streaming, &instruction, hint) >= 8, "{streaming}");
        assert_eq!(count(&plain, &format!("flat_{access}_{width}"), ""), 0);
    }
    assert_eq!(count(&plain, "scratch_", "") + count(&plain, "buffer_store", ""), 0, "registers spill");
    OTHERS.into_iter().for_each(|variant| assert!(compile(variant).contains("s_endpgm")));
}

#[test]
#[ignore = "needs ROCm's compiler"]
fn hiprtc_gives_128_bit_accesses() {
    let hiprtc = Hiprtc::beside(&tool("TB_TEST_ROCM").join("lib")).unwrap();
    let compile = |variant, target| hiprtc.compile(&checked_source(variant, 64, true), target, 60_300_000);
    for (target, hint) in [("gfx90a", "glc slc"), ("gfx942:sramecc+:xnack-", " nt")] {
        assert_wide_accesses(|variant| disassemble(&compile(variant, target).unwrap()), "dwordx4", [hint; 2]);
    }
    assert!(disassemble(&compile(Variant::Transfer(PLAIN), "gfx942").unwrap()).contains("HW_REG_XCC_ID"));
    assert!(compile(Variant::Support, "gfx950").unwrap_err().to_string().contains("too old"));
    assert!(hiprtc.compile(c"nonsense", "gfx942", 60_300_000).unwrap_err().to_string().contains("nonsense"));
}

#[test]
#[ignore = "needs clang 22"]
fn clang_gives_128_bit_accesses_on_newer_gpus() {
    assert_wide_accesses(|variant| with_clang(variant, "gfx950", 64), "dwordx4", [" nt"; 2]);
    assert_wide_accesses(|variant| with_clang(variant, "gfx1250", 32), "b128", ["TH_LOAD_NT", "TH_STORE_NT"]);
    let tensor = with_clang(Variant::Tensor, "gfx1250", 32);
    assert!(
        ["tensor_load_to_lds", "tensor_store_from_lds", "s_wait_tensorcnt"]
            .iter()
            .all(|name| count(&tensor, name, "") > 0)
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_gives_128_bit_accesses() {
    let listing = |variant| {
        let code = cuda::compile(&checked_source(variant, 32, false), "sm_90").unwrap();
        String::from_utf8(run_on(&tool("TB_TEST_NVDISASM"), &[], &code)).unwrap()
    };
    let (plain, streaming) = (listing(Variant::Transfer(PLAIN)), listing(Variant::Transfer(NON_TEMPORAL)));
    for access in ["LDG", "STG"] {
        assert!(plain.matches(&format!("{access}.E.128")).count() >= 8, "{plain}");
        assert!(streaming.matches(&format!("{access}.E.EF.128")).count() >= 8, "{streaming}");
    }
    assert!(!plain.contains("STL"), "registers spill");
    assert!(listing(Variant::Tensor).contains("UBLKCP"));
    OTHERS.into_iter().for_each(|variant| assert!(listing(variant).contains("EXIT")));
}

/// The number that follows `label`.
fn stated(listing: &str, label: &str) -> u32 {
    let (_, rest) = listing.split_once(label).unwrap_or_else(|| panic!("no {label} in {listing}"));
    rest.trim_start().split(|character: char| !character.is_ascii_digit()).next().unwrap().parse().unwrap()
}

/// The general kernel and the one that only copies, as default shapes launch them.
fn default_variants(unroll: u32, non_temporal: u32) -> [Variant; 2] {
    [false, true].map(|copy_only| Variant::Transfer(TransferVariant { unroll, non_temporal, copy_only, ..PLAIN }))
}

#[test]
#[ignore = "needs NVRTC"]
fn every_block_of_the_default_shape_is_resident_on_nvidia() {
    const REGISTERS_PER_SM: u32 = 65_536;
    for (target, variant) in ["sm_80", "sm_90", "sm_100"].into_iter().cartesian_product(default_variants(4, 0)) {
        let code = cuda::compile(&variant.source(32).unwrap(), target).unwrap();
        let listing = String::from_utf8(run_on(&tool("TB_TEST_NVDISASM"), &[], &code)).unwrap();
        let (_, attribute) = listing.split_once("EIATTR_REGCOUNT").unwrap();
        let count = attribute.lines().find_map(|line| line.split_once(".word\t0x")).unwrap().1;
        let registers = u32::from_str_radix(count.trim(), 16).unwrap();
        assert!((16..=REGISTERS_PER_SM / 1024).contains(&registers), "{registers} on {target} for {variant:?}");
        assert!(!listing.contains("STL"), "registers spill on {target} for {variant:?}");
    }
}

#[test]
#[ignore = "needs ROCm's compiler and clang 22"]
fn every_block_of_the_default_shape_is_resident_on_amd() {
    // 1024 threads are four waves for each of a CU's four SIMDs, which have 512 registers for each lane.
    const MOST_REGISTERS: u32 = 512 / 4;
    let hiprtc = Hiprtc::beside(&tool("TB_TEST_ROCM").join("lib")).unwrap();
    for (target, unroll) in [("gfx90a", 8), ("gfx942", 4), ("gfx950", 4)] {
        for variant in default_variants(unroll, 3) {
            let code = match target {
                "gfx950" => code_by_clang(variant, target, 64),
                _ => hiprtc.compile(&variant.source(64).unwrap(), target, 60_300_000).unwrap(),
            };
            let notes = run_on(&tool("TB_TEST_LLVM").join("llvm-readelf"), &["--notes"], &code);
            let [registers, spilled] =
                [".vgpr_count:", ".vgpr_spill_count:"].map(|label| stated(&String::from_utf8_lossy(&notes), label));
            assert!(registers <= MOST_REGISTERS && spilled == 0, "{registers} on {target} for {variant:?}");
        }
    }
}
