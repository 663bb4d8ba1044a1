//! The limits that keep the time and the memory of planning in bounds.

use super::points;
use crate::diagnostic::Diagnostic;
use crate::scenario::{Bindings, Test, Transfers};

const MOST_COMBINATIONS_WITH_EACH: usize = 20_000_000;
/// So many take about 1 GiB. Members of checks have the same limit.
const MOST_PLANNED_TRANSFERS: usize = 5_000_000;
/// Of a check's `where` with a transfer, or with a class of transfers that it cannot tell apart.
const MOST_COMPARISONS: usize = 20_000_000;
const MOST_ID_MIB: usize = 256;

/// What can be told of a test before any of its runs is built.
pub struct Forecast {
    /// Those of its sweep, before `where`.
    pub combinations: usize,
    pub least_transfers: usize,
}

impl Forecast {
    /// An error if the test by itself has too many combinations.
    pub fn of(test: &Test, scope: &Bindings) -> Result<Self, Diagnostic> {
        let combinations = points::count(&test.sweep, scope)?;
        let (tables, mut least_transfers) = match &test.transfers {
            Transfers::Compact(_) => (&[][..], combinations),
            Transfers::Structured(tables) => (&tables[..], 0),
        };
        let mut room = MOST_COMBINATIONS_WITH_EACH;
        for each in tables.iter().map(|table| &table.each) {
            let together = match each.axes.first() {
                None => combinations,
                // Without a sweep, `each` has only its own limit, which is checked when its run is built.
                Some(_) if test.sweep.axes.is_empty() => 0,
                Some(first) => {
                    let count = points::count_together(&test.sweep, each, scope, room);
                    room = room.checked_sub(count.work).ok_or_else(|| too_many_together().at(&first.span))?;
                    count.combinations
                }
            };
            if each.filter.is_none() {
                least_transfers += together;
            }
        }
        Ok(Self { combinations, least_transfers: if test.sweep.filter.is_some() { 0 } else { least_transfers } })
    }
}

fn too_many_together() -> Diagnostic {
    Diagnostic::new(
        format!(
            "`sweep` and `each` together are over the limit of {MOST_COMBINATIONS_WITH_EACH} combinations before `where`"
        ),
        "shorten an axis, or let it depend on an earlier one",
    )
}

/// What a plan holds so far. Each addition fails if it takes the plan over a limit.
#[derive(Default)]
pub struct PlanSize {
    transfers: usize,
    members: usize,
    comparisons: usize,
    id_bytes: usize,
}

impl PlanSize {
    pub fn add_transfers(&mut self, count: usize) -> Result<(), Diagnostic> {
        self.transfers += count;
        self.check()
    }

    pub fn add_id(&mut self, id: &str) -> Result<(), Diagnostic> {
        self.id_bytes += id.len();
        self.check()
    }

    pub fn add_members(&mut self, count: usize) -> Result<(), Diagnostic> {
        self.members += count;
        self.check()
    }

    pub fn add_comparisons(&mut self, count: usize) -> Result<(), Diagnostic> {
        self.comparisons += count;
        self.check()
    }

    pub fn check(&self) -> Result<(), Diagnostic> {
        let (limit, remedy) = if self.transfers > MOST_PLANNED_TRANSFERS {
            (format!("{MOST_PLANNED_TRANSFERS} transfers"), "shorten the sweeps, or run fewer files at once")
        } else if self.members > MOST_PLANNED_TRANSFERS {
            (format!("{MOST_PLANNED_TRANSFERS} members of checks"), "use fewer checks, or narrow them with `where`")
        } else if self.comparisons > MOST_COMPARISONS {
            (format!("{MOST_COMPARISONS} uses of a check's `where`"), "fold like checks into one with `by`")
        } else if self.id_bytes > MOST_ID_MIB << 20 {
            (format!("{MOST_ID_MIB} MiB of ids"), "shorten the names of tests and the values of axes")
        } else {
            return Ok(());
        };
        Err(Diagnostic::new(format!("with this the plan is over the limit of {limit}"), remedy))
    }
}
