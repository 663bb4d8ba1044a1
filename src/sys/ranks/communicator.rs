//! Every rank talks to rank 0 alone, which therefore knows who is missing. A gather by MPI could not say.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::clock::{CommonClock, host_ms};
use super::handshake::{self, Handshake};
use super::message::{self, Message};
use super::transport::Transport;
use super::{Launch, Lost, POLL, WaitPolicy, named};
use crate::model::joined;

pub const HEARTBEAT: Duration = Duration::from_millis(400);
/// A rank may plan, judge or write for this long, or for the time-out if that is longer. After it, it counts as hung.
const LONGEST_WORK: Duration = Duration::from_secs(600);
/// The first may find rank 0 asleep.
const PINGS_TO_SYNCHRONISE: usize = 4;
/// Open MPI allows a second between SIGTERM and SIGKILL, and the reports must be written in it too.
const ROLL_CALL: Duration = Duration::from_millis(300);
/// The exit code after a signal.
const SIGNALLED: u8 = 130;

#[derive(Default)]
struct RemoteRank {
    has_arrived: bool,
    /// Counts only the time that this rank was listening.
    silence: Duration,
    part: Option<Vec<u8>>,
    /// When the last `Ping` that it has answered was sent.
    answered_ms: f64,
    goodbye: Option<(u8, String)>,
    /// How it was lost, as the end of a sentence.
    fate: Option<String>,
}

impl RemoteRank {
    fn is_present(&self) -> bool {
        self.goodbye.is_none() && self.fate.is_none()
    }
}

pub struct Communicator {
    pub own: usize,
    pub count: usize,
    pub clock: CommonClock,
    logs: bool,
    transport: Box<dyn Transport>,
    policy: WaitPolicy,
    peers: BTreeMap<usize, RemoteRank>,
    /// Goes out before the first exchange, so that whatever it shows is an error like any other.
    handshake: Option<Handshake>,
    /// Rank 0 knows all of them, and the others only rank 0's and their own.
    hosts: BTreeMap<usize, String>,
    listened: Instant,
    /// When the rank's own thread last looked after the others.
    attended: Instant,
    /// `None` once this rank has said goodbye.
    next_heartbeat: Option<Instant>,
}

fn encode(part: Vec<u8>) -> Result<Arc<Vec<u8>>> {
    ensure!(part.len() < message::LONGEST, "the ranks have more to tell each other than the limit of 1 GiB");
    Ok(Message::Part(part).encode())
}

impl Communicator {
    pub fn new(
        launch: &Launch,
        count: usize,
        transport: Box<dyn Transport>,
        handshake: Handshake,
        policy: WaitPolicy,
    ) -> Self {
        let (own, logs, now) = (launch.rank, launch.logs(), Instant::now());
        let peers = if own == 0 { 1..count } else { 0..1 }.map(|rank| (rank, RemoteRank::default())).collect();
        let (hosts, clock) = ([(own, handshake.host.clone())].into(), CommonClock::start());
        let (handshake, listened, attended, next_heartbeat) = (Some(handshake), now, now, Some(now));
        Self { own, count, clock, logs, transport, policy, peers, handshake, hosts, listened, attended, next_heartbeat }
    }

    pub fn name(&self, rank: usize) -> String {
        self.hosts.get(&rank).map_or(format!("rank {rank}"), |host| format!("rank {rank} ({host})"))
    }

    fn send_to_all(&mut self, message: &Arc<Vec<u8>>) {
        for (rank, _) in self.peers.iter().filter(|(_, peer)| peer.fate.is_none()) {
            self.transport.send(*rank, message.clone());
        }
    }

    fn listen(&mut self, wait: Duration) {
        if self.next_heartbeat.is_some_and(|due| Instant::now() >= due) {
            self.next_heartbeat = Some(Instant::now() + HEARTBEAT);
            self.send_to_all(&if self.own == 0 { Message::Heartbeat } else { Message::Ping(host_ms()) }.encode());
        }
        let arrivals = self.transport.receive(wait);
        let waited = std::mem::replace(&mut self.listened, Instant::now()).elapsed().min(HEARTBEAT);
        self.peers.values_mut().for_each(|peer| peer.silence += waited);
        arrivals.into_iter().for_each(|(rank, bytes)| self.hear(rank, bytes));
        for peer in self.peers.values_mut().filter(|peer| peer.is_present() && peer.silence > self.policy.patience) {
            peer.fate = Some(if peer.has_arrived {
                format!("has not answered for {}; `--timeout` allows more", self.policy.limit())
            } else {
                format!("never arrived within {}{}", self.policy.limit(), self.transport.hint())
            });
        }
    }

    fn hear(&mut self, rank: usize, bytes: Option<Vec<u8>>) {
        let Some(peer) = self.peers.get_mut(&rank).filter(|peer| peer.is_present()) else { return };
        (peer.has_arrived, peer.silence) = (true, Duration::ZERO);
        match bytes.map(|bytes| Message::decode(&bytes)) {
            None => peer.fate = Some("died, or its connection broke".to_owned()),
            Some(Some(Message::Ping(asked_ms))) if self.next_heartbeat.is_some() => {
                self.transport.send(rank, Message::Pong([asked_ms, self.clock.now_ms()]).encode())
            }
            Some(Some(Message::Pong([asked_ms, common_ms]))) if rank == 0 => {
                peer.answered_ms = asked_ms;
                self.clock.observe([asked_ms, host_ms()], common_ms);
            }
            Some(Some(Message::Heartbeat | Message::Ping(_) | Message::Pong(_))) => {}
            Some(Some(Message::Part(part))) if peer.part.is_none() => peer.part = Some(part),
            Some(Some(Message::Goodbye(code, why))) => peer.goodbye = Some((code, why)),
            Some(_) => peer.fate = Some("sent a message that makes no sense".to_owned()),
        }
    }

    /// A launcher stops all ranks when one dies, and does not tell them which. It is the one that no longer answers.
    fn call_roll(&mut self) {
        let began = Instant::now();
        self.listen(Duration::ZERO);
        self.peers.values_mut().for_each(|peer| peer.silence = peer.silence.max(2 * ROLL_CALL));
        let is_unheard = |peer: &RemoteRank| peer.is_present() && peer.silence >= 2 * ROLL_CALL;
        self.send_to_all(&Message::Ping(host_ms()).encode());
        while began.elapsed() < ROLL_CALL && self.peers.values().any(is_unheard) {
            self.listen(POLL);
        }
        for peer in self.peers.values_mut().filter(|peer| is_unheard(peer)) {
            peer.fate = Some(if peer.has_arrived { "no longer answers" } else { "has not arrived" }.to_owned());
        }
    }

    fn lost(&self) -> Option<Lost> {
        let mut by_fate: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (rank, peer) in &self.peers {
            peer.fate.iter().for_each(|fate| by_fate.entry(fate).or_default().push(*rank));
        }
        let sentences = by_fate.iter().map(|(fate, ranks)| format!("{} {fate}", named(ranks, |rank| self.name(rank))));
        (!by_fate.is_empty()).then(|| Lost { includes_first: self.own > 0, message: joined(sentences, "; ") })
    }

    /// Fails if the job cannot go on. A rank that has left without an error matters only if it `is_needed`.
    fn check(&mut self, is_needed: bool) -> Result<()> {
        self.attended = Instant::now();
        let departure = self.peers.iter().find_map(|(rank, peer)| match peer.goodbye.as_ref()? {
            (_, why) if why.is_empty() => is_needed.then(|| anyhow!("{} ended before the others", self.name(*rank))),
            (_, why) => Some(anyhow!("{} stopped: {why}", self.name(*rank))),
        });
        let signal = self.policy.signals.check().err().map(anyhow::Error::from);
        let was_signalled = |peer: &RemoteRank| matches!(peer.goodbye, Some((SIGNALLED, _)));
        let is_stopping = signal.is_some() || self.peers.values().any(was_signalled);
        if is_stopping && self.transport.hides_deaths() && self.lost().is_none() {
            self.call_roll();
        }
        let cause = match (signal, departure) {
            (Some(signal), Some(why)) if !self.peers.values().any(was_signalled) => Some(signal.context(why)),
            (signal, departure) => signal.or(departure),
        };
        match (cause, self.lost()) {
            (Some(cause), Some(lost)) => Err(cause.context(lost)),
            (cause, lost) => cause.or(lost.map(Into::into)).map_or(Ok(()), Err),
        }
    }

    fn await_all(&mut self, has_answered: impl Fn(&RemoteRank) -> bool) -> Result<()> {
        while !self.peers.values().all(&has_answered) {
            self.check(true)?;
            self.listen(POLL);
        }
        Ok(())
    }

    fn await_parts(&mut self) -> Result<Vec<Vec<u8>>> {
        self.await_all(|peer| peer.part.is_some())?;
        Ok(self.peers.values_mut().filter_map(|peer| peer.part.take()).collect())
    }

    /// For a rank other than 0: sends its part, and gives the answer.
    pub fn ask(&mut self, part: Vec<u8>) -> Result<Vec<u8>> {
        self.shake_hands()?;
        self.send_to_all(&encode(part)?);
        Ok(self.await_parts()?.concat())
    }

    /// For rank 0: the parts of the others, in the order of their numbers.
    pub fn gather(&mut self) -> Result<Vec<Vec<u8>>> {
        self.shake_hands()?;
        self.await_parts()
    }

    pub fn answer_all(&mut self, answer: Vec<u8>) -> Result<()> {
        self.transport.broadcast(self.count, encode(answer)?);
        self.flush()
    }

    /// The first answer is for rank 1.
    pub fn answer_each(&mut self, answers: Vec<Vec<u8>>) -> Result<()> {
        for (rank, answer) in (1..).zip(answers) {
            self.transport.send(rank, encode(answer)?);
        }
        self.flush()
    }

    /// Whoever leaves now has read its answer, and will be heard of in the next exchange.
    fn flush(&mut self) -> Result<()> {
        while !self.transport.is_flushed() {
            self.listen(Duration::from_millis(1));
            if self.lost().is_some() || self.policy.signals.check().is_err() {
                self.check(false)?;
            }
        }
        Ok(())
    }

    fn shake_hands(&mut self) -> Result<()> {
        let Some(own) = self.handshake.take() else { return Ok(()) };
        let read = |(rank, part): (usize, Vec<u8>)| {
            serde_json::from_slice(&part).with_context(|| format!("rank {rank} runs a different binary than rank 0"))
        };
        if self.own > 0 {
            let host = self.ask(serde_json::to_vec(&own)?)?;
            self.hosts.insert(0, String::from_utf8_lossy(&host).into_owned());
            return Ok(());
        }
        let others = (1..).zip(self.gather()?).map(read);
        let all: Vec<Handshake> = std::iter::once(Ok(own)).chain(others).collect::<Result<_>>()?;
        handshake::pinning(&all).inspect(|warning| (self.policy.say)(warning));
        self.hosts = all.iter().map(|handshake| handshake.host.clone()).enumerate().collect();
        handshake::check_binaries(&all)?;
        self.answer_all(self.hosts[&0].clone().into())
    }

    /// Finds the common time anew. Rank 0 has nothing to do but listen, as it does in the next exchange.
    pub fn synchronise(&mut self) -> Result<()> {
        for _ in 0..if self.own == 0 { 0 } else { PINGS_TO_SYNCHRONISE } {
            let asked_ms = host_ms();
            self.send_to_all(&Message::Ping(asked_ms).encode());
            self.await_all(|first| first.answered_ms >= asked_ms)?;
        }
        Ok(())
    }

    /// Keeps up the heartbeats while the rank's own thread is at other work. False once the rank has left.
    pub fn stand_by(&mut self) -> bool {
        let is_at_work = self.attended.elapsed() < LONGEST_WORK.max(self.policy.patience);
        if self.next_heartbeat.is_some_and(|due| Instant::now() >= due) && is_at_work {
            self.listen(Duration::ZERO);
        }
        self.next_heartbeat.is_some()
    }

    pub fn heartbeat(&mut self) -> Result<()> {
        if self.listened.elapsed() >= POLL / 2 {
            self.listen(Duration::ZERO);
        }
        self.check(false)
    }

    pub fn leave(&mut self, code: u8, why: &str) -> u8 {
        let mut is_stopping = false;
        // Even a rank that was given up may wake, and should then learn why.
        let goodbye = Message::Goodbye(code, why.to_owned()).encode();
        self.peers.keys().for_each(|rank| self.transport.send(*rank, goodbye.clone()));
        self.next_heartbeat = None;
        while self.peers.values().any(RemoteRank::is_present) {
            self.listen(POLL);
            if self.policy.signals.check().is_err() && !std::mem::replace(&mut is_stopping, true) {
                self.policy.patience = self.policy.patience.min(super::LEAST_PATIENCE);
            }
        }
        let began = Instant::now();
        while !self.transport.is_flushed() && began.elapsed() < ROLL_CALL {
            self.listen(Duration::from_millis(1));
        }
        let code = match (self.peers.get(&0).map(|first| first.goodbye.clone()), self.lost()) {
            (Some(Some((code, why))), _) => {
                if self.logs && !why.is_empty() {
                    format!("error: rank 0 stopped: {why}").lines().for_each(self.policy.say);
                }
                code
            }
            (Some(None), Some(lost)) => {
                (self.policy.say)(&format!("error: {lost}"));
                code.max(1)
            }
            _ => code,
        };
        let is_whole = self.lost().is_none();
        self.transport.close(code, is_whole);
        code
    }
}
