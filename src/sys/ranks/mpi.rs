//! Ranks under `mpirun`, `mpiexec` or `srun`. MPI carries messages and broadcasts, by calls that cannot block.

mod api;
mod roll_call;

use std::collections::{BTreeMap, VecDeque};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use self::api::{Api, MpiRequest};
use self::roll_call::RollCall;
use super::launch::{Launcher, Protocol};
use super::transport::Transport;
use super::{GRACE_FOR_FIRST, Lost, POLL, WaitPolicy, message};

/// A launcher kills all ranks as soon as one fails, so each leaves this long to the one that writes the reports.
const TIME_TO_REPORT: Duration = Duration::from_secs(2);
const TIME_TO_FINISH: Duration = Duration::from_secs(10);
/// MPI can only be polled. A rank sleeps for this share of the time that it has waited, up to `LONGEST_NAP`.
const NAP_SHARE: u32 = 16;
const LONGEST_NAP: Duration = Duration::from_millis(2);
const SPIN: Duration = Duration::from_millis(1);
/// Begins a message that gives the length of a broadcast, which its receiver is to join. No other begins so.
const ANNOUNCEMENT: u8 = 0;
/// A shorter message costs no more than its announcement would.
const SHORTEST_BROADCAST: usize = 512;

/// The thread that makes the two calls that wait for every rank, so that this one can give up on them.
struct InitThread {
    /// This rank's number and the count of ranks.
    started: Receiver<Result<(usize, usize)>>,
    finish: Sender<()>,
    finished: Receiver<()>,
}

/// MPICH's launcher kills every rank, without warning, when one's connection to it closes. This child holds that
/// connection open for a while if its rank dies, so that rank 0 lives to name it. It ends with this value.
struct KeepAlive(Child);

impl KeepAlive {
    fn start(rank: usize, patience: Duration) -> Option<Self> {
        let others_patience = patience.saturating_add(if rank == 0 { GRACE_FOR_FIRST } else { Duration::ZERO });
        let seconds = others_patience.saturating_add(2 * TIME_TO_REPORT).as_secs().to_string();
        let mut shell = Command::new("sh");
        shell.args(["-c", "read -r line; exec sleep \"$1\"", "tb-suite-keep-alive", &seconds]);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok().map(Self)
    }
}

impl Drop for KeepAlive {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

struct Mpi {
    rank: usize,
    keep_alive: Option<KeepAlive>,
    api: &'static Api,
    init_thread: InitThread,
    messages: MessagesUnderWay,
    last_traffic: Instant,
}

#[derive(Default)]
struct MessagesUnderWay {
    sending: Vec<(usize, MpiRequest<Arc<Vec<u8>>>)>,
    receiving: BTreeMap<usize, VecDeque<MpiRequest<Vec<u8>>>>,
    arrivals: Vec<(usize, Option<Vec<u8>>)>,
}

impl InitThread {
    fn start(api: &'static Api) -> Self {
        let ((finish, told_to_finish), (has_finished, finished)) = (mpsc::channel(), mpsc::channel());
        let (has_started, started) = mpsc::channel();
        std::thread::spawn(move || {
            has_started.send(api.start()).ok();
            if told_to_finish.recv().is_ok() {
                api.finish().ok();
                has_finished.send(()).ok();
            }
        });
        Self { started, finish, finished }
    }

    fn finish(&self) {
        self.finish.send(()).ok();
        self.finished.recv_timeout(TIME_TO_FINISH).ok();
    }
}

/// The transport, and the number of ranks.
pub fn join(rank: usize, launcher: &Launcher, policy: &WaitPolicy) -> Result<(Box<dyn Transport>, usize)> {
    start(rank, launcher, policy).inspect_err(|error| {
        if rank > usize::from(error.is::<Lost>()) {
            std::thread::sleep(TIME_TO_REPORT);
        }
    })
}

fn start(rank: usize, launcher: &Launcher, policy: &WaitPolicy) -> Result<(Box<dyn Transport>, usize)> {
    let Some(protocol) = launcher.protocol else {
        bail!(
            "srun started several tasks, but without MPI; pass it `--mpi=pmix` for Open MPI or `--mpi=pmi2` for MPICH, \
             or make each task a job of its own with `run --alone` or TB_NUM_RANKS=1"
        );
    };
    let api = Api::load(protocol)?;
    let keep_alive = (protocol == Protocol::Pmi).then(|| KeepAlive::start(rank, policy.patience)).flatten();
    let init_thread = InitThread::start(api);
    let (own, count) = wait_for_all(rank, launcher, policy, &init_thread)?;
    if own != rank || launcher.count.is_some_and(|expected| expected != count) {
        init_thread.finish();
        bail!(
            "the launcher does not match the MPI library {}, which makes its rank {rank}{} into rank {own} of {count}; \
             use that library's launcher, or name the launcher's library in TB_SUITE_MPI",
            api.file.display(),
            launcher.count.map_or(String::new(), |count| format!(" of {count}")),
        );
    }
    let mpi = Mpi { rank, keep_alive, api, init_thread, messages: Default::default(), last_traffic: Instant::now() };
    Ok((Box::new(mpi), count))
}

/// This rank's number and the count of ranks, as MPI has them.
fn wait_for_all(rank: usize, launcher: &Launcher, policy: &WaitPolicy, init: &InitThread) -> Result<(usize, usize)> {
    let began = Instant::now();
    let place = policy.meeting_place.as_deref().filter(|_| launcher.count.is_some_and(|count| count > 2));
    let mut roll_call = place.map(|place| RollCall::new(place, rank, policy.patience));
    let has_seen_first = |roll_call: &Option<RollCall>| roll_call.as_ref().is_some_and(RollCall::has_seen_first);
    let lost = |roll_call: &Option<RollCall>, fate: &str| {
        let message = match roll_call.as_ref().and_then(|call| call.absent(launcher.count?)) {
            Some(absent) => format!("{absent} {fate}, or cannot reach the `--out` folder, where the rest signed in"),
            None if launcher.count == Some(2) => format!("rank {} {fate}", 1 - rank),
            None => format!("another rank {fate}"),
        };
        Lost { includes_first: rank > 0 && !has_seen_first(roll_call), message }
    };
    loop {
        policy.signals.check().with_context(|| lost(&roll_call, "has not arrived"))?;
        // A rank 0 that came late must still be the first to give up, or the launcher kills it before it reports.
        let patience = policy.patience.saturating_mul(if has_seen_first(&roll_call) { 2 } else { 1 });
        match init.started.recv_timeout(POLL) {
            Err(RecvTimeoutError::Timeout) if began.elapsed() < patience => {
                roll_call.iter_mut().for_each(RollCall::poll);
            }
            Err(_) => bail!(lost(&roll_call, &format!("never arrived in MPI_Init within {}", policy.limit()))),
            Ok(outcome) => return outcome,
        }
    }
}

impl MessagesUnderWay {
    fn progress(&mut self, api: &Api) {
        let Self { sending, receiving, arrivals } = self;
        sending.retain_mut(|(to, request)| {
            api.test(request).inspect_err(|_| arrivals.push((*to, None))).is_ok_and(|bytes| bytes.is_none())
        });
        while let Ok(Some((from, length))) = api.probe() {
            let Some(request) = (length <= message::LONGEST).then(|| api.receive(from, length).ok()).flatten() else {
                return arrivals.push((from, None));
            };
            receiving.entry(from).or_default().push_back(request);
        }
        receiving.retain(|from, requests| {
            while let Some(outcome) = requests.front_mut().and_then(|request| api.test(request).transpose()) {
                requests.pop_front();
                let Ok([ANNOUNCEMENT, length @ ..]) = outcome.as_deref() else {
                    arrivals.push((*from, outcome.ok()));
                    continue;
                };
                let length = length.try_into().ok().map(usize::from_le_bytes);
                match length.filter(|length| *length <= message::LONGEST).map(|length| api.join_broadcast(length)) {
                    Some(Ok(request)) => requests.push_front(request),
                    _ => arrivals.push((*from, None)),
                }
            }
            !requests.is_empty()
        });
    }
}

impl Transport for Mpi {
    fn send(&mut self, to: usize, message: Arc<Vec<u8>>) {
        self.last_traffic = Instant::now();
        match self.api.send(to, message) {
            Ok(request) => self.messages.sending.push((to, request)),
            Err(_) => self.messages.arrivals.push((to, None)),
        }
    }

    /// It is announced, because a collective that was begun in vain could not be cancelled.
    fn broadcast(&mut self, count: usize, message: Arc<Vec<u8>>) {
        if message.len() < SHORTEST_BROADCAST {
            return (1..count).for_each(|rank| self.send(rank, message.clone()));
        }
        let announcement = Arc::new([&[ANNOUNCEMENT], &message.len().to_le_bytes()[..]].concat());
        (1..count).for_each(|rank| self.send(rank, announcement.clone()));
        match self.api.broadcast(message) {
            Ok(request) => self.messages.sending.push((1, request)),
            Err(_) => self.messages.arrivals.extend((1..count).map(|rank| (rank, None))),
        }
    }

    fn receive(&mut self, wait: Duration) -> Vec<(usize, Option<Vec<u8>>)> {
        let (began, was_sending) = (Instant::now(), !self.is_flushed());
        loop {
            self.messages.progress(self.api);
            if !self.messages.arrivals.is_empty() || began.elapsed() >= wait || (was_sending && self.is_flushed()) {
                return std::mem::take(&mut self.messages.arrivals);
            }
            match self.last_traffic.elapsed() {
                idle if idle < SPIN => std::thread::yield_now(),
                idle => std::thread::sleep((idle / NAP_SHARE).min(LONGEST_NAP)),
            }
        }
    }

    fn is_flushed(&self) -> bool {
        self.messages.sending.is_empty()
    }

    fn hides_deaths(&self) -> bool {
        true
    }

    fn close(&mut self, code: u8, is_whole: bool) {
        self.keep_alive = None;
        if is_whole {
            return self.init_thread.finish();
        }
        if self.rank > 1 {
            std::thread::sleep(TIME_TO_REPORT);
        }
        self.api.abort(code).ok();
    }
}
