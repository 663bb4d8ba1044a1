//! `tb-suite platform new`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};

use super::args::results_path;
use super::exit::Exit;
use super::output::print_lines;
use super::refusal::{Refused, refuse_if, refuse_red, trustworthy};
use crate::diagnostic::{Diagnostic, printable};
use crate::figures::StoredResults;
use crate::model::counted;
use crate::model::hardware::HardwareModel;
use crate::model::units::parse_share;
use crate::report::platform::{self, Floor};
use crate::report::progress::tell;
use crate::sys::locked_file::LockedFile;

#[derive(Subcommand, Debug)]
pub enum PlatformCommand {
    /// Write a platform whose floors lie under the figures of hosts that you trust
    New(NewPlatformArgs),
}

#[derive(Args, Debug)]
pub struct NewPlatformArgs {
    /// `results.json` files of one hardware model, or their folders; more hosts give safer floors
    #[arg(required = true, value_name = "RESULTS", value_parser = results_path())]
    results: Vec<PathBuf>,
    /// The platform's name
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: String,
    /// The file to write; a suite finds it as `platforms/NAME.toml`
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// How far each floor lies under the lowest figure
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = parse_share)]
    margin: f64,
    /// Replace the file if it exists, and take red results; never corrupt, unverified or incomplete ones
    #[arg(long)]
    force: bool,
}

fn check(all: &[StoredResults], force: bool) -> Result<(), Refused> {
    trustworthy(all.iter().map(|results| &results.figures))?;
    let verdicts = all.iter().flat_map(|results| &results.verdicts).filter(|_| !force);
    refuse_red(verdicts.map(|case| (case.id.as_str(), case.verdict, case.gate)))?;
    let (headers, first) = (all.iter().map(|results| &results.figures.header), &all[0].figures.header);
    let model = HardwareModel::of(&first.machine);
    let others = headers
        .filter(|header| header.simulated != first.simulated || !HardwareModel::of(&header.machine).is_same_as(&model));
    let others = others.map(|header| {
        format!("{} is unlike {}: {}", header.host, first.host, HardwareModel::of(&header.machine).in_full())
    });
    refuse_if(others.collect(), Exit::BadInput, "the hosts are not of one model", "write a platform for each model")
}

/// The platform that the results were judged under. If that is the one being replaced, its own base.
fn base(results: &StoredResults, file: &Path, name: &str) -> Option<String> {
    let judged_under = results.figures.header.platform.clone().filter(|names| !names.contains(", "))?;
    if judged_under != name && file.file_stem() != Some(judged_under.as_ref()) {
        return Some(judged_under);
    }
    let old: toml::Table = std::fs::read_to_string(file).ok()?.parse().ok()?;
    Some(old.get("like")?.as_str()?.to_owned())
}

pub fn platform(PlatformCommand::New(args): &PlatformCommand) -> Result<Exit> {
    let all = args.results.iter().map(|path| StoredResults::load(path)).collect::<Result<Vec<_>, _>>()?;
    if let Err(refused) = check(&all, args.force) {
        return Ok(refused.report(&args.to));
    }
    let (floors, shown) = (Floor::under(&all, args.margin), printable(&args.to.display().to_string()));
    if floors.is_empty() {
        bail!(Diagnostic::new("these results hold no bandwidth", "give the results of a suite with copies"));
    }
    let text = platform::render(&args.name, base(&all[0], &args.to, &args.name), &all, &floors, args.margin);
    std::fs::create_dir_all(args.to.parent().unwrap_or(Path::new("")))
        .with_context(|| format!("cannot write {shown}"))?;
    let file = LockedFile::take(&args.to, || bail!("another process is writing {shown}"))?;
    if !file.is_empty() && !args.force {
        bail!(Diagnostic::new(format!("{shown} exists"), "name another file, or pass `--force` to replace it"));
    }
    file.replace(text.as_bytes()).with_context(|| format!("cannot write {shown}"))?;
    if args.to.file_stem() != Some(args.name.as_ref()) {
        tell(&format!(
            "note: a suite knows a platform by its file's name, so keep this one as platforms/{}.toml",
            args.name
        ));
    }
    let (floors, results) = (counted(floors.len(), "floor"), counted(all.len(), "result"));
    print_lines([format!("{shown}: wrote {floors} from {results}")]).map(|()| Exit::Passed)
}
