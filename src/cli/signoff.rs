//! `tb-suite signoff`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use itertools::Itertools;
use rayon::prelude::*;

use super::args::today;
use super::exit::Exit;
use super::finding::{FoundFile, MOST_READERS, find_results, page_beside};
use super::gate::deliver;
use crate::diagnostic::Diagnostic;
use crate::judge::signoff::{SharedTransfers, Signoff, Testimony};
use crate::model::in_natural_order;
use crate::model::units::parse_share;
use crate::pipeline::testify::{SignoffRules, TestimonyReader};
use crate::report::signoff::SignoffReport;
use crate::scenario::waivers_of;
use crate::sys::thread_pool;

pub const DEFAULT_OUT: &str = "reports/signoff";

#[derive(Args, Debug)]
pub struct SignoffArgs {
    /// `results.json` files of runs with `--against`, a baseline or a history, or folders to search for them
    #[arg(required = true, value_name = "RESULTS")]
    results: Vec<PathBuf>,
    /// The models that the release must have been measured on, named as their platforms are
    #[arg(long, required = true, value_name = "NAME,...", value_delimiter = ',', value_parser = parse_model)]
    models: Vec<String>,
    /// Take the waivers from the suite of these scenarios, in place of those stored with the results
    #[arg(long, value_name = "PATH")]
    scenarios: Vec<PathBuf>,
    /// How much slower a transfer may be, unless its test says otherwise [default: as in each run]
    #[arg(long, value_name = "PERCENT", value_parser = parse_share)]
    max_regression: Option<f64>,
    /// Pass a case that was too noisy to judge on every host, unless it seems to be 20% or more slower
    #[arg(long, value_name = "STATE", value_parser = ["inconclusive"])]
    allow: Option<String>,
    /// The folder for the reports
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
}

/// An unset variable must not leave a model out.
fn parse_model(text: &str) -> Result<String, Diagnostic> {
    match text.trim() {
        "" => Err(Diagnostic::new("a name is empty", "write names such as mi210,mi300x")),
        name => Ok(name.to_lowercase()),
    }
}

pub fn signoff(args: &SignoffArgs) -> Result<Exit> {
    deliver((&args.out, &[]), SignoffReport::stopped, || judge(args), SignoffReport::log)
}

fn judge(args: &SignoffArgs) -> Result<SignoffReport> {
    let rules = SignoffRules {
        waivers: (!args.scenarios.is_empty()).then(|| waivers_of(&args.scenarios)).transpose()?,
        max_regression: args.max_regression,
        allows_inconclusive: args.allow.is_some(),
        today: today(),
    };
    let read_some = |files: &[FoundFile]| {
        let mut reader = TestimonyReader::default();
        let results = files.iter().map(|(path, trouble)| {
            let result = trouble.clone().map_or_else(|| reader.read(path, &rules), Err)?;
            Ok::<_, Diagnostic>(Testimony { page: page_beside(path, &args.out), ..result })
        });
        (results.collect_vec(), reader.shared)
    };
    let files = find_results(&args.results)?;
    let (outcomes, parts): (Vec<_>, Vec<_>) = thread_pool(MOST_READERS)?
        .install(|| files.par_chunks(files.len().div_ceil(rayon::current_num_threads()).max(1)).map(read_some).unzip());
    let (mut results, unreadable): (Vec<_>, Vec<_>) = outcomes.into_iter().flatten().partition_result();
    // The fault is then more likely the command's than that of every host.
    if let Some(first) = unreadable.first().filter(|_| results.is_empty()) {
        bail!(first.clone());
    }
    results.sort_by_cached_key(|result| in_natural_order(&result.header.host));
    let mut shared: BTreeMap<_, _> = args.models.iter().map(|name| (name.clone(), SharedTransfers::new())).collect();
    for (model, transfers) in parts.into_iter().flatten() {
        shared.entry(model).or_default().extend(transfers);
    }
    let unreadable = unreadable.iter().map(Diagnostic::in_one_line).collect();
    Ok(SignoffReport::of(&Signoff::of(&results, &shared, &args.models), unreadable, &rules.today))
}
