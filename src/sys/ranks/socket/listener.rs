//! Where rank 0 accepts the other ranks, and refuses every other connection.

use std::collections::{BTreeSet, VecDeque};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, Resource, Rlimit};
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use crate::diagnostic::Diagnostic;
use crate::model::joined;
use crate::sys::ranks::launch::Sockets;
use crate::sys::ranks::secret::{self, Code, Prover, Secret};

const LONGEST_REQUEST: usize = 2048;
const TIME_TO_REQUEST: Duration = Duration::from_secs(5);
/// Beyond these many that have sent nothing, the oldest is dropped. A rank among them simply connects again.
const MOST_WAITING: usize = 512;

/// A rank's first message.
#[derive(Serialize, Deserialize)]
pub struct JoinRequest {
    pub tb_suite_rank: usize,
    pub count: usize,
    pub nonce: Code,
    pub proof: Code,
}

/// Rank 0's answer to it.
#[derive(Serialize, Deserialize)]
pub enum JoinReply {
    /// With its own proof.
    Welcome(Code),
    Refused(String),
}

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    /// What the other ranks should give as TB_MASTER_ADDR.
    pub announced: String,
    count: usize,
    secret: Secret,
    expected: BTreeSet<usize>,
    /// Each with the nonce that it was sent.
    waiting: VecDeque<(Connection, Code, Instant)>,
    last_refusal: Option<String>,
}

/// IPv4 first, as in TransferBench.
pub fn resolve(name: &str, port: u16) -> Result<SocketAddr, Diagnostic> {
    let address = (name, port).to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    address.filter(|address| !address.ip().is_unspecified()).ok_or_else(|| {
        let message = format!("TB_MASTER_ADDR=\"{name}\" is not the name or the address of one host");
        Diagnostic::new(message, "name the host of rank 0; the port goes in TB_MASTER_PORT")
    })
}

/// Debian resolves a host's own name to 127.0.1.1, and other hosts resolve it to an address that they can reach. Which
/// one that is cannot be told from here. An address, or a name such as `localhost`, is meant as it is given.
fn hides_real_address(name: &str, resolved: IpAddr) -> bool {
    let is_address = name.contains(':') || name.chars().all(|letter| letter.is_ascii_digit() || letter == '.');
    let names_loopback = ["localhost", "loopback"].iter().any(|word| name.to_ascii_lowercase().contains(word));
    resolved.is_loopback() && !is_address && !names_loopback
}

fn interface_address(name: Option<&str>) -> Result<IpAddr> {
    let mut interfaces = if_addrs::get_if_addrs().context("cannot list the network interfaces")?;
    interfaces.retain(|interface| interface.ip().is_ipv4());
    let found = interfaces.iter().find(|interface| match name {
        Some(name) => interface.name == name,
        None => !interface.is_loopback() && interface.is_oper_up(),
    });
    let missing = || {
        let message = name.map_or("no network interface is up".to_owned(), |name| {
            format!("TB_MASTER_IFACE=\"{name}\" names no interface with an IPv4 address")
        });
        let names = joined(interfaces.iter().map(|interface| &interface.name), ", ");
        Diagnostic::new(message, format!("set TB_MASTER_ADDR, or set TB_MASTER_IFACE to one of: {names}"))
    };
    Ok(found.ok_or_else(missing)?.ip())
}

impl Listener {
    pub fn open(settings: &Sockets, secret: Secret) -> Result<Self> {
        let mut address = match &settings.address {
            Some(name) => resolve(name, settings.port)?,
            None => SocketAddr::new(interface_address(settings.interface.as_deref())?, settings.port),
        };
        let mut announced = address.ip().to_string();
        if let Some(name) = settings.address.as_ref().filter(|name| hides_real_address(name, address.ip())) {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() });
            announced.clone_from(name);
        }
        let socket = TcpListener::bind(address).with_context(|| {
            format!("rank 0 cannot listen on {address}, which must be free and this host's own (TB_MASTER_PORT, TB_MASTER_ADDR)")
        })?;
        socket.set_nonblocking(true)?;
        // Each rank takes a file descriptor, and the usual soft limit is 1024.
        let maximum = process::getrlimit(Resource::Nofile).maximum;
        process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
        let (count, expected) = (settings.count, (1..settings.count).collect());
        Ok(Self { socket, address, announced, count, secret, expected, waiting: VecDeque::new(), last_refusal: None })
    }

    pub fn hint(&self) -> String {
        let refusal = self.last_refusal.as_ref().map(|why| format!(", where one was refused because {why}"));
        format!(" at {}{}", self.address, refusal.unwrap_or_default())
    }

    pub fn has_everyone(&self) -> bool {
        self.expected.is_empty()
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let waiting = self.waiting.iter().map(|(connection, ..)| connection.interest());
        waiting.chain([PollFd::new(&self.socket, PollFlags::IN)])
    }

    /// The ranks that have come in since the last call.
    pub fn admit(&mut self) -> Vec<(usize, Connection)> {
        let streams = self.socket.incoming().take(MOST_WAITING).map_while(Result::ok);
        self.waiting.extend(streams.flat_map(Connection::new).filter_map(|mut connection| {
            let nonce = secret::nonce().ok()?;
            connection.send_json(&nonce);
            Some((connection, nonce, Instant::now()))
        }));
        let mut admitted = Vec::new();
        for (mut connection, nonce, since) in std::mem::take(&mut self.waiting) {
            match connection.receive(LONGEST_REQUEST).map(|bytes| Some(serde_json::from_slice(&bytes?))) {
                Ok(None) if since.elapsed() < TIME_TO_REQUEST => self.waiting.push_back((connection, nonce, since)),
                Ok(Some(Ok(request))) => {
                    let answer = self.answer(&request, nonce);
                    connection.send_json(&answer);
                    match answer {
                        JoinReply::Welcome(_) => admitted.push((request.tb_suite_rank, connection)),
                        JoinReply::Refused(why) => self.last_refusal = Some(why),
                    }
                }
                _ => {}
            }
        }
        self.waiting.drain(..self.waiting.len().saturating_sub(MOST_WAITING));
        admitted
    }

    fn answer(
        &mut self,
        JoinRequest { tb_suite_rank: rank, count, nonce, proof }: &JoinRequest,
        own_nonce: Code,
    ) -> JoinReply {
        let nonces = [own_nonce, *nonce];
        JoinReply::Refused(if !self.secret.accepts(proof, Prover::Joining, *rank, nonces) {
            format!("its secret is not that of rank 0, which goes by {}", self.secret.origin)
        } else if *count != self.count {
            format!("its TB_NUM_RANKS is {count}, and that of rank 0 is {}", self.count)
        } else if !self.expected.remove(rank) {
            format!("its TB_RANK, {rank}, is taken")
        } else {
            return JoinReply::Welcome(self.secret.proof(Prover::First, *rank, nonces));
        })
    }
}
