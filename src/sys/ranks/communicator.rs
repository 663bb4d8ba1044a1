//! Every rank talks to rank 0 alone, which therefore knows who is missing. MPI's own collectives could not say.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::handshake::{self, Handshake};
use super::message::{self, Message};
use super::transport::Transport;
use super::{Launch, Lost, POLL, WaitPolicy, named};
use crate::model::joined;

const HEARTBEAT: Duration = Duration::from_millis(400);
/// Open MPI allows a second between SIGTERM and SIGKILL, and the reports must be written in it too.
const ROLL_CALL: Duration = Duration::from_millis(300);
/// The exit code after a signal.
const SIGNALLED: u8 = 130;

#[derive(Default)]
struct RemoteRank {
    has_arrived: bool,
    /// Counts only the time that this rank was listening.
    silence: Duration,
    parts: Option<Vec<Vec<u8>>>,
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
    logs: bool,
    transport: Box<dyn Transport>,
    policy: WaitPolicy,
    peers: BTreeMap<usize, RemoteRank>,
    /// Goes out before the first gather, so that whatever it shows is an error like any other.
    handshake: Option<Handshake>,
    hosts: Vec<String>,
    listened: Instant,
    /// `None` once this rank has said goodbye.
    next_heartbeat: Option<Instant>,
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
        let (handshake, hosts, next_heartbeat) = (Some(handshake), Vec::new(), Some(now));
        Self { own, count, logs, transport, policy, peers, handshake, hosts, listened: now, next_heartbeat }
    }

    pub fn name(&self, rank: usize) -> String {
        self.hosts.get(rank).map_or(format!("rank {rank}"), |host| format!("rank {rank} ({host})"))
    }

    fn send_to_all(&mut self, message: &Rc<Vec<u8>>) {
        for (rank, _) in self.peers.iter().filter(|(_, peer)| peer.fate.is_none()) {
            self.transport.send(*rank, message.clone());
        }
    }

    fn listen(&mut self, wait: Duration) {
        if self.next_heartbeat.is_some_and(|due| Instant::now() >= due) {
            self.next_heartbeat = Some(Instant::now() + HEARTBEAT);
            self.send_to_all(&Message::Heartbeat.encode());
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
        match bytes.map(|bytes| Message::decode(&bytes, if self.own == 0 { 1 } else { self.count })) {
            None => peer.fate = Some("died, or its connection broke".to_owned()),
            Some(Some(Message::Ping)) if self.next_heartbeat.is_some() => {
                self.transport.send(rank, Message::Heartbeat.encode())
            }
            Some(Some(Message::Heartbeat | Message::Ping)) => {}
            Some(Some(Message::Parts(parts))) if peer.parts.is_none() => peer.parts = Some(parts),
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
        self.send_to_all(&Message::Ping.encode());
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

    fn await_parts(&mut self) -> Result<Vec<Vec<u8>>> {
        while self.peers.values().any(|peer| peer.parts.is_none()) {
            self.check(true)?;
            self.listen(POLL);
        }
        Ok(self.peers.values_mut().filter_map(|peer| peer.parts.take()).flatten().collect())
    }

    fn exchange(&mut self, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let mut parts = vec![bytes];
        if self.own == 0 {
            parts.extend(self.await_parts()?);
        }
        let encoded = Message::Parts(parts.clone()).encode();
        ensure!(encoded.len() <= message::LONGEST, "the ranks have more to tell each other than the limit of 1 GiB");
        self.send_to_all(&encoded);
        if self.own > 0 {
            return self.await_parts();
        }
        // Whoever leaves now has read it, and will be heard of in the next gather.
        while !self.transport.is_flushed() {
            self.listen(Duration::from_millis(1));
            if self.lost().is_some() || self.policy.signals.check().is_err() {
                self.check(false)?;
            }
        }
        Ok(parts)
    }

    fn shake_hands(&mut self, own: &Handshake) -> Result<()> {
        let parts = self.exchange(serde_json::to_vec(own)?)?;
        let read = |(rank, part): (usize, &Vec<u8>)| {
            serde_json::from_slice(part).with_context(|| format!("rank {rank} runs a different binary than rank 0"))
        };
        let all: Vec<Handshake> = parts.iter().enumerate().map(read).collect::<Result<_>>()?;
        handshake::pinning(&all).filter(|_| self.own == 0).inspect(|warning| (self.policy.say)(warning));
        self.hosts = all.iter().map(|handshake| handshake.host.clone()).collect();
        Ok(handshake::check_binaries(&all)?)
    }

    pub fn allgather(&mut self, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        self.handshake.take().map_or(Ok(()), |handshake| self.shake_hands(&handshake))?;
        self.exchange(bytes)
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
                    (self.policy.say)(&format!("error: rank 0 stopped: {why}"));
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
