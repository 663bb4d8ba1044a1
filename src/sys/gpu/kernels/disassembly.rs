//! Reads machine code for the tests: what a kernel needs of a GPU, and its innermost loops.

use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use regex_lite::Regex;

pub fn tool(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; see .ci/install-tools")).into()
}

/// Runs `program` on a file that holds `input`.
pub fn run_on(program: &Path, arguments: &[&str], input: &[u8]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let output = Command::new(program).args(arguments).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn captured<'a>(pattern: &str, text: &'a str) -> &'a str {
    let found = Regex::new(pattern).unwrap().captures(text).unwrap_or_else(|| panic!("no {pattern} in {text}"));
    found.get(1).unwrap().as_str()
}

pub struct Disassembly {
    /// Labels and instructions, without comments.
    pub lines: Vec<String>,
    /// For each thread. It is that of the module's first kernel.
    pub registers: u32,
    pub uses_scratch: bool,
}

impl Disassembly {
    pub fn of_amd(code: &[u8]) -> Self {
        let llvm = |name, flags| String::from_utf8(run_on(&tool("TB_TEST_LLVM").join(name), flags, code)).unwrap();
        let (text, notes) = (llvm("llvm-objdump", &["-d", "--symbolize-operands"]), llvm("llvm-readelf", &["--notes"]));
        let needs = Regex::new(r"(private_segment_fixed_size|gpr_spill_count): +[1-9]").unwrap();
        Self {
            lines: text.lines().filter_map(|line| Some(line.split("//").next()?.trim().to_owned())).collect(),
            registers: captured(r"\.vgpr_count: +(\d+)", &notes).parse().unwrap(),
            uses_scratch: needs.is_match(&notes),
        }
    }

    pub fn of_nvidia(code: &[u8]) -> Self {
        let text = String::from_utf8(run_on(&tool("TB_TEST_NVDISASM"), &[], code)).unwrap();
        Self {
            lines: text.lines().filter_map(|line| Some(line.rsplit("*/").next()?.trim().to_owned())).collect(),
            registers: u32::from_str_radix(captured(r"(?s)EIATTR_REGCOUNT.*?\.word\t0x(\w+)", &text), 16).unwrap(),
            uses_scratch: text.contains(" STL"),
        }
    }

    pub fn has(&self, text: &str) -> bool {
        self.lines.iter().any(|line| line.contains(text))
    }

    /// Each stretch from a label to a branch back to it, if no other label lies between them.
    pub fn innermost_loops(&self) -> Vec<&[String]> {
        let label = Regex::new(r"\bL\d+\b|\.L_x_\d+").unwrap();
        let (mut last_label, mut loops) = (None, Vec::new());
        for (at, line) in self.lines.iter().enumerate() {
            let Some(name) = label.find(line).map(|found| found.as_str()) else { continue };
            if line.ends_with(':') {
                last_label = Some((name, at));
            } else if let Some((_, start)) = last_label.filter(|(label, _)| *label == name) {
                loops.push(&self.lines[start + 1..=at]);
            }
        }
        loops
    }
}

/// How an instruction set spells what matters in a loop. All but the last are regular expressions.
pub struct InstructionSet {
    wide_load: &'static str,
    wide_store: &'static str,
    any_access: &'static str,
    non_temporal: &'static str,
    /// Divisions, calls, and products of two variables.
    slow_arithmetic: &'static str,
    /// Whether the last of these instructions waits for a load among the others.
    waits: fn(&[String]) -> bool,
}

pub const GFX9: InstructionSet = InstructionSet {
    wide_load: "^global_load_dwordx4 ",
    wide_store: "^global_store_dwordx4 ",
    any_access: "^(global|flat|buffer|scratch|ds|s_load)_",
    non_temporal: " (nt|glc slc)$",
    slow_arithmetic: "^[sv]_(mul|mad|rcp|div|swappc)",
    waits: |lines| lines.last().is_some_and(|line| line.contains("vmcnt")),
};

pub const GFX12: InstructionSet = InstructionSet {
    wide_load: "^global_load_b128 ",
    wide_store: "^global_store_b128 ",
    non_temporal: "TH_(LOAD|STORE)_NT",
    waits: |lines| lines.last().is_some_and(|line| line.starts_with("s_wait_loadcnt")),
    ..GFX9
};

pub const SASS: InstructionSet = InstructionSet {
    wide_load: r"^LDG\.E(\.EF)?\.128 ",
    wide_store: r"^STG\.E(\.EF)?\.128 ",
    any_access: r"\b(LD|ST)[GLS]?\b",
    non_temporal: r"\.EF\.",
    slow_arithmetic: r"MUFU|CALL|IMAD\S* R\d+, R\d+\S*, U?R\d+",
    waits: names_a_loaded_register,
};

/// NVIDIA has no instruction that waits. The first use of a register does.
fn names_a_loaded_register(lines: &[String]) -> bool {
    let register = Regex::new(r"\bR(\d+)").unwrap();
    let named =
        |line: &String| register.captures_iter(line).map(|found| found[1].parse::<u32>().unwrap()).collect_vec();
    let Some((last, earlier)) = lines.split_last() else { return false };
    let mut loaded = earlier.iter().filter(|line| line.starts_with("LDG")).map(|line| named(line)[0]);
    loaded.any(|first| named(last).iter().any(|number| (first..first + 4).contains(number)))
}

impl InstructionSet {
    /// Checks the main loops of copying, reading and writing, in the kernel that does nothing else.
    pub fn assert_tight_loops(&self, listing: &Disassembly, unroll: u32, is_non_temporal: bool) {
        const MOST_INSTRUCTIONS_PER_WORD: usize = 10;
        let matching = |pattern, body: &[String]| {
            let pattern = Regex::new(pattern).unwrap();
            body.iter().positions(|line| pattern.is_match(line)).collect_vec()
        };
        let (loops, unroll) = (listing.innermost_loops(), unroll as usize);
        for (shape, loads, stores) in [("copy", unroll, unroll), ("read", unroll, 0), ("write", 0, unroll)] {
            let counts = |body| [self.wide_load, self.wide_store].map(|access| matching(access, body).len());
            let body = *loops.iter().find(|body| counts(body) == [loads, stores]).unwrap_or_else(|| {
                panic!("no loop of 128-bit global accesses for a {shape} in\n{}", listing.lines.join("\n"))
            });
            let (accesses, last_load) = (loads + stores, matching(self.wide_load, body).pop());
            let flaws = [
                (matching(self.any_access, body).len() != accesses, "has other accesses"),
                (matching(self.non_temporal, body).len() != accesses * usize::from(is_non_temporal), "has wrong hints"),
                (last_load.is_some_and(|last| (0..=last).any(|at| (self.waits)(&body[..=at]))), "waits between loads"),
                (!matching(self.slow_arithmetic, body).is_empty(), "divides or multiplies"),
                (body.len() > MOST_INSTRUCTIONS_PER_WORD * unroll, "is too long"),
            ];
            for (is_flawed, flaw) in flaws {
                assert!(!is_flawed, "the loop of a {shape} {flaw}:\n{}", body.join("\n"));
            }
        }
    }
}
