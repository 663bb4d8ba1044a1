//! `tb-suite compare`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use itertools::Itertools;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::args::{results_path, today};
use super::exit::Exit;
use super::output::{print, print_lines};
use crate::diagnostic::Diagnostic;
use crate::figures::Baseline;
use crate::figures::StoredResults;
use crate::input;
use crate::judge::Policy;
use crate::judge::series::{self, ChangeKind, Snapshot};
use crate::model::selection::Filter;
use crate::model::units::parse_share;
use crate::model::unmatched::UnmatchedFilter;
use crate::report::series::SeriesReport;
use crate::store::baseline::recorded;

const REMEDY: &str = "give a `results.json` that `tb-suite run` wrote, or a file from `tb-suite baseline save`";

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Format {
    Text,
    #[value(alias = "markdown")]
    Md,
}

#[derive(Args, Debug)]
pub struct CompareArgs {
    /// Results, their folder, or a baseline
    #[arg(value_parser = results_path())]
    old: PathBuf,
    /// Later ones, oldest first
    #[arg(required = true, value_parser = results_path())]
    new: Vec<PathBuf>,
    /// `md` is for a job summary or a pull request
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Exit 0 whatever changed
    #[arg(long)]
    no_fail: bool,
    /// Keep the order of the arguments even if the results' own times run backwards
    #[arg(long)]
    as_given: bool,
    /// Only cases whose id matches; several filters add up
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
    /// The drop that is allowed, for tests that name none [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_share)]
    max_regression: Option<f64>,
}

fn read(path: &Path) -> Result<Snapshot, Diagnostic> {
    #[derive(Deserialize)]
    struct Kind {
        entries: Option<IgnoredAny>,
    }
    let source = input::read_stored(path)?;
    let name = source.path.clone();
    Ok(match input::from_json::<Kind>(&source, REMEDY)?.entries {
        Some(_) => Snapshot { name, figures: Baseline::read(&source)?, results: None },
        None => {
            let results = StoredResults::read(&source)?;
            let figures = recorded(&[&results.figures], &Filter::default(), "").unwrap_or_default();
            Snapshot { name, figures, results: Some(results) }
        }
    })
}

/// A shell puts `night-10` before `night-2`, which would turn a regression into a gain. Baselines have no single time.
fn check_order(series: &[Snapshot]) -> Result<(), Diagnostic> {
    let timed = series.iter().filter_map(|snapshot| Some((&snapshot.name, snapshot.header()?)));
    let timed = timed.filter_map(|(name, header)| Some((name, &header.started, header.start_time()?)));
    match timed.tuple_windows().find(|((.., first), (.., second))| first > second) {
        Some(((first, first_time, _), (second, second_time, _))) => Err(Diagnostic::new(
            format!("{first} is given before {second}, but it was measured later"),
            "give the oldest results first (a shell sorts `night-10` before `night-2`), or pass `--as-given`",
        )
        .note(format!("{first} started at {first_time}, and {second} at {second_time}"))),
        None => Ok(()),
    }
}

pub fn compare(args: &CompareArgs) -> Result<Exit> {
    let series = [&args.old].into_iter().chain(&args.new).map(|path| read(path)).collect::<Result<Vec<_>, _>>()?;
    if !args.as_given {
        check_order(&series)?;
    }
    let unmatched = UnmatchedFilter::among(&args.filter, series.iter().flat_map(Snapshot::ids));
    let (filter, policy) = (
        Filter::new(&args.filter),
        Policy { max_regression: args.max_regression, today: today(), ..Policy::default() },
    );
    let comparison = SeriesReport { series: &series, hosts: series::compare(&series, &filter, &policy), unmatched };
    let is_empty = comparison
        .hosts
        .iter()
        .all(|host| host.unchanged == 0 && host.changes.iter().all(|change| change.kind == ChangeKind::New));
    if is_empty && comparison.is_complete() {
        let error =
            Diagnostic::new("nothing to compare: the inputs share no selected case", "check the files and the filters");
        bail!(UnmatchedFilter::explain(&comparison.unmatched, error));
    }
    match args.format {
        Format::Text => print_lines(comparison.log())?,
        Format::Md => print(|out| out.write_all(comparison.markdown().as_bytes()))?,
    }
    Ok(if args.no_fail && comparison.is_complete() { Exit::Passed } else { comparison.gate().into() })
}
