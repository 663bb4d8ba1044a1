//! Keeps the blocks behind buffers from one run to the next, but never more than the largest run has needed.
//! Only a GPU that a run leaves alone keeps some beyond that.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::block::{Backing, Block};
use super::buffer::{Buffer, GUARD_WORDS};
use super::host;
use crate::model::location::{Location, MemoryKind};
use crate::model::units::Size;
use crate::sys::gpu::fabric::Mapped;
use crate::sys::hardware::Hardware;
use crate::sys::mapping::Mapping;
use crate::sys::{numa, storage, topology};

/// A GPU that a run leaves alone keeps blocks in up to one part in so many of its memory.
const RESTING_PARTS: u64 = 16;

#[derive(Debug, Clone, Copy)]
pub struct BufferRequest {
    pub location: Location,
    pub bytes: usize,
    /// How far into its block the buffer starts.
    pub offset: usize,
    /// Whether a GPU of another rank works on it.
    pub is_on_fabric: bool,
}

impl BufferRequest {
    /// The buffer as a rank that does not hold it sees it.
    pub fn remote(&self, mapped: Option<Mapped>) -> Result<Buffer> {
        Buffer::new(Block::new(Backing::Remote { mapped, bytes: self.capacity() }), self.offset, self.bytes / 4)
    }

    fn capacity(&self) -> usize {
        (self.offset + self.bytes + GUARD_WORDS * 4).next_multiple_of(storage::BLOCK)
    }
}

struct CachedBlock {
    location: Location,
    is_on_fabric: bool,
    capacity: usize,
    block: Arc<Block>,
}

#[derive(Default)]
pub struct BufferPool {
    kept: Vec<CachedBlock>,
    largest_need: usize,
}

fn total<'a>(blocks: impl IntoIterator<Item = &'a CachedBlock>) -> usize {
    blocks.into_iter().map(|kept| kept.capacity).sum()
}

impl BufferPool {
    /// A buffer of its own for each request, in order. Those of the run before must have been dropped.
    pub fn acquire(&mut self, requests: &[BufferRequest], hardware: &Hardware) -> Result<Vec<Buffer>> {
        let in_memory: Vec<&BufferRequest> =
            requests.iter().filter(|request| request.location.kind != MemoryKind::Storage).collect();
        self.check_host_room(&in_memory, hardware)?;
        let resting = self.take_resting(&in_memory, hardware);
        let mut reused = self.reuse(&in_memory);
        self.kept.extend(resting);
        if let Err(error) = fill_gaps(&mut reused, &in_memory, hardware) {
            // Blocks that were kept for later may be what filled the device.
            if std::mem::take(&mut self.kept).is_empty() {
                return Err(error);
            }
            fill_gaps(&mut reused, &in_memory, hardware)?;
        }
        let mut blocks = reused.into_iter().flatten();
        let mut files = open_files(requests, hardware)?;
        let buffers = requests.iter().filter_map(|request| {
            let (block, start) = match files.get_mut(&request.location) {
                Some((file, used)) => (file.clone(), std::mem::replace(used, *used + request.capacity())),
                None => {
                    self.kept.push(blocks.next()?);
                    (self.kept.last()?.block.clone(), 0)
                }
            };
            Some(Buffer::new(block, start + request.offset, request.bytes / 4))
        });
        buffers.collect()
    }

    /// Refuses what could only end with the kernel killing some process.
    fn check_host_room(&self, requests: &[&BufferRequest], hardware: &Hardware) -> Result<()> {
        let mut on_node: HashMap<u32, u64> = HashMap::new();
        for request in requests.iter().filter(|request| request.location.kind.is_host()) {
            *on_node.entry(hardware.machine.device_of(request.location).index).or_default() +=
                request.capacity() as u64;
        }
        let held = total(self.kept.iter().filter(|kept| kept.location.kind.is_host())) as u64;
        let fits = |need: u64, room: u64, place: &str| {
            ensure!(need <= room, "cannot allocate {}: {place} has {}", Size(need).rounded(), Size(room).rounded());
            Ok(())
        };
        for (node, need) in &on_node {
            let room = hardware.topology.nodes.get(*node as usize).map_or(0, |node| node.facts.memory);
            fits(*need, room, &format!("NUMA node {node}"))?;
        }
        match on_node.values().sum() {
            need if need <= held => Ok(()),
            need => fits(need, topology::memory_within_reach(held), "the host's free memory"),
        }
    }

    /// The blocks of GPUs that no request names, which a sweep over GPUs soon comes back to.
    fn take_resting(&mut self, requests: &[&BufferRequest], Hardware { machine, .. }: &Hardware) -> Vec<CachedBlock> {
        let named: HashSet<_> = requests.iter().map(|request| machine.device_of(request.location)).collect();
        let mut held = HashMap::new();
        let rests = |kept: &mut CachedBlock| {
            let device = machine.device_of(kept.location);
            let bytes = held.entry(device).or_insert(0);
            *bytes += kept.capacity as u64;
            let has_room = machine.gpu(device).is_some_and(|gpu| *bytes <= gpu.memory / RESTING_PARTS);
            // Managed memory may have moved to the host.
            has_room && !named.contains(&device) && kept.location.kind != MemoryKind::Managed
        };
        self.kept.extract_if(.., rests).collect()
    }

    /// For each request the smallest kept block that fits, if any. Frees what would take the total past the bound.
    fn reuse(&mut self, requests: &[&BufferRequest]) -> Vec<Option<CachedBlock>> {
        self.largest_need = self.largest_need.max(requests.iter().map(|request| request.capacity()).sum());
        let mut spare: std::collections::BTreeMap<(Location, bool, usize, usize), CachedBlock> = self
            .kept
            .drain(..)
            .enumerate()
            .map(|(number, kept)| ((kept.location, kept.is_on_fabric, kept.capacity, number), kept))
            .collect();
        let mut reused: Vec<Option<CachedBlock>> = Vec::new();
        for request in requests {
            let BufferRequest { location, is_on_fabric, .. } = **request;
            let fitting = (location, is_on_fabric, request.capacity(), 0)..(location, is_on_fabric, usize::MAX, 0);
            let key = spare.range(fitting).next().map(|(key, _)| *key);
            reused.push(key.and_then(|key| spare.remove(&key)));
        }
        let in_use = reused
            .iter()
            .zip(requests)
            .map(|(kept, request)| kept.as_ref().map_or(request.capacity(), |kept| kept.capacity));
        let mut excess = (in_use.sum::<usize>() + total(spare.values())).saturating_sub(self.largest_need);
        for kept in spare.into_values() {
            match excess {
                0 => self.kept.push(kept),
                _ => excess = excess.saturating_sub(kept.capacity),
            }
        }
        for (slot, request) in reused.iter_mut().zip(requests) {
            if let Some(oversized) = slot.take_if(|kept| excess > 0 && kept.capacity > request.capacity()) {
                excess = excess.saturating_sub(oversized.capacity - request.capacity());
            }
        }
        reused
    }
}

fn fill_gaps(blocks: &mut [Option<CachedBlock>], requests: &[&BufferRequest], hardware: &Hardware) -> Result<()> {
    for (slot, request) in blocks.iter_mut().zip(requests).filter(|(slot, _)| slot.is_none()) {
        let (location, capacity) = (request.location, request.capacity());
        let block = allocate(request, hardware)
            .with_context(|| format!("cannot allocate {} of {location}", Size(capacity as u64).rounded()))?;
        *slot = Some(CachedBlock { location, is_on_fabric: request.is_on_fabric, capacity, block });
    }
    Ok(())
}

/// The kernel's number for the node of some host memory.
pub fn node_id(location: Location, hardware: &Hardware) -> Result<u32> {
    let node = hardware.topology.nodes.get(hardware.machine.device_of(location).index as usize);
    Ok(node.context("its NUMA node has vanished since planning")?.facts.id)
}

fn allocate(request: &BufferRequest, hardware: &Hardware) -> Result<Arc<Block>> {
    let (location @ Location { kind, index, .. }, capacity) = (request.location, request.capacity());
    if kind.is_gpu() {
        let device = hardware.gpu(index)?;
        return Ok(Block::new(if request.is_on_fabric {
            Backing::OnFabric { mapped: device.allocate_for_fabric(kind, capacity)?, gpu: index }
        } else {
            Backing::Device { allocation: device.allocate(kind, capacity)?, gpu: index }
        }));
    }
    let (node, id) = (hardware.machine.device_of(location).index, node_id(location, hardware)?);
    let block = if kind == MemoryKind::Pageable || !hardware.has_gpus() {
        let block = Block::new(Backing::Pageable { mapping: Mapping::new(capacity)?, node });
        numa::keep_on(id, block.address, capacity);
        place_pages(&block, node, hardware)?;
        block
    } else {
        let gpu = hardware.gpu(if kind == MemoryKind::PinnedNearGpu { index } else { 0 })?;
        Block::new(Backing::Pinned { allocation: numa::bound_to(id, || gpu.allocate(kind, capacity))?, node })
    };
    if hardware.topology.is_numa {
        numa::check_placement(block.address, capacity, id)?;
    }
    Ok(block)
}

/// The kernel clears each page for the thread that first writes it, which takes as long as a transfer.
fn place_pages(block: &Arc<Block>, node: u32, hardware: &Hardware) -> Result<()> {
    let (words, block, page_words) = (block.words, block.clone(), rustix::param::page_size() / 4);
    let touch = move |range| {
        let mut part = block.claim(range)?;
        // A part need not start on a page, so its last page is written apart.
        for at in (0..part.len()).step_by(page_words).chain([part.len() - 1]) {
            part[at] = 0;
        }
        Ok(())
    };
    host::in_parallel(hardware, node, words, touch)?.into_iter().collect()
}

/// Each storage path of the run, with room for a region for each request, and the start of its next region.
fn open_files(requests: &[BufferRequest], hardware: &Hardware) -> Result<HashMap<Location, (Arc<Block>, usize)>> {
    let mut ends: HashMap<Location, (usize, usize)> = HashMap::new();
    for request in requests.iter().filter(|request| request.location.kind == MemoryKind::Storage) {
        let (next_region, end) = ends.entry(request.location).or_default();
        *end = *next_region + request.offset + request.bytes;
        *next_region += request.capacity();
    }
    let files = ends.into_iter().map(|(location, (_, end))| {
        let file =
            hardware.access.storage.open(location.index, end).with_context(|| format!("cannot open {location}"))?;
        Ok((location, (Block::new(Backing::File { file, bytes: end }), 0)))
    });
    files.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::machine::Machine;

    #[test]
    fn blocks_are_reused_within_the_largest_need() {
        let (hardware, mut pool) = (Hardware::new(Machine::default(), Default::default(), 0), BufferPool::default());
        let mut acquire = |sizes: &[usize]| {
            let request = |kib: &usize| BufferRequest {
                location: "H0".parse().unwrap(),
                bytes: kib << 10,
                offset: 0,
                is_on_fabric: false,
            };
            let buffers = pool.acquire(&sizes.iter().map(request).collect::<Vec<_>>(), &hardware).unwrap();
            assert!(total(&pool.kept) <= pool.largest_need);
            buffers.iter().map(Buffer::address).collect::<Vec<_>>()
        };
        let first = acquire(&[512, 512]);
        assert_ne!(first[0], first[1]);
        assert!(first.contains(&acquire(&[4])[0]));
        assert!(acquire(&[512, 512]).iter().all(|address| first.contains(address)));
        for sizes in [&[1000][..], &[400, 400], &[8, 8, 8, 900], &[2000]] {
            assert_eq!(acquire(sizes).len(), sizes.len());
        }
    }
}
