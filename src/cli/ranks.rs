//! `run` on several ranks. Rank 0 judges and reports; the others measure what it says, and exit as it does.

use std::time::Duration;

use anyhow::Result;

use super::exit::{Exit, explain, report, why};
use super::gate::GateSession;
use super::history::add_run;
use super::run::{RunArgs, measure};
use crate::history::Patience;
use crate::judge::Policy;
use crate::model::signals::{Interrupted, Signals};
use crate::pipeline;
use crate::report::results::Results;
use crate::runner::Runner;
use crate::sys::ranks::{Launch, Lost};

pub fn run(args: &RunArgs) -> Result<Exit> {
    match if args.alone { Ok(Launch::default()) } else { Launch::from_environment() } {
        Ok(launch) if launch.rank > 0 => follow(args, launch),
        launch => lead(args, launch.map_err(Into::into)),
    }
}

fn join(args: &RunArgs, launch: Launch, signals: &Signals) -> Result<Runner> {
    let runner = Runner::join(launch, signals, args.hardware.timeout, Some(&args.judging.out))?;
    Ok(Runner { is_interactive: args.interactive, ..runner })
}

fn leave(runner: &Runner, exit: Exit, why: Option<&str>) -> Exit {
    Exit::of_code(runner.ranks.leave(exit.code(), why))
}

fn lead(args: &RunArgs, launch: Result<Launch>) -> Result<Exit> {
    let mut gate = match args.open_gate() {
        Ok(gate) => gate,
        // A rank that could not tell its number may find the real rank 0 in the folder.
        Err(error) => return Err(launch.err().unwrap_or(error)),
    };
    let completed = args.with_earlier_comparisons();
    let runner = match launch.and_then(|launch| join(args, launch, &gate.signals)) {
        Ok(runner) => runner,
        Err(error) => return Ok(close(gate, Err(error), args)),
    };
    let (args, completed) = completed.map_or_else(|error| (args.clone(), Err(error)), |args| (args, Ok(())));
    let GateSession { record, policy, folder, .. } = &mut gate;
    let outcome = completed.and_then(|()| measure(&args, &runner, record, policy, Some(folder)));
    let why = outcome.as_ref().err().map(why);
    Ok(leave(&runner, close(gate, outcome, &args), why.as_deref()))
}

fn close(mut gate: GateSession, mut outcome: Result<()>, args: &RunArgs) -> Exit {
    // Until there is a plan, the results that `--failed` read stay in place, for the corrected command to find.
    if let Some(earlier) = args.choosing.failed.as_ref().filter(|_| !gate.record.runs().is_empty()) {
        outcome = outcome.and(gate.folder.set_aside(earlier));
    }
    gate.record.header.complete = outcome.is_ok() && !gate.record.header.failed_fast;
    // The signal that a launcher sends when a rank dies must not hide which it was.
    if outcome.as_ref().is_err_and(|error| error.is::<Lost>() || error.is::<Interrupted>()) {
        gate.signals = Signals::default();
    }
    let patience = Patience { wait: args.wait, signals: gate.signals.clone() };
    let history = args.judging.history.as_deref();
    gate.close(outcome, &args.judging, |record, policy, gate| {
        let standing = history.zip(policy.history.as_ref());
        standing.map(|(path, standing)| add_run(record, standing, gate, path, patience)).transpose()
    })
}

/// Without rank 0, rank 1 writes the red reports, so that no old green ones survive. It cannot if rank 0 only hangs,
/// and holds the folder with red ones of its own. A dying process closes its sockets a moment before its locks.
fn stand_in(args: &RunArgs, results: &Results) {
    for _ in 0..20 {
        match args.open_gate() {
            Ok(mut gate) => return drop(gate.folder.publish(results)),
            Err(_) => std::thread::sleep(Duration::from_millis(50)),
        }
    }
}

fn follow(args: &RunArgs, launch: Launch) -> Result<Exit> {
    let (signals, rank) = (Signals::catch()?, launch.rank);
    let (mut record, mut policy) = (args.begin_record(), Policy::default());
    let runner = join(args, launch, &signals);
    let outcome = runner
        .as_ref()
        .map_or(Ok(()), |runner| measure(&args.with_earlier_comparisons()?, runner, &mut record, &mut policy, None));
    let error = runner.as_ref().err().or(outcome.as_ref().err());
    if let Some(error) =
        error.filter(|error| rank == 1 && error.downcast_ref().is_some_and(|lost: &Lost| lost.includes_first))
    {
        record.header.stop(why(error));
        stand_in(args, &pipeline::conclude(&record, &policy));
    }
    let own = error.map_or(Exit::Error, |error| explain(error).1);
    Ok(match &runner {
        Ok(runner) => {
            let exit = leave(runner, own, error.map(why).as_deref());
            if signals.check().is_err() { Exit::Interrupted } else { exit }
        }
        Err(error) => report(error),
    })
}
