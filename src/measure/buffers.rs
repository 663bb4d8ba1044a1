//! The buffers of a run as one rank sees them: its own, those of its pod that its GPUs map, and the rest by name.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::memory::{Buffer, BufferPool, BufferRequest};
use crate::model::attempt::Job;
use crate::model::location::{Device, Location};
use crate::model::options::{BYTE_OFFSET, PNP_FLAG_BUFFER};
use crate::model::transfer::{Transfer, Work};
use crate::sys::gpu::fabric::FabricHandle;
use crate::sys::hardware::Hardware;
use crate::sys::ranks::Team;

/// A transfer's position, and a buffer's place within it.
type BufferKey = (usize, usize);

struct BufferNeed {
    key: BufferKey,
    request: BufferRequest,
    /// The GPUs that work on it.
    users: Vec<Device>,
}

fn needs<'a>(job: &'a Job, position: usize, transfer: &'a Transfer) -> impl Iterator<Item = BufferNeed> + 'a {
    let (bytes, offset) = match transfer.work() {
        Work::Pingpong { .. } => (job.options.count(PNP_FLAG_BUFFER).next_multiple_of(4), 0),
        _ => (transfer.bytes as usize, job.options.count(BYTE_OFFSET)),
    };
    transfer.uses().enumerate().map(move |(place, (location, executors))| {
        let users: Vec<Device> = executors.filter(|exe| exe.kind.runs_on_gpu()).map(|exe| exe.device()).collect();
        let is_on_fabric = users.iter().any(|gpu| gpu.rank != location.rank);
        BufferNeed { key: (position, place), request: BufferRequest { location, bytes, offset, is_on_fabric }, users }
    })
}

/// For each transfer that this rank has a part in, its position and its buffers, sources first.
pub fn acquire(
    job: &Job,
    pool: &mut BufferPool,
    hardware: &Hardware,
    team: &Team<'_>,
) -> Result<Vec<(usize, Vec<Buffer>)>> {
    let has_part = |transfer: &Transfer| transfer.ranks().any(|rank| team.is_own(rank));
    let transfers = job.transfers.iter().enumerate().filter(|(_, transfer)| has_part(transfer));
    let all: Vec<(usize, Vec<BufferNeed>)> =
        transfers.map(|(at, transfer)| (at, needs(job, at, transfer).collect())).collect();
    let local: Vec<&BufferNeed> =
        all.iter().flat_map(|(_, needs)| needs).filter(|need| team.is_own(need.request.location.rank)).collect();
    let held = pool.acquire(&local.iter().map(|need| need.request).collect::<Vec<_>>(), hardware)?;
    let mut letters = Vec::new();
    for (need, mapped) in local.iter().zip(&held).filter_map(|(need, buffer)| Some((need, buffer.on_fabric()?))) {
        let handle = mapped.export().with_context(|| out_of_reach(need.request.location))?;
        letters.extend(need.users.iter().map(|gpu| (gpu.rank, (need.key, handle))));
    }
    let handles: HashMap<BufferKey, FabricHandle> = team.post(letters)?.into_iter().collect();
    let mut held = held.into_iter();
    let mut buffer = |BufferNeed { key, request, users }: &BufferNeed| {
        let gpus = || users.iter().filter(|gpu| team.is_own(gpu.rank)).map(|gpu| gpu.index);
        let buffer = match (team.is_own(request.location.rank), gpus().next()) {
            (true, _) => held.next().context("the pool gave too few")?,
            (false, None) => request.remote(None)?,
            (false, Some(gpu)) => request
                .remote(Some(hardware.gpu(gpu)?.import(*handles.get(key).context("its rank offers no handle")?)?))?,
        };
        buffer.on_fabric().map_or(Ok(()), |mapped| gpus().try_for_each(|gpu| mapped.admit(gpu))).map(|()| buffer)
    };
    let transfers = all.iter().map(|(position, needs)| {
        let buffers = needs.iter().map(|need| buffer(need).with_context(|| out_of_reach(need.request.location)));
        Ok((*position, buffers.collect::<Result<_>>()?))
    });
    transfers.collect()
}

fn out_of_reach(location: Location) -> String {
    format!("cannot share {location} through the pod's fabric")
}
