//! The NUMA nodes, cores and memory that this process may use.

use std::collections::HashMap;

use super::sysfs;
use crate::model::machine::NumaNode;
use crate::model::state::Cap;
use crate::model::units::Size;

pub struct UsableNode {
    pub facts: NumaNode,
    /// In the order that threads take them: a core of each cache in turn, and second hardware threads last.
    pub cpus: Vec<usize>,
}

pub struct Topology {
    pub nodes: Vec<UsableNode>,
    /// Whether the kernel has other nodes than one, usable or not, so that placement can go wrong.
    pub is_numa: bool,
    pub caches: Caches,
}

/// In bytes.
#[derive(Debug, Clone, Copy)]
pub struct Caches {
    pub second_level: usize,
    pub last_level: usize,
}

impl Caches {
    fn read() -> Self {
        let caches = sysfs::entries(sysfs::path("devices/system/cpu/cpu0/cache"));
        let sizes = caches.iter().filter_map(|(_, cache)| {
            Some((sysfs::value::<u32>(cache.join("level")), sysfs::value::<Size>(cache.join("size"))?.0 as usize))
        });
        let second_level = sizes.clone().find(|(level, _)| *level == Some(2)).map_or(1 << 20, |(_, bytes)| bytes);
        Self { second_level, last_level: sizes.map(|(_, bytes)| bytes).max().unwrap_or(32 << 20) }
    }
}

impl Topology {
    /// As in TransferBench, nodes without usable cores are hidden unless `with_coreless` asks for them.
    pub fn read(with_coreless: bool) -> Self {
        let affinity = rustix::thread::sched_getaffinity(None).ok();
        let is_usable =
            |cpu: &usize| *cpu < rustix::thread::CpuSet::MAX_CPU && affinity.is_none_or(|set| set.is_set(*cpu));
        let status = sysfs::text("/proc/self/status").unwrap_or_default();
        let allowed = sysfs::field::<String>(&status, "Mems_allowed_list").map(|list| sysfs::numbers(&list));
        let found = sysfs::entries(sysfs::path("devices/system/node")).into_iter().filter_map(|(name, folder)| {
            let id = name.strip_prefix("node")?.parse().ok()?;
            let cpus = sysfs::numbers(&sysfs::text(folder.join("cpulist")).unwrap_or_default());
            Some(node(id, cpus.into_iter().filter(is_usable).collect(), kibibytes(folder.join("meminfo"), "MemTotal")))
        });
        let mut nodes: Vec<UsableNode> = found.collect();
        let is_numa = nodes.len() > 1;
        nodes.sort_by_key(|node| node.facts.id);
        nodes.retain(|UsableNode { facts, cpus }| {
            let has_memory =
                facts.memory > 0 && allowed.as_ref().is_none_or(|allowed| allowed.contains(&(facts.id as usize)));
            has_memory && (with_coreless || !cpus.is_empty())
        });
        if nodes.is_empty() {
            let id = allowed.and_then(|allowed| allowed.first().copied()).unwrap_or(0) as u32;
            let cpus = (0..rustix::thread::CpuSet::MAX_CPU).filter(is_usable).collect();
            nodes.push(node(id, cpus, kibibytes("/proc/meminfo", "MemTotal")));
        }
        apply_cgroup_limits(&mut nodes);
        Self { nodes, is_numa, caches: Caches::read() }
    }

    /// The index by which scenarios know the kernel's node `id`.
    pub fn index_of(&self, id: Option<u32>) -> Option<u32> {
        if !self.is_numa {
            return Some(0);
        }
        self.nodes.iter().position(|node| Some(node.facts.id) == id).map(|index| index as u32)
    }
}

fn kibibytes(path: impl AsRef<std::path::Path>, key: &str) -> u64 {
    sysfs::text(path).and_then(|text| sysfs::field::<u64>(&text, key)).map_or(0, |count| count.saturating_mul(1024))
}

fn node(id: u32, cpus: Vec<usize>, memory: u64) -> UsableNode {
    let (mut threads_of_core, mut cores_of_cache) = (HashMap::new(), HashMap::new());
    let take_turn =
        |turns: &mut HashMap<String, usize>, key: String| *turns.entry(key).and_modify(|turn| *turn += 1).or_insert(0);
    let ranked = cpus.into_iter().map(|cpu| {
        let read = |file: &str| sysfs::text(sysfs::path(&format!("devices/system/cpu/cpu{cpu}/{file}")));
        let thread = take_turn(&mut threads_of_core, read("topology/thread_siblings_list").unwrap_or(cpu.to_string()));
        let cache = read("cache/index3/shared_cpu_list").unwrap_or_default();
        (thread, take_turn(&mut cores_of_cache, format!("{thread} {cache}")), cpu)
    });
    let mut ranked: Vec<(usize, usize, usize)> = ranked.collect();
    ranked.sort_unstable();
    let cores = ranked.iter().filter(|(thread, ..)| *thread == 0).count() as u32;
    let clock_cap_mhz = ranked.first().and_then(|(.., cpu)| clock_cap(*cpu));
    UsableNode {
        facts: NumaNode { id, cores, memory, clock_cap_mhz },
        cpus: ranked.into_iter().map(|(.., cpu)| cpu).collect(),
    }
}

fn clock_cap(cpu: usize) -> Option<Cap> {
    let read = |file| sysfs::value::<u32>(sysfs::path(&format!("devices/system/cpu/cpu{cpu}/cpufreq/{file}")));
    let (set, default) = (read("scaling_max_freq")? / 1000, read("cpuinfo_max_freq")? / 1000);
    // acpi-cpufreq gives the base clock as the limit, and boosts beyond it.
    let driver = sysfs::text(sysfs::path(&format!("devices/system/cpu/cpu{cpu}/cpufreq/scaling_driver")));
    (set < default && driver.is_none_or(|driver| driver != "acpi-cpufreq")).then_some(Cap { set, default })
}

fn apply_cgroup_limits(nodes: &mut [UsableNode]) {
    let cores: u32 = nodes.iter().map(|node| node.facts.cores).sum();
    let quota = std::thread::available_parallelism().map_or(cores, |count| count.get() as u32).min(cores);
    let memory_each = memory_limit() / nodes.len() as u64;
    for UsableNode { facts, .. } in nodes {
        if facts.cores > 0 {
            facts.cores = (facts.cores * quota / cores).max(1);
        }
        facts.memory = facts.memory.min(memory_each);
    }
}

fn memory_limit() -> u64 {
    let groups = sysfs::cgroups("memory");
    let limits = groups
        .iter()
        .flat_map(|group| ["memory.max", "memory.limit_in_bytes"].map(|file| sysfs::value(group.join(file))));
    limits.flatten().min().unwrap_or(u64::MAX)
}

/// How much host memory this process can have in all, given that it holds `held` bytes already.
pub fn memory_within_reach(held: u64) -> u64 {
    match kibibytes("/proc/meminfo", "MemAvailable") {
        0 => memory_limit(),
        available => memory_limit().min(available + held),
    }
}

/// The bytes of the host's memory that this process holds.
pub fn resident_bytes() -> u64 {
    kibibytes("/proc/self/status", "VmRSS")
}
