//! Wildcards, lists and implicit ranks become routes, in TransferBench's order.

use itertools::Itertools;

use crate::diagnostic::Diagnostic;
use crate::grammar::{ExecutorPattern, MemoryPattern, Set, Triple};
use crate::model::location::{Device, DeviceKind, Executor, ExecutorKind, Location};
use crate::model::machine::{Gpu, Machine};
use crate::model::transfer::{MOST_TRANSFERS, Route, too_many};

/// The items, or an error as soon as there are more than a run may hold.
fn bounded<T>(items: impl Iterator<Item = T>) -> Result<Vec<T>, Diagnostic> {
    let items: Vec<T> = items.take(MOST_TRANSFERS + 1).collect();
    if items.len() > MOST_TRANSFERS { Err(too_many()) } else { Ok(items) }
}

fn nothing_there(what: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(
        format!("`{what}` matches nothing on this machine"),
        "remove the wildcard, or guard the test with `when`",
    )
}

pub fn routes(triple: &Triple, machine: &Machine) -> Result<Vec<Route>, Diagnostic> {
    let memory = || triple.srcs.iter().chain(&triple.dsts);
    let has_implicit_rank = memory().any(|pattern| pattern.rank.is_none())
        || matches!(triple.exe, ExecutorPattern::Named { rank: None, .. });
    let mut routes = Vec::with_capacity(1);
    for implicit_rank in 0..if has_implicit_rank { machine.hosts.len() as u32 } else { 1 } {
        let expansion = Expansion { triple, machine, implicit_rank: Set::One(implicit_rank) };
        let choices = memory().map(|pattern| expansion.locations(pattern)).collect::<Result<Vec<_>, _>>()?;
        // Over each location as written, and innermost over the executor.
        for chosen in choices.iter().map(|locations| locations.iter().copied()).multi_cartesian_product() {
            let (srcs, dsts) = chosen.split_at(triple.srcs.len());
            let executors = expansion.executors(srcs, dsts)?;
            if executors.is_empty() {
                return Err(nothing_there(&triple.exe));
            }
            routes.extend(executors.into_iter().map(|exe| Route { srcs: srcs.to_vec(), exe, dsts: dsts.to_vec() }));
            if routes.len() > MOST_TRANSFERS {
                return Err(too_many());
            }
        }
    }
    Ok(routes)
}

struct Expansion<'a> {
    triple: &'a Triple,
    machine: &'a Machine,
    implicit_rank: Set,
}

impl Expansion<'_> {
    fn devices(&self, rank: &Option<Set>, kind: DeviceKind, index: &Set) -> Result<Vec<Device>, Diagnostic> {
        let numbers = rank.as_ref().unwrap_or(&self.implicit_rank).members(self.machine.hosts.len());
        let ranks = bounded(numbers.map(|number| self.machine.rank(number)))?;
        bounded(ranks.into_iter().flat_map(|rank| {
            index.members(self.machine.count(rank, kind)).map(move |index| Device { rank, kind, index })
        }))
    }

    fn locations(&self, pattern: &MemoryPattern) -> Result<Vec<Location>, Diagnostic> {
        // Storage I/O reaches only the executor's own GPU, so there `G*` follows a single `F` executor.
        let index = match &self.triple.exe {
            ExecutorPattern::Named { kind: ExecutorKind::File, index: single @ Set::One(_), .. }
                if pattern.kind.is_gpu() && pattern.index == Set::All =>
            {
                single
            }
            _ => &pattern.index,
        };
        let devices = self.devices(&pattern.rank, pattern.kind.indexed_by(), index)?;
        if devices.is_empty() {
            return Err(nothing_there(pattern));
        }
        Ok(devices.into_iter().map(|Device { rank, index, .. }| Location { rank, kind: pattern.kind, index }).collect())
    }

    fn executors(&self, srcs: &[Location], dsts: &[Location]) -> Result<Vec<Executor>, Diagnostic> {
        let ExecutorPattern::Named { rank, kind, index, slot, sub, sub_slot } = &self.triple.exe else {
            let (near, far) = (self.nearest_gpu(srcs)?, self.nearest_gpu(dsts)?);
            return Ok(vec![Executor { sub: Some(far.index), ..Executor::on(near, ExecutorKind::NearestNic) }]);
        };
        let own_gpu = srcs.iter().chain(dsts).find(|location| location.kind.is_gpu());
        let followed =
            own_gpu.filter(|_| *kind == ExecutorKind::File && *index == Set::All).map(|gpu| Set::One(gpu.index));
        let mut executors = Vec::with_capacity(1);
        for device in self.devices(rank, kind.indexed_by(), followed.as_ref().unwrap_or(index))? {
            let plain = Executor::on(device, *kind);
            let subs = self.subindices(plain, sub.as_ref(), dsts)?;
            // A GPU has one nearest NIC, so `*` is the first slot alone.
            for slot in slot.members(1) {
                for &sub in &subs {
                    let each = |sub_slot| Executor { slot: slot as u8, sub, sub_slot: sub_slot as u8, ..plain };
                    executors.extend(sub_slot.members(1).map(each));
                }
                if executors.len() > MOST_TRANSFERS {
                    return Err(too_many());
                }
            }
        }
        Ok(executors)
    }

    fn subindices(&self, exe: Executor, sub: Option<&Set>, dsts: &[Location]) -> Result<Vec<Option<u32>>, Diagnostic> {
        let far_rank = dsts.first().map_or(exe.rank, |location| location.rank);
        let (kind, gpu) = (exe.kind, self.machine.gpu(exe.device()));
        let all = match (kind, sub) {
            (ExecutorKind::NearestNic, None) => return Ok(vec![Some(self.nearest_gpu(dsts)?.index)]),
            (_, None) | (ExecutorKind::Cpu | ExecutorKind::Tensor | ExecutorKind::File, Some(Set::All)) => {
                return Ok(vec![None]);
            }
            (ExecutorKind::Kernel, _) => gpu.map_or(0, |gpu| gpu.xccs as usize),
            (ExecutorKind::Dma, _) => gpu.map_or(0, |gpu| gpu.dma_engines as usize),
            (ExecutorKind::Nic | ExecutorKind::NearestNic, _) => self.machine.count(far_rank, kind.indexed_by()),
            _ => 0,
        };
        bounded(sub.into_iter().flat_map(|sub| sub.members(all)).map(Some))
    }

    /// The GPU whose NIC serves the first of these locations.
    fn nearest_gpu(&self, side: &[Location]) -> Result<Device, Diagnostic> {
        let nearest = side.first().map(|location| location.named_device()).and_then(|device| match device.kind {
            DeviceKind::Gpu => Some(device),
            DeviceKind::NumaNode => {
                let is_near = |gpu: &Gpu| gpu.numa == Some(device.index) && gpu.nic.is_some();
                let index = self.machine.host(device.rank)?.gpus.iter().position(is_near)? as u32;
                Some(Device { kind: DeviceKind::Gpu, index, ..device })
            }
            _ => None,
        });
        nearest
            .ok_or_else(|| Diagnostic::new("no NIC is known to be nearest this memory", "name both NICs, as in `I0.1`"))
    }
}
