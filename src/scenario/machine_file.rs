//! Machine files: hardware given in full, as `machine --json` prints it, as counts, or as changes to a shipped machine.

mod devices;
mod hardware;
mod merge;

use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use self::hardware::MachineFile;
use self::merge::{MachineError, merged, refuse};
use super::SHIPPED;
use crate::diagnostic::{Diagnostic, Source};
use crate::input;
use crate::model::location::MemoryKind;
use crate::model::machine::Machine;
use crate::model::simulation::{InjectedFault, Simulation};

pub const FORMAT: u32 = 1;
const REMEDY: &str = "a machine file has counts such as `gpus = 8`, or is what `tb-suite machine --json` prints";

/// The file at `path`, or else the shipped machine of that name.
pub fn load(path: &Path) -> Result<(Machine, Simulation), Diagnostic> {
    let name = path.to_string_lossy();
    let is_name = !name.contains(['/', '.']) && (!path.exists() || path.is_dir());
    let source = if is_name {
        shipped(&name).map_err(|error| error.note("there is no file of that name either"))?
    } else {
        input::read_written(path)?
    };
    read(&source)
}

/// Even if a file has that name.
pub fn shipped_machine(name: &str) -> Result<(Machine, Simulation), Diagnostic> {
    read(&shipped(name)?)
}

fn shipped(name: &str) -> Result<Arc<Source>, Diagnostic> {
    let files = || SHIPPED.get_dir("machines").into_iter().flat_map(|folder| folder.files());
    let names = || files().filter_map(|file| file.path().file_stem()?.to_str());
    let found = files().zip(names()).find(|(_, shipped)| shipped.eq_ignore_ascii_case(name.trim()));
    let (file, name) = found.ok_or_else(|| Diagnostic::unknown("shipped machine", name, names()))?;
    Ok(Source::new(name, String::from_utf8_lossy(file.contents())))
}

fn parse<T: DeserializeOwned>(source: &Arc<Source>) -> Result<T, Diagnostic> {
    if source.text.trim_start().starts_with('{') {
        return input::from_json(source, REMEDY);
    }
    toml::from_str(&source.text).map_err(|error| input::toml_error(source, &error, REMEDY))
}

fn read(source: &Arc<Source>) -> Result<(Machine, Simulation), Diagnostic> {
    // The plain reading tells the format and which keys were written, and the typed one places mistakes.
    let written: Value = parse(source)?;
    let format = written["format"].as_u64().map_or(FORMAT, |format| format.try_into().unwrap_or(u32::MAX));
    input::check_format(source, format, FORMAT)?;
    let file: MachineFile = parse(source)?;
    let place = |text: &str| source.span(source.text.find(text).map_or(0..0, |start| start..start + text.len()));
    let like = file.like.as_ref().map(|name| read(&shipped(name).map_err(|error| error.at(&place(name)))?));
    let (base, simulation) = like.transpose()?.unwrap_or_default();
    let described = || {
        let machine = file.into_machine(base, &written)?;
        let simulation = merged(&simulation, &written["simulate"], "simulate")?;
        check(&machine, &simulation).map(|()| (machine, simulation))
    };
    described().map_err(|(key, message)| Diagnostic::new(message, "correct the machine file").at(&place(&key)))
}

fn check(machine: &Machine, simulation: &Simulation) -> Result<(), MachineError> {
    for host in &machine.hosts {
        let beyond = |index: Option<u32>, count: usize| index.is_some_and(|index| index as usize >= count);
        if host.nics.iter().flat_map(|nic| nic.peak).any(|peak| !(peak > 0.0 && peak.is_finite())) {
            return refuse("peak", "the `peak` of a NIC must be a finite number above 0");
        }
        for gpu in &host.gpus {
            if beyond(gpu.numa, host.numa_nodes.len()) || beyond(gpu.nic, host.nics.len()) {
                return refuse("gpu", "a GPU names a NUMA node or a NIC that the machine does not have");
            }
            if !(1..=65_535).contains(&gpu.cus) || gpu.xccs > 255 || !matches!(gpu.warp_size, 32 | 64) {
                return refuse(
                    "gpus",
                    "a GPU needs 1 to 65535 `cus`, at most 255 `xccs`, and a `warp_size` of 32 or 64",
                );
            }
        }
    }
    if let Some(letter) =
        simulation.rate.iter().filter_map(|rate| rate.memory).find(|letter| MemoryKind::from_letter(*letter).is_none())
    {
        return refuse("memory", format!("`{letter}` is not the letter of a memory type"));
    }
    simulation.fault.iter().try_for_each(|fault| check_fault(fault, machine))
}

fn check_fault(fault: &InjectedFault, machine: &Machine) -> Result<(), MachineError> {
    let place = Some(fault.place()).filter(|place| !place.is_empty()).unwrap_or("fault".into());
    let refuse = |why: &str| refuse(&place, why);
    let places = [fault.link.is_some(), fault.device.is_some(), fault.switch.is_some()].map(usize::from);
    if places.iter().sum::<usize>() > 1 || (places == [0; 3] && fault.calls.is_empty()) {
        return refuse("a fault needs either a `link` or a `device` or a `switch`, unless it has `calls`");
    }
    if fault.uplinks && (fault.switch.is_none() || fault.kind.is_some()) {
        return refuse("a fault with `uplinks` needs a `switch`, and a `factor` or a `fade`");
    }
    if !fault.calls.is_empty() && !fault.exe.is_empty() {
        return refuse("a fault with `exe` strikes no call, so it cannot have `calls`");
    }
    if fault.every_sample.is_some() && fault.factor.is_none() {
        return refuse("a fault with `every_sample` needs a `factor`");
    }
    let mut devices = fault.link.iter().flat_map(|link| [link.from, link.to]).chain(fault.device);
    if let Some(absent) = devices.find(|device| !machine.has(*device)) {
        return refuse(&format!("a fault names {absent}, which the machine does not have"));
    }
    let effects = [fault.factor.is_some(), fault.fade > 0.0, fault.kind.is_some()].into_iter().filter(|is_set| *is_set);
    if effects.count() != 1 || fault.factor.is_some_and(|factor| factor < 0.0 || !factor.is_finite()) {
        return refuse("a fault needs either a `factor` of 0 or more, or a `fade`, or a `kind`");
    }
    if fault.celsius.is_some() && fault.device.is_none() {
        return refuse("a fault with `celsius` needs a `device`, in place of the `link`");
    }
    Ok(())
}
