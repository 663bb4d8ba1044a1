//! What `bisect` prints and stores.

use itertools::{Itertools, chain};
use serde::{Deserialize, Serialize};

use super::explain::rerun::{RerunCommand, quoted};
use super::json;
use super::junit_xml::{TestCase, TestSuite};
use super::markdown::{Document, code, text};
use super::outcome::{Account, Headline, MOST_REPRODUCERS, Outcome, Report, ReportFormat, Reproducer};
use super::reproduce;
use crate::bisect::{Answer, Bisection, BuildChange, BuildComparison, Question};
use crate::diagnostic::printable;
use crate::figures::Header;
use crate::model::side::Variation;
use crate::model::units::percent;
use crate::model::verdict::Gate;
use crate::model::{counted, joined_briefly};
use crate::stats;

pub const BISECT_FORMAT: u32 = 1;
pub const STORED_NAME: &str = "bisect.json";
const COLUMNS: [&str; 5] = ["Build", "Against", "Cases", "Attempts", "Outcome"];

#[derive(Serialize, Deserialize)]
pub struct ChangeResult {
    last_good: String,
    first_bad: String,
    /// The builds between those two. They do not run, unless the loss crept in over them.
    #[serde(default)]
    between: Vec<String>,
    #[serde(default)]
    creep: bool,
    cases: Vec<String>,
    /// The median of those cases.
    drop: f64,
    /// It shows the regression between the two builds.
    command: String,
}

/// `bisect.json`
#[derive(Default, Serialize, Deserialize)]
pub struct BisectReport {
    pub format: u32,
    pub complete: bool,
    pub simulated: bool,
    pub gate: Gate,
    pub changes: Vec<ChangeResult>,
    pub skipped: Vec<String>,
    pub unclear: Vec<String>,
    pub builds: Vec<String>,
    /// Of the command and its files. Only a search with the same one may use these comparisons.
    pub fingerprint: u32,
    pub comparisons: Vec<BuildComparison>,
}

/// `flags` are those that hold for every build.
fn change_result(change: &BuildChange, builds: &[Variation], flags: &[String]) -> ChangeResult {
    let (good, bad) = (&builds[change.last_good], &builds[change.first_bad]);
    let (variable, flag) = match bad {
        Variation::Variable(name, Some(value)) => (format!("{name}={} ", quoted(value)), None),
        Variation::Variable(name, None) => (format!("env -u {name} "), None),
        Variation::Option(spec, setting) => (String::new(), Some(format!("--option={}={setting}", spec.key()))),
        Variation::Rocm(_) | Variation::Simulate(_) => (String::new(), Some(format!("--{bad}"))),
    };
    let sides = [format!("--against={good}"), format!("--max-regression={}%", (change.threshold * 1e4).round() / 1e2)];
    let command = RerunCommand::new(&Header::default(), &[flags, flag.as_slice(), &sides].concat());
    ChangeResult {
        last_good: good.to_string(),
        first_bad: bad.to_string(),
        between: builds[change.last_good + 1..change.first_bad].iter().map(ToString::to_string).collect(),
        creep: change.is_creep,
        cases: change.cases.iter().map(|case| case.id.clone()).collect(),
        drop: stats::median(&change.cases.iter().map(|case| case.drop).collect_vec()),
        command: variable + &command.for_cases(change.cases.iter().map(|case| (&*case.test, case.id.as_str()))),
    }
}

fn outcome_of(Answer { drops, unclear, breakage, .. }: &Answer) -> String {
    let slower = drops.iter().filter(|case| case.is_slower).map(|case| case.drop).collect_vec();
    let slower = (!slower.is_empty())
        .then(|| format!("{} slower, by up to {}", counted(slower.len(), "case"), percent(stats::max(&slower))));
    let trouble = match breakage {
        Some(breakage) => Some(format!("does not run: {}", breakage.why)),
        None => (!unclear.is_empty()).then(|| format!("{} too noisy to tell", counted(unclear.len(), "case"))),
    };
    Some(slower.into_iter().chain(trouble).join("; ")).filter(|text| !text.is_empty()).unwrap_or("no slower".to_owned())
}

impl ChangeResult {
    fn account(&self) -> Account {
        let (cases, drop) = (counted(self.cases.len(), "case"), percent(self.drop));
        let Self { last_good, first_bad, between, .. } = self;
        let culprit = if self.creep {
            format!("a loss crept in up to {first_bad}, in no single step")
        } else if between.is_empty() {
            format!("{first_bad} is the first bad build")
        } else {
            let skipped = joined_briefly(between.iter(), ", ");
            format!("the first bad build is {first_bad}, or one that does not run ({skipped})")
        };
        let (title, lines) =
            (format!("{culprit}: {cases} lost {drop} since {last_good}"), joined_briefly(self.cases.iter(), ", "));
        Account {
            title,
            lines: vec![format!("cases: {lines}")],
            command: Some(("rerun", self.command.clone())),
            waiver: None,
        }
    }
}

impl BisectReport {
    pub fn conclude(&mut self, found: &Bisection, builds: &[Variation], flags: &[String]) {
        self.changes = found.changes.iter().map(|change| change_result(change, builds, flags)).collect();
        self.skipped = found.skipped.keys().map(|build| builds[*build].to_string()).collect();
        self.unclear = found.unclear.iter().cloned().collect();
        self.gate = if !self.changes.is_empty() {
            Gate::Failure
        } else if self.complete && found.has_both_ends && self.unclear.is_empty() {
            Gate::Green
        } else {
            Gate::Error
        };
    }

    /// For the progress, before it is measured.
    pub fn announcement(&self, Question { older, newer, cases, .. }: &Question) -> String {
        let cases = cases.as_ref().map_or("every case".to_owned(), |cases| counted(cases.len(), "case"));
        let number = self.comparisons.len() + 1;
        format!("[{number}] comparing {} with {} on {cases}", self.builds[*newer], self.builds[*older])
    }

    fn rows(&self) -> impl Iterator<Item = [String; 5]> {
        self.comparisons.iter().map(|BuildComparison { question, answer }| {
            let [newer, older] = [question.newer, question.older].map(|build| self.builds[build].clone());
            let cases = question.cases.as_ref().map_or("all".to_owned(), |cases| cases.len().to_string());
            [newer, older, cases, answer.attempts.to_string(), outcome_of(answer)]
        })
    }

    fn reservations(&self) -> Vec<String> {
        let listed =
            [("Skipped, since they do not run", &self.skipped), ("No build could be named for", &self.unclear)];
        let listed = listed.into_iter().filter(|(_, items)| !items.is_empty());
        listed.map(|(label, items)| format!("{label}: {}", joined_briefly(items.iter(), ", "))).collect()
    }

    fn headline(&self) -> Headline {
        let stopped = (!self.complete).then_some("the same command goes on from here");
        let what = match (stopped, self.gate) {
            (Some(advice), _) => advice.to_owned(),
            (_, Gate::Failure) => format!("found {}", counted(self.changes.len(), "regression")),
            (_, Gate::Error) => "cannot tell whether a build is slower".to_owned(),
            (_, Gate::Green) => "the last build is no slower than the first".to_owned(),
        };
        Headline::new(self.gate, stopped, self.simulated, what)
    }

    pub fn log(&self) -> Vec<String> {
        let rows =
            [COLUMNS.map(str::to_owned)].into_iter().chain(self.rows().map(|row| row.map(|cell| printable(&cell))));
        let rows = rows.collect_vec();
        let width = rows.iter().flat_map(|row| &row[..2]).map(|name| name.chars().count()).max().unwrap_or(0);
        let table = rows.iter().map(|[build, against, cases, attempts, outcome]| {
            format!("{build:<width$}  {against:<width$}  {cases:>5}  {attempts:>8}  {outcome}")
        });
        let changes = self.changes.iter().flat_map(|change| change.account().log("CHANGE"));
        chain!(table, changes, [String::new()], self.reservations(), [self.headline().to_string()]).collect()
    }
}

impl Report for BisectReport {
    const FORMATS: &[ReportFormat<Self>] = &[(STORED_NAME, json)];

    fn outcome(&self) -> Outcome {
        let (headline, causes) = (self.headline(), self.changes.iter().map(ChangeResult::account).collect_vec());
        let case = TestCase::new("bisect", "builds").with_verdict(self.gate, "bisect", &headline.counts, self.log());
        Outcome { headline, warnings: self.reservations(), causes, suites: vec![TestSuite::new("bisect", vec![case])] }
    }

    /// The comparison of the two nearest builds shows a change best.
    fn reproducers(&self) -> anyhow::Result<Vec<Reproducer>> {
        // A build goes by its folder's name, and the rest of its path is nobody's business.
        let paths = self.builds.iter().filter(|build| build.starts_with("rocm=") || build.starts_with("simulate="));
        let paths = paths.sorted_by_key(|build| std::cmp::Reverse(build.len())).collect_vec();
        let short = |text: String| {
            let name = |build: &str| build.trim_end_matches('/').rsplit(['/', '=']).next().unwrap_or(build).to_owned();
            paths.iter().fold(text, |text, build| text.replace(*build, &name(build)))
        };
        let files = self.changes.iter().filter_map(|change| {
            let shown = self.comparisons.iter().filter_map(|BuildComparison { question, answer }| {
                Some((question, answer.specimen.as_ref().filter(|specimen| change.cases.contains(&specimen.run.id))?))
            });
            let (question, specimen) = shown.min_by_key(|(question, _)| question.newer - question.older)?;
            let (Account { title, lines, .. }, builds) = (change.account(), &self.builds);
            let sides = format!("the figures are of {} and {}", builds[question.newer], builds[question.older]);
            let searched = format!("a bisection of {} found it", counted(builds.len(), "build"));
            Some(reproduce::files(specimen, &short(title), &chain!([searched, sides], lines).map(short).collect_vec()))
        });
        files.take(MOST_REPRODUCERS).collect()
    }

    fn details(&self, page: &mut Document) {
        let cells = |[build, against, rest @ ..]: [String; 5]| {
            chain([code(&build), code(&against)], rest.map(|cell| text(&cell))).collect()
        };
        page.table(&COLUMNS, self.rows().map(cells));
    }
}
