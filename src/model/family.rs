//! Families of transfers, which one change in the software is likely to move together.

use itertools::iproduct;
use serde::Serialize;

use super::call::CallKind;
use super::call_family::CallFamily;
use super::link::LinkClass;
use super::location::{DeviceKind, ExecutorKind};
use super::machine::Machine;
use super::transfer::{SMALL_BELOW, Transfer, Work};

/// From this size on, the link rules the rate of a copy.
pub const LARGE_FROM: u64 = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub enum Direction {
    ToDevice,
    ToHost,
    /// The executor is on the device of the source.
    Push,
    Pull,
    /// There is no destination.
    Read,
    Write,
    /// Any other transfer.
    Plain,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub enum SizeBand {
    Small,
    Medium,
    Large,
}

/// What its members have in common. A trait that is absent may be anything.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Family {
    pub is_latency: Option<bool>,
    pub class: Option<LinkClass>,
    pub executor: Option<ExecutorKind>,
    /// Only with a class.
    pub direction: Option<Direction>,
    pub size: Option<SizeBand>,
    /// Calls have this in place of an executor and a size, and share no family with other work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<CallFamily>,
}

fn direction(transfer: &Transfer, class: LinkClass, machine: &Machine) -> Direction {
    let route = &transfer.route;
    let (from, to) = (machine.ends(route, &route.srcs)[0], machine.ends(route, &route.dsts)[0]);
    let is_one_copy = match transfer.work() {
        Work::Call(call) => call.single().is_some_and(|kind| !kind.is_acquisition() && kind != CallKind::Prefetch),
        work => work == Work::Copy,
    };
    match class {
        _ if !is_one_copy => Direction::Plain,
        LinkClass::Host if from.kind != to.kind && to.kind == DeviceKind::Gpu => Direction::ToDevice,
        LinkClass::Host if from.kind != to.kind => Direction::ToHost,
        LinkClass::Peer if route.exe.device() == from => Direction::Push,
        LinkClass::Peer if route.exe.device() == to => Direction::Pull,
        _ if route.dsts.is_empty() => Direction::Read,
        _ if route.srcs.is_empty() => Direction::Write,
        _ => Direction::Plain,
    }
}

impl Family {
    /// The narrowest family of a transfer.
    pub fn of(transfer: &Transfer, machine: &Machine) -> Self {
        let (class, is_latency) = (machine.class(transfer), !transfer.has_rate());
        let size = match transfer.bytes {
            ..SMALL_BELOW => SizeBand::Small,
            SMALL_BELOW..LARGE_FROM => SizeBand::Medium,
            LARGE_FROM.. => SizeBand::Large,
        };
        let call = CallFamily::of(transfer);
        Self {
            is_latency: Some(is_latency),
            class: Some(class),
            executor: call.is_none().then_some(transfer.route.exe.kind),
            direction: Some(direction(transfer, class, machine)),
            size: (!is_latency && call.is_none()).then_some(size),
            call,
        }
    }

    /// Itself, and every family that it is a part of. Some may stand twice.
    pub fn with_wider(self) -> impl Iterator<Item = Self> {
        let places = [(self.class, self.direction), (self.class, None), (None, None)];
        let traits: Vec<_> = match self.call {
            Some(call) => call.with_wider().map(|call| (None, None, Some(call))).collect(),
            None => iproduct!([self.executor, None], [self.size, None], [None]).collect(),
        };
        iproduct!(places, traits).map(move |((class, direction), (executor, size, call))| Self {
            class,
            direction,
            executor,
            size,
            call,
            ..self
        })
    }

    /// The narrowest family that holds both.
    pub fn joined_with(self, other: Self) -> Self {
        let class = self.class.filter(|_| self.class == other.class);
        Self {
            class,
            executor: self.executor.filter(|_| self.executor == other.executor),
            direction: self.direction.filter(|_| class.is_some() && self.direction == other.direction),
            size: self.size.filter(|_| self.size == other.size),
            call: self.call.zip(other.call).map(|(call, other)| call.joined_with(other)),
            ..self
        }
    }

    /// What it is listed under: its link class, executor and direction, or its kind of call. A wider family has none.
    pub fn kind(self) -> Option<Self> {
        match self.call {
            Some(calls) => Some(Self { call: Some(calls.kind()?), ..Self::default() }),
            None => self.executor.and(self.direction).map(|_| Self { size: None, ..self }),
        }
    }

    /// How many of its traits may be anything.
    pub fn open_traits(self) -> usize {
        let open = [self.class.is_none(), self.executor.is_none(), self.direction.is_none(), self.size.is_none()];
        open.into_iter().map(usize::from).chain(self.call.map(CallFamily::open_traits)).sum()
    }

    pub fn contains(self, other: Self) -> bool {
        (self.is_latency, self.call.is_some()) == (other.is_latency, other.call.is_some())
            && self.joined_with(other) == self
    }
}
