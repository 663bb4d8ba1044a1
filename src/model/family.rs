//! Families of transfers, which one change in the software is likely to move together.

use itertools::iproduct;
use serde::Serialize;

use super::link::LinkClass;
use super::location::{DeviceKind, ExecutorKind};
use super::machine::Machine;
use super::transfer::{Transfer, Work};
use super::units::Unit;

/// Under this size, the cost of starting a copy rules its rate.
pub const SMALL_BELOW: u64 = 1 << 20;
/// From this size on, the link does.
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
}

fn direction(transfer: &Transfer, class: LinkClass, machine: &Machine) -> Direction {
    let route = &transfer.route;
    let (from, to) = (machine.ends(route, &route.srcs)[0], machine.ends(route, &route.dsts)[0]);
    match class {
        _ if transfer.work() != Work::Copy => Direction::Plain,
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
        let (class, is_latency) = (machine.class(transfer), transfer.unit() == Unit::Microseconds);
        let size = match transfer.bytes {
            ..SMALL_BELOW => SizeBand::Small,
            SMALL_BELOW..LARGE_FROM => SizeBand::Medium,
            LARGE_FROM.. => SizeBand::Large,
        };
        Self {
            is_latency: Some(is_latency),
            class: Some(class),
            executor: Some(transfer.route.exe.kind),
            direction: Some(direction(transfer, class, machine)),
            size: (!is_latency).then_some(size),
        }
    }

    /// Itself, and every family that it is a part of. Some may stand twice.
    pub fn with_wider(self) -> impl Iterator<Item = Self> {
        let places = [(self.class, self.direction), (self.class, None), (None, None)];
        iproduct!(places, [self.executor, None], [self.size, None])
            .map(move |((class, direction), executor, size)| Self { class, direction, executor, size, ..self })
    }

    /// The narrowest family that holds both.
    pub fn joined_with(self, other: Self) -> Self {
        let class = self.class.filter(|_| self.class == other.class);
        Self {
            class,
            executor: self.executor.filter(|_| self.executor == other.executor),
            direction: self.direction.filter(|_| class.is_some() && self.direction == other.direction),
            size: self.size.filter(|_| self.size == other.size),
            ..self
        }
    }

    /// How many of its traits may be anything.
    pub fn open_traits(self) -> usize {
        [self.class.is_none(), self.executor.is_none(), self.direction.is_none(), self.size.is_none()]
            .map(usize::from)
            .iter()
            .sum()
    }

    pub fn contains(self, other: Self) -> bool {
        self.is_latency == other.is_latency && self.joined_with(other) == self
    }
}
