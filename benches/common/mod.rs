//! What the benchmarks share. Each drives the release binary as a user would, and prints a Markdown table.
#![allow(dead_code)]

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

/// `TB_SUITE_CARRIED` is the folder that `.ci/carry` made, on a host that has no checkout.
fn binary() -> PathBuf {
    let carried = std::env::var_os("TB_SUITE_CARRIED").map(PathBuf::from);
    carried.map_or(env!("CARGO_BIN_EXE_tb-suite").into(), |folder| folder.join("tb-suite"))
}

/// A folder for scenarios and reports.
pub struct Bench(tempfile::TempDir);

impl Bench {
    pub fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).expect("a writable folder");
    }

    /// `arguments` are split at blanks.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments.split(' ')).current_dir(self.0.path()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    pub fn exit_code(&self, arguments: &str) -> i32 {
        self.command(arguments).status().ok().and_then(|status| status.code()).expect("tb-suite exits by itself")
    }

    pub fn results(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.path("reports/latest/results.json")).expect("results"))
            .expect("JSON")
    }

    /// The rate of each run's first transfer.
    pub fn rates(&self, arguments: &str) -> Vec<f64> {
        assert_eq!(self.exit_code(arguments), 0, "{}", self.results());
        list(&self.results()["runs"]).iter().map(|run| number(&run["transfers"][0]["gb_per_s"])).collect()
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().expect("a number")
}

/// The program that `variable` names, or `None` with a line that says so.
pub fn peer(variable: &str) -> Option<PathBuf> {
    let path = std::env::var_os(variable).and_then(|path| Path::new(&path).canonicalize().ok());
    if path.is_none() {
        println!("skipped: {variable} names no program");
    }
    path
}

pub fn output_of(command: &mut Command) -> String {
    let output = command.output().expect("the peer starts");
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stdout));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The words of `text` that are numbers.
pub fn numbers_in(text: &str) -> Vec<f64> {
    text.split([' ', ',', ';', '\n']).filter_map(|word| word.parse().ok()).collect()
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// Seconds, and the peak memory in MB of the command or of its largest worker.
pub fn cost(command: &mut Command, code: i32) -> [f64; 2] {
    let began = std::time::Instant::now();
    #[expect(clippy::zombie_processes, reason = "`wait4` reaps it")]
    let child = command.spawn().expect("tb-suite starts");
    let mut status = 0;
    // SAFETY: all zeroes are a valid `rusage`, and both pointers are to locals.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, code << 8, "{command:?}");
    [began.elapsed().as_secs_f64(), usage.ru_maxrss as f64 * 1024.0 / 1e6]
}

/// Those that the command line names, or else all.
pub fn run_parts(parts: &[(&str, fn())]) {
    let asked: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let chosen = parts.iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|word| word == name));
    chosen.for_each(|(_, part)| part());
}
