//! The few shapes in which runs are printed. A view measures as it goes, so that a long preset shows its progress.

pub mod checklist;
pub mod curve;
pub mod groups;
pub mod list;
pub mod matrix;
pub mod probes;
mod ranked;
mod standard;
mod topology;
pub mod totals;

use anyhow::Result;

pub use self::standard::standard;
pub use self::topology::topology;
use super::measurement::Measurement;
use super::planned::Planned;
use super::remarks;
use super::session::Session;
use crate::model::case::Run;
use crate::model::link::Link;
use crate::model::location::{Device, DeviceKind, ExecutorKind};
use crate::model::machine::Machine;
use crate::model::transfer::Transfer;

const ABSENT: &str = "N/A";

fn axis<'a>(run: &'a Run, name: &str) -> &'a str {
    run.axes.iter().find(|(axis, _)| &**axis == name).map_or("", |(_, value)| value)
}

fn shown(figure: Option<f64>, decimals: usize) -> String {
    figure.map_or(ABSENT.to_owned(), |figure| format!("{figure:.decimals$}"))
}

/// `GPU 03`, or with several ranks `R1 GPU 03`.
fn label(device: Device) -> String {
    let kind = match device.kind {
        DeviceKind::NumaNode => "CPU",
        DeviceKind::Gpu => "GPU",
        DeviceKind::Nic => "NIC",
        DeviceKind::Storage => "Storage",
    };
    format!("{} {kind} {:02}", device.rank, device.index).trim_start().to_owned()
}

/// The first `count` devices of each rank.
fn devices(machine: &Machine, kind: DeviceKind, count: usize) -> Vec<Device> {
    let all = itertools::iproduct!(0..machine.hosts.len() as u32, 0..count as u32);
    all.map(|(rank, index)| Device { rank: machine.rank(rank), kind, index }).collect()
}

/// What a transfer's row and column stand for: its memories, its two NICs, or the GPUs of a pingpong.
fn pair(machine: &Machine, planned: &Planned, transfer: &Transfer) -> Link {
    let route = &transfer.route;
    match (&transfer.pong, machine.nic_link(route).filter(|_| route.exe.kind == ExecutorKind::Nic)) {
        (Some(pong), _) => Link { from: route.exe.device(), to: pong.exe.device() },
        // Within one rank, a read cannot be told from a write the other way.
        (_, Some(Link { from, to })) if from.rank == to.rank && destination_executes(planned) => {
            Link { from: to, to: from }
        }
        (_, Some(link)) => link,
        _ => Link { from: machine.ends(route, &route.srcs)[0], to: machine.ends(route, &route.dsts)[0] },
    }
}

fn destination_executes(planned: &Planned) -> bool {
    planned.is_on("use_remote_read") || planned.is_on("use_rdma_read")
}

/// How the executor that a preset's variables chose is called.
fn engine(planned: &Planned) -> &'static str {
    match (
        planned.is_on("use_dma_exec") || planned.is_on("use_gpu_dma"),
        planned.is_on("use_tdm_exec") || planned.is_on("use_gpu_tdm"),
    ) {
        (true, _) => "DMA",
        (_, true) => "TDM",
        _ => "GFX",
    }
}

/// The memory that the preset's `MEM_TYPE` chose.
fn memory(planned: &Planned) -> String {
    remarks::memory_name(planned.count("mem_type"), planned.is_on("use_cpu_mem"))
}

/// The line under a title. `shape` stands between the size and the memory.
fn summary(machine: &Machine, planned: &Planned, shape: &str) -> String {
    format!(
        "[{} bytes per Transfer] {shape} [MemType:{}] [NIC QueuePairs:{}] [#Ranks:{}]",
        planned.bytes(),
        memory(planned),
        planned.count("num_queue_pairs"),
        machine.hosts.len()
    )
}

/// The executor of a preset's GPUs, with its number of sub-executors.
fn engine_shape(planned: &Planned) -> String {
    format!("[{}:{}]", engine(planned), planned.runs[0].transfers[0].subexecs)
}

/// Measures a preset's only run, under a title and some lines about it.
fn measure_only_run(session: &mut Session<'_>, planned: &Planned, title: &str, about: &str) -> Result<Measurement> {
    session.console.title(title);
    session.console.lines(about);
    let measurement = session.measure(&planned.runs[0])?;
    if planned.is_on("show_details") {
        standard(session, &measurement);
    }
    Ok(measurement)
}

fn print_aggregate(session: &Session<'_>, measurement: &Measurement) {
    session.console.line(&format!("Aggregate bandwidth (CPU Timed): {:8.3} GB/s", measurement.aggregate().rate()));
}
