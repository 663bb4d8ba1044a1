//! `tb-suite history`

mod accept;
mod add;
mod database;
mod report;

use anyhow::Result;
use clap::Subcommand;

pub use self::add::add_run;
pub use self::report::DEFAULT_OUT;
use super::exit::Exit;

#[derive(Subcommand, Debug)]
pub enum HistoryCommand {
    /// Store the figures of results, in any order
    Add(add::AddArgs),
    /// Find steps and drifts, and fail while a drop lasts that nobody has accepted
    Report(report::HistoryReportArgs),
    /// Let a drop become the new level
    Accept(accept::AcceptArgs),
}

pub fn history(command: &HistoryCommand) -> Result<Exit> {
    match command {
        HistoryCommand::Add(args) => add::add(args),
        HistoryCommand::Report(args) => report::report(args),
        HistoryCommand::Accept(args) => accept::accept(args),
    }
}
