//! TransferBench's environment variables, as settings.

use std::collections::BTreeMap;

use super::console::Style;
use super::variables::{GENERAL, parse_setting};
use crate::diagnostic::Diagnostic;
use crate::model::options::*;
use crate::model::setting::{Setting, SettingKind};
use crate::sys::discover::Access;

const DEFAULT_ITERATIONS: i64 = 10;

/// An empty variable counts as unset.
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn of_process() -> Self {
        let all =
            std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
        Self(all.filter(|(_, value): &(_, String)| !value.trim().is_empty()).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    pub fn nic_filter(&self) -> Option<&str> {
        self.get("TB_NIC_FILTER")
    }

    /// Makes `access` as TransferBench has it, with what came from old spellings.
    pub fn complete(&self, access: &mut Access) {
        access.keeps_queues = true;
        access.nic_filter = self.nic_filter().map(str::to_owned);
        access.force_single_pod = self.get("TB_FORCE_SINGLE_POD").is_some_and(|value| value != "0");
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.get(name)?.trim().parse().ok()
    }

    /// A variable of `GENERAL`.
    fn general(&self, name: &str) -> Result<Option<i64>, Diagnostic> {
        let stated = GENERAL.iter().find(|variable| variable.name == name).zip(self.get(name));
        Ok(stated.map(|(variable, text)| variable.parse(text)).transpose()?.and_then(|value| value.as_integer()))
    }
}

/// The options that bear on config lines. Those of probes have names such as BATCH_SIZE, which other programs set.
pub fn common_options() -> impl Iterator<Item = &'static Spec> {
    ALL.iter().copied().filter(|spec| !matches!(spec.bears, Affects::OnProbe(_)))
}

pub struct Settings {
    pub options: Options,
    pub style: Style,
    pub lists_itself: bool,
    pub verifies: bool,
    /// The first run is repeated until the process is stopped.
    pub is_endless: bool,
    pub is_interactive: bool,
    pub is_verbose: bool,
    pub dump_file: Option<String>,
    pub dump_lines: usize,
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn read(environment: &Environment, takes_options: bool) -> Result<Self, Diagnostic> {
        let is_on = |name| environment.general(name).map(|switch| switch == Some(1));
        let mut settings = Self {
            options: Options::default(),
            style: Style {
                is_csv: is_on("OUTPUT_TO_CSV")?,
                has_borders: environment.general("SHOW_BORDERS")? != Some(0),
            },
            lists_itself: !is_on("HIDE_ENV")?,
            verifies: true,
            is_endless: false,
            is_interactive: is_on("USE_INTERACTIVE")? || environment.get("TB_PAUSE").is_some(),
            is_verbose: is_on("TB_VERBOSE")?,
            dump_file: environment.get("TB_DUMP_CFG_FILE").map(str::to_owned),
            dump_lines: environment.general("TB_DUMP_LINES")?.unwrap_or(0) as usize,
            warnings: Vec::new(),
        };
        settings.options.set(NUM_ITERATIONS, Setting::Number(DEFAULT_ITERATIONS));
        if takes_options {
            common_options().try_for_each(|spec| settings.read_option(spec, environment))?;
            settings.let_win(FILL_COMPRESS, FILL_PATTERN);
            settings.let_win(VALIDATE_ON_DEVICE, VALIDATE_DIRECT);
        }
        Ok(settings)
    }

    /// Takes the values too that no scenario may have, because they loop for ever or verify nothing.
    fn read_option(&mut self, spec: &Spec, environment: &Environment) -> Result<(), Diagnostic> {
        let Some(text) = environment.get(spec.variable) else { return Ok(()) };
        match (spec.variable, environment.number(spec.variable), spec.kind) {
            ("NUM_ITERATIONS" | "NUM_SUBITERATIONS", Some(0), _) => self.is_endless = true,
            ("ALWAYS_VALIDATE", Some(..0), _) => self.verifies = false,
            ("PNP_SPIN_LIMIT", Some(0), SettingKind::Whole(_, most, _)) => {
                self.options.set(spec, Setting::Number(most))
            }
            ("SWEEP_MIN_POW2" | "SWEEP_MAX_POW2", Some(exponent), SettingKind::Whole(least, most, _)) => {
                self.options.set(spec, Setting::Number(exponent.clamp(least, most)))
            }
            _ => self.options.set(spec, parse_setting(spec.kind, spec.variable, text)?),
        }
        Ok(())
    }

    fn let_win(&mut self, winner: &Spec, loser: &Spec) {
        let is_asked = |spec| self.options.stated(spec).is_some_and(|setting| *setting != Setting::Number(0));
        if is_asked(winner) && is_asked(loser) {
            self.options.unset(loser);
            self.warnings.push(format!("{} is ignored, since {} is set", loser.variable, winner.variable));
        }
    }
}
