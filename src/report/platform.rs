//! A platform file, written from the results of hosts that the user trusts.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use toml::Value;
use wildmatch::WildMatch;

use crate::diagnostic::printable;
use crate::figures::{RunFigures, StoredResults};
use crate::model::case::{Run, id_with_axes};
use crate::model::groups::Grouping;
use crate::model::hardware::HardwareModel;
use crate::model::machine::Host;
use crate::model::transfer::Transfer;
use crate::model::units::{Size, Unit, percent};
use crate::stats;
use crate::store::baseline::distinct;

pub struct Floor {
    cases: String,
    bytes: u64,
    /// In GB/s.
    min: f64,
}

/// A case's lowest typical figure, among hosts and its transfers of one size.
struct Lowest<'a> {
    run: &'a Run,
    position: usize,
    rate: f64,
}

/// The speed of a call belongs to a release, which a platform outlasts.
fn is_of_hardware(transfer: &Transfer) -> bool {
    transfer.unit() == Unit::GbPerS && transfer.call.is_none()
}

impl Floor {
    /// One for each group of siblings where a glob names exactly that group, and else one for each case.
    pub fn under(all: &[StoredResults], margin: f64) -> Vec<Self> {
        let mut lowest: BTreeMap<(&str, u64), Lowest<'_>> = BTreeMap::new();
        for (_, figures @ RunFigures { run, .. }) in distinct(&all.iter().map(|results| &results.figures).collect_vec())
        {
            for (position, transfer) in
                run.transfers.iter().enumerate().filter(|(_, transfer)| is_of_hardware(transfer))
            {
                // One flaky round must not become the floor of every link.
                let rate = figures.typical(position).unwrap_or(f64::NAN);
                let known = lowest.entry((&run.id, transfer.bytes)).or_insert(Lowest { run, position, rate });
                if rate < known.rate {
                    *known = Lowest { run, position, rate };
                }
            }
        }
        let grouping = Grouping::new(&all[0].figures.header.machine);
        let of_test: HashMap<_, Vec<&str>> =
            lowest.iter().map(|((id, bytes), low)| ((low.run.test.id(), *bytes), *id)).into_group_map();
        let groups =
            lowest.values().into_group_map_by(|low| grouping.siblings(low.run, &low.run.transfers[low.position]));
        let floors = groups.into_values().flat_map(|members| {
            let Lowest { run, position, .. } = members[0];
            let bytes = run.transfers[*position].bytes;
            let floor = |cases: String, rate: f64| Self { cases, bytes, min: rate * (1.0 - margin) };
            let is_shared = |axis| members.iter().all(|low| low.run.axes.contains(axis));
            let axes = run
                .axes
                .iter()
                .map(|axis| if is_shared(axis) { axis.clone() } else { (axis.0.clone(), "*".to_owned()) });
            let cases = id_with_axes(run.test.id(), &axes.collect_vec());
            let glob = WildMatch::new(&cases);
            if of_test[&(run.test.id(), bytes)].iter().filter(|id| glob.matches(id)).count() == members.len() {
                return vec![floor(cases, stats::min(&members.iter().map(|low| low.rate).collect_vec()))];
            }
            members.iter().map(|low| floor(low.run.id.clone(), low.rate)).collect()
        });
        floors.sorted_by(|a, b| (&a.cases, a.bytes).cmp(&(&b.cases, b.bytes))).collect()
    }
}

/// Names the model and never the count, so that a host which lost a GPU still matches, and fails.
fn when(host: &Host) -> String {
    // A condition may be written with a template's braces, so none may stand in its texts.
    let literal =
        |text: &str| serde_json::Value::from(text).to_string().replace('{', "\\u007b").replace('}', "\\u007d");
    let Some(gpu) = host.gpus.first() else { return format!("gpus == 0 and cpu == {}", literal(&host.cpu)) };
    let details = [
        ("pci_id", &gpu.pci_id),
        ("partition", &gpu.state.compute_partition),
        ("memory_partition", &gpu.state.memory_partition),
    ];
    let details = details.into_iter().filter_map(|(fact, value)| {
        value.as_deref().map(literal).map(|value| format!(" and gpu[0].{fact} | default({value}) == {value}"))
    });
    format!(
        "gpu[0].arch == {} and gpu[0].cus == {}{} and cpu == {}",
        literal(&gpu.arch),
        gpu.cus,
        details.collect::<String>(),
        literal(&host.cpu)
    )
}

/// `base` is the platform that it builds on.
pub fn render(name: &str, base: Option<String>, all: &[StoredResults], floors: &[Floor], margin: f64) -> String {
    let (header, nowhere) = (&all[0].figures.header, Host::default());
    let host = header.machine.hosts.first().unwrap_or(&nowhere);
    let sources = all
        .iter()
        .map(|results| &results.figures.header)
        .map(|header| format!("#   {}, {}", printable(&header.host), printable(&header.started)));
    let kind = if header.simulated { "SIMULATED results, which say nothing of real hardware" } else { "results" };
    let mut lines =
        vec![format!("# Each floor lies {} under the lowest median of rounds in these {kind}:", percent(margin))];
    lines.extend(sources);
    lines.push(format!("description = {}", Value::from(format!("{name}: {}", HardwareModel::of(&header.machine)))));
    lines.extend(base.map(|base| format!("like = {}", Value::from(base))));
    lines.extend([format!("when = {}", Value::from(when(host))), "\nrequire = [".to_owned()]);
    lines.push(
        "  { holds = \"gpus == expected_gpus\", otherwise = \"the host has {{ gpus }} of {{ expected_gpus }} GPUs\" },"
            .to_owned(),
    );
    let has_access = host.gpus.len() > 1 && host.gpus.iter().flat_map(|gpu| &gpu.peers).all(|peer| peer.access);
    lines.extend(has_access.then(|| {
        "  { holds = \"not no_access\", otherwise = \"there is no peer access on {{ no_access }}\" },".to_owned()
    }));
    lines.push("]\n\nfloors = [".to_owned());
    lines.extend(floors.iter().map(|Floor { cases, bytes, min }| {
        format!(
            "  {{ cases = {}, size = \"{}\", min = \"{}\" }},",
            Value::from(cases.as_str()),
            Size(*bytes),
            Unit::GbPerS.show(*min)
        )
    }));
    lines.push(format!("]\n\n[vars]\nexpected_gpus = {}\n", host.gpus.len()));
    lines.join("\n")
}
