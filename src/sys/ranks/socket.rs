//! TransferBench's socket mode: each rank has a TCP connection to rank 0.

mod connection;
mod listener;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, Timespec};
use serde::de::DeserializeOwned;

use self::connection::Connection;
use self::listener::{JoinReply, JoinRequest, Listener, resolve};
use super::launch::Sockets;
use super::secret::{self, Code, Prover, Secret};
use super::transport::Transport;
use super::{Lost, POLL, WaitPolicy, message};
use crate::diagnostic::Diagnostic;

const TIME_TO_CONNECT: Duration = Duration::from_secs(1);
const LONGEST_ANSWER: usize = 1024;
/// A rank has at most one part and some heartbeats under way, so more only comes from one that floods.
const MESSAGES_PER_TURN: usize = 4096;

#[derive(Default)]
struct Tcp {
    /// Rank 0's, until every rank has come.
    listener: Option<Listener>,
    connections: BTreeMap<usize, Connection>,
    /// The last message for each rank that has yet to come, which may be rank 0's goodbye.
    held: BTreeMap<usize, Arc<Vec<u8>>>,
    pause: Duration,
}

/// Waits until one is ready, and tells which are.
fn await_any(mut interests: Vec<PollFd<'_>>, wait: Duration) -> Vec<bool> {
    rustix::event::poll(&mut interests, Some(&Timespec::try_from(wait).unwrap_or_default())).ok();
    interests.iter().map(|interest| !interest.revents().is_empty()).collect()
}

pub fn join(rank: usize, settings: &Sockets, policy: &WaitPolicy) -> Result<Box<dyn Transport>> {
    let mut tcp = Tcp { pause: settings.pause, ..Tcp::default() };
    let secret = Secret::find(&settings.token, settings.legacy_words.as_deref())?;
    if rank == 0 {
        let (address, count) = (&tcp.listener.insert(Listener::open(settings, secret)?).announced, settings.count);
        (policy.say)(&format!(
            "rank 0 awaits the others, each with its TB_RANK and TB_NUM_RANKS={count} TB_MASTER_ADDR={address} TB_MASTER_PORT={}",
            settings.port
        ));
    } else {
        tcp.connections.insert(0, connect(rank, settings, &secret, policy)?);
    }
    Ok(Box::new(tcp))
}

/// Tries until rank 0 answers, since it may start later.
fn connect(rank: usize, settings: &Sockets, secret: &Secret, policy: &WaitPolicy) -> Result<Connection> {
    let (address, began) = (resolve(settings.address.as_deref().unwrap_or(""), settings.port)?, Instant::now());
    let has_time = || began.elapsed() < policy.patience && policy.signals.check().is_ok();
    loop {
        let error = match request_to_join(address, [rank, settings.count], secret, &has_time) {
            Ok((connection, JoinReply::Welcome(_))) => return Ok(connection),
            Ok((_, JoinReply::Refused(why))) => {
                let message = format!("rank 0 at {address} refused rank {rank}: {why}");
                bail!(Diagnostic::new(
                    message,
                    "give all ranks the same TB_SUITE_TOKEN and settings, and each its own TB_RANK"
                ));
            }
            Err(error) => error,
        };
        policy.signals.check().context("rank 0 has not arrived")?;
        if !has_time() {
            let message = format!("rank 0 never arrived within {}: at {address}, {error}", policy.limit());
            return Err(Lost { includes_first: true, message }.into());
        }
        std::thread::sleep(POLL);
    }
}

fn await_answer<T: DeserializeOwned>(connection: &mut Connection, has_time: &dyn Fn() -> bool) -> io::Result<T> {
    while has_time() {
        connection.flush();
        if let Some(bytes) = connection.receive(LONGEST_ANSWER)? {
            return serde_json::from_slice(&bytes).map_err(|_| io::Error::other("another program answers"));
        }
        await_any(vec![connection.interest()], POLL);
    }
    Err(ErrorKind::TimedOut.into())
}

/// Rank 0 sends a nonce. This rank proves the secret with it, and rank 0 then does so with this rank's.
fn request_to_join(
    address: SocketAddr,
    [rank, count]: [usize; 2],
    secret: &Secret,
    has_time: &dyn Fn() -> bool,
) -> io::Result<(Connection, JoinReply)> {
    let mut connection = Connection::new(TcpStream::connect_timeout(&address, TIME_TO_CONNECT)?)?;
    let nonces @ [_, nonce] = [await_answer::<Code>(&mut connection, has_time)?, secret::nonce()?];
    let proof = secret.proof(Prover::Joining, rank, nonces);
    connection.send_json(&JoinRequest { tb_suite_rank: rank, count, nonce, proof });
    match await_answer(&mut connection, has_time)? {
        JoinReply::Welcome(proof) if !secret.accepts(&proof, Prover::First, rank, nonces) => {
            Err(io::Error::other("the program that answers does not know the secret"))
        }
        answer => Ok((connection, answer)),
    }
}

impl Tcp {
    fn admit(&mut self) {
        for (rank, mut connection) in self.listener.iter_mut().flat_map(Listener::admit) {
            self.held.remove(&rank).into_iter().for_each(|message| connection.send(message));
            self.connections.insert(rank, connection);
        }
        self.listener.take_if(|listener| listener.has_everyone());
    }

    /// Reads and writes what can be. `ready` has an entry for each connection.
    fn serve(&mut self, ready: Vec<bool>) -> Vec<(usize, Option<Vec<u8>>)> {
        let (mut arrivals, mut ready) = (Vec::new(), ready.into_iter());
        self.connections.retain(|rank, connection| {
            if ready.next() == Some(false) && !connection.holds_message() {
                return true;
            }
            connection.flush();
            for _ in 0..MESSAGES_PER_TURN {
                match connection.receive(message::LONGEST) {
                    Ok(None) => break,
                    Ok(message) => arrivals.push((*rank, message)),
                    Err(_) => {
                        arrivals.push((*rank, None));
                        return false;
                    }
                }
            }
            true
        });
        arrivals
    }
}

impl Transport for Tcp {
    fn send(&mut self, to: usize, message: Arc<Vec<u8>>) {
        match self.connections.get_mut(&to) {
            Some(connection) => connection.send(message),
            None => return drop(self.held.insert(to, message)),
        }
        std::thread::sleep(self.pause);
    }

    fn receive(&mut self, wait: Duration) -> Vec<(usize, Option<Vec<u8>>)> {
        let wait = if self.connections.values().any(Connection::holds_message) { Duration::ZERO } else { wait };
        let connections = self.connections.values().map(Connection::interest);
        let ready = await_any(connections.chain(self.listener.iter().flat_map(Listener::interests)).collect(), wait);
        let arrivals = self.serve(ready);
        self.admit();
        arrivals
    }

    fn is_flushed(&self) -> bool {
        self.connections.values().all(Connection::is_flushed)
    }

    fn hint(&self) -> String {
        self.listener.as_ref().map_or(String::new(), Listener::hint)
    }
}
