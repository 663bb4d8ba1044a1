//! The command line.

mod args;
mod bad_arguments;
mod baseline;
mod bisect;
mod compare;
mod exit;
mod finding;
mod fleet;
mod gate;
mod history;
mod import;
mod inspect;
mod install;
mod judge;
mod legacy;
mod output;
mod platform;
mod refusal;
mod run;
mod selftest;
mod signoff;
#[cfg(test)]
mod tests;
mod update;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::exit::{Exit, report};
use self::output::print;
use crate::report::listing;
use crate::runner::serve;

const EXIT_CODES: &str =
    "Exit codes: 0 passed, 1 failed, 2 bad input or nothing to measure, 3 could not measure or tell, 130 interrupted.";

/// Gates ROCm releases and GPU hosts on memory-transfer bandwidth.
#[derive(Parser)]
#[command(name = "tb-suite", version = install::VERSION, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write the shipped suite to a folder, overwriting nothing
    Init {
        /// The folder to write to
        #[arg(default_value = "scenarios")]
        dir: PathBuf,
        /// Replace the files that you have not changed, and show the differences of the others
        #[arg(long)]
        update: bool,
    },
    /// Try each thing that the suite assumes of this host, and say what fails
    #[command(after_help = selftest::EXIT_CODES)]
    Selftest(selftest::SelftestArgs),
    /// Measure scenarios, judge them, and write the reports
    #[command(after_help = EXIT_CODES)]
    Run(Box<args::RunArgs>),
    /// Find the builds at which transfers became slower
    #[command(after_help = bisect::EXIT_CODES)]
    Bisect(Box<bisect::BisectArgs>),
    /// Validate scenarios and list their runs, without measuring
    Plan(Box<inspect::PlanArgs>),
    /// Show this host's NUMA nodes, GPUs, links, NICs and software
    Machine(inspect::MachineArgs),
    /// Record or change the figures that later runs are compared with
    #[command(subcommand)]
    Baseline(baseline::BaselineCommand),
    /// Keep nightly results, and find the small steps and slow drifts in them
    #[command(subcommand)]
    History(history::HistoryCommand),
    /// Write a platform, which holds the limits of one hardware model
    #[command(subcommand)]
    Platform(platform::PlatformCommand),
    /// Judge stored results again, with no hardware
    Judge(Box<judge::JudgeArgs>),
    /// Show what changed between results or baselines, and since when
    Compare(compare::CompareArgs),
    /// Judge many hosts' results against others of their hardware model, and list the hosts to drain
    Fleet(fleet::FleetArgs),
    /// Say whether a release may ship, from the results of many hosts and models
    Signoff(signoff::SignoffArgs),
    /// Turn TransferBench's logs into results, and judge them
    Import(Box<import::ImportArgs>),
    /// Run as TransferBench does, with its arguments, tables and exit codes
    #[command(after_help = legacy::EXIT_CODES)]
    Legacy(Box<legacy::LegacyArgs>),
    /// List the options that scenarios and `--option` take
    Options,
    /// Print the JSON Schema of scenario files, for completion in editors, or that of results
    Schema {
        /// The kind of file
        #[arg(value_enum, default_value = "scenario")]
        of: inspect::SchemaKind,
    },
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages to a folder
    Man { dir: PathBuf },
    #[command(hide = true)]
    Worker { runner: i32 },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let command = match Cli::try_parse_from(legacy::arguments()) {
        Ok(cli) => cli.command,
        Err(error) => {
            if error.use_stderr() {
                bad_arguments::spoil_reports(&error.to_string());
            }
            error.exit()
        }
    };
    let outcome = match command {
        Command::Init { dir, update } => install::init(&dir, update),
        Command::Import(args) => import::import(&args),
        Command::Run(args) => run::run(&args),
        Command::Bisect(args) => bisect::bisect(&args),
        Command::Selftest(args) => selftest::selftest(&args),
        Command::Plan(args) => inspect::plan(&args),
        Command::Machine(args) => inspect::machine(&args),
        Command::Baseline(command) => baseline::baseline(&command),
        Command::History(command) => history::history(&command),
        Command::Platform(command) => platform::platform(&command),
        Command::Judge(args) => judge::judge(&args),
        Command::Compare(args) => compare::compare(&args),
        Command::Fleet(args) => fleet::fleet(&args),
        Command::Signoff(args) => signoff::signoff(&args),
        Command::Legacy(args) => return legacy::legacy(&args).into(),
        Command::Options => print(listing::options).map(|()| Exit::Passed),
        Command::Schema { of } => inspect::schema(of),
        Command::Completions { shell } => install::completions(Cli::command(), shell),
        Command::Man { dir } => install::man(Cli::command(), &dir),
        Command::Worker { runner } => serve::serve(runner).map(|()| Exit::Passed),
    };
    outcome.unwrap_or_else(|error| report(&error)).code().into()
}
