//! `tb-suite baseline show`, `diff` and `remove`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use itertools::Itertools;

use super::target::BaselineTarget;
use crate::cli::exit::Exit;
use crate::cli::output::print_lines;
use crate::diagnostic::Diagnostic;
use crate::figures::Baseline;
use crate::model::counted;
use crate::model::selection::Filter;
use crate::model::unmatched::UnmatchedFilter;
use crate::report::baselines::BaselineView;

#[derive(Args, Debug)]
struct BaselineChoice {
    /// Only this host
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Only cases whose id matches, each with a line of its own; several filters add up
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
    /// Print every case
    #[arg(long, short)]
    verbose: bool,
}

#[derive(Args, Debug)]
pub struct ShowArgs {
    /// The baseline
    file: PathBuf,
    #[command(flatten)]
    choice: BaselineChoice,
}

#[derive(Args, Debug)]
pub struct DiffArgs {
    /// The earlier baseline
    old: PathBuf,
    /// The later one
    new: PathBuf,
    #[command(flatten)]
    choice: BaselineChoice,
}

#[derive(Args, Debug)]
pub struct RemoveArgs {
    /// A host to remove; give it once for each
    #[arg(long, required = true, value_name = "NAME")]
    host: Vec<String>,
    #[command(flatten)]
    target: BaselineTarget,
}

fn check_host(host: &str, baselines: &[&Baseline]) -> Result<(), Diagnostic> {
    let known = baselines.iter().flat_map(|file| file.keys()).map(|key| key.host.as_str()).unique().collect_vec();
    if known.contains(&host) { Ok(()) } else { Err(Diagnostic::unknown("host", host, known)) }
}

impl BaselineChoice {
    fn view(&self, baselines: &[&Baseline]) -> Result<BaselineView<'_>, Diagnostic> {
        self.host.iter().try_for_each(|host| check_host(host, baselines))?;
        UnmatchedFilter::refuse(&self.filter, baselines.iter().flat_map(|file| file.ids()))?;
        let is_verbose = self.verbose || !self.filter.is_empty();
        Ok(BaselineView { host: self.host.as_deref(), filter: Filter::new(&self.filter), is_verbose })
    }
}

pub fn show(args: &ShowArgs) -> Result<Exit> {
    let baseline = Baseline::load(&args.file)?;
    print_lines(args.choice.view(&[&baseline])?.show(&baseline)).map(|()| Exit::Passed)
}

pub fn diff(args: &DiffArgs) -> Result<Exit> {
    let (old, new) = (Baseline::load(&args.old)?, Baseline::load(&args.new)?);
    print_lines(args.choice.view(&[&old, &new])?.diff(&old, &new)).map(|()| Exit::Passed)
}

pub fn remove(RemoveArgs { host: hosts, target }: &RemoveArgs) -> Result<Exit> {
    // Taking the lock would make an absent file, which would then be blamed for being empty.
    if !target.to.exists() {
        Baseline::load(&target.to)?;
    }
    let (file, mut baseline) = (target.lock()?, Baseline::load(&target.to)?);
    hosts.iter().try_for_each(|host| check_host(host, &[&baseline]))?;
    let cases: usize = baseline
        .entries
        .extract_if(.., |key, _| hosts.contains(&key.host))
        .map(|(_, cases)| cases.values().count())
        .sum();
    target.replace(
        file,
        &baseline,
        &format!("removed {}, with {}", hosts.iter().unique().join(", "), counted(cases, "case")),
    )
}
