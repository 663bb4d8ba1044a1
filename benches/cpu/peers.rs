//! The programs that the CPU executor is compared with.

use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::common::{numbers_in, output_of};

/// It measures all shapes in one process, so it is paused after each, for tb-suite to measure the same one.
pub struct Yardstick {
    command: Command,
    running: Option<(Child, Lines<BufReader<ChildStdout>>)>,
}

impl Yardstick {
    pub fn new(program: &Path, mib: usize, threads: usize) -> Self {
        let mut command = Command::new("stdbuf");
        command.arg("-oL").arg(program).args([mib, threads].map(|number| number.to_string()));
        command.env("OMP_PROC_BIND", "true").stdout(Stdio::piped());
        Self { command, running: None }
    }

    pub fn next_rate(&mut self) -> f64 {
        let (child, lines) = self.running.get_or_insert_with(|| {
            let mut child = self.command.spawn().expect("the yardstick starts");
            let lines = BufReader::new(child.stdout.take().expect("a pipe")).lines();
            (child, lines)
        });
        let signal = |signal| kill_process(Pid::from_child(child), signal).expect("our own child");
        signal(Signal::CONT);
        let line = lines.next().and_then(Result::ok).expect("a line for each shape");
        signal(Signal::STOP);
        numbers_in(&line)[0]
    }
}

impl Drop for Yardstick {
    fn drop(&mut self) {
        if let Some((child, _)) = &mut self.running {
            child.kill().and_then(|()| child.wait()).expect("our own child");
        }
    }
}

pub struct Likwid(pub PathBuf);

impl Likwid {
    /// The mean of nine passes, in GB/s of one buffer.
    pub fn rate(&self, (kernel, buffers): (&str, usize), mib: usize, threads: usize) -> f64 {
        let has_avx512 = std::fs::read_to_string("/proc/cpuinfo").is_ok_and(|info| info.contains("avx512f"));
        let kernel = format!("{kernel}_avx{}", if has_avx512 { "512" } else { "" });
        let work = format!("N:{}kB:{threads}", (mib << 20) * buffers / 1000);
        let mut command = Command::new(&self.0);
        // Huge pages, which the other two ask for themselves.
        command.args(["-t", &kernel, "-w", &work, "-i", "9"]).env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
        let output = output_of(&mut command);
        let megabytes = output.lines().find_map(|line| line.strip_prefix("MByte/s:")?.trim().parse::<f64>().ok());
        megabytes.expect("a rate") / 1e3 / buffers as f64
    }
}
