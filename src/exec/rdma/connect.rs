//! Sets up both ends of each RDMA transfer, on whichever ranks they lie.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};
use serde::{Deserialize, Serialize};

use crate::exec::context::{PlacedTransfer, RunContext};
use crate::exec::pieces::pieces;
use crate::memory::Buffer;
use crate::model::location::{Device, Location, MemoryKind};
use crate::model::options::*;
use crate::sys::verbs::{Address, CompletionQueue, GidChoice, Port, QueuePair, Region, Traffic, Window};

/// A piece of many chunks goes out in batches, of which one is posted while the other is under way.
pub const REQUESTS_PER_BATCH: usize = 32;
pub const BATCHES_UNDER_WAY: usize = 2;

/// One end of one transfer. Its fields are dropped in the order in which they may go.
pub struct End {
    pub transfer: usize,
    pub nic: Device,
    /// Whether this end posts the requests, and if so, whether they are writes.
    pub writes: Option<bool>,
    /// Each with the bytes that it moves.
    pub pairs: Vec<(QueuePair, Range<usize>)>,
    pub completions: Arc<CompletionQueue>,
    pub region: Region,
    _buffer: Buffer,
    port: Port,
}

pub struct Connected {
    pub end: End,
    pub other: Window,
    pub chunk_bytes: usize,
    /// Names both NICs.
    pub path: String,
}

/// What an end tells the other.
#[derive(Serialize, Deserialize)]
struct ConnectionInfo {
    address: Address,
    window: Window,
    pairs: Vec<u32>,
}

fn open_port(context: &RunContext<'_>, nic: Device) -> Result<Port> {
    let (options, name) = (context.options, &context.hardware.machine.nic(nic).context("it is unknown")?.name);
    let choice = GidChoice {
        index: options.get(IB_GID_INDEX).and_then(|index| index.try_into().ok()),
        prefers_ipv6: options.count(IP_ADDRESS_FAMILY) == 6,
        prefers_roce_1: options.count(ROCE_VERSION) == 1,
    };
    let port = context.hardware.adapter(name)?.port(options.count(IB_PORT_NUMBER) as u8, choice)?;
    context.notes.borrow_mut().extend(port.gid_index.map(|index| format!("NICs used GID {index}")));
    Ok(port)
}

/// GPU memory goes through dmabuf where the kernel, the runtime and the NIC all offer it, and otherwise as peer memory.
fn register(context: &RunContext<'_>, port: Port, buffer: &Buffer, location: Location) -> Result<Region> {
    let (range, is_relaxed) = ((buffer.address(), buffer.words() * 4), context.options.is_on(NIC_RELAX_ORDER));
    // SAFETY: the `End` keeps the buffer for longer than the region, and the CPU claims it only between samples.
    let register = |dmabuf| unsafe { port.adapter.register(range, dmabuf, is_relaxed) };
    if !location.kind.is_gpu() || location.kind == MemoryKind::Managed {
        return register(None)
            .with_context(|| format!("cannot register {location}, for which `ulimit -l` must leave room"));
    }
    let dmabuf = context.hardware.gpu(location.index)?.export_dmabuf(range.0, range.1);
    let through_dmabuf = dmabuf.as_ref().map_err(|error| anyhow!("{error:#}"));
    let (region, way) = match through_dmabuf.and_then(|(file, offset)| register(Some((file.as_fd(), *offset)))) {
        Ok(region) => (region, "through dmabuf"),
        Err(first) => {
            let neither = || format!("cannot register {location} through dmabuf ({first:#}), nor as peer memory");
            (register(None).with_context(neither)?, "as peer memory")
        }
    };
    context.notes.borrow_mut().insert(format!("NICs reached GPU memory {way}"));
    Ok(region)
}

fn name(context: &RunContext<'_>, nic: Device) -> String {
    context.hardware.machine.nic(nic).map_or(nic.to_string(), |found| format!("{nic} ({})", found.name))
}

/// This rank's ends on one NIC. The flag says whether an end is the executor's.
fn open_ends(context: &RunContext<'_>, nic: Device, wanted: &[(&PlacedTransfer<'_>, bool)]) -> Result<Vec<End>> {
    let port = open_port(context, nic)?;
    let pair_count: usize = wanted.iter().map(|(placed, _)| placed.subexecs as usize).sum();
    let completions = CompletionQueue::new(port.adapter, pair_count * BATCHES_UNDER_WAY)?;
    let ends = wanted.iter().map(|(placed, is_executor)| {
        let route = &placed.transfer.route;
        let (buffer, location) = if route.writes() == *is_executor {
            (placed.sources[0].clone(), route.srcs[0])
        } else {
            (placed.destinations[0].clone(), route.dsts[0])
        };
        let depth = if *is_executor { REQUESTS_PER_BATCH * BATCHES_UNDER_WAY } else { 1 };
        let pairs = pieces(buffer.words() * 4, placed.subexecs, context.options.count(BLOCK_BYTES))
            .map(|piece| Ok((QueuePair::new(port, &completions, depth)?, piece)));
        Ok(End {
            transfer: placed.position,
            nic,
            writes: is_executor.then(|| route.writes()),
            pairs: pairs.collect::<Result<_>>()?,
            completions: completions.clone(),
            region: register(context, port, &buffer, location)?,
            _buffer: buffer,
            port,
        })
    });
    ends.collect()
}

/// Every rank of the run calls this, with the transfers that it has an end of.
pub fn ends(context: &RunContext<'_>, transfers: &[&PlacedTransfer<'_>]) -> Result<Vec<Connected>> {
    let (mut wanted, mut paths): (BTreeMap<Device, Vec<_>>, HashMap<usize, [Device; 2]>) = Default::default();
    for placed in transfers {
        let [near, far] = context.hardware.machine.nics(&placed.transfer.route).context("a GPU has no nearest NIC")?;
        paths.insert(placed.position, [near, far]);
        for (nic, is_executor) in
            [(near, true), (far, false)].into_iter().filter(|(nic, _)| context.team.is_own(nic.rank))
        {
            wanted.entry(nic).or_default().push((*placed, is_executor));
        }
    }
    let mut ends = Vec::new();
    for (nic, wanted) in wanted {
        ends.extend(open_ends(context, nic, &wanted).with_context(|| format!("cannot use {}", name(context, nic)))?);
    }
    let infos = ends.iter().map(|end| {
        let pairs = end.pairs.iter().map(|(pair, _)| pair.number()).collect();
        let (is_executor, [near, far]) = (end.writes.is_some(), paths[&end.transfer]);
        let info = ConnectionInfo { address: end.port.address, window: end.region.window, pairs };
        (if is_executor { far } else { near }.rank, ((end.transfer, is_executor), info))
    });
    let infos: HashMap<(usize, bool), ConnectionInfo> = context.team.post(infos.collect())?.into_iter().collect();
    let [service_level, class] = [NIC_SERVICE_LEVEL, NIC_TRAFFIC_CLASS].map(|spec| context.options.count(spec) as u8);
    let connect = |end: End| {
        let [near, far] = paths[&end.transfer].map(|nic| name(context, nic));
        let path = format!("between {near} and {far}");
        let other = infos.get(&(end.transfer, end.writes.is_none())).filter(|info| info.pairs.len() == end.pairs.len());
        let ConnectionInfo { address, window, pairs } =
            other.with_context(|| format!("the other end is missing {path}"))?;
        for ((pair, _), number) in end.pairs.iter().zip(pairs) {
            pair.connect(address, *number, Traffic { service_level, class })
                .with_context(|| format!("cannot connect {path}, from {} to {}", end.port.address.gid, address.gid))?;
        }
        let longest = address.longest_request.min(end.port.address.longest_request) as usize;
        let chunk_bytes = context.options.count(NIC_CHUNK_BYTES).min(longest / 4 * 4).max(4);
        Ok(Connected { end, other: *window, chunk_bytes, path })
    };
    ends.into_iter().map(connect).collect()
}
