//! Reads a `results.json` back. Every command reads it here, so all refuse the same damage.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::diagnostic::{Diagnostic, Source};
use crate::figures::{Flaw, Header, RunFigures, StoredCause, StoredResults};
use crate::model::attempt::Attempt;
use crate::model::call::Call;
use crate::model::case::{Axes, Origin, Run, Unmet};
use crate::model::check::Check;
use crate::model::limits::Limits;
use crate::model::location::{Executor, Location};
use crate::model::options::Options;
use crate::model::timeline::RunTimeline;
use crate::model::transfer::{Probe, Route, Transfer};
use crate::model::verdict::{Comparison, Gate, Mark, Shortfall, StoredVerdict, Verdict};
use crate::record::{Record, RecordedRun};
use crate::{input, stats};

pub const FORMAT: u32 = 1;
pub const RESULTS_NAME: &str = "results.json";
const REMEDY: &str = "give a `results.json` that `tb-suite run` wrote";
/// They resolve a nanosecond up to 10 ms. Samples are most of a file, and a whole float takes 17.
const SAMPLE_DIGITS: i32 = 7;

/// Done before anything is judged, so that the stored file gives the very same verdicts.
pub fn round_samples(Attempt { samples_ms, wall_ms, .. }: &mut Attempt) {
    let samples = samples_ms.iter_mut().flatten().chain(wall_ms);
    samples.for_each(|sample| *sample = stats::to_digits(*sample, SAMPLE_DIGITS));
}

/// A folder of reports stands for the results in it.
pub fn results_file(path: PathBuf) -> PathBuf {
    if path.is_dir() { path.join(RESULTS_NAME) } else { path }
}

/// JSON writes an infinite number as null, which must not keep the file from opening.
fn if_finite<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Deserialize::deserialize(deserializer)?).unwrap_or_default())
}

#[derive(Deserialize)]
struct ResultsFile {
    #[serde(flatten)]
    header: Header,
    #[serde(default)]
    facts: Vec<String>,
    #[serde(default)]
    causes: Vec<StoredCause>,
    runs: Vec<StoredRun>,
    #[serde(default)]
    supporting_runs: Vec<StoredRun>,
    checks: Vec<StoredCheck>,
}

/// Runs and transfers flatten no field, for which serde would first build every sample in memory once more.
#[derive(Deserialize)]
struct StoredRun {
    id: String,
    test: Arc<Origin>,
    #[serde(default)]
    axes: Axes,
    #[serde(default)]
    options: Arc<Options>,
    unmet: Option<Unmet>,
    transfers: Vec<StoredTransfer>,
    attempts: Vec<Arc<Attempt>>,
    #[serde(default)]
    reference_attempts: Vec<Arc<Attempt>>,
    timeline: Option<Arc<RunTimeline>>,
    #[serde(default)]
    verdict: Verdict,
    #[serde(default)]
    gate: Gate,
    #[serde(default)]
    marks: Vec<Mark>,
    #[serde(default)]
    reasons: Vec<String>,
    rerun: Option<String>,
    #[serde(default, deserialize_with = "if_finite")]
    slow: Vec<Shortfall>,
}

#[derive(Deserialize)]
struct StoredTransfer {
    srcs: Vec<Location>,
    exe: Executor,
    dsts: Vec<Location>,
    subexecs: u32,
    bytes: u64,
    #[serde(default)]
    default_shape: bool,
    #[serde(default)]
    laps: u32,
    pong: Option<Box<Route>>,
    probe: Option<Probe>,
    #[serde(default)]
    expect: Arc<Limits>,
    call: Option<Arc<Call>>,
    #[serde(default)]
    tail: bool,
    #[serde(default, deserialize_with = "if_finite")]
    baseline: Option<Comparison>,
}

#[derive(Deserialize)]
struct StoredCheck {
    #[serde(flatten)]
    check: Check,
    verdict: Verdict,
    #[serde(default)]
    gate: Gate,
    reasons: Vec<String>,
    rerun: Option<String>,
}

impl From<StoredTransfer> for Transfer {
    fn from(stored: StoredTransfer) -> Self {
        let StoredTransfer {
            srcs,
            exe,
            dsts,
            subexecs,
            bytes,
            default_shape,
            laps,
            pong,
            probe,
            call,
            tail,
            expect,
            ..
        } = stored;
        Self { route: Route { srcs, exe, dsts }, subexecs, bytes, default_shape, laps, pong, probe, call, tail, expect }
    }
}

fn blame(source: &Arc<Source>, id: &str, message: String, remedy: &str) -> Diagnostic {
    let field = format!("\"id\":{}", serde_json::Value::from(id));
    let start = source.text.rfind(&field).unwrap_or(0);
    Diagnostic::new(message, remedy).at(&source.span(start..start + 1))
}

/// What results say of their record.
struct Said {
    verdicts: Vec<StoredVerdict>,
    causes: Vec<StoredCause>,
    facts: Vec<String>,
}

fn parse(source: &Arc<Source>) -> Result<(Record, Said), Diagnostic> {
    let ResultsFile { mut header, facts, causes, runs, supporting_runs, checks } =
        input::stored(source, FORMAT, REMEDY)?;
    // Released files of format 1 say so only among their flags.
    header.unverified |= header.flags.iter().any(|flag| flag == "--no-verify");
    // Dates are compared as text, so one in another spelling could make a waiver last forever.
    let is_date = |text: &str| text.parse::<toml::value::Datetime>().is_ok_and(|time| time.date.is_some());
    if let Some(until) = header.waivers.iter().flat_map(|waiver| &waiver.until).find(|until| !is_date(until)) {
        let start = source.text.find(&format!("\"{until}\"")).unwrap_or(0);
        let error = Diagnostic::new(format!("`{until}` is not a date"), "write year-month-day, such as 2027-03-31");
        return Err(error.at(&source.span(start..start + 1)));
    }
    let mut ids = HashSet::new();
    if let Some(StoredRun { id, .. }) = runs.iter().chain(&supporting_runs).find(|run| !ids.insert(&run.id)) {
        return Err(blame(source, id, format!("the run `{id}` stands twice"), REMEDY));
    }
    let (mut recorded, mut verdicts) = (Vec::new(), Vec::new());
    let all = runs.into_iter().map(|run| (run, false)).chain(supporting_runs.into_iter().map(|run| (run, true)));
    for (stored, is_supporting) in all {
        let StoredRun { id, transfers, attempts, reference_attempts, timeline, unmet, .. } = stored;
        let has_lost_timeline = |timeline: &Arc<RunTimeline>| timeline.transfers.len() != transfers.len();
        if timeline.as_ref().map_or(attempts.iter().any(|attempt| attempt.round.is_some()), has_lost_timeline) {
            return Err(blame(source, &id, format!("the timeline of `{id}` does not fit its transfers"), REMEDY));
        }
        let comparisons = transfers.iter().map_while(|transfer| transfer.baseline).collect();
        // A baseline's missing case is listed among the runs, and never ran.
        if unmet.is_some() || !stored.marks.contains(&Mark::Missing) {
            let transfers = transfers.into_iter().map(Transfer::from).collect();
            let StoredRun { test, axes, options, .. } = stored;
            let run = Run { id: id.clone(), test, axes, options, unmet, transfers }.into();
            recorded.push(RecordedRun { run, attempts, reference_attempts, timeline, is_supporting });
        }
        let StoredRun { verdict, gate, marks, reasons, rerun, slow, .. } = stored;
        let verdict = StoredVerdict { id, is_check: false, verdict, gate, marks, reasons, rerun, slow, comparisons };
        verdicts.extend((!is_supporting).then_some(verdict));
    }
    let checks = checks.into_iter().map(|StoredCheck { check, verdict, gate, reasons, rerun }| {
        verdicts.push(StoredVerdict {
            id: check.id.clone(),
            is_check: true,
            verdict,
            gate,
            reasons,
            rerun,
            ..StoredVerdict::default()
        });
        check
    });
    let record = Record { header, runs: recorded, checks: checks.collect() };
    Ok((record, Said { verdicts, causes, facts }))
}

/// The facts alone, for a command that judges them anew.
pub fn record(path: &Path) -> Result<Record, Diagnostic> {
    Ok(parse(&input::read_stored(path)?)?.0)
}

/// The facts, and what was said of each case.
pub fn record_and_verdicts(path: &Path) -> Result<(Record, Vec<StoredVerdict>), Diagnostic> {
    parse(&input::read_stored(path)?).map(|(record, said)| (record, said.verdicts))
}

impl StoredResults {
    pub fn load(path: &Path) -> Result<Self, Diagnostic> {
        Self::read(&input::read_stored(path)?)
    }

    /// Refuses a file with a green verdict that its own attempts contradict.
    pub fn read(source: &Arc<Source>) -> Result<Self, Diagnostic> {
        let (record, Said { verdicts, causes, facts }) = parse(source)?;
        let stored = Self { figures: record.figures(), verdicts, causes, facts };
        if stored.figures.header.start_time().is_none() {
            let start = source.text.find("\"started\"").unwrap_or(0);
            let error = Diagnostic::new("`started` is not a time", "write it in UTC, such as \"2026-03-31T01:00:00Z\"");
            return Err(error.at(&source.span(start..start + 1)));
        }
        let is_flawed =
            |case: &RunFigures| !matches!(case.flaws.first(), None | Some(Flaw::Unmet(_) | Flaw::NotReached));
        let flawed = stored.figures.cases().filter(|(_, case)| is_flawed(case));
        let flawed: HashSet<&String> = flawed.map(|(_, case)| &case.run.id).collect();
        match stored.verdicts.iter().find(|case| case.gate == Gate::Green && flawed.contains(&case.id)) {
            Some(StoredVerdict { id, .. }) => {
                let message = format!(
                    "`{id}` is stored as green, but its attempts hold a fault, an impossible figure or no samples"
                );
                Err(blame(source, id, message, "`tb-suite judge` on this file says which; then measure again"))
            }
            None => Ok(stored),
        }
    }
}
