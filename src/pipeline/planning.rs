//! Reads and plans users' files on a thread that is watched from outside, since a template can do anything.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::{Result, bail};

use crate::diagnostic::{Diagnostic, Source};
use crate::model::machine::Machine;
use crate::model::selection::Selection;
use crate::model::signals::Signals;
use crate::plan::{self, Plan};
use crate::scenario::{self, Loaded};
use crate::sys::allowance::limit_this_thread;

const MOST_GIB: isize = 2;
const TEMPLATE_SECONDS: u32 = 5;
const PLAN_SECONDS: u32 = 120;
/// Time is counted in looks, so that a process which was suspended is not blamed for it.
const LOOKS_PER_SECOND: u32 = 50;
/// minijinja prints and frees nested lists by recursion.
const STACK_BYTES: usize = 64 << 20;

pub fn plan_files(paths: &[PathBuf], machine: &Machine, selection: &Selection, signals: &Signals) -> Result<Plan> {
    let (paths, dialect) = (paths.to_vec(), selection.dialect);
    plan_watched(move || Ok(scenario::load(&paths, dialect)), machine, selection, signals)
}

pub fn plan_watched(
    load: impl FnOnce() -> Result<Loaded> + Send + 'static,
    machine: &Machine,
    selection: &Selection,
    signals: &Signals,
) -> Result<Plan> {
    let (machine, selection) = (machine.clone(), selection.clone());
    let (is_halted, (sender, receiver)) = (&*Box::leak(Box::new(AtomicBool::new(false))), channel());
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        limit_this_thread(MOST_GIB << 30, is_halted);
        sender.send(load().and_then(|loaded| Ok(plan::plan(loaded, &machine, &selection)?))).ok()
    })?;
    let (mut looks, mut latest) = (0, (0, 0));
    let (limit, span) = loop {
        match receiver.recv_timeout(Duration::from_secs(1) / LOOKS_PER_SECOND) {
            Ok(plan) => return plan,
            Err(RecvTimeoutError::Disconnected) => bail!("the planner crashed"),
            Err(RecvTimeoutError::Timeout) => looks += 1,
        }
        let (begun, span) = scenario::template_at_work();
        if begun != latest.0 || span.is_none() {
            latest = (begun, looks);
        }
        if is_halted.load(Relaxed) {
            break (format!("{MOST_GIB} GiB of memory, or all that the process may have"), span);
        } else if looks - latest.1 > TEMPLATE_SECONDS * LOOKS_PER_SECOND {
            break (format!("{TEMPLATE_SECONDS} seconds for a template"), span);
        } else if looks > PLAN_SECONDS * LOOKS_PER_SECOND || signals.check().is_err() {
            break (format!("{PLAN_SECONDS} seconds"), span);
        }
    };
    is_halted.store(true, Relaxed);
    signals.check()?;
    let error = Diagnostic::new(format!("planning is over the limit of {limit}"), "shorten the lists and the sweeps");
    // A copy, because the halted thread may hold the lock of its source.
    let span = span.map(|span| Source::new(&span.source.path, &span.source.text).span(span.range));
    bail!(span.iter().fold(error, Diagnostic::at))
}
