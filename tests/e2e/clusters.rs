//! Several ranks: over sockets, under launchers, over RDMA and within a pod.

mod fabric;
mod guest;
mod launchers;
mod losses;
mod plans;
mod pods;
mod rdma;
mod relay;
mod sockets;

use std::process::Child;
use std::sync::atomic::{AtomicU8, Ordering};

use rustix::process::{Pid, Signal, kill_process};

use crate::gpu::BRIEF;
use crate::sandbox::{Outcome, Sandbox, list, wait_until};

/// A copy on every rank at once, and a read on the second alone.
const LINES: &str = "## all\n1 1 (C0->C0->C0)\n## second\n1 1 (R1C0->R1C0->N)\n";
const RUN: &str = "run s.cfg --cpu-only --size 64K --option num_iterations=3";
/// Goes on for longer than any test.
const RUN_ON: &str = "run s.cfg --cpu-only --size 4K --option num_iterations=2 --repeat 1000 --verbose";

/// A sandbox whose ranks meet at a loopback address that no other test has.
struct Job {
    sandbox: Sandbox,
    address: String,
}

impl std::ops::Deref for Job {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// A test that fails must not leave its ranks running.
impl Drop for Job {
    fn drop(&mut self) {
        for (pid, _) in processes(self, "") {
            kill_process(pid, Signal::KILL).ok();
        }
    }
}

impl Job {
    fn new(ranks: usize) -> Self {
        Self::within(Sandbox::new(), ranks)
    }

    fn within(sandbox: Sandbox, ranks: usize) -> Self {
        static JOBS: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let address = format!("127.{}.{high}.{low}", JOBS.fetch_add(1, Ordering::Relaxed));
        sandbox.write("s.cfg", LINES).set("TB_NUM_RANKS", ranks.to_string()).set("TB_MASTER_ADDR", &address);
        sandbox.set("HOME", sandbox.path("home"));
        Self { sandbox, address }
    }

    /// `variables` are this rank's alone.
    fn rank(&self, rank: usize, variables: &str, arguments: &str) -> Child {
        self.start_shell(&format!("TB_RANK={rank} {variables} exec tb-suite {arguments}"))
    }

    /// Runs two ranks, of which the second has `variables` of its own, and gives the outcome of the first.
    fn pair(&self, variables: &str, arguments: &str) -> Outcome {
        let ranks = [self.rank(0, "", arguments), self.rank(1, variables, arguments)];
        let [first, second] = ranks.map(Outcome::of);
        assert_eq!(first.code, second.code, "{}\n{}", first.stderr, second.stderr);
        first
    }

    /// The same, for a brief run of these lines on stand-ins, whose log of calls starts afresh.
    fn run_lines(&self, lines: &str, variables: &str, flags: &str) -> Outcome {
        self.write("calls", "").write("s.cfg", lines);
        self.pair(variables, &format!("run s.cfg {BRIEF} {flags}"))
    }
}

/// Why the results are incomplete.
fn stopped(sandbox: &Sandbox) -> String {
    sandbox.assert_reports_incomplete();
    sandbox.results()["stopped"].as_str().unwrap_or_default().to_owned()
}

/// Both ranks measured their parts of `LINES`.
fn assert_measured(sandbox: &Sandbox) {
    assert_eq!((list(&sandbox.results()["machine"]["hosts"]).len(), sandbox.exceptions().len()), (2, 0));
    let all = sandbox.case("s/all");
    let timed = list(&all["transfers"]).iter().filter(|transfer| list(&transfer["samples_ms"]).len() == 3);
    assert_eq!(timed.map(|transfer| transfer["exe"].as_str().unwrap()).collect::<Vec<_>>(), ["R0C0", "R1C0"]);
    assert!(sandbox.case("s/second")["transfers"][0]["gb_per_s"].as_f64() > Some(0.0));
}

/// The living processes of tb-suite that this sandbox started with `variable`, and whether each is a worker.
fn processes(sandbox: &Sandbox, variable: &str) -> Vec<(Pid, bool)> {
    let own = format!("TB_SUITE_LOCK={}", sandbox.path("turn").display());
    let processes = std::fs::read_dir("/proc").unwrap().flatten().filter_map(|process| {
        let read = |file| std::fs::read_to_string(process.path().join(file)).ok();
        let (variables, words) = (read("environ")?, read("cmdline")?);
        let has = |wanted: &str| wanted.is_empty() || variables.split('\0').any(|found| found == wanted);
        let pid = Pid::from_raw(process.file_name().to_str()?.parse().ok()?)?;
        let is_ours = has(&own) && has(variable) && words.split('\0').next()?.ends_with("tb-suite");
        is_ours.then(|| (pid, words.starts_with("tb-suite\0worker\0")))
    });
    processes.collect()
}

/// The runner of the rank that has `variable`, once it is measuring.
fn measuring_rank(sandbox: &Sandbox, variable: &str) -> Pid {
    wait_until("the ranks measure", || {
        std::fs::read_to_string(sandbox.path("log")).is_ok_and(|log| log.contains("[2/"))
    });
    processes(sandbox, variable).into_iter().find(|(_, is_worker)| !is_worker).unwrap().0
}

fn assert_no_process_is_left(sandbox: &Sandbox) {
    wait_until("no process is left", || processes(sandbox, "").is_empty());
}
