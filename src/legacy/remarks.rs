//! What TransferBench prints after a preset's variable. Scripts read these remarks, so the words are its own.

const GPU_MEMORY: [&str; 4] = ["default", "fine-grained", "uncached", "managed"];
const CPU_MEMORY: [&str; 5] = ["default", "coherent", "non-coherent", "uncached", "unpinned"];

/// `default GPU`, for a value of one of the `MEM_TYPE` variables.
pub fn memory_name(index: usize, is_host: bool) -> String {
    let (names, device) = if is_host { (&CPU_MEMORY[..], "CPU") } else { (&GPU_MEMORY[..], "GPU") };
    format!("{} {device}", names.get(index).unwrap_or(&"unknown"))
}

/// `None` where the variable's own description is printed. `is_on` tells of the preset's other variables.
pub fn for_value(name: &str, value: usize, is_on: impl Fn(&str) -> bool) -> Option<String> {
    let either = |off: &str, on: &str| if value == 0 { off.to_owned() } else { on.to_owned() };
    let memory = |is_host: bool, noun: &str| {
        let names = if is_host { &CPU_MEMORY[..] } else { &GPU_MEMORY[..] };
        let legend: Vec<String> = names.iter().enumerate().map(|(index, name)| format!("{index}={name}")).collect();
        format!("Using {}{noun} ({})", memory_name(value, is_host), legend.join(", "))
    };
    Some(match name {
        "A2A_DIRECT" => either("Full all-to-all", "Only using direct links"),
        "A2A_LOCAL" => either("Exclude local transfers", "Include local transfers"),
        "A2A_MODE" => ["Copy", "Read-Only", "Write-Only"].get(value)?.to_string(),
        "CPU_MEM_TYPE" => memory(true, ""),
        "DST_MEM_TYPE" => memory(is_on("use_cpu_dst_mem"), " memory"),
        "EXE_INDEX" => format!("Executing on GPU {value}"),
        "GPU_MEM_TYPE" => memory(false, ""),
        "MEM_TYPE" => memory(is_on("use_cpu_mem"), " memory"),
        "NUM_CPU_DEVICES" => format!("Using {value} CPUs"),
        "NUM_CPU_SE" => format!("Using {value} CPU threads per Transfer"),
        "NUM_FILE_SE" => format!("Using {value} I/O thread(s) per Transfer"),
        "NUM_GPU_DEVICES" => format!("Using {value} GPUs"),
        "NUM_GPU_SE" => format!("Using {value} GPU subexecutors/CUs per Transfer"),
        "NUM_QUEUE_PAIRS" => format!("Using {value} queue pairs for NIC transfers"),
        "NUM_SUB_EXEC" if value == 0 => "Using all available subexecutors/CUs per Transfer".to_owned(),
        "NUM_SUB_EXEC" => format!("Using {value} subexecutors/CUs per Transfer"),
        "P2P_MODE" => format!("Running {} transfers", ["Uni + Bi", "Unidirectional", "Bidirectional"].get(value)?),
        "RING_SIZE" => format!("Building rings of size {value}"),
        "SRC_MEM_TYPE" => memory(is_on("use_cpu_src_mem"), " memory"),
        "USE_CPU_MEM" => either("Using closest GPU memory", "Using closest CPU memory"),
        "USE_DMA_EXEC" if !is_on("use_tdm_exec") => either("Using GFX executor", "Using DMA executor"),
        "USE_GPU_DMA" if !is_on("use_gpu_tdm") => format!("Using GPU-{} as GPU executor", either("GFX", "DMA")),
        "USE_RDMA_READ" => either("Performing RDMA writes", "Performing RDMA reads"),
        "USE_REMOTE_READ" => either("Using SRC as executor", "Using DST as executor"),
        _ => return None,
    })
}
