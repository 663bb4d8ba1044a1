//! What is tried on a host. Most steps use its first GPU alone, so that their number does not grow with the host.

use itertools::Itertools;

use crate::measure::Trial;
use crate::model::location::MemoryKind;
use crate::model::machine::{Feature, Gpu, Host, Nic};

/// With more GPUs, each is tried against one peer instead of all.
const MOST_GPUS_FOR_ALL_PAIRS: usize = 8;

const CHECK_DRIVER: &str =
    "look for the driver's messages in `dmesg`, and check that the runtime's release supports this GPU";
const CHECK_DMA: &str =
    "look for IOMMU or DMA faults in `dmesg`; on AMD, HSA_ENABLE_SDMA=0 shows whether the engines are at fault";
const CHECK_HOST_MEMORY: &str =
    "check the free memory, `ulimit -l` and a container's limits, and look for IOMMU faults in `dmesg`";
const CHECK_VERIFICATION: &str = "trust no result from this host until this step passes, and report it with the file";

pub struct Step {
    pub name: String,
    /// The transfers to make in turn, each as the lines of a `[[test]]`.
    pub tests: Vec<String>,
    /// What the worker does, if it is not simply to make the transfers.
    pub trial: Option<Trial>,
    pub remedy: &'static str,
    /// Why it cannot be tried on this host.
    pub skip: Option<String>,
}

impl Step {
    /// `routes` are in the compact syntax.
    fn of_routes(
        name: impl Into<String>,
        routes: impl IntoIterator<Item = impl AsRef<str>>,
        remedy: &'static str,
    ) -> Self {
        let tests = routes.into_iter().map(|route| format!("transfers = '1 2 {}'", route.as_ref())).collect();
        Self { name: name.into(), tests, trial: None, remedy, skip: None }
    }

    fn of_trial(name: impl Into<String>, trial: Trial, remedy: &'static str) -> Self {
        Self { name: name.into(), tests: Vec::new(), trial: Some(trial), remedy, skip: None }
    }

    fn planting_in(name: &str, route: &str) -> Self {
        Self { trial: Some(Trial::PlantCorruption), ..Self::of_routes(name, [route], CHECK_VERIFICATION) }
    }

    fn with_option(mut self, option: &str) -> Self {
        self.tests.iter_mut().for_each(|test| *test += &format!("\noptions.{option}"));
        self
    }

    fn skipped_if(self, applies: bool, reason: impl Into<String>) -> Self {
        Self { skip: self.skip.or(applies.then(|| reason.into())), ..self }
    }

    fn needing(self, feature: Feature, gpu: &Gpu) -> Self {
        self.skipped_if(gpu.lacks.contains(&feature), format!("it needs {feature}"))
    }
}

pub fn for_host(host: &Host) -> Vec<Step> {
    let mut steps = on_cpu(host);
    if let Some(gpu) = host.gpus.first() {
        steps.extend(compiling(host));
        steps.extend(memory_types(gpu));
        steps.extend(executors(host, gpu));
        steps.extend(checks_and_timers());
        steps.extend(across_gpus(host));
    }
    steps.push(rdma(host));
    steps
}

fn nodes_with_cores(host: &Host) -> impl Iterator<Item = usize> {
    host.numa_nodes.iter().positions(|node| node.cores > 0)
}

fn on_cpu(host: &Host) -> Vec<Step> {
    let copy_on = |node| format!("(H{node}->C{node}->H{node})");
    let remedy =
        "check the free memory and the CPU affinity; a container must be allowed to place memory on NUMA nodes";
    vec![
        Step::of_routes("executor C (CPU threads) on each NUMA node", nodes_with_cores(host).map(copy_on), remedy),
        Step::planting_in("a planted corruption in host memory", &copy_on(nodes_with_cores(host).next().unwrap_or(0))),
    ]
}

fn compiling(host: &Host) -> impl Iterator<Item = Step> {
    let remedy = "install the runtime's compiler (hiprtc with comgr, or NVRTC), of a release that knows this GPU";
    let first_of_each_kind = (0..).zip(&host.gpus).unique_by(|(_, gpu)| &gpu.arch);
    first_of_each_kind
        .map(move |(gpu, _)| Step::of_trial(format!("compiling for G{gpu}"), Trial::Compile { gpu }, remedy))
}

/// The host memory nearest to a GPU.
fn near(gpu: &Gpu, kind: MemoryKind) -> String {
    format!("{}{}", kind.letter(), gpu.numa.unwrap_or(0))
}

fn both_ways(memory: &str, executor: &str) -> [String; 2] {
    [format!("({memory}->{executor}->G0)"), format!("(G0->{executor}->{memory})")]
}

fn memory_types(gpu: &Gpu) -> Vec<Step> {
    use MemoryKind::*;
    let by_kernel = |kind: MemoryKind| {
        let is_numbered_by_gpu = kind.is_gpu() || kind == PinnedNearGpu;
        let memory = if is_numbered_by_gpu { format!("{}0", kind.letter()) } else { near(gpu, kind) };
        let remedy = if kind.is_gpu() { CHECK_DRIVER } else { CHECK_HOST_MEMORY };
        Step::of_routes(format!("memory {kind}"), both_ways(&memory, "G0"), remedy)
    };
    let pageable = near(gpu, Pageable);
    vec![
        by_kernel(Device),
        by_kernel(FineGrained).needing(Feature::FineGrainedMemory, gpu),
        by_kernel(UncachedDevice).needing(Feature::FineGrainedMemory, gpu),
        by_kernel(Managed),
        by_kernel(Pinned),
        by_kernel(PinnedNearGpu).skipped_if(gpu.numa.is_none(), "the NUMA node nearest G0 is unknown"),
        by_kernel(Coherent).needing(Feature::HostCoherenceChoice, gpu),
        by_kernel(NonCoherent).needing(Feature::HostCoherenceChoice, gpu),
        by_kernel(UncachedHost).needing(Feature::UncachedHostMemory, gpu),
        by_kernel(Pageable).needing(Feature::PageableAccess, gpu),
        Step::of_routes(format!("memory {Pageable} by DMA"), both_ways(&pageable, "D0"), CHECK_DMA),
    ]
}

fn executors(host: &Host, gpu: &Gpu) -> Vec<Step> {
    let (pinned, cpu) = (near(gpu, MemoryKind::Pinned), nodes_with_cores(host).next().unwrap_or(0));
    let copies = |executor| both_ways(&pinned, executor).into_iter().chain([format!("(G0->{executor}->G0)")]);
    let shapes = ["(G0->G0->N)", "(N->G0->G0)", "(G0G0->G0->G0)", "(G0->G0->G0G0)"];
    let probes =
        ["hbm", "empty", "wallclock"].map(|probe| format!("transfers = [{{ probe = '{probe}', exe = 'G0' }}]"));
    let storage_remedy = "name a path that allows direct I/O and has room; with hipFile, see its own log";
    vec![
        Step::of_routes("executor G (GPU kernel)", shapes, CHECK_DRIVER),
        Step::of_routes("executor G on a chosen XCC", ["(G0->G0.0->G0)"], CHECK_DRIVER)
            .needing(Feature::XccChoice, gpu),
        Step::of_routes("executor G under a CU mask", ["(G0->G0->G0)"], CHECK_DRIVER)
            .with_option("cu_mask = [0]")
            .needing(Feature::CuMask, gpu),
        Step::of_routes("executor D (DMA engine)", copies("D0"), CHECK_DMA),
        Step::of_routes("executor D through HSA", both_ways(&pinned, "D0"), CHECK_DMA)
            .with_option("use_hsa_dma = true")
            .needing(Feature::HsaCopy, gpu),
        Step::of_routes("executor B (batched DMA)", copies("B0"), CHECK_DMA).needing(Feature::BatchedCopy, gpu),
        Step::of_routes("executor T (tensor copy)", ["(G0->T0->G0)"], CHECK_DRIVER).needing(Feature::TensorCopy, gpu),
        Step::of_routes(
            "executor C on GPU memory",
            both_ways(&pinned, &format!("C{cpu}")),
            "enable large BARs in the firmware",
        )
        .needing(Feature::LargeBar, gpu),
        Step::of_routes(
            "executor F (storage I/O)",
            (0..host.storage.len()).map(|at| format!("(S{at}->F0->G0)")),
            storage_remedy,
        )
        .skipped_if(host.storage.is_empty(), "`--storage` names no path"),
        Step::of_routes("pingpong", [format!("(N->G0->{pinned})+100(N->G0->{pinned})")], CHECK_DRIVER),
        Step { name: "probes".to_owned(), tests: probes.into(), trial: None, remedy: CHECK_DRIVER, skip: None },
    ]
}

fn checks_and_timers() -> Vec<Step> {
    let kernel_remedy =
        "figures of `G` and `T` are wrong by that factor; `--option use_single_stream=false` times them with events";
    let event_remedy =
        "figures of `D` and `B` are wrong by that factor; `--option use_hip_events=false` times them on the host";
    vec![
        Step::planting_in("a planted corruption in GPU memory", "(G0->G0->G0)"),
        Step::planting_in("a planted corruption in what a kernel only reads", "(G0->G0->N)"),
        Step::of_trial("the kernels' clock", Trial::KernelClock { gpu: 0 }, kernel_remedy),
        Step::of_trial("the events' clock", Trial::EventClock { gpu: 0 }, event_remedy),
    ]
}

fn across_gpus(host: &Host) -> Vec<Step> {
    let count = host.gpus.len();
    let host_links = host.gpus.iter().enumerate().flat_map(|(from, gpu)| {
        let pinned = near(gpu, MemoryKind::Pinned);
        [format!("({pinned}->G{from}->G{from})"), format!("(G{from}->D{from}->{pinned})")]
    });
    let pairs = host.gpus.iter().enumerate().flat_map(|(from, gpu)| {
        let has_access = |other: &usize| gpu.peers.iter().all(|peer| peer.gpu as usize != *other || peer.access);
        let following = (1..count).map(move |step| (from + step) % count).filter(has_access);
        following.take(if count <= MOST_GPUS_FOR_ALL_PAIRS { count } else { 1 }).map(move |other| (from, other))
    });
    let to_peers: Vec<String> =
        pairs.flat_map(|(from, other)| ["G", "D"].map(|exe| format!("(G{from}->{exe}{from}->G{other})"))).collect();
    let peer_remedy = "check the links between these GPUs, and that the IOMMU and PCIe ACS allow peer traffic";
    vec![
        Step::of_routes("each GPU, from and to the host", host_links, CHECK_DRIVER),
        Step::of_routes("peer access", &to_peers, peer_remedy)
            .skipped_if(to_peers.is_empty(), "no GPU can address another"),
    ]
}

fn rdma(host: &Host) -> Step {
    let nic = host.nics.iter().position(Nic::is_usable);
    let node = nodes_with_cores(host).next().unwrap_or(0);
    let remedy = "check `ibv_devinfo` and `ulimit -l`; TB_NIC_FILTER chooses the NICs to use";
    Step::of_routes("executor I (RDMA)", nic.map(|nic| format!("(H{node}->I{nic}.{nic}->H{node})")), remedy)
        .skipped_if(host.nics.iter().all(|nic| nic.down), "no NIC has an active port")
        .skipped_if(nic.is_none(), "no active NIC has reliable queue pairs")
}
