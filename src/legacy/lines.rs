//! A config file, `cmdline` and `dryrun`.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::console::Console;
use super::session::Session;
use super::{listing, view};
use crate::diagnostic::{Diagnostic, Source};
use crate::grammar::{self, Tail};
use crate::model::machine::Machine;
use crate::model::selection::{Dialect, Selection};
use crate::plan;
use crate::scenario::{Loaded, Syntax};

/// A leftover that describes no row. Scrapers skip a line for it.
const CSV_HEADING: &str = "Test#,Transfer#,NumBytes,Src,Exe,Dst,CUs,BW(GB/s),Time(ms),SrcAddr,DstAddr";

pub fn run(session: &mut Session<'_>, source: &Arc<Source>, selection: &Selection) -> Result<()> {
    let (text, dialect) = (source.clone(), selection.dialect);
    let load = move || Loaded::from_source(&text, "line", Syntax::Lines, dialect);
    let tests = load().scenarios.into_iter().flat_map(|scenario| scenario.tests);
    let starts: HashMap<String, usize> = tests.map(|test| (test.name, test.span.range.start)).collect();
    let runs = session.plan(load, selection)?.runs;
    let console = session.console;
    listing::list_settings(session, &selection.options);
    if console.style.is_csv {
        console.line(CSV_HEADING);
    }
    let mut reached = 0;
    let mut echo_until = |end: usize| {
        let passed = &source.text[std::mem::replace(&mut reached, end)..end];
        passed.split(['\n', '\r']).filter(|line| line.starts_with("##")).for_each(|line| console.prose(line));
    };
    let outcome = runs.iter().try_for_each(|run| {
        echo_until(starts[&run.test.name]);
        let measurement = session.measure(run)?;
        view::standard(session, &measurement);
        anyhow::Ok(())
    });
    if runs.is_empty() {
        session.warn(format!("{} contains no transfer, so nothing was measured", source.path));
    }
    session.finish(outcome).map(|()| echo_until(source.text.len()))
}

/// Lists what a line expands to, without asking whether the machine can run it.
pub fn dry_run(console: &Console, source: &Arc<Source>, machine: &Machine, dialect: Dialect) -> Result<(), Diagnostic> {
    let line =
        grammar::parse_line(&source.text, dialect).map_err(|error| error.diagnostic.at(&source.span(error.range)))?;
    let mut count = 0;
    console.title("Transfers to be executed (dry-run):");
    for entry in line.iter().flat_map(|line| &line.entries) {
        let routes =
            |triple| plan::routes(triple, machine).map_err(|error| error.at(&source.span(entry.range.clone())));
        let ways_back = match &entry.tail {
            Tail::Copy { .. } => vec![String::new()],
            Tail::Pong { laps, triple } => routes(triple)?.iter().map(|pong| format!("+{laps}({pong})")).collect(),
        };
        for (route, way_back) in itertools::iproduct!(routes(&entry.triple)?, &ways_back) {
            console.line(&format!("Transfer {count:5}: ({route}){way_back}"));
            count += 1;
        }
    }
    if count == 0 {
        console.line("<none>");
    }
    Ok(())
}
