//! A preset's runs on one machine, with the values of its variables.

use anyhow::Result;
use minijinja::Value;

use super::session::Session;
use crate::diagnostic::Source;
use crate::model::case::{Run, Unmet};
use crate::model::check::Check;
use crate::model::selection::{Dialect, Selection};
use crate::plan::{self, Plan};
use crate::scenario::{Bindings, Loaded, SHIPPED, Suite, Syntax};

/// The preset `healthcheck` shares these variables with the shipped suite, where they stand.
const HEALTH_FIGURES: [&str; 3] = ["health_share", "health_nominal", "hbm_304"];

pub struct Planned {
    pub name: &'static str,
    pub runs: Vec<Run>,
    pub checks: Vec<Check>,
    /// Why tests have no runs.
    pub unmet: Vec<Unmet>,
    vars: Bindings,
    selection: Selection,
}

/// The scenario file of the preset with this name.
pub fn load(name: &str) -> Loaded {
    let shipped = |path: String| {
        let text = SHIPPED.get_file(&path).and_then(|file| file.contents_utf8()).unwrap_or_default();
        Source::new(path, text)
    };
    let source = shipped(format!("presets/{}.toml", if name == "rsweep" { "sweep" } else { name }));
    let mut loaded = Loaded::from_source(&source, name, Syntax::Toml, Dialect::default());
    if let ("healthcheck", [scenario]) = (name, &mut loaded.scenarios[..]) {
        let of_suite = Suite::read(&shipped("suite.toml".to_owned()), &mut loaded.errors)
            .into_iter()
            .flat_map(|suite| suite.vars.0);
        scenario.vars.0.splice(0..0, of_suite.filter(|variable| HEALTH_FIGURES.contains(&&*variable.name)));
    }
    loaded
}

impl Planned {
    pub fn new(name: &'static str, session: &Session<'_>, selection: Selection) -> Result<Self> {
        // The files are written with today's letters.
        let selection = Selection { dialect: Dialect::default(), ..selection };
        let loaded = load(name);
        let vars = loaded.scenarios.first().map(|scenario| plan::variables(scenario, session.machine, &selection));
        let Plan { mut runs, checks, .. } = session.plan(|| load(name), &selection)?;
        let unmet = runs.extract_if(.., |run| run.unmet.is_some()).filter_map(|run| run.unmet).collect();
        Ok(Self { name, runs, checks, unmet, vars: vars.unwrap_or_default(), selection })
    }

    /// Undefined if the preset has none of that name.
    pub fn var(&self, name: &str) -> Value {
        self.vars.get(name).cloned().unwrap_or_default()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.var(name).is_true()
    }

    pub fn count(&self, name: &str) -> usize {
        self.var(name).as_usize().unwrap_or(0)
    }

    pub fn list(&self, name: &str) -> Vec<Value> {
        self.var(name).try_iter().into_iter().flatten().collect()
    }

    /// The size of the first transfer, which in most presets is that of all.
    pub fn bytes(&self) -> u64 {
        self.runs[0].transfers[0].bytes
    }

    /// Planned again, with another value for one variable.
    pub fn with(&self, session: &Session<'_>, name: &str, value: &str) -> Result<Self> {
        let mut selection = self.selection.clone();
        selection.set.push((name.to_owned(), value.to_owned()));
        Self::new(self.name, session, selection)
    }
}
