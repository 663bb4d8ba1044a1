//! Puts a sign-off into words.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::content::{FindingResult, GridCell, GridRow, HostResult, ModelResult, SIGNOFF_FORMAT, SignoffReport};
use crate::figures::Header;
use crate::judge::WaiverUse;
use crate::judge::signoff::{
    FindingSource, ModelVerdict, Owner, PooledFamily, ReleaseFinding, Signoff, Testimony, Unsound, candidate,
    release_versions,
};
use crate::model::family::Family;
use crate::model::machine::Software;
use crate::model::units::percent;
use crate::model::verdict::Gate;
use crate::model::{counted, joined, joined_briefly};
use crate::report::explain::paired::{family_change, unit_of};
use crate::report::explain::phrases::with_confidence;
use crate::report::explain::rerun::RerunCommand;
use crate::report::explain::scopes::family_name;
use crate::report::explain::waivers::{self, OfferedScope};
use crate::report::html;
use crate::stats;

const UNKNOWN: &str = "no known version";

fn versions(software: &Software) -> Option<String> {
    let sorted = software.iter().sorted_by_key(|(name, _)| *name != "rocm");
    (!software.is_empty()).then(|| joined(sorted.map(|(name, version)| format!("{name} {version}")), ", "))
}

fn candidate_name(header: &Header) -> String {
    versions(&candidate(header)).unwrap_or(UNKNOWN.to_owned())
}

/// By its versions, or else by what the command called it.
fn reference_name(Header { against, compared_with, .. }: &Header) -> Option<String> {
    let paired = against.as_ref().map(|side| {
        let settings = side.settings.iter().map(|set| (set.field.clone(), set.was.clone()));
        versions(&release_versions(&side.software).into_iter().chain(settings).collect())
            .unwrap_or(side.side.join(", "))
    });
    paired.or_else(|| {
        let stored = compared_with.as_ref()?;
        let kind = if stored.is_history { "a history" } else { "a baseline" };
        Some(format!("{} in {kind}", versions(&release_versions(&stored.software)).unwrap_or(UNKNOWN.to_owned())))
    })
}

fn is_own_reference(header @ Header { against, compared_with, .. }: &Header) -> bool {
    let paired = against.as_ref().map(|side| side.settings.is_empty() && side.software == header.software);
    paired.or(compared_with.as_ref().map(|stored| stored.software == header.software)).unwrap_or(false)
}

fn verdict(gate: Gate) -> &'static str {
    match gate {
        Gate::Green => "pass",
        Gate::Error => "error",
        Gate::Failure => "fail",
    }
}

fn why_unsound(result: &Testimony) -> Option<String> {
    Some(match result.unsound()? {
        Unsound::Incomplete => format!("they are incomplete: {}", result.header.why_incomplete()?.lines().next()?),
        Unsound::Unverified => "their data was not verified".to_owned(),
        Unsound::NotCompared => "they were compared with no reference and no baseline".to_owned(),
    })
}

fn model_result(model: &ModelVerdict<'_>) -> ModelResult {
    let absent = (model.is_named && model.compared == 0).then(|| match model.results.is_empty() {
        true => "it has no results".to_owned(),
        false => "none of its results can clear a release".to_owned(),
    });
    let open = model
        .open
        .first()
        .map(|first| format!("no host could compare {}, such as {first}", counted(model.open.len(), "case")));
    let typical = stats::median(&model.detectable);
    ModelResult {
        name: model.name.clone(),
        hosts: model.hosts().into_iter().map(str::to_owned).collect(),
        verdict: if model.compared == 0 && model.gate() == Gate::Green { "skipped" } else { verdict(model.gate()) },
        gate: model.gate(),
        cases: model.compared,
        detectable: model.families.first().map(|widest| [typical, widest.detectable.min(typical)]),
        lacks: absent.into_iter().chain(open).collect(),
    }
}

fn page(result: &Testimony) -> Option<String> {
    result.page.as_deref().map(html::address)
}

fn finding_result(finding: &ReleaseFinding<'_>, signoff: &Signoff<'_>, today: &str) -> FindingResult {
    let (models, hosts) = (finding.models.join(", "), joined_briefly(finding.hosts.iter(), ", "));
    let shared = finding.models.iter().flat_map(|model| signoff.shared[*model].values());
    let tests: BTreeMap<&str, _> = shared.map(|transfer| (&*transfer.id, &*transfer.test)).collect();
    let cases = finding.cases.iter().filter_map(|id| Some((*tests.get(id)?, *id)));
    let (title, evidence, rerun, result, waiver) = match finding.source {
        FindingSource::Family(whole) => {
            let of_model = signoff.models.iter().filter(|model| model.name == finding.models[0]);
            let result = of_model.flat_map(|model| &model.results).find(|result| !result.drops.is_empty());
            let result = *result.expect("a family has drops");
            let (count, allowed) = (counted(whole.moved.len(), "transfer"), percent(whole.allowed));
            let interval = with_confidence(unit_of(whole.family), whole.interval);
            let evidence = format!("{count} moved together on {hosts} ({interval}); {allowed} is allowed");
            let rerun = RerunCommand::new(&result.header, &result.flags).for_cases(cases.clone());
            (family_change(whole.family, whole.drop), vec![evidence], Some(rerun), result, None)
        }
        FindingSource::Trouble(result, trouble, owner) => {
            let whose = match owner {
                Owner::EveryHost => {
                    format!("every host has it, and nothing shows that the reference is better: {hosts}")
                }
                _ => format!("the candidate has it on {hosts}"),
            };
            let of_host = trouble.words.evidence.iter().map(|line| format!("{}: {line}", result.header.host));
            // A waiver for a link names one host.
            let waiver = trouble.words.waiver.as_ref().filter(|_| owner == Owner::EveryHost);
            let waiver = waiver.map(|toml| toml.lines().filter(|line| !line.starts_with("host = ")).join("\n") + "\n");
            let evidence = [whose].into_iter().chain(of_host).collect();
            (trouble.words.title.clone(), evidence, trouble.words.rerun.clone(), result, waiver)
        }
    };
    let scope = OfferedScope::Cases(cases.collect(), &result.header.software);
    let owned = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
    FindingResult {
        title: format!("{title}, on {models}"),
        models: owned(&finding.models),
        hosts: owned(&finding.hosts),
        cases: owned(&finding.cases),
        drop: finding.drop,
        evidence,
        rerun,
        waiver: waiver.or_else(|| waivers::offer(scope, finding.worst_drop?, today)),
        page: page(result),
    }
}

fn change(whole: &PooledFamily<'_>) -> Option<&'static str> {
    let kinds = [
        (!whole.red.is_empty(), "regressed"),
        (whole.waiver.is_some(), "waived"),
        (whole.drop > 0.0, "slower"),
        (true, "faster"),
    ];
    kinds.into_iter().find(|(applies, _)| *applies && !whole.moved.is_empty()).map(|(_, kind)| kind)
}

fn changes(signoff: &Signoff<'_>) -> Vec<String> {
    let all = signoff.models.iter().flat_map(|model| model.families.iter().map(move |whole| (&model.name, whole)));
    let passed = all.filter(|(_, whole)| !whole.moved.is_empty() && whole.red.is_empty());
    let lines = passed.sorted_by(|a, b| b.1.drop.abs().total_cmp(&a.1.drop.abs())).map(|(model, whole)| {
        let excuse = match whole.waiver {
            Some(waiver) => format!("; that is waived: {}", waiver.reason),
            None if whole.drop > 0.0 => "; that is allowed".to_owned(),
            None => String::new(),
        };
        format!("{}, on {model}{excuse}", family_change(whole.family, whole.drop))
    });
    lines.collect()
}

/// A row for each family that moved on some model, and then one for each kind of transfer.
fn grid(signoff: &Signoff<'_>) -> Vec<GridRow> {
    let all = signoff.models.iter().flat_map(|model| &model.families);
    let moved = all.clone().filter(|whole| !whole.moved.is_empty()).sorted_by(|a, b| b.drop.total_cmp(&a.drop));
    let kinds = all.filter_map(|whole| whole.family.kind()).sorted_by_key(|kind| (kind.call, *kind));
    let rows =
        moved.map(|whole| whole.family).chain(kinds).unique_by(|family| family_name(*family)).map(|row: Family| {
            let cells = signoff.models.iter().map(|model| {
                let is_in_row =
                    |whole: &&PooledFamily<'_>| row.contains(whole.family) || whole.family.kind() == Some(row);
                let whole = model.families.iter().find(is_in_row)?;
                let finding =
                    model.families.iter().find(|found| !found.moved.is_empty() && found.family.contains(whole.family));
                Some(GridCell { drop: whole.drop, interval: whole.interval, change: finding.and_then(change) })
            });
            GridRow { name: family_name(row), models: cells.collect() }
        });
    rows.collect()
}

/// Each waiver once, with the most that any host made of it.
fn waiver_notes(signoff: &Signoff<'_>) -> Vec<String> {
    let results = signoff.models.iter().flat_map(|model| &model.results);
    let of_hosts =
        results.flat_map(|result| result.waivers.iter().map(|(at, state)| (&result.header.waivers[*at], *state)));
    let families = signoff.models.iter().flat_map(|model| &model.families);
    let of_families = families.filter_map(|whole| Some((whole.waiver?, WaiverUse::Covers(0))));
    let rank = |state: WaiverUse| if let WaiverUse::Covers(cases) = state { (0, usize::MAX - cases) } else { (1, 0) };
    let all = of_hosts.chain(of_families).sorted_by_key(|(_, state)| rank(*state));
    waivers::notes(all.unique_by(|(waiver, _)| (waiver.place(), &waiver.reason)))
}

fn not_covered(signoff: &Signoff<'_>) -> Vec<String> {
    let tests = |model: &ModelVerdict<'_>, applying: Option<bool>| -> BTreeSet<String> {
        let all = model.results.iter().filter(|result| result.unsound().is_none()).flat_map(|result| &result.tests);
        let chosen = all.filter(|(_, applies)| applying.is_none_or(|wanted| wanted == *applies));
        chosen.map(|(test, _)| test).unique().cloned().collect()
    };
    let run_anywhere: BTreeSet<String> = signoff.models.iter().flat_map(|model| tests(model, Some(true))).collect();
    let of_model = |model: &ModelVerdict<'_>| {
        let some = |tests: Vec<&String>, what: &str| {
            let first = tests.first().filter(|_| model.compared > 0)?;
            Some(format!("{} {what}, such as {first}", counted(tests.len(), "test")))
        };
        let (known, run) = (tests(model, None), tests(model, Some(true)));
        let unsound = model.results.iter().filter_map(|result| Some((why_unsound(result)?, &result.header.host)));
        let unsound = unsound.into_group_map().into_iter().sorted().map(|(why, hosts)| {
            format!("results of {} clear nothing, since {why}", joined_briefly(hosts.iter(), ", "))
        });
        let new = model.results.iter().map(|result| result.new).min().filter(|new| *new > 0);
        let gaps = [
            some(run_anywhere.difference(&known).collect(), "ran only on other models"),
            new.map(|new| format!("the baseline lacks {}", counted(new, "case"))),
            some(known.difference(&run).collect(), "did not apply"),
        ];
        let all = model_result(model).lacks.into_iter().chain(unsound).chain(gaps.into_iter().flatten());
        all.map(|line| (line, model.name.clone())).collect_vec()
    };
    let mut by_line = indexmap::IndexMap::<String, Vec<String>>::new();
    for (line, model) in signoff.models.iter().sorted_by_key(|model| model.gate() != Gate::Error).flat_map(of_model) {
        by_line.entry(line).or_default().push(model);
    }
    by_line.into_iter().map(|(line, models)| format!("{}: {line}", models.join(", "))).collect()
}

fn host_result(result: &Testimony, model: &ModelVerdict<'_>) -> HostResult {
    let troubles = model.troubles.iter().filter(|(own, ..)| std::ptr::eq(*own, result));
    let lines = troubles.clone().map(|(_, trouble, owner)| match owner {
        Owner::Host => format!("its own fault: {}", trouble.words.title),
        _ => trouble.words.title.clone(),
    });
    let verdict = match troubles.clone().next() {
        _ if troubles.clone().any(|(.., owner)| *owner != Owner::Host) => "fail",
        Some(_) => "faulty",
        None if result.unsound().is_some() => "skipped",
        None => "pass",
    };
    let unsound = why_unsound(result).map(|why| format!("these results clear nothing, since {why}"));
    let Header { host, started, .. } = &result.header;
    let (host, model, started) = (host.clone(), model.name.clone(), started.clone());
    HostResult { host, model, started, verdict, lines: lines.chain(unsound).collect(), page: page(result) }
}

impl SignoffReport {
    /// `unreadable` says what is wrong with each file that could not be read. It may have held wrong data.
    pub fn of(signoff: &Signoff<'_>, unreadable: Vec<String>, today: &str) -> Self {
        let headers = signoff.models.iter().flat_map(|model| &model.results).map(|result| &result.header);
        let conflict = signoff.conflict.map(|results| {
            let [first, second] = results.map(|Testimony { header, .. }| {
                let simulated = if header.simulated { ", simulated" } else { "" };
                format!("{} has {}{simulated}", header.host, candidate_name(header))
            });
            format!("the results are of different candidates: {first}, and {second}")
        });
        let troubles = signoff.models.iter().flat_map(|model| &model.troubles);
        let host_faults = troubles.filter(|(.., owner)| *owner == Owner::Host);
        let same = headers.clone().filter(|header| is_own_reference(header)).map(|header| &header.host).unique();
        let same = Some(same.collect_vec()).filter(|hosts| !hosts.is_empty()).map(|hosts| {
            format!("both sides have the same versions and settings on {}", joined_briefly(hosts.iter(), ", "))
        });
        let floor = if unreadable.is_empty() { Gate::Green } else { Gate::Error };
        let unreadable = unreadable.into_iter().map(|why| format!("results cannot be read: {why}"));
        let measured = headers.clone().filter(|header| header.complete);
        Self {
            format: SIGNOFF_FORMAT,
            gate: signoff.gate().max(if conflict.is_some() { Gate::Error } else { floor }),
            simulated: headers.clone().any(|header| header.simulated),
            stopped: conflict,
            candidate: measured.map(candidate_name).unique().join("; "),
            reference: headers.filter_map(reference_name).unique().join("; "),
            warnings: Vec::from_iter(same),
            models: signoff.models.iter().map(model_result).collect(),
            findings: signoff.findings().iter().map(|finding| finding_result(finding, signoff, today)).collect(),
            changes: changes(signoff),
            waivers: waiver_notes(signoff),
            host_faults: host_faults
                .map(|(result, of, _)| {
                    let worst = of.words.evidence.iter().find(|line| line.starts_with("worst: "));
                    format!("{}: {}", result.header.host, joined([&of.words.title].into_iter().chain(worst), "; "))
                })
                .collect(),
            not_covered: unreadable.chain(not_covered(signoff)).collect(),
            families: grid(signoff),
            results: signoff
                .models
                .iter()
                .flat_map(|model| model.results.iter().map(move |of| host_result(of, model)))
                .collect(),
        }
    }
}
