//! The buffers of one attempt, and the checks that the right data arrived in them.

use anyhow::Result;
use fastrand::Rng;
use itertools::{Itertools, izip};

use super::buffers;
use crate::exec::PlacedTransfer;
use crate::memory::{self, Buffer, BufferPool, Pattern, WordComparison};
use crate::model::attempt::Job;
use crate::model::location::{ExecutorKind, MemoryKind};
use crate::model::options::{ALWAYS_VALIDATE, Options, VALIDATE_DIRECT, VALIDATE_ON_DEVICE, VALIDATE_SOURCE};
use crate::model::transfer::{Probe, Transfer, Work};
use crate::sys::hardware::Hardware;
use crate::sys::ranks::Team;

pub const UNVERIFIED: &str = "the data was NOT verified";
const OVERRUN: &str = "memory beyond its end was written";

/// The positions of one or more transfers, each with what is wrong.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0[0].1)]
pub struct Corruption(pub Vec<(usize, String)>);

struct Expected {
    sum: Pattern,
    /// Without a destination: the checksum of each sample, in rotation.
    checksums: Vec<u32>,
}

pub struct RunData<'a> {
    /// The transfers that this rank has a part in, in order.
    pub placed: Vec<PlacedTransfer<'a>>,
    expected: Vec<Expected>,
    pub team: &'a Team<'a>,
    hardware: &'a Hardware,
    options: &'a Options,
    verifies: bool,
}

/// Storage that may only be read keeps its own contents.
fn is_protected(buffer: &Buffer) -> bool {
    buffer.file().is_some_and(|file| !file.is_writable)
}

/// Whether our own loops move contents that are new to the destinations, within host memory. A word that they leave
/// out is then wrong without poison. Other executors keep the poison, which tells a reader what a device never wrote.
fn needs_no_poison(Transfer { route, .. }: &Transfer, options: &Options) -> bool {
    route.exe.kind == ExecutorKind::Cpu
        && route.locations().all(|location| location.kind.is_host())
        && Pattern::is_unique_with(options)
}

/// What reading each pattern must give. An executor's own kind of processor works them out.
fn checksums(Transfer { route, bytes, .. }: &Transfer, patterns: &[Pattern], hardware: &Hardware) -> Result<Vec<u32>> {
    let words = *bytes as usize / 4;
    if route.exe.kind.runs_on_gpu() && !patterns.is_empty() {
        return memory::checksums(hardware.gpu(route.exe.index)?, patterns, words);
    }
    patterns.iter().map(|pattern| memory::checksum(*pattern, words, hardware)).collect()
}

fn blame(placed: &PlacedTransfer<'_>, what: impl FnOnce() -> String, flaw: Option<String>) -> Result<()> {
    flaw.map_or(Ok(()), |flaw| Err(Corruption(vec![(placed.position, format!("{}: {flaw}", what()))]).into()))
}

impl<'a> RunData<'a> {
    /// Acquires the buffers and fills the sources.
    pub fn stage(
        job: &'a Job,
        pool: &mut BufferPool,
        hardware: &'a Hardware,
        team: &'a Team<'a>,
        verifies: bool,
        passes: u32,
    ) -> Result<Self> {
        let mut data =
            Self { placed: Vec::new(), expected: Vec::new(), team, hardware, options: &job.options, verifies };
        // A destination's rank must know what the source's rank will send.
        let seed = team.maxima([fastrand::f64()])?.into_iter().fold(0.0, f64::max).to_bits();
        let (mut fills, mut sources_to_check) = (Vec::new(), Vec::new());
        for (position, mut sources) in buffers::acquire(job, pool, hardware, team)? {
            let (transfer, rng) = (&job.transfers[position], &mut Rng::with_seed(seed.wrapping_add(position as u64)));
            let takes_prefilled = needs_no_poison(transfer, &job.options);
            let prefilled =
                sources.iter().map(|buffer| buffer.take_prefilled().filter(|_| takes_prefilled)).collect_vec();
            let destinations = sources.split_off(transfer.routes().map(|route| route.srcs.len()).sum());
            let mut pattern = || {
                if transfer.pong.is_some() { Pattern::unique(rng) } else { Pattern::for_source(&job.options, rng) }
            };
            let patterns =
                prefilled[..sources.len()].iter().map(|held| held.unwrap_or_else(&mut pattern)).collect_vec();
            let sum = Pattern::sum(&patterns, rng);
            let placed = PlacedTransfer {
                position,
                transfer,
                subexecs: transfer.subexecs,
                sources,
                destinations,
                fill: sum.word(0),
            };
            let writable = izip!(&placed.sources, &patterns, prefilled).filter(|source| !is_protected(source.0));
            for (source, pattern, held) in writable {
                fills.extend(held.is_none().then(|| (source.clone(), *pattern)));
                sources_to_check
                    .extend(job.options.is_on(VALIDATE_SOURCE).then(|| (data.placed.len(), source.clone(), *pattern)));
            }
            let read = match transfer.work() {
                _ if !team.is_own(transfer.route.exe.rank) => Vec::new(),
                Work::Copy if verifies && placed.destinations.is_empty() => vec![sum],
                Work::Probe(Probe::Hbm) if verifies => patterns,
                _ => Vec::new(),
            };
            let checksums = checksums(transfer, &read, hardware)?.into_iter().map(|sum| sum.wrapping_mul(passes));
            data.expected.push(Expected { sum, checksums: checksums.collect() });
            data.placed.push(placed);
        }
        Buffer::fill_all(&fills, hardware)?;
        for (at, source, pattern) in sources_to_check {
            let flaw = source.verify(pattern, data.comparison(), hardware)?;
            blame(&data.placed[at], || "a source, right after filling".to_owned(), flaw)?;
        }
        Ok(data)
    }

    /// Changes one word of each source to another number, for the checks to find.
    pub fn plant_corruption(&self) -> Result<()> {
        let mut sources = self.placed.iter().flat_map(|placed| &placed.sources).filter(|source| !is_protected(source));
        let wrong = Pattern::constant(0.5f32.to_bits());
        sources.try_for_each(|source| source.word(source.words() / 2)?.fill(wrong, self.hardware))
    }

    pub fn set_subexecs(&mut self, subexecs: u32) {
        self.placed.iter_mut().for_each(|placed| placed.subexecs = subexecs);
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let mut buffers = self.placed.iter().flat_map(|placed| placed.transfer.uses().zip(placed.buffers()));
        let stands_in = buffers
            .any(|((location, _), buffer)| location.kind == MemoryKind::FineGrained && buffer.on_fabric().is_some());
        let notes = [
            (!self.verifies, UNVERIFIED),
            (stands_in, "a fabric has no fine-grained memory, so uncached memory took its place"),
        ];
        notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned())
    }

    /// The transfers whose executors are this rank's, which it therefore times.
    pub fn executed(&self) -> impl Iterator<Item = usize> {
        self.placed
            .iter()
            .filter(|placed| self.team.is_own(placed.transfer.route.exe.rank))
            .map(|placed| placed.position)
    }

    fn comparison(&self) -> WordComparison {
        match (self.options.is_on(VALIDATE_DIRECT), self.options.is_on(VALIDATE_ON_DEVICE)) {
            (true, _) => WordComparison::InPlace,
            (_, true) => WordComparison::Kernel,
            _ => WordComparison::Download,
        }
    }

    /// Checks each destination of each copy, if it lies on this rank. `check` says what is wrong with it, if anything.
    fn each_destination(
        &self,
        mut check: impl FnMut(&PlacedTransfer<'_>, &Buffer, Pattern) -> Result<Option<String>>,
    ) -> Result<()> {
        let copies = self
            .placed
            .iter()
            .zip(&self.expected)
            .filter(|(placed, _)| self.verifies && placed.transfer.work() == Work::Copy);
        let mut flaws = Vec::new();
        for (placed, expected) in copies {
            for (buffer, location) in
                placed.destinations.iter().zip(&placed.transfer.route.dsts).filter(|(buffer, _)| !buffer.is_remote())
            {
                match check(placed, buffer, expected.sum) {
                    Ok(flaw) => {
                        flaws.extend(flaw.map(|flaw| (placed.position, format!("in destination {location}: {flaw}"))))
                    }
                    // Corruption that was found says more than a call that failed after it.
                    Err(error) if flaws.is_empty() => return Err(error),
                    Err(_) => {}
                }
            }
        }
        flaws.dedup_by_key(|(position, _)| *position);
        if flaws.is_empty() { Ok(()) } else { Err(Corruption(flaws).into()) }
    }

    /// After this, nothing that an earlier sample or run wrote can pass for the work of the next. Where a transfer
    /// needs no poison, only the words that are checked between samples get it.
    pub fn poison(&self) -> Result<()> {
        let mut fills = Vec::new();
        self.each_destination(|placed, buffer, sum| {
            let parts = if needs_no_poison(placed.transfer, self.options) && !self.options.is_on(ALWAYS_VALIDATE) {
                buffer.spots().map(|spot| buffer.word(spot)).chain([buffer.guard()]).try_collect()?
            } else {
                vec![if buffer.file().is_none() { buffer.with_guard()? } else { buffer.clone() }]
            };
            fills.extend(parts.into_iter().map(|part| (part, Pattern::constant(sum.poison()))));
            Ok(None)
        })?;
        Buffer::fill_all(&fills, self.hardware)
    }

    pub fn check_between_samples(&self) -> Result<()> {
        if self.options.is_on(ALWAYS_VALIDATE) {
            self.verify(false)?;
            return self.poison();
        }
        let (has_pattern, mut all) =
            (|placed: &PlacedTransfer<'_>| !placed.sources.iter().any(is_protected), Vec::new());
        self.each_destination(|placed, buffer, sum| {
            all.extend(has_pattern(placed).then(|| (buffer.clone(), sum)));
            Ok(None)
        })?;
        let mut flaws = Buffer::spot_check(&all, self.hardware)?.into_iter();
        self.each_destination(|placed, _, _| Ok(if has_pattern(placed) { flaws.next().flatten() } else { None }))
    }

    /// The last time may change the sources.
    pub fn verify(&self, is_last: bool) -> Result<()> {
        let is_for_kernels = |placed: &PlacedTransfer<'_>, buffer: &Buffer| {
            buffer.gpu().is_some()
                && self.comparison() == WordComparison::Kernel
                && !placed.sources.iter().any(is_protected)
        };
        let guard_of = |buffer: &Buffer, sum: Pattern| anyhow::Ok((buffer.guard()?, Pattern::constant(sum.poison())));
        let mut on_gpus = Vec::new();
        self.each_destination(|placed, buffer, sum| {
            if is_for_kernels(placed, buffer) {
                on_gpus.extend([(buffer.clone(), sum), guard_of(buffer, sum)?]);
            }
            Ok(None)
        })?;
        let mut found = Buffer::verify_on_gpus(&on_gpus, self.hardware)?.into_iter().tuples();
        self.each_destination(|placed, buffer, sum| {
            if is_for_kernels(placed, buffer) {
                return Ok(found.next().and_then(|(flaw, overrun)| flaw.or(overrun.and(Some(OVERRUN.to_owned())))));
            }
            let prefills = is_last
                && needs_no_poison(placed.transfer, self.options)
                && buffer.address() == placed.destinations[0].address();
            let flaw = match (placed.sources.iter().find(|source| is_protected(source)), placed.sources.first()) {
                (Some(source), _) => buffer.verify_against(source, self.hardware)?,
                (_, Some(source)) if prefills => buffer.verify_and_prefill(sum, source, self.hardware)?,
                _ => buffer.verify(sum, self.comparison(), self.hardware)?,
            };
            if flaw.is_some() || buffer.file().is_some() {
                return Ok(flaw);
            }
            let (guard, poison) = guard_of(buffer, sum)?;
            Ok(guard.verify(poison, self.comparison(), self.hardware)?.and(Some(OVERRUN.to_owned())))
        })
    }

    pub fn check_checksum(&self, transfer: usize, sample: usize, found: u32) -> Result<()> {
        let at = self.placed.partition_point(|placed| placed.position < transfer);
        let checksums = &self.expected[at].checksums;
        let expected = checksums.get(sample % checksums.len().max(1)).filter(|expected| **expected != found);
        let flaw = expected.map(|expected| format!("the checksum is {found:#010x}, not {expected:#010x}"));
        blame(&self.placed[at], || "in what was read".to_owned(), flaw)
    }

    /// A pingpong's flags start each sample at zero.
    pub fn reset_flags(&self) -> Result<()> {
        let pingpongs = self.placed.iter().filter(|placed| placed.transfer.pong.is_some());
        pingpongs
            .flat_map(|placed| &placed.destinations)
            .try_for_each(|flags| flags.fill(Pattern::constant(0), self.hardware))
    }
}
