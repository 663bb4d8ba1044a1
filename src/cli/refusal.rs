//! Which results may become a reference for later runs, in a baseline, a platform or a history.

use std::path::Path;

use super::exit::Exit;
use crate::figures::Figures;
use crate::model::verdict::{Gate, Verdict};
use crate::report::progress::tell;
use crate::report::wording::at_most;

const MOST_CASES_NAMED: usize = 10;

/// Why a file is left as it was.
pub struct Refused {
    pub exit: Exit,
    pub why: &'static str,
    pub cases: Vec<String>,
    pub remedy: &'static str,
}

impl Refused {
    pub fn report(self, file: &Path) -> Exit {
        tell(&format!("error: {} is unchanged, because {}:", file.display(), self.why));
        let cases = self.cases.iter().map(|case| format!("  - {case}"));
        at_most(cases, MOST_CASES_NAMED, |rest| format!("  and {rest} more")).iter().for_each(|line| tell(line));
        tell(&format!("help: {}", self.remedy));
        self.exit
    }
}

pub fn refuse_if(cases: Vec<String>, exit: Exit, why: &'static str, remedy: &'static str) -> Result<(), Refused> {
    if cases.is_empty() { Ok(()) } else { Err(Refused { exit, why, cases, remedy }) }
}

pub fn refuse_red<'a>(cases: impl Iterator<Item = (&'a str, Verdict, Gate)>) -> Result<(), Refused> {
    let red =
        cases.filter(|(.., gate)| *gate != Gate::Green).map(|(id, verdict, _)| format!("{id}: {}", verdict.name()));
    refuse_if(red.collect(), Exit::Failed, "the results are red", "give a run that passes, or pass `--force`")
}

/// Refuses what not even `--force` takes.
pub fn trustworthy<'a>(all: impl Iterator<Item = &'a Figures> + Clone) -> Result<(), Refused> {
    let headers = || all.clone().map(|table| &table.header);
    let incomplete = headers().filter_map(|header| Some(format!("{}: {}", header.host, header.why_incomplete()?)));
    refuse_if(
        incomplete.collect(),
        Exit::Error,
        "the results are incomplete",
        "run again; `--force` does not take these",
    )?;
    let corrupt = all.clone().flat_map(|table| &table.runs).filter(|figures| figures.is_corrupt());
    let remedy = "repair the host and run again; `--force` does not take these";
    refuse_if(
        corrupt.map(|figures| figures.run.id.clone()).collect(),
        Exit::Failed,
        "data was corrupt or had uncorrected errors, or memory leaked",
        remedy,
    )?;
    let unverified =
        headers().filter(|header| header.unverified).map(|header| format!("{}, {}", header.host, header.started));
    let remedy = "run again without `--no-verify`; `--force` does not take these";
    refuse_if(unverified.collect(), Exit::Failed, "the data was not verified", remedy)
}
