//! `tb-suite history add`, and the end of `tb-suite run --history`

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, bail};
use clap::Args;

use super::database::DatabaseArgs;
use crate::cli::exit::{Exit, report};
use crate::cli::finding::find_results;
use crate::cli::output::print_lines;
use crate::cli::refusal::trustworthy;
use crate::diagnostic::Diagnostic;
use crate::figures::Header;
use crate::figures::StoredResults;
use crate::judge::{Policy, Yardstick};
use crate::model::counted;
use crate::model::verdict::Gate;
use crate::record::Record;
use crate::report::progress::tell;
use crate::store::history::{Addition, HistoryFile, Patience};

#[derive(Args, Debug)]
pub struct AddArgs {
    /// `results.json` files, or folders to search for them
    #[arg(required = true, value_name = "RESULTS")]
    results: Vec<PathBuf>,
    #[command(flatten)]
    database: DatabaseArgs,
}

/// 2026-01-01, in seconds since 1970.
const EARLIEST_START: Duration = Duration::from_secs(1_767_225_600);
/// 2019-01-01. Logs may be years older than tb-suite.
const EARLIEST_IMPORT: Duration = Duration::from_secs(1_546_300_800);
/// A clock that is set to local time is up to so far ahead.
const MOST_AHEAD: Duration = Duration::from_secs(86_400);

/// A wrong date would put a night at the wrong end of its history, and turn a loss into a gain.
fn is_possible_start(header: &Header) -> bool {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    let earliest = if header.is_imported() { EARLIEST_IMPORT } else { EARLIEST_START };
    header.start_time().is_some_and(|start| (earliest..=now + MOST_AHEAD).contains(&start))
}

/// Says why these results cannot be added, if they cannot.
fn usable(path: &Path, trouble: Option<Diagnostic>) -> Result<StoredResults, Exit> {
    let stored = trouble.map_or_else(|| StoredResults::load(path), Err).map_err(|error| report(&error.into()))?;
    let has_figures = stored.figures.measured().next().is_some();
    let (why, exit) = match trustworthy([&stored.figures].into_iter()) {
        Ok(()) if !is_possible_start(&stored.figures.header) => {
            ("it is dated in the future or before tb-suite existed, so its host's clock was wrong", Exit::Error)
        }
        Ok(()) if has_figures => return Ok(stored),
        Ok(()) => ("no case has a figure", Exit::Error),
        Err(refused) => (refused.why, refused.exit),
    };
    tell(&format!("error: {} is left out, because {why}", path.display()));
    Err(exit)
}

/// Each file is stored by itself, so one bad night does not keep a year of good ones out.
pub fn add(AddArgs { results, database }: &AddArgs) -> Result<Exit> {
    HistoryFile::exists(&database.db)?;
    let found = find_results(results)?;
    if found.is_empty() {
        bail!(Diagnostic::new(
            "nothing to add: there is no `results.json`",
            "give the folder of a run, or the file itself"
        ));
    }
    let (mut file, mut added, mut known) = (None, 0, 0);
    // How each file that was left out bears on the exit code.
    let mut left_out = Vec::new();
    let outcome = found.into_iter().try_for_each(|(path, trouble)| {
        let Ok(stored) = usable(&path, trouble).map_err(|exit| left_out.push(exit)) else { return Ok(()) };
        let file = match &mut file {
            Some(file) => file,
            None => file.insert(HistoryFile::open_or_create(&database.db, database.patience())?),
        };
        let addition = file.add(&stored.figures, false);
        match addition.inspect_err(|_| tell(&format!("stopped at {}", path.display())))? {
            Addition::Added => added += 1,
            Addition::AlreadyThere => known += 1,
        }
        anyhow::Ok(())
    });
    let others = [(known, "already there"), (left_out.len(), "left out")].into_iter();
    let others: String =
        others.filter(|(count, _)| *count > 0).map(|(count, what)| format!("; {count} {what}")).collect();
    let done = format!("{}: added {}{others}", database.db.display(), counted(added, "result"));
    print_lines([done])?;
    outcome.map(|()| left_out.into_iter().max().unwrap_or(Exit::Passed))
}

/// Adds a run to the history that it was judged by, and says what became of its figures. `gate` is the run's.
pub fn add_run(record: &Record, policy: &Policy, gate: Gate, patience: Patience) -> Result<Option<String>> {
    let Some(Yardstick { path, history: Some(standing), .. }) = &policy.yardstick else { return Ok(None) };
    let (mut table, name) = (record.figures(), path.display());
    let why_not = if let Err(refused) = trustworthy([&table].into_iter()) {
        refused.why
    } else if standing.is_rerun {
        "only a part of the last night's cases was chosen"
    } else {
        // Stored, the figures of a red run would be the level that its retry passes against.
        table.runs.retain(|case| gate == Gate::Green || standing.with_own_level.contains(&case.run.id));
        if table.measured().next().is_some() {
            HistoryFile::open_or_create(path, patience)?.add(&table, true)?;
            return Ok(Some(format!("the figures are in {name}")));
        }
        if gate == Gate::Green {
            "there is no figure"
        } else {
            "a red run begins no level; `history add` would take it"
        }
    };
    Ok(Some(format!("nothing was added to {name}, because {why_not}")))
}
