//! The outside world, and the home of bindings.

pub mod allowance;
pub mod barrier;
pub mod conditions;
pub mod discover;
pub mod environment;
pub mod gpu;
pub mod hardware;
pub mod host_pages;
mod kfd;
pub mod lock;
pub mod locked_file;
pub mod mapping;
pub mod nic;
pub mod numa;
pub mod pci;
mod pod;
pub mod ranks;
pub mod sensors;
mod signals;
pub mod simd;
pub mod storage;
mod sysfs;
pub mod threads;
pub mod topology;
pub mod verbs;

pub use self::sysfs::entries;

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// A thread for each core, up to `most`.
pub fn thread_pool(most: usize) -> anyhow::Result<rayon::ThreadPool> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Ok(rayon::ThreadPoolBuilder::new().num_threads(cores.min(most)).build()?)
}
