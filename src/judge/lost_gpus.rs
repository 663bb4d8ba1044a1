//! Tells a baseline's case that lacks its GPU from one that somebody removed or changed.

use itertools::Itertools;

use crate::baseline::{BaselineCase, Reference};
use crate::model::location::{Device, DeviceKind};
use crate::model::machine::Machine;

/// The runtime numbers GPUs without gaps, so the counts do not say which one is gone.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GpuLoss {
    pub had: usize,
    pub has: usize,
}

pub fn absent_gpus<'a>(case: &'a BaselineCase, machine: &'a Machine) -> impl Iterator<Item = Device> + 'a {
    let routes = case.transfers.iter().flat_map(|figures| figures.transfer.routes());
    let devices =
        routes.flat_map(|route| route.locations().map(|own| machine.device_of(own)).chain([route.exe.device()]));
    devices.filter(|own| own.kind == DeviceKind::Gpu && machine.host(own.rank).is_some() && machine.gpu(*own).is_none())
}

impl GpuLoss {
    pub fn since(reference: &Reference, machine: &Machine) -> Option<Self> {
        let absent = reference.cases.values().flat_map(|case| absent_gpus(case, machine));
        let highest = absent.map(|gpu| (gpu.rank, gpu.index as usize)).into_grouping_map().max();
        let lost: usize = highest.iter().map(|(rank, index)| index + 1 - machine.count(*rank, DeviceKind::Gpu)).sum();
        let has = machine.hosts.iter().map(|host| host.gpus.len()).sum();
        (lost > 0).then_some(Self { had: has + lost, has })
    }
}
