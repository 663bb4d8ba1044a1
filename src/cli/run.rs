//! `tb-suite run`. Of several ranks, rank 0 judges and reports; the others measure what it says, and exit as it does.

use std::time::Duration;

use anyhow::Result;

use super::args::RunArgs;
use super::exit::{Exit, explain, report, why};
use super::gate::GateSession;
use crate::judge::Policy;
use crate::model::signals::Signals;
use crate::pipeline::folder::ReportFolder;
use crate::pipeline::{self, Early, Ending, Observer};
use crate::report::results::Results;
use crate::runner::Runner;
use crate::store::history::Patience;
use crate::sys::ranks::{Launch, Lost};

pub fn run(args: &RunArgs) -> Result<Exit> {
    let launch = match if args.alone { Ok(Launch::default()) } else { Launch::from_environment() } {
        Ok(launch) if launch.rank > 0 => return follow(args, launch),
        launch => launch.map_err(anyhow::Error::from),
    };
    let mut gate = match open_gate(args) {
        Ok(gate) => gate,
        // A rank that could not tell its number may find the real rank 0 in the folder.
        Err(error) => return Err(launch.err().unwrap_or(error)),
    };
    let runner = match launch.and_then(|launch| join(args, launch, &gate.signals)) {
        Ok(runner) => runner,
        Err(error) => return Ok(gate.close(args.begin_record().ended_by(error).into(), &args.judging, None)),
    };
    let mut ending = measure(args, &runner, Some(&mut gate.folder)).unwrap_or_else(Ending::from);
    // Until there is a plan, the results that `--failed` read stay in place, for the corrected command to find.
    if let Some(earlier) = args.choosing.failed.as_ref().filter(|_| !ending.record.runs.is_empty()) {
        ending.error = ending.error.or(gate.folder.set_aside(earlier).err());
    }
    let why = ending.error.as_ref().map(why);
    Ok(leave(&runner, gate.close(ending, &args.judging, Some(args.wait)), why))
}

/// From the flags to the last attempt. Only rank 0 has a `folder`, and only it needs a policy.
fn measure(args: &RunArgs, runner: &Runner, folder: Option<&mut ReportFolder<Results>>) -> Early<Ending> {
    let args = args.with_earlier_comparisons().map_err(|error| args.begin_record().ended_by(error))?;
    let (begun, patience) = (args.begin_record(), Patience { wait: args.wait, signals: runner.signals.clone() });
    let observer = Observer::new(args.judging.verbose || args.interactive, runner.ranks.own(), folder);
    let request = args.request().map_err(|error| begun.ended_by(error))?;
    let planned = pipeline::prepare_sides(&request, runner, &begun, &observer)?;
    let policy = runner.is_first().then(|| args.judging.policy(&planned.0, None, patience));
    let policy = policy.transpose().map_err(|error| begun.ended_by(error))?.unwrap_or_default();
    Ok(pipeline::measure(planned, &request, runner, policy, observer))
}

fn open_gate(args: &RunArgs) -> Result<GateSession> {
    GateSession::open(&args.judging.out, &args.inputs(), &args.begin_record())
}

fn join(args: &RunArgs, launch: Launch, signals: &Signals) -> Result<Runner> {
    let runner = Runner::join(launch, signals, args.hardware.timeout, Some(&args.judging.out))?;
    Ok(Runner { is_interactive: args.interactive, ..runner })
}

fn leave(runner: &Runner, exit: Exit, why: Option<String>) -> Exit {
    Exit::of_code(runner.ranks.leave(exit.code(), why.as_deref()))
}

/// Without rank 0, rank 1 writes the red reports, so that no old green ones survive. It cannot if rank 0 only hangs,
/// and holds the folder with red ones of its own. A dying process closes its sockets a moment before its locks.
fn stand_in(args: &RunArgs, results: &Results) {
    for _ in 0..20 {
        match open_gate(args) {
            Ok(mut gate) => return drop(gate.folder.publish(results)),
            Err(_) => std::thread::sleep(Duration::from_millis(50)),
        }
    }
}

fn follow(args: &RunArgs, launch: Launch) -> Result<Exit> {
    let (signals, rank) = (Signals::catch()?, launch.rank);
    let (runner, Ending { mut record, error, .. }) = match join(args, launch, &signals) {
        Ok(runner) => {
            let ending = measure(args, &runner, None).unwrap_or_else(Ending::from);
            (Some(runner), ending)
        }
        Err(error) => (None, args.begin_record().ended_by(error).into()),
    };
    let has_lost_first = |error: &&anyhow::Error| error.downcast_ref().is_some_and(|lost: &Lost| lost.includes_first);
    if let Some(error) = error.as_ref().filter(|error| rank == 1 && has_lost_first(error)) {
        record.header.stop(why(error));
        stand_in(args, &pipeline::conclude(&record, &Policy::default()));
    }
    let Some(runner) = runner else { return Ok(error.as_ref().map_or(Exit::Error, report)) };
    let exit = leave(&runner, error.as_ref().map_or(Exit::Error, |error| explain(error).1), error.as_ref().map(why));
    Ok(if signals.check().is_err() { Exit::Interrupted } else { exit })
}
