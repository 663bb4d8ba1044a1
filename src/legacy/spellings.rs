//! Arguments, variables and presets of older releases, which published instructions still use.

use super::environment::Environment;
use super::preset::Preset;
use crate::diagnostic::printable;

struct RetiredPreset {
    name: &'static str,
    successor: &'static str,
    defaults: &'static [(&'static str, &'static str)],
}

const DROPPED: [RetiredPreset; 3] = [
    RetiredPreset { name: "rwrite", successor: "one2all", defaults: &[("SWEEP_SRC", "N")] },
    RetiredPreset { name: "pcopy", successor: "one2all", defaults: &[("NUM_GPU_SE", "8")] },
    RetiredPreset { name: "podring", successor: "rings", defaults: &[] },
];

/// The variables that took the place of the arguments after the size.
fn positional(command: &str) -> &'static [&'static str] {
    match command {
        "a2a" => &["NUM_SUB_EXEC"],
        "sweep" | "rsweep" => &["NUM_GPU_SE", "NUM_CPU_SE"],
        "scaling" => &["SWEEP_MAX", "LOCAL_IDX"],
        "schmoo" => &["LOCAL_IDX", "REMOTE_IDX", "SWEEP_MAX"],
        "rwrite" | "pcopy" => &["NUM_GPU_SE", "EXE_INDEX", "SWEEP_MIN", "SWEEP_MAX"],
        _ => &[],
    }
}

const RENAMED: [(&str, &str); 4] = [
    ("BLOCK_ORDER", "GFX_BLOCK_ORDER"),
    ("DUMP_LINES", "TB_DUMP_LINES"),
    ("NIC_FILTER", "TB_NIC_FILTER"),
    ("FORCE_SINGLE_POD", "TB_FORCE_SINGLE_POD"),
];

/// These count only where the preset reads the new name, and not the old.
const RENAMED_IN_PRESETS: [(&str, &str); 5] = [
    ("USE_FINE_GRAIN", "MEM_TYPE"),
    ("USE_FINE_GRAIN", "GPU_MEM_TYPE"),
    ("USE_GPU_DMA", "USE_DMA_EXEC"),
    ("NUM_CUS", "NUM_SUB_EXECS"),
    ("STRIDE", "GROUP_STRIDE"),
];

const WITHOUT_EFFECT: [&str; 16] = [
    "BLOCK_SIZE",
    "CLOSEST_NIC",
    "COMBINED_TIMING",
    "GPU_KERNEL",
    "GROUP_SIZE",
    "LIMIT_A2A",
    "LIMIT_BDIR",
    "LIMIT_UDIR",
    "SHARED_MEM_BYTES",
    "SHOW_ADDR",
    "USE_EXT_LAUNCH",
    "USE_HIP_CALL",
    "USE_PCIE_INDEX",
    "USE_PREP_KERNEL",
    "USE_SINGLE_SYNC",
    "USE_XCC_FILTER",
];

/// Puts what the old spellings mean into `environment`. Returns today's name of the command, and what to tell the user.
pub fn modernise<'a>(
    command: Option<&'a str>,
    rest: &[String],
    environment: &mut Environment,
) -> (Option<&'a str>, Vec<String>) {
    let mut notes = Vec::new();
    let dropped = DROPPED.iter().find(|dropped| Some(dropped.name) == command);
    if let Some(RetiredPreset { name, successor, defaults }) = dropped {
        notes.push(format!("the preset `{name}` is now `{successor}`"));
        defaults.iter().for_each(|(name, value)| environment.set(name, value));
    }
    let names = positional(command.unwrap_or_default());
    for (position, word) in rest.iter().enumerate().filter(|_| !matches!(command, Some("cmdline" | "dryrun"))) {
        notes.push(match names.get(position) {
            Some(name) => format!("the argument `{word}` is read as {name}={word}"),
            None => format!("the argument `{word}` has no effect"),
        });
        names.get(position).inspect(|name| environment.set(name, word));
    }
    let command = dropped.map(|dropped| dropped.successor).or(command);
    let read = command.and_then(Preset::named).map(Preset::variables).unwrap_or_default();
    let reads = |name: &str| read.iter().any(|variable| variable.name == name);
    for (old, new) in RENAMED.iter().chain(RENAMED_IN_PRESETS.iter().filter(|(old, new)| reads(new) && !reads(old))) {
        let Some(value) = environment.get(old).map(str::to_owned) else { continue };
        // What those releases called fine-grained was allocated uncached, and published figures are of that.
        let is_uncached = *old == "USE_FINE_GRAIN" && value.trim().parse::<i64>().is_ok_and(|switch| switch != 0);
        let value = if is_uncached { "2" } else { &value };
        if environment.get(new).is_some() {
            notes.push(format!("{old} has no effect, since {new} is set"));
        } else {
            notes.push(format!("{old} is read as {new}={value}"));
            environment.set(new, value);
        }
    }
    let idle = WITHOUT_EFFECT.iter().filter(|name| environment.get(name).is_some());
    notes.extend(idle.map(|name| format!("{name} has no effect")));
    (command, notes.iter().map(|note| printable(note)).collect())
}
