//! What ranks tell each other first.

use std::io::{BufRead, BufReader};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::diagnostic::Diagnostic;
use crate::sys::{hostname, sysfs};

/// With fewer, the threads that feed GPUs and NICs get in each other's way.
const ENOUGH_CPUS: usize = 4;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Handshake {
    pub host: String,
    binary: u32,
    /// The CPUs that a launcher has left this rank, and those of the host.
    cpus: Option<(usize, usize)>,
}

pub fn binary_checksum() -> std::io::Result<u32> {
    let (mut file, mut hasher) = (BufReader::new(std::fs::File::open("/proc/self/exe")?), crc32fast::Hasher::new());
    while let bytes @ [_, ..] = file.fill_buf()? {
        hasher.update(bytes);
        let count = bytes.len();
        file.consume(count);
    }
    Ok(hasher.finalize())
}

impl Handshake {
    pub fn new(has_launcher: bool) -> Result<Self> {
        let allowed = rustix::thread::sched_getaffinity(None).ok().map(|set| set.count() as usize);
        let online = sysfs::text(sysfs::path("devices/system/cpu/online")).map(|list| sysfs::numbers(&list).len());
        let binary = binary_checksum().context("cannot read this program's own file")?;
        Ok(Self { host: hostname(), binary, cpus: allowed.zip(online).filter(|_| has_launcher) })
    }
}

pub fn check_binaries(all: &[Handshake]) -> Result<(), Diagnostic> {
    let odd = all.iter().enumerate().find(|(_, handshake)| handshake.binary != all[0].binary);
    odd.map_or(Ok(()), |(rank, Handshake { host, .. })| {
        let message = format!("rank {rank} ({host}) runs a different binary than rank 0");
        Err(Diagnostic::new(message, "copy one build of tb-suite to every host"))
    })
}

/// A warning, if a rank has only a few of its host's CPUs, or less than its share of them.
pub fn pinning(all: &[Handshake]) -> Option<String> {
    all.iter().enumerate().find_map(|(rank, Handshake { host, cpus, .. })| {
        let (allowed, online) = cpus.filter(|(allowed, online)| allowed < online)?;
        let share = online / all.iter().filter(|other| other.host == *host).count();
        (allowed < share.max(ENOUGH_CPUS)).then(|| {
            format!(
                "warning: rank {rank} is pinned to {allowed} of the {online} CPUs of {host}, which slows transfers and \
                 can hide NUMA nodes; pass `--bind-to none` to mpirun; with Slurm, give `--exclusive` to sbatch or \
                 salloc and not to srun, and give `--cpu-bind=none` to srun"
            )
        })
    })
}
