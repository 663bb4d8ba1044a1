//! `tb-suite import`

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use itertools::Itertools;

use super::args::{Judging, empty_record, parse_time};
use super::exit::Exit;
use super::gate::GateSession;
use crate::diagnostic::Diagnostic;
use crate::figures::Header;
use crate::import::{Gathering, read_log};
use crate::input;
use crate::model::attempt::IMPORTED_METHOD;
use crate::pipeline::Ending;
use crate::record::Record;
use crate::scenario::machine_file;
use crate::store::history::Patience;

const HISTORY_WAIT: Duration = Duration::from_secs(600);

#[derive(Args, Debug)]
pub struct ImportArgs {
    /// What TransferBench printed on one host
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// The hardware of that host: a machine file, or a shipped name such as mi300x
    #[arg(long, value_name = "MACHINE")]
    machine: PathBuf,
    /// When it was measured, such as 2025-03-31 [default: when the last log was written]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    started: Option<String>,
    #[command(flatten)]
    judging: Judging,
}

pub fn import(args: &ImportArgs) -> Result<Exit> {
    let inputs: Vec<&Path> = args.logs.iter().map(PathBuf::as_path).chain(args.judging.input()).collect();
    let begun = empty_record(args.judging.host.as_deref(), None, false);
    let gate = GateSession::open(&args.judging.out, &inputs, &begun)?;
    let ending = read(args, &begun, &gate).unwrap_or_else(|error| begun.ended_by(error).into());
    Ok(gate.close(ending, &args.judging, None))
}

fn read(args: &ImportArgs, begun: &Record, gate: &GateSession) -> Result<Ending> {
    args.judging.check(false)?;
    let mut found = Gathering::new(machine_file::load(&args.machine)?.0);
    for path in args.logs.iter().unique() {
        let (source, before) = (input::read_written(path)?, found.readings());
        read_log(&source, &mut found);
        if found.readings() == before {
            let remedy =
                "give the output of a config file, or of p2p, a2a, healthcheck, hbm, nicrings, nicp2p or nica2a";
            bail!(Diagnostic::new("this file has no table of TransferBench's", remedy).at(&source.span(0..0)));
        }
        gate.signals.check()?;
    }
    let (runs, mut machine, software) = found.into_runs();
    machine.hosts[0].name = begun.header.host.clone();
    machine.hosts.iter_mut().for_each(|host| host.software.clear());
    let written = args.logs.iter().filter_map(|path| path.metadata().ok()?.modified().ok()).max();
    let written = written.filter(|time| *time >= std::time::UNIX_EPOCH && time.elapsed().is_ok());
    let started = args.started.clone().or(written.map(|time| humantime::format_rfc3339_seconds(time).to_string()));
    let header = Header {
        started: started.unwrap_or(begun.header.started.clone()),
        complete: true,
        method: IMPORTED_METHOD,
        machine,
        software,
        compared_with: args.judging.stored_reference(),
        ..begun.header.clone()
    };
    let record = Record { runs, ..Record::begun(header) };
    let patience = Patience { wait: HISTORY_WAIT, signals: gate.signals.clone() };
    Ok(Ending { policy: args.judging.policy(&record, Some(&record.header.started), patience)?, record, error: None })
}
