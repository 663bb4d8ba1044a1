//! The buffers of one attempt, and the checks that the right data arrived in them.

use anyhow::Result;

use crate::exec::Placed;
use crate::memory::{self, Buffer, Pattern, Pool, Reach, Request};
use crate::model::attempt::Job;
use crate::model::options::{
    ALWAYS_VALIDATE, BYTE_OFFSET, Options, PNP_FLAG_BUFFER, VALIDATE_DIRECT, VALIDATE_ON_DEVICE, VALIDATE_SOURCE,
};
use crate::model::transfer::{Probe, Transfer, Work};
use crate::sys::hardware::Hardware;

#[derive(Debug)]
pub struct Corruption {
    pub transfer: usize,
    pub message: String,
}

impl std::fmt::Display for Corruption {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Corruption {}

struct Expected {
    sum: Pattern,
    /// Without a destination: the checksum of each sample, in rotation.
    checksums: Vec<u32>,
}

pub struct Data<'a> {
    pub placed: Vec<Placed<'a>>,
    expected: Vec<Expected>,
    hardware: &'a Hardware,
    options: &'a Options,
    verifies: bool,
}

fn requests<'a>(transfer: &'a Transfer, options: &Options) -> impl Iterator<Item = Request> + 'a {
    let (bytes, offset) = match transfer.work() {
        Work::Pingpong { .. } => (options.count(PNP_FLAG_BUFFER).next_multiple_of(4), 0),
        _ => (transfer.bytes as usize, options.count(BYTE_OFFSET)),
    };
    let locations =
        transfer.routes().flat_map(|route| &route.srcs).chain(transfer.routes().flat_map(|route| &route.dsts));
    locations.map(move |&location| Request { location, bytes, offset })
}

/// Storage that may only be read keeps its own contents.
fn is_protected(buffer: &Buffer) -> bool {
    buffer.file().is_some_and(|file| !file.is_writable)
}

fn blame(placed: &Placed<'_>, what: impl FnOnce() -> String, flaw: Option<String>) -> Result<()> {
    flaw.map_or(Ok(()), |flaw| {
        Err(Corruption { transfer: placed.position, message: format!("{}: {flaw}", what()) }.into())
    })
}

impl<'a> Data<'a> {
    /// Acquires the buffers and fills the sources.
    pub fn stage(job: &'a Job, pool: &mut Pool, hardware: &'a Hardware, verifies: bool, passes: u32) -> Result<Self> {
        let all: Vec<Request> = job.transfers.iter().flat_map(|transfer| requests(transfer, &job.options)).collect();
        let mut buffers = pool.acquire(&all, hardware)?.into_iter();
        let mut data = Self { placed: Vec::new(), expected: Vec::new(), hardware, options: &job.options, verifies };
        for (position, transfer) in job.transfers.iter().enumerate() {
            let sources: Vec<Buffer> =
                buffers.by_ref().take(transfer.routes().map(|route| route.srcs.len()).sum()).collect();
            let destinations = buffers.by_ref().take(transfer.routes().map(|route| route.dsts.len()).sum()).collect();
            let pattern =
                || if transfer.pong.is_some() { Pattern::unique() } else { Pattern::for_source(&job.options) };
            let patterns: Vec<Pattern> = sources.iter().map(|_| pattern()).collect();
            let sum = Pattern::sum(&patterns);
            let placed =
                Placed { position, transfer, subexecs: transfer.subexecs, sources, destinations, fill: sum.word(0) };
            for (source, pattern) in placed.sources.iter().zip(&patterns).filter(|(source, _)| !is_protected(source)) {
                source.fill(*pattern, hardware)?;
                if job.options.is_on(VALIDATE_SOURCE) {
                    blame(
                        &placed,
                        || "a source, right after filling".to_owned(),
                        source.verify(*pattern, data.reach(), hardware)?,
                    )?;
                }
            }
            let read = match transfer.work() {
                Work::Copy if verifies && placed.destinations.is_empty() => vec![sum],
                Work::Probe(Probe::Hbm) if verifies => patterns,
                _ => Vec::new(),
            };
            let checksum =
                |pattern| Ok(memory::checksum(pattern, transfer.bytes as usize / 4, hardware)?.wrapping_mul(passes));
            data.expected.push(Expected { sum, checksums: read.into_iter().map(checksum).collect::<Result<_>>()? });
            data.placed.push(placed);
        }
        Ok(data)
    }

    pub fn set_subexecs(&mut self, subexecs: u32) {
        self.placed.iter_mut().for_each(|placed| placed.subexecs = subexecs);
    }

    pub fn note(&self) -> Option<String> {
        (!self.verifies).then(|| "the data was NOT verified".to_owned())
    }

    fn reach(&self) -> Reach {
        match (self.options.is_on(VALIDATE_DIRECT), self.options.is_on(VALIDATE_ON_DEVICE)) {
            (true, _) => Reach::InPlace,
            (_, true) => Reach::Kernel,
            _ => Reach::Download,
        }
    }

    /// Checks each destination of each copy. `check` says what is wrong with it, if anything.
    fn each_destination(&self, check: impl Fn(&Placed<'_>, &Buffer, Pattern) -> Result<Option<String>>) -> Result<()> {
        let copies = self
            .placed
            .iter()
            .zip(&self.expected)
            .filter(|(placed, _)| self.verifies && placed.transfer.work() == Work::Copy);
        for (placed, expected) in copies {
            for (buffer, location) in placed.destinations.iter().zip(&placed.transfer.route.dsts) {
                blame(placed, || format!("in destination {location}"), check(placed, buffer, expected.sum)?)?;
            }
        }
        Ok(())
    }

    /// After this, nothing that an earlier sample or run wrote can pass for the work of the next.
    pub fn poison(&self) -> Result<()> {
        self.each_destination(|_, buffer, sum| {
            let poison = Pattern::constant(sum.poison());
            buffer.fill(poison, self.hardware)?;
            if buffer.file().is_none() {
                buffer.guard().fill(poison, self.hardware)?;
            }
            Ok(None)
        })
    }

    pub fn check_between_samples(&self) -> Result<()> {
        if self.options.is_on(ALWAYS_VALIDATE) {
            self.verify()?;
            return self.poison();
        }
        self.each_destination(|placed, buffer, sum| match placed.sources.iter().any(is_protected) {
            true => Ok(None),
            false => buffer.spot_check(sum, self.hardware),
        })
    }

    pub fn verify(&self) -> Result<()> {
        self.each_destination(|placed, buffer, sum| {
            let flaw = match placed.sources.iter().find(|source| is_protected(source)) {
                Some(source) => buffer.verify_against(source, self.hardware)?,
                None => buffer.verify(sum, self.reach(), self.hardware)?,
            };
            if flaw.is_some() || buffer.file().is_some() {
                return Ok(flaw);
            }
            let overrun = buffer.guard().verify(Pattern::constant(sum.poison()), self.reach(), self.hardware)?;
            Ok(overrun.map(|_| "memory beyond its end was written".to_owned()))
        })
    }

    pub fn check_checksum(&self, transfer: usize, sample: usize, found: u32) -> Result<()> {
        let checksums = &self.expected[transfer].checksums;
        let expected = checksums.get(sample % checksums.len().max(1)).filter(|expected| **expected != found);
        let flaw = expected.map(|expected| format!("the checksum is {found:#010x}, not {expected:#010x}"));
        blame(&self.placed[transfer], || "in what was read".to_owned(), flaw)
    }

    /// A pingpong's flags start each sample at zero.
    pub fn reset_flags(&self) -> Result<()> {
        let pingpongs = self.placed.iter().filter(|placed| placed.transfer.pong.is_some());
        pingpongs
            .flat_map(|placed| &placed.destinations)
            .try_for_each(|flags| flags.fill(Pattern::constant(0), self.hardware))
    }
}
