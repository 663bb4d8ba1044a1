//! `selftest.json`, which users send when something is wrong.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::outcome::{StepOutcome, StepState};
use crate::model::machine::Machine;
use crate::report::privacy::Redactor;

const FORMAT: u32 = 1;

/// It is written at once and after every step, and says that the host failed until the last step has passed.
pub struct SelftestFile {
    path: PathBuf,
    redactor: Redactor,
    machine: Value,
    steps: Vec<StepOutcome>,
    is_complete: bool,
}

impl SelftestFile {
    /// `named_paths` are the paths on the command line, which the file must not give away.
    pub fn create<'a>(folder: &Path, named_paths: impl Iterator<Item = &'a Path>) -> Result<Self> {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}; `--out` names another folder", folder.display()))?;
        let file = Self {
            path: folder.join("selftest.json"),
            redactor: Redactor::new(&crate::sys::hostname(), named_paths),
            machine: Value::Null,
            steps: Vec::new(),
            is_complete: false,
        };
        file.write().map(|()| file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn describe(&mut self, machine: &Machine) -> Result<()> {
        let mut machine = machine.clone();
        for host in &mut machine.hosts {
            host.name.clear();
            host.pod = None;
            host.gpus.iter_mut().for_each(|gpu| gpu.state.serial = None);
        }
        self.machine = serde_json::to_value(machine)?;
        redact_strings(&mut self.machine, &self.redactor);
        Ok(())
    }

    pub(super) fn add(&mut self, outcome: StepOutcome) -> Result<()> {
        self.steps.push(StepOutcome { detail: self.redactor.redact(&outcome.detail), ..outcome });
        self.write()
    }

    pub(super) fn complete(&mut self) -> Result<()> {
        self.is_complete = true;
        self.write()
    }

    fn count(&self, state: StepState) -> usize {
        self.steps.iter().filter(|step| step.state == state).count()
    }

    pub fn has_passed(&self) -> bool {
        self.is_complete && self.count(StepState::Failed) == 0
    }

    pub fn summary(&self) -> String {
        let [ok, failed, skipped] =
            [StepState::Ok, StepState::Failed, StepState::Skipped].map(|state| self.count(state));
        let verdict = if self.has_passed() { "PASSED" } else { "FAILED" };
        format!("{verdict}: {ok} ok, {failed} failed, {skipped} skipped")
    }

    fn write(&self) -> Result<()> {
        let contents = json!({
            "format": FORMAT,
            "version": env!("CARGO_PKG_VERSION"),
            "complete": self.is_complete,
            "passed": self.has_passed(),
            "steps": self.steps,
            "machine": self.machine,
        });
        std::fs::write(&self.path, format!("{contents:#}\n"))
            .with_context(|| format!("cannot write {}; `--out` names another folder", self.path.display()))
    }
}

fn redact_strings(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) => *text = redactor.redact(text),
        Value::Array(items) => items.iter_mut().for_each(|item| redact_strings(item, redactor)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact_strings(field, redactor)),
        _ => {}
    }
}
