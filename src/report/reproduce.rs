//! The files that show a cause without tb-suite, for the authors of a runtime.

mod program;
pub mod script;

use anyhow::Result;
use itertools::{Itertools, chain};

use super::explain::scopes::family_name;
use super::markdown::{Document, text};
use super::outcome::{REPRODUCER_NAMES, Reproducer};
use super::privacy::Redactor;
use super::wording::SIMULATED;
use crate::figures::Specimen;
use crate::model::family::Family;
use crate::model::hardware::HardwareModel;
use crate::model::machine::Software;
use crate::model::runtime_settings::is_known;
use crate::model::units::Size;
use crate::model::verdict::Basis;
use crate::model::{counted, joined};

/// `43.20 GB/s on the candidate, and 48.00 GB/s on the reference`. It holds no text of a user's.
fn figures(Specimen { run, position, shortfall, .. }: &Specimen) -> Option<String> {
    let (slow, unit) = (shortfall.as_ref()?, run.transfers[*position].unit());
    let [is, expected] = [slow.figure, slow.expected].map(|figure| unit.show(figure));
    let other = match slow.basis {
        Basis::Reference => "on the reference",
        Basis::Baseline => "in the baseline",
        Basis::Limit | Basis::WallLimit | Basis::Target => "is its limit",
        Basis::Siblings | Basis::Counterpart => "in transfers like it",
        Basis::Opening | Basis::Usual => "at other times",
    };
    Some(format!("{is} on the candidate, and {expected} {other}"))
}

fn is_numeric(value: &str) -> bool {
    value.chars().all(|letter| letter.is_ascii_digit() || ",.".contains(letter))
}

/// The runtime's variables that were set, but for those that name this host's files or GPUs.
fn runtime_settings(software: &Software) -> impl Iterator<Item = String> {
    let settings = software.iter().filter(|(name, value)| is_known(name) && is_numeric(value));
    settings.map(|(name, value)| format!("{name}={value}"))
}

fn versions(specimen: &Specimen, hide: impl Fn(&str) -> String) -> Vec<Vec<String>> {
    let sides = chain!([&specimen.software], &specimen.reference).collect_vec();
    let names = sides.iter().flat_map(|side| side.keys()).sorted_by_key(|name| (*name != "rocm", *name)).dedup();
    // A kernel's command line can name the host in ways of its own. A version of four numbers is no address.
    let shown = |value: &String| text(&if is_numeric(value) { value.clone() } else { hide(value) });
    let rows = names.filter(|name| *name != "kernel command line").map(|name| {
        chain!([text(&hide(name))], sides.iter().map(|side| side.get(name).map_or(String::new(), shown))).collect()
    });
    rows.collect()
}

/// `how` is Markdown.
fn report(specimen: &Specimen, title: &str, evidence: &[String], how: &str) -> String {
    let Specimen { run, position, host, machine, .. } = specimen;
    let gpus = || machine.hosts.iter().flat_map(|host| &host.gpus);
    let serials = gpus().flat_map(|gpu| gpu.state.serial.clone());
    let names = machine.hosts.iter().map(|host| host.name.clone()).chain(serials);
    let redactor = Redactor::new(host, std::iter::empty()).hiding(names);
    let (hide, transfer) = (|line: &str| redactor.redact(line), &run.transfers[*position]);
    let mut page = Document::new(hide(title));
    if specimen.simulated {
        page.block(format!("**{SIMULATED}**"));
    }
    let size = if transfer.bytes > 0 { format!(", of {}", Size(transfer.bytes)) } else { String::new() };
    let others = (run.transfers.len() > 1).then(|| format!(", beside {}", counted(run.transfers.len() - 1, "other")));
    let lines = [
        Some(format!("the case is {}", run.id)),
        Some(format!("the transfer is {}{size}{}", transfer.name(), others.unwrap_or_default())),
        Some(format!("its family: {}", family_name(Family::of(transfer, machine)))),
        figures(specimen).map(|figures| format!("tb-suite measured {figures}")),
    ];
    page.list(chain!(lines.into_iter().flatten(), evidence.iter().cloned()).map(|line| hide(&line)));
    page.block("### To reproduce it");
    page.block(how);
    page.block("### Hardware and software");
    let counts = [counted(gpus().count(), "GPU"), counted(machine.hosts.len(), "host")];
    page.list([hide(&format!("{}; {}", HardwareModel::of(machine).in_full(), joined(counts, " in ")))]);
    let columns = ["Software", "Candidate", "Reference"];
    page.table(&columns[..2 + usize::from(specimen.reference.is_some())], versions(specimen, hide));
    page.finish()
}

pub fn files(specimen: &Specimen, title: &str, evidence: &[String]) -> Result<Reproducer> {
    let ([report_name, script_name, program_name], figures) = (REPRODUCER_NAMES, figures(specimen));
    let settings = runtime_settings(&specimen.software);
    let (name, text, how) = if specimen.run.transfers[specimen.position].call.is_some() {
        // Only executors are given more queues than the runtime's default.
        let settings = settings.filter(|set| set != "GPU_MAX_HW_QUEUES=16").map(|set| set + " ");
        let command = format!("{} && {}./a.out", program::BUILD, joined(settings, ""));
        let how =
            format!("`main.cpp` makes the same calls in plain HIP, and checks the data.\n\n```sh\n{command}\n```");
        (program_name, program::write(specimen, figures)?, how)
    } else {
        let text = script::write(specimen, figures, settings.collect());
        let how = format!("`run.sh` makes the same transfers with TransferBench.\n\n```sh\n{text}```");
        (script_name, text, how)
    };
    Ok(vec![(report_name, report(specimen, title, evidence, &how)), (name, text)])
}
