//! The names of scopes, which are the same in every report.

use super::phrases::executor_name;
use crate::model::fabric::FabricPart;
use crate::model::family::{Direction, Family, LARGE_FROM, SizeBand};
use crate::model::link::{Link, LinkClass};
use crate::model::location::{Device, DeviceKind, Rank};
use crate::model::machine::Machine;
use crate::model::rails::Rails;
use crate::model::scope::{Place, Scope};
use crate::model::transfer::SMALL_BELOW;
use crate::model::units::Size;

/// `Device-to-host transfers by DMA (64M or more)`
pub fn family_name(family: Family) -> String {
    if let Some(calls) = family.call {
        return super::calls::family_name(family, calls);
    }
    let place = match (family.class, family.direction) {
        (None, _) => "All",
        (_, Some(Direction::ToDevice)) => "Host-to-device",
        (_, Some(Direction::ToHost)) => "Device-to-host",
        (Some(LinkClass::Host), _) => "Host-link",
        (Some(LinkClass::Peer), _) => "Peer",
        (Some(LinkClass::Local), _) => "GPU-memory",
        (Some(LinkClass::Cpu), _) => "Host-memory",
        (Some(LinkClass::Nic), _) => "NIC",
        (Some(LinkClass::Storage), _) => "Storage",
    };
    let work = match family.direction {
        _ if family.is_latency == Some(true) => "latencies",
        Some(Direction::Read) => "reads",
        Some(Direction::Write) => "writes",
        Some(Direction::Push) => "pushes",
        Some(Direction::Pull) => "pulls",
        Some(Direction::Plain) => "copies",
        _ => "transfers",
    };
    let executor = family.executor.map_or(String::new(), |kind| format!(" by {}", executor_name(kind)));
    let size = family.size.map_or(String::new(), |band| match band {
        SizeBand::Small => format!(" (under {})", Size(SMALL_BELOW)),
        SizeBand::Medium => format!(" ({} to under {})", Size(SMALL_BELOW), Size(LARGE_FROM)),
        SizeBand::Large => format!(" ({} or more)", Size(LARGE_FROM)),
    });
    format!("{place} {work}{executor}{size}")
}

fn part_name(part: &FabricPart, machine: &Machine) -> (String, &'static str) {
    let host = |rank: Rank| machine.host_name(rank.number());
    let nic = |nic: Device| format!("{} of {} ({nic})", machine.nic(nic).map_or("", |nic| &nic.name), host(nic.rank));
    let rail = |rail: usize| format!("Rail {rail} ({})", Rails::of(machine).all[rail].name);
    match part {
        &FabricPart::Nic(device) => (nic(device), " through it"),
        &FabricPart::Sending(device) => (format!("What {} sends", nic(device)), ""),
        &FabricPart::Receiving(device) => (format!("What {} receives", nic(device)), ""),
        FabricPart::Path(path) => (format!("The path from GPU {} to {}", path.from.index, nic(path.to)), " through it"),
        &FabricPart::Host(rank) => (format!("The NICs of {} ({rank})", host(rank)), " through them"),
        FabricPart::GpuDirect => ("RDMA with GPU memory".to_owned(), ""),
        &FabricPart::Rail(number) => (rail(number), " through it"),
        FabricPart::Switch(name) => (format!("The switch {name}"), " through it"),
        FabricPart::RailAtSwitch(number, name) => (format!("{} at the switch {name}", rail(*number)), " through it"),
        FabricPart::Uplinks(name) => (format!("The uplinks of the switch {name}"), " through them"),
    }
}

/// Its name, and how to say that a case is in it.
pub fn scope_name(Scope { family, place }: &Scope, machine: &Machine) -> (String, &'static str) {
    let is_any_work = family.is_latency.is_none();
    match (place, family.class) {
        (Place::Fabric(part), _) => part_name(part, machine),
        (Place::Transfer(case, _) | Place::Case(case), _) => (case.to_string(), ""),
        (Place::Link(Link { from, to }), _) if from == to => (format!("The memory of {from}"), " within it"),
        (Place::Link(link), _) => (link.to_string(), " through it"),
        (Place::BothWays(link), _) => (format!("{link} and {}->{}", link.to, link.from), " through them"),
        (Place::Links(gpu, LinkClass::Host), _) if gpu.kind == DeviceKind::Gpu => {
            (format!("The host link of {gpu}"), " through it")
        }
        (Place::Links(node, LinkClass::Host), _) => (format!("The links between {node} and GPUs"), " through them"),
        (Place::Links(device, class), _) => (format!("The {class} links of {device}"), " through them"),
        (Place::Device(device), _) => (device.to_string(), " through it"),
        (Place::Leaving(device), _) => (format!("Transfers from {device}"), ""),
        (Place::Entering(device), _) => (format!("Transfers to {device}"), ""),
        (Place::Test(test), _) if is_any_work => (format!("The test {test}"), ""),
        (Place::Test(test), _) => (format!("{} in {test}", family_name(*family)), ""),
        (Place::Anywhere, _) if !is_any_work => (family_name(*family), ""),
        (Place::Anywhere, Some(LinkClass::Local)) => ("GPU memory".to_owned(), " within it"),
        (Place::Anywhere, Some(LinkClass::Cpu)) => ("Host memory".to_owned(), " within it"),
        (Place::Anywhere, Some(class)) => (format!("The {class} links"), " through them"),
        (Place::Anywhere, None) => ("Every kind of link".to_owned(), ""),
    }
}
