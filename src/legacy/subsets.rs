//! `sweep` and `rsweep`: subsets of a pool of transfers, each made at once.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::planned::Planned;
use super::session::Session;
use super::view;
use crate::model::case::Run;
use crate::model::transfer::MOST_TRANSFERS;

/// How many transfers a subset may have.
fn sizes(planned: &Planned) -> Result<std::ops::RangeInclusive<usize>> {
    let (least, pool) = (planned.count("sweep_min"), planned.runs.len());
    let most = Some(planned.count("sweep_max")).filter(|most| *most > 0).unwrap_or(pool).min(pool).min(MOST_TRANSFERS);
    ensure!(
        least <= most,
        "SWEEP_MIN is {least}, but a test can have at most {most} transfers; lower SWEEP_MIN, or raise SWEEP_MAX \
         (there are {pool} transfers to choose from)"
    );
    Ok(least..=most)
}

/// The same seed draws the same subsets and sizes again.
fn rng(planned: &Planned) -> fastrand::Rng {
    fastrand::Rng::with_seed(planned.count("sweep_seed") as u64)
}

pub fn in_order(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let subsets = sizes(planned)?.flat_map(|size| (0..planned.runs.len()).combinations(size));
    sweep(session, planned, subsets, rng(planned))
}

pub fn at_random(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (sizes, mut rng) = (sizes(planned)?, rng(planned));
    let for_bytes = rng.fork();
    let subsets = std::iter::repeat_with(|| {
        let size = rng.usize(sizes.clone());
        rng.choose_multiple(0..planned.runs.len(), size).into_iter().sorted().collect()
    });
    sweep(session, planned, subsets, for_bytes)
}

fn sweep(
    session: &mut Session<'_>,
    planned: &Planned,
    subsets: impl Iterator<Item = Vec<usize>>,
    mut rng: fastrand::Rng,
) -> Result<()> {
    let path = planned.var("sweep_file").to_string();
    match session.log_to(&path) {
        Ok(()) => session.console.line(&format!("Sweep configuration saved to: {path}")),
        Err(error) => session.console.warn(&format!("{error}, so the tests are not logged")),
    }
    let (began, time_limit) = (Instant::now(), Duration::from_secs(planned.count("sweep_time_limit") as u64));
    for subset in subsets {
        let mut transfers: Vec<_> = subset.iter().map(|at| planned.runs[*at].transfers[0].clone()).collect();
        for transfer in transfers.iter_mut().filter(|_| planned.is_on("sweep_rand_bytes")) {
            transfer.bytes = 4 * rng.u64(1..=transfer.bytes / 4);
        }
        let run = Run { id: format!("sweep/{}", session.count + 1), transfers, ..planned.runs[0].clone() };
        let measurement =
            if planned.is_on("continue_on_error") { session.try_measure(&run)? } else { Some(session.measure(&run)?) };
        match measurement {
            Some(measurement) => view::standard(session, &measurement),
            None => session.print_problems(),
        }
        if session.count == planned.count("sweep_test_limit") {
            session.console.line("Sweep Test limit reached");
            return Ok(());
        }
        if !time_limit.is_zero() && began.elapsed() > time_limit {
            session.console.line("Sweep Time limit exceeded");
            return Ok(());
        }
    }
    session.console.line("Sweep complete");
    Ok(())
}
