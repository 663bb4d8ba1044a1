//! What a command has to say. Its exit code, `junit.xml`, `summary.md` and the causes in its log all come from this.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use super::junit_xml::{TestCase, TestSuite, document};
use super::markdown::{Document, text};
use crate::model::verdict::Gate;

pub const JUNIT_NAME: &str = "junit.xml";
pub const SUMMARY_NAME: &str = "summary.md";
const MOST_IN_SUMMARY: usize = 50;

/// The first causes get a folder each below this one, named by a number from 1.
pub const REPRODUCE_FOLDER: &str = "reproduce";
pub const MOST_REPRODUCERS: usize = 5;
pub const REPRODUCER_NAMES: [&str; 3] = ["report.md", "run.sh", "main.cpp"];

/// The names and the texts of the files that show one cause without tb-suite.
pub type Reproducer = Vec<(&'static str, String)>;

/// A file's name, and what makes its contents.
pub type ReportFormat<T> = (&'static str, fn(&T) -> Result<Vec<u8>>);

/// All that a command has found.
pub trait Report: Sized + 'static {
    /// Its files, beside the two that every outcome gives.
    const FORMATS: &'static [ReportFormat<Self>];

    fn outcome(&self) -> Outcome;

    /// Whether one of its `FORMATS` applies.
    fn has_file(&self, _name: &str) -> bool {
        true
    }

    fn reproducers(&self) -> Result<Vec<Reproducer>> {
        Ok(Vec::new())
    }

    /// What `summary.md` has above the causes.
    fn overview(&self, _page: &mut Document) {}

    /// What `summary.md` has below the causes.
    fn details(&self, page: &mut Document);

    /// The name and the contents of each file.
    fn files(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        let Outcome { headline, warnings, causes, mut suites } = self.outcome();
        let mut page = Document::new(&headline);
        warnings.iter().for_each(|warning| page.block(format!("**{}**", text(warning))));
        page.list(headline.stopped.iter().filter(|line| line.contains(char::is_alphanumeric)).take(MOST_IN_SUMMARY));
        self.overview(&mut page);
        for Account { title, lines, command, waiver } in causes.into_iter().take(MOST_IN_SUMMARY) {
            page.section(&title, lines, command.as_ref().map(|(_, command)| command.as_str()));
            waiver.into_iter().for_each(|waiver| page.toml("To waive it, add this to `suite.toml`", &waiver));
        }
        self.details(&mut page);
        suites.extend(headline.stopped.first().map(|why| {
            let case = TestCase::new("tb-suite", "incomplete").with_verdict(
                Gate::Error,
                "incomplete",
                why,
                headline.stopped.clone(),
            );
            TestSuite::new("tb-suite", vec![case])
        }));
        let shared = [(JUNIT_NAME, document(suites)), (SUMMARY_NAME, Ok(page.finish().into_bytes()))];
        let formats = Self::FORMATS.iter().filter(|(name, _)| self.has_file(name));
        let all = formats.map(|(name, render)| (*name, render(self))).chain(shared);
        all.map(|(name, contents)| Ok((name, contents?))).collect()
    }
}

#[derive(Default)]
pub struct Outcome {
    pub headline: Headline,
    /// What nobody should read the rest without.
    pub warnings: Vec<String>,
    /// The most telling first.
    pub causes: Vec<Account>,
    pub suites: Vec<TestSuite>,
}

/// A cause, a change or a host, in words.
#[derive(Default)]
pub struct Account {
    pub title: String,
    pub lines: Vec<String>,
    /// What it does, such as `rerun`, and the command.
    pub command: Option<(&'static str, String)>,
    /// The TOML of a waiver that would cover it.
    pub waiver: Option<String>,
}

impl Account {
    pub fn lines_and_command(&self) -> Vec<String> {
        self.lines
            .iter()
            .cloned()
            .chain(self.command.iter().map(|(verb, command)| format!("{verb}: {command}")))
            .collect()
    }

    /// As a paragraph of a log.
    pub fn log(&self, label: &str) -> Vec<String> {
        let waiver = self.waiver.iter().flat_map(|waiver| {
            ["to waive it, add to suite.toml:".to_owned()]
                .into_iter()
                .chain(waiver.lines().map(|line| format!("    {line}")))
        });
        let below = self.lines_and_command().into_iter().chain(waiver).map(|line| format!("    {line}"));
        [String::new(), format!("{label}  {}", self.title)].into_iter().chain(below).collect()
    }
}

/// The verdict on a whole. It ends a log, and opens a summary and a page.
#[derive(Default, Serialize)]
pub struct Headline {
    #[serde(rename = "outcome")]
    pub word: &'static str,
    pub gate: Gate,
    pub simulated: bool,
    pub counts: String,
    /// The lines that say why it is incomplete.
    pub stopped: Vec<String>,
}

impl Headline {
    pub fn new(gate: Gate, stopped: Option<&str>, simulated: bool, counts: String) -> Self {
        let word = match gate {
            _ if stopped.is_some() => "INCOMPLETE",
            Gate::Green => "PASSED",
            Gate::Error => "ERROR",
            Gate::Failure => "FAILED",
        };
        let stopped = stopped.into_iter().flat_map(str::lines).map(str::to_owned).collect();
        Self { word, gate, simulated, counts, stopped }
    }
}

/// `FAILED (SIMULATED): 1 fail, 55 pass`
impl fmt::Display for Headline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let simulated = if self.simulated { " (SIMULATED)" } else { "" };
        write!(f, "{}{simulated}{}{}", self.word, if self.counts.is_empty() { "" } else { ": " }, self.counts)
    }
}
