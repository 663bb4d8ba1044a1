//! What differs between two sightings of one host's GPUs.

use super::identity::Difference;
use super::location::{Device, DeviceKind};
use super::machine::{Gpu, Machine};

fn gpus(machine: &Machine) -> impl Iterator<Item = (Device, &Gpu)> {
    (0..).zip(&machine.hosts).flat_map(move |(rank, host)| {
        let device = move |index| Device { rank: machine.rank(rank), kind: DeviceKind::Gpu, index };
        (0..).map(device).zip(&host.gpus)
    })
}

/// GPUs that were swapped or set otherwise. A GPU is known by its address, since the loss of one renumbers the rest.
pub fn gpu_differences(was: &Machine, is: &Machine) -> Vec<Difference> {
    let power_cap =
        |gpu: &Gpu| gpu.state.power_cap_watts.map_or("its default".to_owned(), |cap| format!("{} W", cap.set));
    let of_gpu = |(device, new): (Device, &Gpu)| {
        let is_same_slot = |(other, old): &(Device, &Gpu)| {
            other.rank == device.rank && old.pci == new.pci && (new.pci.is_some() || other.index == device.index)
        };
        let old = gpus(was).find(is_same_slot).map(|(_, old)| old);
        let known = |what: &str, field: fn(&Gpu) -> &Option<String>| {
            Difference::of(&format!("the {what} of {device}"), field(old?).as_ref()?, field(new).as_ref()?)
        };
        [
            known("serial number", |gpu| &gpu.state.serial),
            known("performance level", |gpu| &gpu.state.performance_level),
            old.and_then(|old| Difference::of(&format!("the power cap of {device}"), power_cap(old), power_cap(new))),
        ]
    };
    gpus(is).flat_map(of_gpu).flatten().collect()
}
