//! Work on one GPU stream, held behind a gate kernel until the common start.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};

use super::clock_rate;
use super::context::RunContext;
use super::gate::queue_gate;
use super::start::StartBarrier;
use super::work::{PreparedWork, TimedSpan};
use crate::memory::Buffer;
use crate::model::attempt::Clock;
use crate::model::location::MemoryKind;
use crate::model::options::{TB_WALLCLOCK_RATE, USE_HIP_EVENTS, USE_SINGLE_STREAM};
use crate::sys::gpu::kernels::{GateArgs, Kernel, Stamp, Variant};
use crate::sys::gpu::{GpuDevice, Scratch, Stream};
use crate::sys::threads::{Pending, ThreadSlot};

const GATE_PATIENCE_MS: f64 = 1000.0;

/// A gate opened by itself, because queueing the work behind it blocked the host.
#[derive(Debug, thiserror::Error)]
#[error("a GPU never saw the signal to start")]
pub struct GateTimedOut;

/// Queues one sample, given the address of the first stamp that is its to write, and the sample's number.
type Enqueue = Box<dyn Fn(&Stream, u64, usize) -> Result<()>>;

/// Whose stamp a sub-executor writes.
#[derive(Clone, Copy)]
pub struct StampOwner {
    pub transfer: usize,
    pub repeats: u32,
    /// If not, the stamp only tells whether a wait ran out.
    pub is_timed: bool,
}

#[derive(Clone, Copy)]
pub enum Timer {
    /// Each transfer's span comes from the stamps of its sub-executors.
    Stamps,
    Events(StampOwner),
    Host(StampOwner, ThreadSlot),
}

impl Timer {
    /// For a stream with a single transfer.
    pub fn of_stream(context: &RunContext<'_>, transfer: usize, repeats: u32) -> Self {
        let owner = StampOwner { transfer, repeats, is_timed: true };
        if context.options.is_on(USE_HIP_EVENTS) { Self::Events(owner) } else { Self::Host(owner, context.helper()) }
    }

    /// For a kernel that copies. `transfer` is its only one, unless transfers share a launch.
    pub fn of_launch(context: &RunContext<'_>, transfer: usize) -> Self {
        let shares_stream = context.options.is_on(USE_SINGLE_STREAM);
        if shares_stream { Self::Stamps } else { Self::of_stream(context, transfer, context.passes) }
    }
}

pub struct StreamSpec {
    pub gpu: u32,
    pub cu_mask: Vec<u32>,
    pub timer: Timer,
    pub owners: Vec<StampOwner>,
    /// Kept alive for the work that names them.
    pub buffers: Vec<Buffer>,
}

pub struct GatedStream<'a> {
    context: &'a RunContext<'a>,
    spec: StreamSpec,
    device: Rc<GpuDevice>,
    stream: Stream,
    gate: Kernel<GateArgs>,
    ticks_per_ms: f64,
    /// The gate's own, then one for each owner. The gate clears them all.
    stamps: Scratch<Stamp>,
    enqueue: Enqueue,
    watcher: Option<Pending<Result<Instant>>>,
    ended: Instant,
    may_have_work: bool,
}

/// The rate of the GPU's clock. Some drivers report 0, and then it is measured against the host's.
pub fn ticks_per_ms(context: &RunContext<'_>, device: &GpuDevice) -> Result<f64> {
    let stated =
        Some(i64::from(device.facts.clock_khz)).filter(|khz| *khz > 0).or(context.options.get(TB_WALLCLOCK_RATE));
    if let Some(khz) = stated.map(|khz| khz as f64).or(device.measured_clock_khz.get()) {
        return Ok(khz);
    }
    let khz = clock_rate::of_kernels(device)?.khz;
    device.measured_clock_khz.set(Some(khz));
    Ok(khz)
}

impl<'a> GatedStream<'a> {
    pub fn new(
        context: &'a RunContext<'a>,
        spec: StreamSpec,
        enqueue: impl Fn(&Stream, u64, usize) -> Result<()> + 'static,
    ) -> Result<Self> {
        let device = context.hardware.gpu(spec.gpu)?.clone();
        // The gate's stamp is written before the work starts. Those of the work must not cross the host link meanwhile.
        let stamp_memory = if spec.owners.is_empty() { MemoryKind::Coherent } else { MemoryKind::Device };
        Ok(Self {
            stream: device.stream(&spec.cu_mask)?,
            gate: device.kernel(Variant::Support, 0)?,
            ticks_per_ms: ticks_per_ms(context, &device)?,
            stamps: device.unwritten_scratch(stamp_memory, 1 + spec.owners.len())?,
            enqueue: Box::new(enqueue),
            watcher: None,
            ended: Instant::now(),
            may_have_work: false,
            context,
            spec,
            device,
        })
    }

    fn milliseconds(&self, tick: u64) -> f64 {
        let epoch = self.device.epoch.get().unwrap_or(tick);
        self.device.epoch.set(Some(epoch));
        tick.wrapping_sub(epoch) as i64 as f64 / self.ticks_per_ms
    }
}

impl PreparedWork for GatedStream<'_> {
    fn arm(&mut self, start: &Arc<StartBarrier>) -> Result<()> {
        self.may_have_work = true;
        queue_gate(&self.stream, self.gate, &self.stamps, start, (GATE_PATIENCE_MS * self.ticks_per_ms) as u64)?;
        let enqueue = || (self.enqueue)(&self.stream, self.stamps.address_of(1), start.sample);
        match self.spec.timer {
            Timer::Stamps => enqueue(),
            Timer::Events(_) => self.stream.timed(enqueue),
            Timer::Host(_, slot) => {
                enqueue()?;
                let (stream, start) = (self.stream, start.clone());
                start.expect_party();
                self.watcher = Some(self.context.hardware.threads.start(slot, move || {
                    start.arrive();
                    stream.synchronize().map(|()| Instant::now())
                })?);
                Ok(())
            }
        }
    }

    fn wait(&mut self) -> Result<Instant> {
        self.ended = match self.watcher.take() {
            Some(watcher) => watcher.wait()??,
            None => self.stream.synchronize().map(|()| Instant::now())?,
        };
        self.may_have_work = false;
        Ok(self.ended)
    }

    fn spans(&mut self, start: &StartBarrier) -> Result<Vec<TimedSpan>> {
        let stamps = self.stamps.read()?;
        let (gate, stamps) = (stamps[0], &stamps[1..]);
        if gate.gave_up != 0 {
            return Err(GateTimedOut.into());
        }
        if stamps.iter().any(|stamp| stamp.gave_up != 0) {
            bail!(
                "a kernel on G{} gave up waiting for the other side; a pingpong's flags may need `F` or `U` memory",
                self.spec.gpu
            );
        }
        let released_ms = self.milliseconds(gate.stop);
        let on_gpu = TimedSpan { gpu: Some(self.spec.gpu), released_ms, ..TimedSpan::default() };
        let checksum = stamps.iter().fold(0u32, |sum, stamp| sum.wrapping_add(stamp.checksum));
        Ok(match self.spec.timer {
            Timer::Events(StampOwner { transfer, repeats, .. }) => {
                let (start_ms, end_ms) = (released_ms, released_ms + self.stream.elapsed_ms()?);
                vec![TimedSpan { transfer, repeats, clock: Clock::Events, start_ms, end_ms, checksum, ..on_gpu }]
            }
            Timer::Host(StampOwner { transfer, repeats, .. }, _) => {
                vec![TimedSpan { checksum, ..TimedSpan::on_host(transfer, start, [start.open(), self.ended], repeats) }]
            }
            Timer::Stamps => {
                let timed =
                    self.spec.owners.iter().zip(stamps).filter(|(owner, stamp)| owner.is_timed && stamp.stop != 0);
                let spans = timed.map(|(&StampOwner { transfer, repeats, .. }, stamp)| {
                    let [start_ms, end_ms] = [stamp.start, stamp.stop].map(|tick| self.milliseconds(tick));
                    let (checksum, cu) = (stamp.checksum, Some((stamp.xcc, stamp.cu)));
                    TimedSpan { transfer, repeats, clock: Clock::Kernel, start_ms, end_ms, checksum, cu, ..on_gpu }
                });
                spans.collect()
            }
        })
    }
}

impl Drop for GatedStream<'_> {
    fn drop(&mut self) {
        // After an error, work may still be queued on the buffers.
        if self.may_have_work {
            self.stream.synchronize().ok();
        }
        self.spec.buffers.clear();
    }
}
