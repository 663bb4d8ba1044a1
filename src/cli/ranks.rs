//! `run` on several ranks. Rank 0 judges and reports; the others measure what it says, and exit as it does.

use std::time::Duration;

use anyhow::Result;

use super::exit::{Exit, explain, report, why};
use super::gate::GateSession;
use super::history::add_run;
use super::run::{RunArgs, measure};
use crate::judge::Policy;
use crate::pipeline;
use crate::report::results::Results;
use crate::runner::{self, Interrupted, Runner, Signals};
use crate::sys::ranks::{Launch, Lost, Ranks};

pub fn run(args: &RunArgs) -> Result<Exit> {
    match if args.alone { Ok(Launch::default()) } else { Launch::from_environment() } {
        Ok(launch) if launch.rank > 0 => follow(args, launch),
        launch => lead(args, launch.map_err(Into::into)),
    }
}

fn join(args: &RunArgs, launch: Launch, signals: &Signals) -> Result<Box<dyn Ranks>> {
    runner::join_as(launch, signals, args.hardware.timeout, Some(&args.judging.out))
}

fn runner<'a>(args: &RunArgs, ranks: &'a dyn Ranks, signals: &Signals) -> Runner<'a> {
    Runner { ranks, signals: signals.clone(), timeout: args.hardware.timeout, is_interactive: args.interactive }
}

fn leave(ranks: &dyn Ranks, exit: Exit, why: Option<&str>) -> Exit {
    Exit::of_code(ranks.leave(exit.code(), why))
}

fn lead(args: &RunArgs, launch: Result<Launch>) -> Result<Exit> {
    let mut gate = match args.open_gate() {
        Ok(gate) => gate,
        // A rank that could not tell its number may find the real rank 0 in the folder.
        Err(error) => return Err(launch.err().unwrap_or(error)),
    };
    let ranks = match launch.and_then(|launch| join(args, launch, &gate.signals)) {
        Ok(ranks) => ranks,
        Err(error) => return Ok(close(gate, Err(error), args)),
    };
    let runner = runner(args, &*ranks, &gate.signals);
    let outcome = measure(args, &runner, &mut gate.record, &mut gate.policy, Some(&mut gate.folder));
    let why = outcome.as_ref().err().map(why);
    Ok(leave(&*ranks, close(gate, outcome, args), why.as_deref()))
}

fn close(mut gate: GateSession, outcome: Result<()>, args: &RunArgs) -> Exit {
    gate.record.header.complete = outcome.is_ok() && !gate.record.header.failed_fast;
    // Until there is a plan, the results that `--failed` read must survive, or a typing error would lose them.
    if let Some(earlier) = args.choosing.failed.as_ref().filter(|_| !gate.record.runs().is_empty()) {
        gate.folder.release(earlier);
    }
    // The signal that a launcher sends when a rank dies must not hide which it was.
    if outcome.as_ref().is_err_and(|error| error.is::<Lost>() || error.is::<Interrupted>()) {
        gate.signals = Signals::default();
    }
    let patience = pipeline::history::patience(args.wait, &gate.signals);
    let history = args.judging.history.as_deref();
    gate.close(outcome, &args.judging, |record| history.map(|path| add_run(record, path, patience)).transpose())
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
    let ranks = join(args, launch, &signals);
    let outcome = match &ranks {
        Ok(ranks) => measure(args, &runner(args, &**ranks, &signals), &mut record, &mut policy, None),
        Err(_) => Ok(()),
    };
    let error = ranks.as_ref().err().or(outcome.as_ref().err());
    if let Some(error) =
        error.filter(|error| rank == 1 && error.downcast_ref().is_some_and(|lost: &Lost| lost.includes_first))
    {
        record.header.stop(why(error));
        stand_in(args, &pipeline::conclude(&record, &policy));
    }
    let own = error.map_or(Exit::Error, |error| explain(error).1);
    Ok(match &ranks {
        Ok(ranks) => {
            let exit = leave(&**ranks, own, error.map(why).as_deref());
            if signals.check().is_err() { Exit::Interrupted } else { exit }
        }
        Err(error) => report(error),
    })
}
