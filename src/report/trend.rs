//! What `history report` writes.

mod page;
mod plots;
mod table;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

pub use super::explain::changes::title;
use super::explain::changes::{ChangeText, circumstances, contents, explain, headline, notes, state};
use super::junit_xml::{TestCase, TestSuite};
use super::markdown::{Document, text};
use super::outcome::{Account, Outcome, Report, ReportFormat};
use super::wording::{SIMULATED, at_most};
use crate::figures::timeline::Timeline;
use crate::judge::trend::{FEWEST_NIGHTS, TrendChange, Trends};
use crate::model::counted;
use crate::model::verdict::Gate;

const FORMAT: u32 = 1;
const MOST_EXPLAINED_IN_LOG: usize = 5;
const MOST_LISTED_IN_LOG: usize = 20;
const MOST_EXPLAINED_IN_SUMMARY: usize = 20;
const MOST_FACTS: usize = 4;

/// With the evidence, and the first few facts.
fn account(trends: &Trends, change: &TrendChange) -> Account {
    let ChangeText { title, evidence, facts, accept, .. } = explain(trends, change);
    let facts = at_most(facts.iter().map(|fact| format!("at that time, {fact}")), MOST_FACTS, |rest| {
        format!("and {rest} more, in report.html")
    });
    Account {
        title,
        lines: [evidence, facts].concat(),
        command: accept.map(|command| ("accept", command)),
        waiver: None,
    }
}

/// The first few drops that last, and the other changes.
fn open_and_others(trends: &Trends, most: usize) -> (&[TrendChange], &[TrendChange]) {
    trends.changes.split_at(trends.changes.iter().take(most).take_while(|change| change.is_open()).count())
}

pub fn log(trends: &Trends) -> Vec<String> {
    let mut log = Vec::from_iter(trends.simulated.then(|| SIMULATED.to_owned()));
    log.push(format!("History:  {}: {}", trends.path, contents(trends)));
    log.extend(notes(trends).iter().map(|note| format!("Note:     {note}")));
    let (open, others) = open_and_others(trends, MOST_EXPLAINED_IN_LOG);
    let label = |change| format!("{:<8}", state(change).to_uppercase());
    log.extend(open.iter().flat_map(|change| account(trends, change).log(&label(change))));
    log.extend(others.first().map(|_| String::new()));
    let others = others.iter().map(|change| format!("{}  {}", label(change), title(trends, change)));
    log.extend(at_most(others, MOST_LISTED_IN_LOG, |rest| {
        format!("And {}, in report.html.", counted(rest, "more change"))
    }));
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

impl Report for Trends {
    const FORMATS: &[ReportFormat<Self>] = &[("history.json", json), ("report.html", page::render)];

    /// It has a case for each change, and one for each host that no red change is about, so that a quiet history is
    /// not empty.
    fn outcome(&self) -> Outcome {
        let changes = self.changes.iter().map(|change| {
            let (account, gate) = (account(self, change), if change.is_red { Gate::Failure } else { Gate::Green });
            let output = [vec![account.title.clone()], account.lines_and_command()].concat();
            let case = TestCase { output, ..TestCase::new("history", &change.id) };
            case.with_verdict(gate, state(change), &account.title, account.lines_and_command())
        });
        let red = self.red_changes().flat_map(|change| &change.hosts).collect_vec();
        let hidden = self.hidden.iter().flat_map(|change| change.red_hosts(&self.hosts)).collect_vec();
        let timelines =
            self.hosts.iter().map(|host| &host.timeline).filter(|past| !past.is_replaced && !red.contains(&&past.host));
        let hosts = timelines.unique_by(|past| &past.host).map(|Timeline { host, nights, .. }| {
            let too_few = format!("{} are too few to show a change", counted(nights.len(), "result"));
            let hidden = hidden.contains(&host).then(|| "`--filter` or `--since` leaves out its red change".to_owned());
            let skipped = hidden.or((nights.len() < FEWEST_NIGHTS).then_some(too_few));
            let kind = if skipped.is_some() { "skipped" } else { "pass" };
            TestCase::new("history", host).with_verdict(Gate::Green, kind, &skipped.unwrap_or_default(), Vec::new())
        });
        let suites = [TestSuite::new("changes", changes.collect()), TestSuite::new("hosts", hosts.collect())];
        let suites = suites.into_iter().filter(|suite| !suite.cases.is_empty()).collect();
        let causes =
            open_and_others(self, MOST_EXPLAINED_IN_SUMMARY).0.iter().map(|change| account(self, change)).collect();
        Outcome { headline: headline(self), warnings: Vec::new(), causes, suites }
    }

    fn details(&self, page: &mut Document) {
        let (open, others) = open_and_others(self, MOST_EXPLAINED_IN_SUMMARY);
        page.block("#### The history");
        page.list((!self.hosts.is_empty()).then(|| contents(self)).into_iter().chain(notes(self)));
        if !others.is_empty() {
            let rows = others.iter().map(|change| vec![state(change).to_owned(), text(&title(self, change))]);
            page.table(&["State", if open.is_empty() { "Change" } else { "Other change" }], rows);
        }
    }
}
