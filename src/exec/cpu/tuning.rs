//! Which loop moves a transfer: a fixed function of the CPU, the transfer's shape and size, and its threads.
//! A change to it raises `simd::LOOPS_REVISION`, which results record.

use crate::model::attempt::CpuLoop;
use crate::sys::simd::CpuFamily::{self, Skylake, Zen3OrEarlier, Zen4, Zen5OrLater};
use crate::sys::topology::Caches;

/// A string instruction takes as long to start as a vector loop needs for a few pages.
const LEAST_STRING_BYTES: usize = 64 << 10;

pub struct CpuWork {
    pub sources: usize,
    pub destinations: usize,
    /// Of each buffer.
    pub bytes: usize,
    pub threads: usize,
}

const PLAIN: CpuLoop = CpuLoop { streamed_stores: false, lanes: 1, prefetch_bytes: 0, cached_lanes: 0, strings: false };
const STRINGS: CpuLoop = CpuLoop { strings: true, ..PLAIN };
const STREAMED: CpuLoop = CpuLoop { streamed_stores: true, ..PLAIN };
/// The last-level cache and memory each take half of the stores, at the same time.
const HALF_STREAMED: CpuLoop = CpuLoop { lanes: 2, cached_lanes: 1, ..STREAMED };

pub fn choose(work: &CpuWork, family: CpuFamily, caches: Caches) -> CpuLoop {
    let (shape, all_bytes) = ((work.sources, work.destinations), work.bytes * (work.sources + work.destinations));
    let fits_core = all_bytes / work.threads < caches.second_level;
    match (family, shape) {
        _ if all_bytes < caches.last_level => within_cache(work, family, fits_core),
        // Much of a buffer of the cache's own size stays there.
        (Zen5OrLater, (0, 1)) if all_bytes < 2 * caches.last_level && work.threads <= 2 => HALF_STREAMED,
        (_, (0, _)) if all_bytes < 2 * caches.last_level => within_cache(work, family, fits_core),
        (Zen5OrLater, (1, 0)) if all_bytes <= 2 * caches.last_level => CpuLoop { lanes: 2, ..PLAIN },
        _ => beyond_cache(work, family),
    }
}

/// `fits_core` says that a thread's part of all buffers fits its second-level cache.
fn within_cache(work: &CpuWork, family: CpuFamily, fits_core: bool) -> CpuLoop {
    match (family, (work.sources, work.destinations), work.threads) {
        (Zen3OrEarlier, (1, 0), _) => CpuLoop { lanes: 8, ..PLAIN },
        (Zen5OrLater, (1, 0), _) => CpuLoop { lanes: 2, ..PLAIN },
        _ if work.bytes / work.threads < LEAST_STRING_BYTES => PLAIN,
        (Zen5OrLater, (1, 1), _) => STRINGS,
        _ if fits_core => PLAIN,
        // On Zen 3, one lane reaches as little as half the rate of several, and so do the string instructions.
        (Zen3OrEarlier, (0, 1), _) => CpuLoop { lanes: 8, ..PLAIN },
        (Zen3OrEarlier, (2, 1), ..=2) => HALF_STREAMED,
        (Zen3OrEarlier, (1 | 2, 1), _) => CpuLoop { lanes: 4, ..PLAIN },
        (Zen3OrEarlier, (1, 2), _) => CpuLoop { lanes: 2, ..PLAIN },
        // They take whole lines without reading them first, as the C library's `memset` does.
        (_, (0, 1), _) => STRINGS,
        // A core has a way to memory beside that to the cache, but more than two cores would crowd it.
        (Zen5OrLater, (2, 1), 1) => STREAMED,
        (Zen5OrLater, (2, 1), 2) | (Zen5OrLater, (1, 2), 1) => HALF_STREAMED,
        (Zen5OrLater, (1, 2), _) => STRINGS,
        _ => PLAIN,
    }
}

fn beyond_cache(work: &CpuWork, family: CpuFamily) -> CpuLoop {
    // One thread's prefetchers follow several distant lanes faster than a single one, up to about eight in all.
    // On Zen 4 that many cost up to a quarter of the rate, and asking ahead gains more.
    let (lanes, prefetch_bytes) = match (family, (work.sources, work.destinations)) {
        (_, (0, _)) => (1, 0),
        (Zen5OrLater, (2, 1)) => (1, 0),
        (Zen5OrLater, (1, 1 | 2)) => (4, 2048),
        (Zen4 | Zen5OrLater, (1, 0)) => (2, 2048),
        (Zen4, (1, 1)) => (2, 1024),
        (Zen4 | Zen5OrLater, _) => (1, 2048),
        (Zen3OrEarlier, (1, 1)) => (4, 512),
        // More lanes would cost up to a quarter of the rate.
        (Zen3OrEarlier, (1, 2)) => (1, 512),
        (_, (1, 0)) => (8, 0),
        (_, (1, 1)) => (4, 0),
        (_, (2, 1)) => (2, 0),
        (_, (1, 2)) => (4, 512),
        (_, (_, 2..)) => (1, 512),
        _ => (1, 0),
    };
    // A single core of that design keeps too few streamed stores in flight.
    let prefers_ordinary = family == Skylake && work.sources == 0 && work.threads == 1;
    CpuLoop { streamed_stores: work.destinations > 0 && !prefers_ordinary, lanes, prefetch_bytes, ..PLAIN }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CACHES: Caches = Caches { second_level: 1 << 20, last_level: 32 << 20 };

    #[test]
    fn stores_are_streamed_only_where_that_is_faster() {
        let streams = |family, sources, mib: usize, threads| {
            choose(&CpuWork { sources, destinations: 1, bytes: mib << 20, threads }, family, CACHES).streamed_stores
        };
        assert!(!streams(Zen4, 1, 8, 1) && streams(Zen4, 1, 16, 1));
        assert!(!streams(Zen4, 0, 32, 1) && streams(Zen4, 0, 64, 1));
        assert!(streams(Zen5OrLater, 2, 8, 2) && !streams(Zen5OrLater, 2, 8, 8));
        assert!(!streams(Skylake, 0, 256, 1) && streams(Skylake, 0, 256, 2));
        assert!(streams(Skylake, 1, 256, 1) && streams(CpuFamily::Other, 0, 256, 1));
    }
}
