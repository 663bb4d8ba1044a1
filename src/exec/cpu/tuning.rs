//! Which loop moves a transfer: a fixed function of the CPU, the transfer's shape and size, and its threads.
//! A change to it raises `simd::LOOPS_REVISION`, which results record.

use crate::model::attempt::CpuLoop;
use crate::sys::simd::CpuFamily;

pub struct CpuWork {
    pub sources: usize,
    pub destinations: usize,
    /// Of each buffer.
    pub bytes: usize,
    pub threads: usize,
}

pub fn choose(work: &CpuWork, family: CpuFamily, cache_bytes: usize) -> CpuLoop {
    let shape @ (sources, destinations) = (work.sources, work.destinations);
    // Ordinary stores still win for a write of the cache's own size, since much of it stays there.
    let uncached_from = if sources == 0 { 2 * cache_bytes } else { cache_bytes };
    if work.bytes * (sources + destinations) < uncached_from {
        // On Zen 3, lanes speed up reads from the caches too.
        let lanes = if family == CpuFamily::Zen3OrEarlier && shape == (1, 0) { 8 } else { 1 };
        return CpuLoop { streamed_stores: false, lanes, prefetch_bytes: 0 };
    }
    // One thread's prefetchers follow several distant lanes faster than a single one, up to about eight in all.
    // On Zen 4 that many cost up to a quarter of the rate, and asking ahead gains more.
    let (lanes, prefetch_bytes) = match (family, shape) {
        (CpuFamily::Zen4OrLater, (1, 0)) => (2, 2048),
        (CpuFamily::Zen4OrLater, (1, 1)) => (2, 1024),
        (CpuFamily::Zen4OrLater, _) => (1, 2048),
        (CpuFamily::Zen3OrEarlier, (1, 1)) => (4, 512),
        // More lanes would cost up to a quarter of the rate.
        (CpuFamily::Zen3OrEarlier, (1, 2)) => (1, 512),
        (_, (1, 0)) => (8, 0),
        (_, (1, 1)) => (4, 0),
        (_, (2, 1)) => (2, 0),
        (_, (1, 2)) => (4, 512),
        (_, (_, 2..)) => (1, 512),
        _ => (1, 0),
    };
    // A single core of that design keeps too few streamed stores in flight.
    let prefers_ordinary = family == CpuFamily::Skylake && sources == 0 && work.threads == 1;
    CpuLoop {
        streamed_stores: destinations > 0 && !prefers_ordinary,
        lanes,
        prefetch_bytes: if sources == 0 { 0 } else { prefetch_bytes },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stores_are_streamed_only_where_that_is_faster() {
        let streams = |family, sources, mib: usize, threads| {
            choose(&CpuWork { sources, destinations: 1, bytes: mib << 20, threads }, family, 32 << 20).streamed_stores
        };
        assert!(!streams(CpuFamily::Zen4OrLater, 1, 8, 1) && streams(CpuFamily::Zen4OrLater, 1, 16, 1));
        assert!(!streams(CpuFamily::Zen4OrLater, 0, 32, 1) && streams(CpuFamily::Zen4OrLater, 0, 64, 1));
        assert!(!streams(CpuFamily::Skylake, 0, 256, 1) && streams(CpuFamily::Skylake, 0, 256, 2));
        assert!(streams(CpuFamily::Skylake, 1, 256, 1) && streams(CpuFamily::Other, 0, 256, 1));
    }
}
