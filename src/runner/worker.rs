//! The runner's hold on one worker process. Every wait has a deadline.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{Role, line};
use crate::measure::calls::{Assistant, Errand, ErrandAnswer};
use crate::model::attempt::FaultKind;
use crate::sys::environment;

/// How soon a signal or a deadline is noticed.
const POLL: Duration = Duration::from_millis(50);
/// A process that is stuck in a driver outlives SIGKILL. After this long it is abandoned.
const TIME_TO_DIE: Duration = Duration::from_secs(5);
const LONGEST_ANSWER: usize = 1 << 30;
const OUTPUT_KEPT: u64 = 2000;
/// Streams beyond these many share a hardware queue, and so take turns.
const QUEUE_VARIABLES: [(&str, &str); 2] = [("GPU_MAX_HW_QUEUES", "16"), ("CUDA_DEVICE_MAX_CONNECTIONS", "32")];

pub enum WorkerError {
    /// By a signal, or by the loss of a rank. It ends the job, where the others cost one case.
    Stopped(anyhow::Error),
    TimedOut,
    Crashed(String),
}

impl WorkerError {
    pub fn into_fault(self, timeout: Duration) -> anyhow::Result<(FaultKind, String)> {
        let timeout = humantime::format_duration(timeout);
        match self {
            Self::Stopped(error) => Err(error),
            Self::TimedOut => Ok((FaultKind::TimedOut, format!("timed out after {timeout}; `--timeout` allows more"))),
            Self::Crashed(message) => Ok((FaultKind::Crashed, message)),
        }
    }
}

pub struct Worker {
    child: Child,
    socket: UnixStream,
    /// Goes out before the next request.
    unsent: Vec<u8>,
    /// Its standard output and error. Were they ours, an abandoned worker would hold a CI job's log open.
    output: File,
    output_read: u64,
}

/// Those of the worker's side, and then more queues, unless that side has a number of its own.
fn set_variables(command: &mut Command, role: &Role) {
    let access = match role {
        Role::Discover(access) | Role::Measure { access, .. } | Role::Assist { access, .. } => Some(access),
        Role::Simulate { .. } | Role::Trial { .. } => None,
    };
    for (name, value) in access.iter().flat_map(|access| &access.variables) {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let is_unset = |name: &str| match access.and_then(|access| access.variables.get(name)) {
        Some(value) => value.as_deref().is_none_or(str::is_empty),
        None => environment::variable(name).is_none(),
    };
    let keeps_queues = access.is_some_and(|access| access.keeps_queues);
    command.envs(QUEUE_VARIABLES.into_iter().filter(|(name, _)| !keeps_queues && is_unset(name)));
}

impl Worker {
    pub fn start(role: &Role) -> Result<Self, WorkerError> {
        Self::spawn(role).map_err(|error| WorkerError::Crashed(format!("cannot start a worker: {error}")))
    }

    /// For a worker to call.
    pub fn start_assistant(role: &Role) -> anyhow::Result<Box<dyn Assistant>> {
        Ok(Box::new(Self::spawn(role).map_err(|error| anyhow::anyhow!("cannot start another process: {error}"))?))
    }

    fn spawn(role: &Role) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(POLL))?;
        socket.set_write_timeout(Some(POLL))?;
        let output = File::from(rustix::fs::memfd_create("worker output", rustix::fs::MemfdFlags::CLOEXEC)?);
        let mut command = Command::new("/proc/self/exe");
        set_variables(&mut command, role);
        let child = command
            .arg0("tb-suite")
            .args(["worker", &std::process::id().to_string()])
            .stdin(OwnedFd::from(theirs))
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            // Ctrl-C goes to the runner alone, which then ends the worker.
            .process_group(0)
            .spawn()?;
        Ok(Self { child, socket, unsent: line(role)?, output, output_read: 0 })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a request and waits for its answer, calling `check_for_stop` often and `on_second` as time passes.
    pub fn ask<A: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        timeout: Duration,
        check_for_stop: &dyn Fn() -> anyhow::Result<()>,
        on_second: &mut dyn FnMut(),
    ) -> Result<A, WorkerError> {
        let mut unsent = std::mem::take(&mut self.unsent);
        unsent.extend(line(request).map_err(|error| WorkerError::Crashed(error.to_string()))?);
        let (began, mut seconds, mut sent, mut answer) = (Instant::now(), 0, 0, Vec::new());
        let mut chunk = [0; 1 << 14];
        while answer.last() != Some(&b'\n') {
            check_for_stop().map_err(WorkerError::Stopped)?;
            if began.elapsed() > timeout {
                return Err(WorkerError::TimedOut);
            }
            if std::mem::replace(&mut seconds, began.elapsed().as_secs()) != seconds {
                on_second();
            }
            let progress = if sent < unsent.len() {
                self.socket.write(&unsent[sent..]).inspect(|count| sent += count)
            } else {
                self.socket.read(&mut chunk).inspect(|count| answer.extend(&chunk[..*count]))
            };
            match progress {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Ok(1..) if answer.len() <= LONGEST_ANSWER => {}
                _ => return Err(self.crashed()),
            }
        }
        serde_json::from_slice(&answer)
            .map_err(|error| WorkerError::Crashed(format!("the worker's answer makes no sense: {error}")))
    }

    /// The end of what the worker, or a driver in it, has printed since the last call.
    pub fn output(&mut self) -> String {
        let end = self.output.metadata().map_or(0, |metadata| metadata.len()).max(self.output_read);
        let start = std::mem::replace(&mut self.output_read, end).max(end.saturating_sub(OUTPUT_KEPT));
        let mut bytes = vec![0; (end - start) as usize];
        self.output
            .read_exact_at(&mut bytes, start)
            .map_or(String::new(), |()| String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    fn crashed(&mut self) -> WorkerError {
        let status = self.await_end().map_or("it is still running".to_owned(), |status| status.to_string());
        let last_words = self.output().split_whitespace().collect::<Vec<_>>().join(" ");
        WorkerError::Crashed(format!(
            "the worker crashed ({status}){}{last_words}",
            if last_words.is_empty() { "" } else { ": " }
        ))
    }

    fn await_end(&mut self) -> Option<ExitStatus> {
        let began = Instant::now();
        loop {
            match self.child.try_wait() {
                Ok(None) if began.elapsed() < TIME_TO_DIE => {
                    std::thread::sleep(Duration::from_micros(200) + began.elapsed() / 8)
                }
                outcome => return outcome.ok().flatten(),
            }
        }
    }
}

impl Assistant for Worker {
    /// The deadline is the runner's, which ends the worker and so its assistants.
    fn run(&mut self, errand: &Errand) -> anyhow::Result<ErrandAnswer> {
        self.ask(errand, Duration::MAX, &|| Ok(()), &mut || {})
            .or_else(|error| anyhow::bail!(error.into_fault(Duration::MAX)?.1))
    }
}

impl Drop for Worker {
    /// Its memory must be free before the next worker starts.
    fn drop(&mut self) {
        self.child.kill().ok();
        self.await_end();
    }
}
