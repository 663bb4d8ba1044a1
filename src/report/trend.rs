//! What `history report` writes.

mod page;
mod plots;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

pub use super::explain::changes::title;
use super::explain::changes::{ChangeText, circumstances, contents, explain, headline, notes, state};
use super::folder::ReportFormat;
use super::junit_xml::{Objection, TestCase, TestSuite, document};
use super::markdown::{Document, text};
use super::wording::{SIMULATED, at_most};
use crate::judge::trend::{FEWEST_NIGHTS, TrendChange, Trends};
use crate::model::counted;
use crate::model::verdict::Gate;

const FORMAT: u32 = 1;
const MOST_EXPLAINED_IN_LOG: usize = 5;
const MOST_LISTED_IN_LOG: usize = 20;
const MOST_EXPLAINED_IN_SUMMARY: usize = 20;
const MOST_FACTS: usize = 4;

pub const FORMATS: &[ReportFormat<Trends>] =
    &[("history.json", json), ("junit.xml", junit), ("report.html", page::render), ("summary.md", summary)];

/// The evidence, and the first few facts.
fn lines(ChangeText { evidence, facts, .. }: &ChangeText) -> Vec<String> {
    let facts = facts.iter().map(|fact| format!("at that time, {fact}"));
    [evidence.clone(), at_most(facts, MOST_FACTS, |rest| format!("and {rest} more, in report.html"))].concat()
}

fn lines_and_command(text: &ChangeText) -> Vec<String> {
    lines(text).into_iter().chain(text.accept.iter().map(|command| format!("accept: {command}"))).collect()
}

pub fn log(trends: &Trends) -> Vec<String> {
    let mut log = Vec::from_iter(trends.simulated.then(|| SIMULATED.to_owned()));
    log.push(format!("History:  {}: {}", trends.path, contents(trends)));
    log.extend(notes(trends).iter().map(|note| format!("Note:     {note}")));
    let explained = trends.changes.iter().take(MOST_EXPLAINED_IN_LOG).take_while(|change| change.is_open()).count();
    for (place, change) in trends.changes.iter().enumerate().take(explained + MOST_LISTED_IN_LOG) {
        let text = explain(trends, change);
        log.extend((place <= explained).then(String::new));
        log.push(format!("{:<9} {}", text.state.to_uppercase(), text.title));
        log.extend(lines_and_command(&text).iter().filter(|_| place < explained).map(|line| format!("    {line}")));
    }
    let rest = trends.changes.len().saturating_sub(explained + MOST_LISTED_IN_LOG);
    log.extend((rest > 0).then(|| format!("And {}, in report.html.", counted(rest, "more change"))));
    log.extend([String::new(), headline(trends).to_string()]);
    log
}

fn json(trends: &Trends) -> Result<Vec<u8>> {
    let of_change = |change: &TrendChange| {
        let (lead, hosts) = (change.parts[0], &trends.hosts);
        json!({
            "id": change.id,
            "kind": if change.is_step { "step" } else { "drift" },
            "title": title(trends, change),
            "hosts": change.hosts,
            "cases": change.cases,
            "last_before": lead.last_before(hosts).started,
            "first_after": lead.first_after(hosts).started,
            "settled": lead.end(hosts).started,
            "drop": change.drop,
            "interval": change.interval,
            "lasts": change.lasts,
            "accepted": change.reason.is_some(),
            "reason": change.reason,
            "red": change.is_red,
            "software": circumstances(trends, change).into_iter().map(|(difference, _)| difference).collect_vec(),
        })
    };
    let all = json!({
        "format": FORMAT,
        "complete": trends.stopped.is_none(),
        "stopped": trends.stopped,
        "simulated": trends.simulated,
        "gate": trends.gate(),
        "max_regression": trends.allowed,
        "notes": notes(trends),
        "changes": trends.changes.iter().map(of_change).collect_vec(),
    });
    Ok(format!("{all}\n").into_bytes())
}

fn summary(trends: &Trends) -> Result<Vec<u8>> {
    let headline = headline(trends);
    let mut page = Document::new(&headline);
    page.list(headline.stopped.first());
    page.list((!trends.hosts.is_empty()).then(|| contents(trends)).into_iter().chain(notes(trends)));
    let explained = trends.changes.iter().take(MOST_EXPLAINED_IN_SUMMARY).take_while(|change| change.is_open()).count();
    let (open, others) = trends.changes.split_at(explained);
    for change in open {
        let words = explain(trends, change);
        page.section(&words.title, lines(&words), words.accept.as_deref());
    }
    if !others.is_empty() {
        page.block(if open.is_empty() { "#### Changes" } else { "#### Other changes" });
        page.table(
            &["State", "Change"],
            others.iter().map(|own| vec![state(own).to_owned(), text(&title(trends, own))]),
        );
    }
    Ok(page.finish().into_bytes())
}

/// A case for each change, and one for each host that no red change is about, so that a quiet history is not empty.
fn junit(trends: &Trends) -> Result<Vec<u8>> {
    let case = |name: &str, objection, output| TestCase {
        name: name.to_owned(),
        classname: "history".to_owned(),
        objection,
        output,
        ..TestCase::default()
    };
    let changes = trends.changes.iter().map(|change| {
        let text = explain(trends, change);
        let lines = lines_and_command(&text);
        let objection =
            Objection { gate: Gate::Failure, kind: "fail", message: text.title.clone(), lines: lines.clone() };
        case(&change.id, change.is_red.then_some(objection), [vec![text.title], lines].concat())
    });
    let red = trends.red_changes().flat_map(|change| &change.hosts).collect_vec();
    let timelines = trends.hosts.iter().map(|host| &host.timeline).filter(|own| !own.is_replaced);
    let hosts = timelines.filter(|own| !red.contains(&&own.host)).unique_by(|own| &own.host).map(|own| {
        let message = format!("{} are too few to show a change", counted(own.nights.len(), "result"));
        let skipped = Objection { gate: Gate::Green, kind: "skipped", message, lines: Vec::new() };
        case(&own.host, (own.nights.len() < FEWEST_NIGHTS).then_some(skipped), Vec::new())
    });
    let stopped = trends.stopped.iter().map(|why| TestCase::incomplete(why));
    let suites = [("changes", changes.collect_vec()), ("hosts", hosts.collect()), ("tb-suite", stopped.collect())];
    let suites = suites.into_iter().filter(|(_, cases)| !cases.is_empty());
    document(suites.map(|(name, cases)| TestSuite { name: name.to_owned(), cases, ..TestSuite::default() }))
}
