//! The flags that choose cases, and the values that they are planned with.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Args;

use super::results_path;
use crate::diagnostic::Diagnostic;
use crate::figures::Flaw;
use crate::figures::StoredResults;
use crate::model::options::{self, Spec};
use crate::model::selection::{Dialect, Selection};
use crate::model::setting::Setting;
use crate::model::units::Size;
use crate::model::verdict::Gate;

fn parse_assignment(text: &str) -> Result<(String, String), Diagnostic> {
    let (name, value) = text.split_once('=').ok_or_else(|| Diagnostic::new("there is no `=`", "write NAME=VALUE"))?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

fn parse_option(text: &str) -> Result<(&'static Spec, Setting), Diagnostic> {
    let (name, value) = parse_assignment(text)?;
    let spec = Spec::named(&name)?;
    Ok((spec, spec.parse(&value)?))
}

fn red_cases(path: &Path) -> Result<BTreeSet<String>, Diagnostic> {
    let StoredResults { figures, verdicts, .. } = StoredResults::load(path)?;
    // What `--fail-fast` never reached has not passed either.
    let unreached = figures.cases().filter(|(_, case)| case.flaws == [Flaw::NotReached]);
    let red = verdicts.into_iter().filter(|case| case.gate != Gate::Green).map(|case| case.id);
    let red: BTreeSet<String> = red.chain(unreached.map(|(_, case)| case.run.id.clone())).collect();
    if red.is_empty() {
        let message = format!("nothing to choose: no case is red in {}", path.display());
        return Err(Diagnostic::new(message, "give the results of a run that failed, or leave `--failed` out"));
    }
    Ok(red)
}

#[derive(Args, Debug, Clone)]
#[command(next_help_heading = "Choosing")]
pub struct Choosing {
    /// Take only the cases whose id matches, where `*` is any text and `?` any character. Repeat it to take more
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
    /// Leave out the cases whose id matches. They are still measured if the limit of another case refers to them
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Take only the cases that are red or were not reached in this `results.json` or its folder, and the runs that are needed to judge them
    #[arg(long, value_name = "RESULTS", value_parser = results_path())]
    pub failed: Option<PathBuf>,
    /// Take only the tests that have this tag. Repeat it to take more
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    pub tag: Vec<String>,
    /// Change a variable that a `[vars]` table declares
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    set: Vec<(String, String)>,
    /// Take limits from this file of the suite's `platforms` [default: the one that matches the hardware]
    #[arg(long, value_name = "NAME")]
    platform: Option<String>,
    /// The size of each transfer whose test gives no size [default: 256M]
    #[arg(long)]
    size: Option<Size>,
    /// Read the letters for memory as this release of TransferBench does [default: 1.72]
    #[arg(long, value_enum)]
    dialect: Option<Dialect>,
    /// Set an option for every test; `tb-suite options` lists them
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_option)]
    option: Vec<(&'static Spec, Setting)>,
    /// Take options from TransferBench's environment variables too, such as GFX_UNROLL
    #[arg(long)]
    env_options: bool,
}

impl Choosing {
    /// `base`, with what these flags say in place of its own.
    pub fn over(&self, mut base: Selection) -> Result<Selection, Diagnostic> {
        for spec in options::ALL.iter().filter(|_| self.env_options) {
            if let Some(value) = crate::sys::environment::text(spec.variable) {
                base.options.set(
                    spec,
                    spec.parse(&value).map_err(|error| error.note(format!("in the variable {}", spec.variable)))?,
                );
            }
        }
        self.option.iter().for_each(|(spec, setting)| base.options.set(spec, setting.clone()));
        base.excludes.extend(self.exclude.iter().cloned());
        base.set.extend(self.set.iter().cloned());
        let own_or = |given: &Vec<String>, base: Vec<String>| if given.is_empty() { base } else { given.clone() };
        Ok(Selection {
            filters: own_or(&self.filter, base.filters),
            failed: self.failed.as_deref().map(red_cases).transpose()?.or(base.failed),
            tags: own_or(&self.tag, base.tags),
            platform: self.platform.clone().or(base.platform),
            size: self.size.map(|size| size.0).or(base.size),
            dialect: self.dialect.unwrap_or(base.dialect),
            ..base
        })
    }

    /// Whether any flag changes what is planned, rather than choosing among it.
    pub fn changes_plan(&self) -> bool {
        !self.set.is_empty()
            || self.platform.is_some()
            || self.size.is_some()
            || self.dialect.is_some()
            || !self.option.is_empty()
            || self.env_options
    }
}
