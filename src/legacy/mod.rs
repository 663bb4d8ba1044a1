//! TransferBench's command line, tables and exit codes, over the same planner and runner as `run`.

mod console;
mod environment;
mod exit;
mod help;
mod lines;
mod listing;
mod measurement;
mod planned;
mod preset;
mod remarks;
mod session;
mod spellings;
mod subsets;
mod table;
mod variables;
mod view;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use self::console::Console;
use self::environment::{Environment, Settings};
use self::exit::{BAD_INPUT, ExitError, NO_HARDWARE, OrExit};
use self::preset::Preset;
use self::session::Session;
use crate::diagnostic::{Diagnostic, Source};
use crate::input;
use crate::model::counted;
use crate::model::selection::{Dialect, Selection};
use crate::model::signals::Signals;
use crate::model::units::Size;
use crate::report::listing::unusable_gpus;
use crate::report::progress;
use crate::runner::{MachineSource, Runner};
use crate::sys::discover::Discovery;
use crate::sys::nic;
use crate::sys::ranks::Launch;

const RANK_PATIENCE: Duration = Duration::from_secs(60);

pub struct Invocation<'a> {
    /// TransferBench's own arguments.
    pub words: &'a [String],
    /// An error in it is reported as TransferBench reports its own.
    pub source: Result<MachineSource>,
    pub dialect: Dialect,
    pub timeout: Duration,
}

/// With whether this rank prints.
fn join(&Invocation { words, timeout, .. }: &Invocation<'_>) -> Result<(Runner, bool)> {
    let launch = Launch::from_environment()?.for_legacy(words);
    // A launcher signals the others when a rank dies, and they should say which it was. Alone, a signal ends it all.
    let signals = if launch == Launch::default() { Signals::default() } else { Signals::catch()? };
    let prints = launch.logs();
    Ok((Runner { timeout, ..Runner::join(launch, &signals, RANK_PATIENCE.min(timeout), None)? }, prints))
}

/// Returns the exit code.
pub fn main(invocation: Invocation<'_>) -> u8 {
    let (mut runner, prints) = match join(&invocation) {
        Ok(joined) => joined,
        Err(error) => return Console::new(true).close(Some((BAD_INPUT, &error))),
    };
    let mut console = Console::new(prints);
    let failure = execute(invocation, &mut runner, &mut console).err();
    let code = console.close(failure.as_ref().map(|failure| (failure.code, &failure.error)));
    runner.ranks.leave(code, failure.map(|failure| format!("{:#}", failure.error)).as_deref())
}

fn parse_size(word: &str) -> Result<u64, Diagnostic> {
    let Size(bytes) = word.parse().map_err(|error: Diagnostic| error.note("the second argument is the size"))?;
    if !bytes.is_multiple_of(4) {
        let remedy = "give a multiple of 4 as the second argument, because transfers move 4-byte floats";
        return Err(Diagnostic::new(format!("a size of {bytes} bytes is not a multiple of 4"), remedy));
    }
    Ok(bytes)
}

/// A host whose GPUs are all out of order must not pass on its CPUs alone.
fn check_some_gpu_works(Discovery { host, unusable_gpus, cause }: &Discovery) -> Result<(), Diagnostic> {
    if unusable_gpus.is_empty() || !host.gpus.is_empty() {
        return Ok(());
    }
    Err(Diagnostic::new(
        format!(
            "{} has {} on its PCI bus, but none can be used: {cause}",
            host.name,
            counted(unusable_gpus.len(), "GPU")
        ),
        "to measure only the CPUs, set NUM_GPU_DEVICES=0",
    ))
}

fn execute(invocation: Invocation<'_>, runner: &mut Runner, console: &mut Console) -> Result<(), ExitError> {
    let (command, rest) = (invocation.words.first().map(String::as_str), invocation.words.get(2..).unwrap_or_default());
    let mut environment = Environment::of_process();
    let (command, notes) = spellings::modernise(command, rest, &mut environment);
    notes.iter().filter(|_| console.is_enabled).for_each(|note| progress::say(&format!("note: {note}")));

    let preset = command.and_then(Preset::named);
    let settings = Settings::read(&environment, preset.is_none_or(Preset::takes_options)).or_exit(BAD_INPUT)?;
    console.style = settings.style;
    let size = invocation.words.get(1).map(|word| parse_size(word)).transpose().or_exit(BAD_INPUT)?;
    let selection =
        Selection { size, dialect: invocation.dialect, options: settings.options.clone(), ..Selection::default() };

    let mut source = invocation.source.or_exit(BAD_INPUT)?;
    let is_simulated = matches!(source, MachineSource::Simulated { .. });
    if let Some(page) = command.and_then(help::page) {
        page(console);
        return Ok(());
    }
    runner.is_interactive = settings.is_interactive;
    match &mut source {
        MachineSource::Simulated { machine, .. } => {
            nic::filter_described(machine, environment.nic_filter()).or_exit(BAD_INPUT)?
        }
        MachineSource::Hardware { access, verifies } => {
            environment.complete(access);
            *verifies = settings.verifies;
        }
    }
    let survey = runner.survey(source).or_exit(NO_HARDWARE)?;
    help::banner(console, survey.machine.hosts.len(), is_simulated);
    unusable_gpus(&survey.found).for_each(|warning| console.warn(&warning));

    let typed = || Source::new("the command line", rest.join(" "));
    let session = || Session::new(runner, &survey, console, &settings).or_exit(BAD_INPUT);
    match (command, preset) {
        (None, _) => {
            console.lines(help::USAGE);
            view::topology(console, &survey.machine);
            Ok(())
        }
        (_, Some(preset)) => {
            let selection = preset.selection(selection, &environment).or_exit(BAD_INPUT)?;
            if preset.wants_gpus(&environment) {
                survey.found.iter().try_for_each(check_some_gpu_works).or_exit(preset.failure_code())?;
            }
            preset.run(&mut session()?, selection).or_exit(preset.failure_code())
        }
        (Some("dryrun"), _) => {
            lines::dry_run(console, &typed(), &survey.machine, invocation.dialect).or_exit(BAD_INPUT)
        }
        (Some("cmdline"), _) => lines::run(&mut session()?, &typed(), &selection).or_exit(BAD_INPUT),
        (Some(path), _) => {
            let source = input::read_written(Path::new(path));
            let source =
                source.map_err(|error| error.note("if you meant a preset, `TransferBench presets` lists their names"));
            lines::run(&mut session()?, &source.or_exit(BAD_INPUT)?, &selection).or_exit(BAD_INPUT)
        }
    }
}
