//! What the rules of every kind are made of.

use crate::diagnostic::Diagnostic;
use crate::model::counted;
use crate::model::location::{Device, DeviceKind};
use crate::model::machine::{Feature, Machine};

pub type Checked = Result<(), Diagnostic>;

pub fn rule(holds: bool, message: impl FnOnce() -> String, remedy: &str) -> Checked {
    if holds { Ok(()) } else { Err(Diagnostic::new(message(), remedy)) }
}

pub fn exists(device: Device, machine: &Machine) -> Checked {
    let ranks = machine.hosts.len();
    rule(
        device.rank.number() < ranks,
        || format!("there is no rank {}: the machine has {}", device.rank.number(), counted(ranks, "rank")),
        "ranks count from 0",
    )?;
    let (noun, count) = (device.kind.noun(), machine.count(device.rank, device.kind));
    let remedy = match device.kind {
        DeviceKind::Storage => "name files or devices with `--storage`; they count from 0",
        _ => {
            "indices count from 0; `tb-suite machine` lists the devices, and `when` skips a test where they are missing"
        }
    };
    rule(
        machine.has(device),
        || {
            let owner = if ranks > 1 { machine.rank_name(device.rank.number()) } else { "the machine".to_owned() };
            format!("there is no {noun} {}: {owner} has {}", device.index, counted(count, noun))
        },
        remedy,
    )
}

/// The GPU must have the feature, because `what` asks for it.
pub fn needs(feature: Feature, gpu: Device, what: impl std::fmt::Display, machine: &Machine) -> Checked {
    match machine.gpu(gpu).filter(|gpu| gpu.lacks.contains(&feature)) {
        None => Ok(()),
        Some(lacking) => {
            let message = format!("{what} needs {feature}, which {gpu} ({}, {}) lacks", lacking.name, lacking.arch);
            Err(Diagnostic::new(message, "remove it, or skip the test on this hardware with `when`"))
        }
    }
}
