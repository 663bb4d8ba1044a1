//! Filling and verifying GPU memory on the GPU.

use anyhow::{Context, Result, ensure};
use bytemuck::Zeroable;
use itertools::Itertools;

use super::buffer::Buffer;
use super::host::NOTHING_WRONG;
use super::pattern::Pattern;
use crate::sys::gpu::kernels::{ChecksumArgs, FillArgs, Findings, Parameters, Receipt, Variant, VerifyArgs};
use crate::sys::gpu::{GpuDevice, Grid};
use crate::sys::hardware::Hardware;

const THREADS: u32 = 256;
const BLOCKS_PER_CU: u32 = 8;
/// So many buffers of a GPU are compared for one wait.
const BLANK_FINDINGS: [Findings; 64] = [NOTHING_WRONG; 64];

/// Compares every `stride`th word of a buffer, and puts `poison` in those that were right.
pub struct DeviceCheck<'a> {
    pub buffer: &'a Buffer,
    pub pattern: &'a Pattern,
    pub stride: usize,
    pub poison: Option<u32>,
}

fn holder<'a>(buffer: &Buffer, hardware: &'a Hardware) -> Result<&'a GpuDevice> {
    Ok(hardware.gpu(buffer.gpu().context("the buffer is on no GPU of this rank")?)?)
}

/// For a kernel that strides over so many items, on a GPU with so many CUs.
pub fn grid(items: usize, cus: u32) -> Grid {
    let blocks = items.div_ceil(THREADS as usize).min((cus * BLOCKS_PER_CU) as usize) as u32;
    Grid { blocks, threads: THREADS, shared_bytes: 0 }
}

/// Queues a kernel that touches `items` words.
///
/// # Safety
/// The memory that `parameters` name stays allocated, and out of the CPU's use, until the stream has been waited for.
unsafe fn launch<P: Parameters>(device: &GpuDevice, items: usize, parameters: P) -> Result<()> {
    let grid = grid(items, device.facts.gpu.cus);
    // SAFETY: the caller vouches for the memory.
    unsafe { device.utility.launch(device.kernel(Variant::Support, 0)?, grid, parameters) }
}

/// With one wait for each GPU. The GPUs work at the same time, and so does `meanwhile`.
pub fn fill(all: &[&(Buffer, Pattern)], hardware: &Hardware, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
    let _claims: Vec<_> = all.iter().map(|(buffer, _)| buffer.claim_if_addressable()).try_collect()?;
    let by_gpu = all.iter().sorted_by_key(|(buffer, _)| buffer.gpu()).collect_vec();
    let queued = by_gpu.iter().try_for_each(|(buffer, pattern)| {
        let fill = FillArgs { address: buffer.address() as u64, words: buffer.words() as u64, pattern: pattern.0 };
        // SAFETY: the parameters name the buffer alone, which is borrowed and claimed until the waits are over.
        unsafe { launch(holder(buffer, hardware)?, buffer.words(), fill) }
    });
    let outcome = queued.and_then(|()| meanwhile());
    let firsts = by_gpu.iter().rev().dedup_by(|a, b| a.0.gpu() == b.0.gpu());
    firsts.map(|(buffer, _)| holder(buffer, hardware)?.utility.synchronize()).fold(outcome, Result::and)
}

/// For each pattern, the wrapping sum of its first `words` words. The CPU would take longer than all the samples.
pub fn checksums(device: &GpuDevice, patterns: &[Pattern], words: usize) -> Result<Vec<u32>> {
    let sums = device.scratch(&vec![0u32; patterns.len()])?;
    for (slot, pattern) in patterns.iter().enumerate() {
        let checksum = ChecksumArgs { words: words as u64, sum: sums.address_of(slot), pattern: pattern.0 };
        // SAFETY: the kernel touches only its sum, which is scratch memory.
        unsafe { launch(device, words, checksum) }?;
    }
    sums.read()
}

/// What each check found, in order, with one wait for each GPU.
pub fn compare(checks: &[DeviceCheck<'_>], hardware: &Hardware) -> Result<Vec<Findings>> {
    let gpu = |at: &usize| checks[*at].buffer.gpu();
    let (by_gpu, mut found) = ((0..checks.len()).sorted_by_key(gpu).collect_vec(), vec![NOTHING_WRONG; checks.len()]);
    for batch in by_gpu.chunk_by(|a, b| gpu(a) == gpu(b)).flat_map(|places| places.chunks(BLANK_FINDINGS.len())) {
        let chosen = batch.iter().map(|at| &checks[*at]).collect_vec();
        let findings = compare_on(holder(chosen[0].buffer, hardware)?, &chosen)?;
        batch.iter().zip(findings).for_each(|(at, findings)| found[*at] = findings);
    }
    Ok(found)
}

fn compare_on(device: &GpuDevice, checks: &[&DeviceCheck<'_>]) -> Result<Vec<Findings>> {
    let (findings, receipts) = device.findings(&BLANK_FINDINGS)?;
    receipts.write(&[Receipt::zeroed(); BLANK_FINDINGS.len()])?;
    let _claims: Vec<_> = checks.iter().map(|check| check.buffer.claim_if_addressable()).try_collect()?;
    let queued = checks.iter().enumerate().try_for_each(|(slot, &&DeviceCheck { buffer, pattern, stride, poison })| {
        let verify = VerifyArgs {
            address: buffer.address() as u64,
            words: buffer.words() as u64,
            stride: stride as u64,
            findings: findings.address_of(slot),
            receipt: receipts.address_of(slot),
            pattern: pattern.0,
            poison: poison.unwrap_or(0),
            poisons: poison.is_some().into(),
        };
        // SAFETY: the buffer is borrowed and claimed until the wait below, and scratch memory is never freed.
        unsafe { launch(device, buffer.words().div_ceil(stride), verify) }
    });
    queued.and(device.utility.synchronize())?;
    let receipts = &receipts.read()?[..checks.len()];
    ensure!(receipts.iter().all(|receipt| receipt.has_run != 0), "the kernel that verifies the data did not run");
    // A kernel that finds nothing wrong leaves its slot blank for the next.
    if receipts.iter().all(|receipt| receipt.has_findings == 0) {
        return Ok(BLANK_FINDINGS.to_vec());
    }
    let found = findings.read()?;
    findings.write(&BLANK_FINDINGS)?;
    let arrived =
        receipts.iter().zip(&found).all(|(receipt, found)| receipt.has_findings == 0 || found.wrong_words > 0);
    ensure!(arrived, "a kernel found wrong data, and the copy of its findings shows none");
    Ok(found)
}
