//! Words for calls and their families.

use crate::model::call::{CallKind, HostMemory};
use crate::model::call_family::{CallFamily, CallGroup, Manner};
use crate::model::family::{Direction, Family};
use crate::model::link::LinkClass;
use crate::model::units::Size;

fn group_name(group: CallGroup) -> &'static str {
    match group {
        CallGroup::Single(CallKind::Copy) => "Blocking copies",
        CallGroup::Single(CallKind::CopyAsync) => "Asynchronous copies",
        CallGroup::Single(CallKind::CopyPeer) => "Peer copies",
        CallGroup::Single(CallKind::CopyBatch) => "Batched copies",
        CallGroup::Single(CallKind::Fill) => "Blocking fills",
        CallGroup::Single(CallKind::FillAsync) => "Asynchronous fills",
        CallGroup::Single(CallKind::Prefetch) => "Prefetches",
        CallGroup::Single(CallKind::Allocate) => "Allocations",
        CallGroup::Single(CallKind::Register) => "Registrations",
        CallGroup::Single(CallKind::Kernel) => "Kernel launches",
        CallGroup::Steps => "Sequences",
        CallGroup::Graph => "Graphs",
    }
}

fn manner_name(manner: Manner) -> &'static str {
    match manner {
        Manner::Tail => " in their slow tail",
        Manner::Return => " until they return",
        Manner::LastStep => " in their last step",
        Manner::Processes => " from several processes",
        Manner::Threads => " from several threads",
        Manner::Ipc => " with IPC handles",
        Manner::Pool => " from a pool",
        Manner::OddPitch => " with an odd pitch",
        Manner::Pitched => " with a pitch",
        Manner::Unaligned => " of unaligned ranges",
        Manner::Host(HostMemory::Heap) => " with pageable memory",
        Manner::Host(HostMemory::Fresh) => " with fresh memory",
        Manner::Host(HostMemory::Registered) => " with registered memory",
        Manner::Host(HostMemory::File) => " from a mapped file",
        Manner::Host(HostMemory::FilePrivate) => " from a privately mapped file",
        Manner::Managed => " with managed memory",
        Manner::Plain => " with pinned or GPU memory",
    }
}

/// `Blocking copies to the GPU with pageable memory, over 64K and up to 1M`, or `Blocking copies up to 1K`
pub fn family_name(family: Family, calls: CallFamily) -> String {
    let place = match (family.class, family.direction) {
        (_, Some(Direction::ToDevice)) => " to the GPU",
        (_, Some(Direction::ToHost)) => " to the host",
        (Some(LinkClass::Host), _) => " between host and GPU",
        (Some(LinkClass::Peer), _) => " between GPUs",
        (Some(LinkClass::Local), _) => " within a GPU",
        (Some(LinkClass::Cpu), _) => " within the host",
        _ => "",
    };
    let how = format!("{place}{}", calls.manner.map_or("", manner_name));
    let comma = if how.is_empty() { "" } else { "," };
    let sizes = match calls.size_bounds().map(|bound| bound.map(Size)) {
        [Some(over), Some(up_to)] => format!("{comma} over {over} and up to {up_to}"),
        [Some(over), None] => format!("{comma} over {over}"),
        [None, Some(up_to)] => format!("{comma} up to {up_to}"),
        [None, None] => String::new(),
    };
    format!("{}{how}{sizes}", calls.group.map_or("Calls", group_name))
}

/// `twice as slow` or `60 times as slow`. Where a call has lost less of its speed, a percentage says it better.
pub fn times_as_slow(drop: f64) -> Option<String> {
    match (10.0 / (1.0 - drop)).round() / 10.0 {
        ..1.5 => None,
        2.0 => Some("twice as slow".to_owned()),
        factor => Some(format!("{} times as slow", if factor < 10.0 { factor } else { factor.round() })),
    }
}
