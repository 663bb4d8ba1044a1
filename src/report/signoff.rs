//! What `signoff` prints and writes.

mod content;
mod words;

use anyhow::Result;
use itertools::{Itertools, chain};
use minijinja::value::Serde;
use minijinja::{Value, context};

pub use self::content::SignoffReport;
use self::content::{FindingResult, GridCell, HostResult, ModelResult};
use super::explain::amounts::percent_above_zero;
use super::family_plot::signed;
use super::html::{self, Row, TableCell};
use super::json;
use super::junit_xml::{TestCase, TestSuite};
use super::markdown::{Document, text};
use super::outcome::{Account, Headline, Outcome, Report, ReportFormat};
use super::wording::{at_most, tally};
use crate::diagnostic::printable;
use crate::model::verdict::Gate;
use crate::model::{counted, joined};

/// Of each kind, on the first screen.
const MOST_LINES: usize = 3;
/// The log explains so many findings, and the page has them all.
const MOST_EXPLAINED: usize = 3;
const MOST_ON_PAGE: usize = 50;

impl FindingResult {
    fn account(&self) -> Account {
        let command = self.rerun.clone().map(|command| ("rerun", command));
        Account { title: self.title.clone(), lines: self.evidence.clone(), command, waiver: self.waiver.clone() }
    }
}

impl ModelResult {
    /// `3 hosts, 482 cases`
    fn extent(&self) -> String {
        format!("{}, {}", counted(self.hosts.len(), "host"), counted(self.cases, "case"))
    }

    fn sensitivity(&self) -> Option<String> {
        let [one, all] = self.detectable?.map(percent_above_zero);
        Some(if one == all {
            format!("{one} in one transfer")
        } else {
            format!("{one} in one transfer, {all} in all together")
        })
    }
}

impl GridCell {
    fn text(&self) -> String {
        format!("{}{}", signed(self.drop), self.change.map_or(String::new(), |change| format!(" {change}")))
    }
}

impl SignoffReport {
    fn answer(&self) -> &'static str {
        match self.gate {
            Gate::Green => "the release may ship",
            Gate::Error => "it cannot be told whether the release may ship",
            Gate::Failure => "the release may not ship",
        }
    }

    fn headline(&self) -> Headline {
        let count = |name| (self.models.iter().filter(|model| model.verdict == name).count(), name);
        let models = Some(tally(["fail", "error", "pass"].map(count))).filter(|counts| !counts.is_empty());
        let findings = (!self.findings.is_empty()).then(|| counted(self.findings.len(), "finding"));
        let counts = chain!([self.answer().to_owned()], findings, models.map(|counts| format!("models: {counts}")));
        Headline::new(self.gate, self.stopped.as_deref(), self.simulated, joined(counts, "; "))
    }

    /// The answers that belong on the first screen, each under its label.
    fn answers(&self) -> Vec<(&'static str, Vec<String>)> {
        let or = |lines: Vec<String>, none: &str| if lines.is_empty() { vec![none.to_owned()] } else { lines };
        let one = |line: &String| or(Vec::from_iter((!line.is_empty()).then(|| line.clone())), "none");
        let models = self.models.iter().map(|model| format!("{} {} ({})", model.name, model.verdict, model.extent()));
        let by_sensitivity = self.models.iter().filter_map(|model| Some((model.sensitivity()?, &model.name)));
        let seen = by_sensitivity.into_group_map().into_iter().sorted_by(|a, b| a.1.cmp(&b.1));
        let seen = seen.map(|(drops, models)| format!("a drop of {drops}, on {}", joined(models, ", ")));
        let answers = [
            ("Candidate", one(&self.candidate)),
            ("Reference", [one(&self.reference), self.warnings.clone()].concat()),
            ("Models", vec![joined(models, "; ")]),
            ("Findings", or(self.findings.iter().map(|finding| finding.title.clone()).collect(), "none")),
            ("Changes", or(self.changes.clone(), "nothing else is proven to be slower or faster")),
            ("Waivers", or(self.waivers.clone(), "none")),
            ("Host faults", self.host_faults.clone()),
            ("Not covered", or(self.not_covered.clone(), "nothing")),
            ("Could see", seen.collect()),
        ];
        answers.into_iter().filter(|(_, lines)| !lines.is_empty() && !self.models.is_empty()).collect()
    }

    fn brief_answers(&self) -> impl Iterator<Item = (&'static str, Vec<String>)> {
        let rest = |count| format!("and {count} more, in signoff.json");
        self.answers().into_iter().map(move |(label, lines)| (label, at_most(lines, MOST_LINES, rest)))
    }

    /// The answers come last, where a log opens.
    pub fn log(&self) -> Vec<String> {
        let explained = self.findings.iter().take(MOST_EXPLAINED).enumerate().flat_map(|(number, finding)| {
            Account { waiver: finding.waiver.clone().filter(|_| number == 0), ..finding.account() }.log("FINDING")
        });
        let answers = self.brief_answers().flat_map(|(label, lines)| {
            let labels = [format!("{label}:")].into_iter().chain(std::iter::repeat(String::new()));
            labels.zip(lines).map(|(label, line)| format!("{label:<12} {line}"))
        });
        let all = chain!(explained, [String::new()], answers, [String::new(), self.headline().to_string()]);
        all.skip(1).collect()
    }

    fn suite(&self, model: &ModelResult) -> TestSuite {
        let findings = self.findings.iter().filter(|finding| finding.models.contains(&model.name));
        let titles = findings.clone().map(|finding| finding.title.clone());
        let lines = titles.chain(model.lacks.clone()).collect_vec();
        let whole = TestCase { output: vec![model.extent()], ..TestCase::new("signoff", &model.name) };
        let whole = whole.with_verdict(model.gate, model.verdict, &lines.first().cloned().unwrap_or_default(), lines);
        let findings = findings.map(|finding| {
            let case = TestCase::new(&format!("signoff.{}", model.name), &finding.title);
            case.with_verdict(Gate::Failure, "fail", &finding.title, finding.account().lines_and_command())
        });
        TestSuite::new(&model.name, chain!([whole], findings).collect())
    }
}

fn row(HostResult { host, model, started, verdict, lines, page }: &HostResult) -> Row {
    Row {
        id: printable(host),
        verdict,
        red: ["fail", "faulty"].contains(verdict),
        cells: [model, started].map(|cell| TableCell::text(printable(cell))).into(),
        lines: lines.iter().map(|line| printable(line)).collect(),
        page: page.clone(),
        ..Row::default()
    }
}

fn page(report: &SignoffReport) -> Result<Vec<u8>> {
    let cell = |cell: &Option<GridCell>| {
        cell.as_ref().map(|cell| {
            let range = format!("90% interval: {} to {}", signed(cell.interval[1]), signed(cell.interval[0]));
            context! { text => cell.text(), relative => 1.0 - cell.drop, is_red => cell.change == Some("regressed"), range }
        })
    };
    let grid = report
        .families
        .iter()
        .map(|row| context! { name => &row.name, cells => Value::from_iter(row.models.iter().map(cell)) });
    let findings = report.findings.iter().take(MOST_ON_PAGE);
    let lists = report.answers().into_iter().filter(|(_, lines)| lines.len() > MOST_LINES);
    let page = context! {
        candidate => &report.candidate,
        answers => Serde(report.brief_answers().collect_vec()),
        lists => Serde(lists.collect_vec()),
        findings => Value::from_iter(findings.map(|finding| context! { page => finding.page.as_deref(), ..Serde(finding) })),
        models => Serde(&report.models),
        grid => Value::from_iter(grid),
        columns => vec!["Model", "Started"],
        ..Serde(report.headline())
    };
    html::render("signoff.html", &page, &report.results.iter().map(row).sorted_by_key(|row| !row.red).collect_vec())
}

impl Report for SignoffReport {
    const FORMATS: &[ReportFormat<Self>] = &[("signoff.json", json), ("report.html", page)];

    fn outcome(&self) -> Outcome {
        let has_red_model = self.models.iter().any(|model| model.gate != Gate::Green);
        let unread = (self.gate != Gate::Green && !has_red_model && self.stopped.is_none()).then(|| {
            let case = TestCase::new("signoff", "results");
            let case = case.with_verdict(self.gate, "error", &self.not_covered[0], self.not_covered.clone());
            TestSuite::new("signoff", vec![case])
        });
        Outcome {
            headline: self.headline(),
            warnings: Vec::new(),
            causes: self.findings.iter().map(FindingResult::account).collect(),
            suites: self.models.iter().map(|model| self.suite(model)).chain(unread).collect(),
        }
    }

    fn overview(&self, page: &mut Document) {
        page.list(self.brief_answers().map(|(label, lines)| format!("{label}: {}", lines.join("; "))));
    }

    fn details(&self, page: &mut Document) {
        if !self.families.is_empty() {
            page.block("#### Speed against the reference");
            let header = chain!(["Family".to_owned()], self.models.iter().map(|model| text(&model.name))).collect_vec();
            let rows = self.families.iter().map(|row| {
                let cells = row.models.iter().map(|cell| cell.as_ref().map_or(String::new(), GridCell::text));
                chain!([text(&row.name)], cells).collect()
            });
            page.table(&header, rows);
        }
    }
}
