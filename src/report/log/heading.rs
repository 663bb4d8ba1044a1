//! The top of the log: what was measured, on what, and against what.

use std::path::Path;

use itertools::Itertools;

use crate::figures::Header;
use crate::model::counted;
use crate::model::firmware::is_below_the_system;
use crate::model::hardware::HardwareModel;
use crate::model::machine::Software;
use crate::report::results::Results;
use crate::report::wording::{SIMULATED, warnings};

pub fn hardware(Header { machine, selection, platform, .. }: &Header) -> String {
    let gpus = machine.hosts.iter().flat_map(|host| &host.gpus);
    let kinds = gpus.map(|gpu| (&gpu.name, &gpu.arch, gpu.cus)).sorted().dedup_with_count();
    let gpus = match kinds.map(|(count, (name, arch, cus))| format!("{count} x {name} ({arch}, {cus} CUs)")).join(", ")
    {
        _ if selection.cpu_only => "GPUs left out by `--cpu-only`".to_owned(),
        gpus if gpus.is_empty() => "no GPU".to_owned(),
        gpus => gpus,
    };
    let ranks = (machine.hosts.len() > 1).then(|| counted(machine.hosts.len(), "rank"));
    let platform = platform.as_ref().map(|name| format!("limits of the platform {name}"));
    [gpus, HardwareModel::of(machine).cpu].into_iter().chain(ranks).chain(platform).join("; ")
}

fn is_variable(name: &str) -> bool {
    !name.contains(char::is_lowercase)
}

/// ROCm comes first, and variables and libraries last.
pub fn versions(software: &Software) -> impl Iterator<Item = (&String, &String)> {
    software.iter().sorted_by_key(|(name, _)| {
        (*name != "rocm", name.ends_with(" library"), is_variable(name), is_below_the_system(name))
    })
}

/// The paths of libraries are long and alike, so only their folders are named. The reports have them whole, and the
/// firmware too.
fn software(software: &Software) -> String {
    let (libraries, others): (Vec<_>, Vec<_>) = versions(software).partition(|(name, _)| name.ends_with(" library"));
    let files = libraries.iter().flat_map(|(_, files)| files.split(" and "));
    let folders = files.filter_map(|file| Path::new(file).parent()).unique().map(Path::display).join(" and ");
    let others = others.iter().filter(|(name, _)| !is_below_the_system(name));
    let others = others.map(|(name, value)| format!("{name}{}{value}", if is_variable(name) { '=' } else { ' ' }));
    others.chain((!folders.is_empty()).then(|| format!("libraries from {folders}"))).join(", ")
}

pub fn lines(results: &Results) -> Vec<String> {
    let header = &results.header;
    let host = [&header.host, &header.started].into_iter().chain(&header.label).join(", ");
    let machine = [("Host:", host), ("Hardware:", hardware(header)), ("Software:", software(&header.software))];
    let warnings = warnings(results).into_iter().map(|warning| ("WARNING:", warning));
    let notes = results.notes.iter().chain(&results.facts).map(|note| ("Note:", note.clone()));
    let labelled = warnings.chain(machine).chain(notes).filter(|(_, text)| !text.is_empty());
    let simulated = header.simulated.then(|| SIMULATED.to_owned());
    simulated.into_iter().chain(labelled.map(|(label, text)| format!("{label:<9} {text}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_named_by_their_folders() {
        let found = [
            ("HSA_ENABLE_SDMA", "0"),
            ("hip library", "/opt/rocm-7.2/lib/libamdhip64.so.7.2.70200"),
            ("hsa library", "/opt/rocm-7.2/lib/libhsa-runtime64.so.1.18 and /tmp/libhsa-runtime64.so.1"),
            ("kernel", "6.8.0"),
            ("sdma firmware", "0x00000013"),
            ("rocm", "7.2.0"),
        ];
        assert_eq!(
            software(&found.map(|(name, value)| (name.to_owned(), value.to_owned())).into()),
            "rocm 7.2.0, kernel 6.8.0, HSA_ENABLE_SDMA=0, libraries from /opt/rocm-7.2/lib and /tmp"
        );
    }
}
