//! Threads that each do a part of a transfer, timed by the host clock.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::context::RunContext;
use super::start::StartBarrier;
use super::work::{PreparedWork, TimedSpan};
use crate::sys::threads::{Pending, ThreadSlot};

/// One pass over a part. It returns the checksum of what it read, if there is no destination.
type Pass = Box<dyn FnMut() -> Result<u32> + Send>;
/// Gives the pass of one sample, before the start.
type Setup = Box<dyn Fn() -> Result<Pass>>;

struct PassResult {
    began: Instant,
    ended: Instant,
    checksum: u32,
}

pub struct ThreadGroup<'a> {
    context: &'a RunContext<'a>,
    parts: Vec<(usize, ThreadSlot, Setup)>,
    pending: Vec<Pending<Result<PassResult>>>,
    done: Vec<PassResult>,
}

impl<'a> ThreadGroup<'a> {
    pub fn new(context: &'a RunContext<'a>) -> Self {
        Self { context, parts: Vec::new(), pending: Vec::new(), done: Vec::new() }
    }

    pub fn add(&mut self, transfer: usize, slot: ThreadSlot, pass: impl Fn() -> Result<u32> + Send + Sync + 'static) {
        let pass = Arc::new(pass);
        self.add_with_setup(transfer, slot, move || {
            let pass = pass.clone();
            Ok(Box::new(move || pass()))
        });
    }

    /// For a pass that holds something, such as a claim on memory, from the start of each sample to its end.
    pub fn add_with_setup(&mut self, transfer: usize, slot: ThreadSlot, setup: impl Fn() -> Result<Pass> + 'static) {
        self.parts.push((transfer, slot, Box::new(setup)));
    }
}

impl PreparedWork for ThreadGroup<'_> {
    fn arm(&mut self, start: &Arc<StartBarrier>) -> Result<()> {
        for (_, slot, setup) in &self.parts {
            let (start, mut pass, passes) = (start.clone(), setup()?, self.context.passes);
            start.expect_party();
            self.pending.push(self.context.hardware.threads.start(*slot, move || {
                start.arrive_and_wait();
                let began = Instant::now();
                let checksum =
                    (0..passes).try_fold(0u32, |sum, _| pass().map(|checksum| sum.wrapping_add(checksum)))?;
                Ok(PassResult { began, ended: Instant::now(), checksum })
            })?);
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<Instant> {
        let outcomes: Vec<Result<PassResult>> = self.pending.drain(..).map(|part| part.wait()?).collect();
        self.done = outcomes.into_iter().collect::<Result<_>>()?;
        Ok(self.done.iter().map(|done| done.ended).max().unwrap_or_else(Instant::now))
    }

    fn spans(&mut self, start: &StartBarrier) -> Result<Vec<TimedSpan>> {
        let spans = self.parts.iter().zip(&self.done).map(|((transfer, ..), done)| TimedSpan {
            checksum: done.checksum,
            ..TimedSpan::on_host(*transfer, start, [done.began, done.ended], self.context.passes)
        });
        Ok(spans.collect())
    }
}
