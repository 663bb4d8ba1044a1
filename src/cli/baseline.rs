//! `tb-suite baseline`

mod manage;
mod record;
mod target;

use anyhow::Result;
use clap::Subcommand;

use self::manage::{DiffArgs, RemoveArgs, ShowArgs};
use self::record::RecordCommand;
use super::exit::Exit;

#[derive(Subcommand, Debug)]
pub enum BaselineCommand {
    #[command(flatten)]
    Record(RecordCommand),
    /// List the hosts of a baseline, or its figures
    Show(ShowArgs),
    /// Say which hosts and cases differ between two baselines, without judging them
    Diff(DiffArgs),
    /// Remove the entries of hosts that have left the pool
    Remove(RemoveArgs),
}

pub fn baseline(command: &BaselineCommand) -> Result<Exit> {
    match command {
        BaselineCommand::Record(command) => record::save_or_update(command),
        BaselineCommand::Show(args) => manage::show(args),
        BaselineCommand::Diff(args) => manage::diff(args),
        BaselineCommand::Remove(args) => manage::remove(args),
    }
}
