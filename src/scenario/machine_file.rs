//! Machine files: hardware given in full, as `machine --json` prints it, or as counts.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::diagnostic::{Diagnostic, Source};
use crate::input;
use crate::model::machine::{Gpu, Host, Machine, Nic, NumaNode, Software, Storage};
use crate::model::simulation::Simulation;

pub const FORMAT: u32 = 1;
const MOST_DEVICES: u64 = 1024;
const MOST_RANKS: usize = 4096;
const MOST_DEVICES_IN_ALL: usize = 1 << 17;
const REMEDY: &str = "a machine file has counts such as `gpus = 8`, or is what `tb-suite machine --json` prints";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MachineFile {
    format: Option<u32>,
    hosts: Option<Vec<Host>>,
    ranks: Option<usize>,
    name: Option<String>,
    cpu: Option<String>,
    #[serde(alias = "cpus")]
    numa_nodes: Option<Devices<NumaNode>>,
    gpus: Option<Devices<Gpu>>,
    nics: Option<Devices<Nic>>,
    storage: Option<Devices<Storage>>,
    software: Option<Software>,
    arch: Option<String>,
    cus: Option<u16>,
    xccs: Option<u8>,
    dma_engines: Option<u8>,
    gpu_nic: Option<Vec<u32>>,
    #[serde(default)]
    simulate: Simulation,
}

enum Devices<T> {
    Count(u32),
    Listed(Vec<T>),
}

/// By hand, because an untagged enum would lose the position and the cause of an error within a device.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for Devices<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct CountOrList<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for CountOrList<T> {
            type Value = Devices<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "a list of devices, or a count up to the limit of {MOST_DEVICES}")
            }

            fn visit_u64<E: de::Error>(self, count: u64) -> Result<Self::Value, E> {
                if count > MOST_DEVICES {
                    return Err(E::invalid_value(de::Unexpected::Unsigned(count), &self));
                }
                Ok(Devices::Count(count as u32))
            }

            fn visit_i64<E: de::Error>(self, count: i64) -> Result<Self::Value, E> {
                let count = count.try_into().map_err(|_| E::invalid_value(de::Unexpected::Signed(count), &self))?;
                self.visit_u64(count)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(Devices::Listed)
            }
        }

        deserializer.deserialize_any(CountOrList(PhantomData))
    }
}

fn devices<T>(given: Option<Devices<T>>, default_count: u32, make: impl Fn(u32, u32) -> T) -> Vec<T> {
    match given.unwrap_or(Devices::Count(default_count)) {
        Devices::Count(count) => (0..count).map(|index| make(index, count)).collect(),
        Devices::Listed(devices) => devices,
    }
}

pub fn load(path: &Path) -> Result<(Machine, Simulation), Diagnostic> {
    let source = input::read(path, input::LARGEST_WRITTEN)?;
    let mut file: MachineFile = if source.text.trim_start().starts_with('{') {
        input::from_json(&source, REMEDY)?
    } else {
        toml::from_str(&source.text).map_err(|error| input::toml_error(&source, &error, REMEDY))?
    };
    input::check_format(&source, file.format.unwrap_or(FORMAT), FORMAT)?;
    let simulation = std::mem::take(&mut file.simulate);
    let machine = file.into_machine().and_then(|machine| check(&machine, &simulation).map(|()| machine));
    Ok((machine.map_err(|(key, message)| blame(&source, &key, message))?, simulation))
}

/// The text to point at, and what is wrong with it.
type Flaw = (String, String);

fn blame(source: &Arc<Source>, text: &str, message: String) -> Diagnostic {
    let at = source.text.find(text).map_or(0..0, |start| start..start + text.len());
    Diagnostic::new(message, "correct the machine file").at(&source.span(at))
}

impl MachineFile {
    fn into_machine(self) -> Result<Machine, Flaw> {
        let has_counts =
            self.ranks.is_some() || self.numa_nodes.is_some() || self.gpus.is_some() || self.nics.is_some();
        if self.hosts.as_ref().map_or(!has_counts, |hosts| hosts.is_empty() || has_counts) {
            return Err((
                "hosts".into(),
                "a machine needs either counts such as `numa_nodes` and `gpus`, or a list of `hosts`".into(),
            ));
        }
        if let Some(hosts) = self.hosts {
            return Ok(Machine { hosts });
        }
        let numa_nodes = devices(self.numa_nodes, 1, |id, _| NumaNode { id, ..NumaNode::default() });
        let nics = devices(self.nics, 0, |index, _| Nic { name: format!("nic{index}"), ..Nic::default() });
        let storage = devices(self.storage, 0, |index, _| Storage { path: format!("storage{index}"), protected: None });
        let spread_over = |others: usize, index: u32, count: u32| (others > 0).then(|| index * others as u32 / count);
        let mut gpus = devices(self.gpus, 0, |index, count| Gpu {
            numa: spread_over(numa_nodes.len(), index, count),
            nic: spread_over(nics.len(), index, count),
            ..Gpu::default()
        });
        if self.gpu_nic.as_ref().is_some_and(|nearest| nearest.len() != gpus.len()) {
            return Err(("gpu_nic".into(), "`gpu_nic` must name one NIC for each GPU".into()));
        }
        for (index, gpu) in gpus.iter_mut().enumerate() {
            gpu.arch = self.arch.clone().unwrap_or(std::mem::take(&mut gpu.arch));
            gpu.cus = self.cus.map_or(gpu.cus, u32::from);
            gpu.xccs = self.xccs.map_or(gpu.xccs, u32::from);
            gpu.dma_engines = self.dma_engines.map_or(gpu.dma_engines, u32::from);
            gpu.nic = self.gpu_nic.as_ref().map(|nearest| nearest[index]).or(gpu.nic);
        }
        let ranks = self.ranks.unwrap_or(1);
        let per_host = numa_nodes.len() + gpus.len() + nics.len() + storage.len();
        if !(1..=MOST_RANKS).contains(&ranks) || ranks * per_host > MOST_DEVICES_IN_ALL {
            return Err((
                "ranks".into(),
                format!("the limit is 1 to {MOST_RANKS} ranks, and {MOST_DEVICES_IN_ALL} devices in all"),
            ));
        }
        let (name, cpu) = (self.name.unwrap_or_default(), self.cpu.unwrap_or_else(|| "CPU".to_owned()));
        let host = Host { name, cpu, numa_nodes, gpus, nics, storage, software: self.software.unwrap_or_default() };
        Ok(Machine { hosts: vec![host; ranks] })
    }
}

fn check(machine: &Machine, simulation: &Simulation) -> Result<(), Flaw> {
    for host in &machine.hosts {
        let beyond = |index: Option<u32>, count: usize| index.is_some_and(|index| index as usize >= count);
        for gpu in &host.gpus {
            if beyond(gpu.numa, host.numa_nodes.len()) || beyond(gpu.nic, host.nics.len()) {
                return Err(("gpu".into(), "a GPU names a NUMA node or a NIC that the machine does not have".into()));
            }
            if !(1..=65_535).contains(&gpu.cus) || gpu.xccs > 255 || !matches!(gpu.warp_size, 32 | 64) {
                return Err((
                    "gpus".into(),
                    "a GPU needs 1 to 65535 `cus`, at most 255 `xccs`, and a `warp_size` of 32 or 64".into(),
                ));
            }
        }
    }
    for fault in &simulation.fault {
        let (link, factor_is_sound) =
            (fault.link, fault.factor.is_none_or(|factor| factor >= 0.0 && factor.is_finite()));
        let absent =
            [link.from, link.to].into_iter().find(|end| end.index as usize >= machine.count(end.rank, end.kind));
        if let Some(absent) = absent {
            return Err((link.to_string(), format!("a fault names {absent}, which the machine does not have")));
        }
        if fault.factor.is_some() == fault.kind.is_some() || !factor_is_sound {
            return Err((link.to_string(), "a fault needs either a `factor` of 0 or more, or a `kind`".into()));
        }
    }
    Ok(())
}
