//! The combinations of a sweep's axes.

use std::rc::Rc;

use minijinja::Value;

use crate::diagnostic::Diagnostic;
use crate::scenario::{Axis, Bindings, MOST_COMBINATIONS, Sweep};

/// Called with each combination; returns whether to go on.
type Visit<'a> = &'a mut dyn FnMut(&Bindings) -> Result<bool, Diagnostic>;

struct Walk<'a> {
    axes: Vec<&'a Axis>,
    /// The values of axes that depend on no earlier one.
    known: Vec<Option<Rc<[Value]>>>,
    /// Values gone through, which bounds the work even where the last axis turns out empty.
    steps: usize,
    most_steps: usize,
}

/// Of combinations before `where`. Past the limit that it was made for, it is only known to be past it.
#[derive(Default)]
pub struct Count {
    pub combinations: usize,
    /// More than the combinations where an axis is empty, since those before it are still gone through.
    pub work: usize,
}

impl<'a> Walk<'a> {
    fn new(axes: impl IntoIterator<Item = &'a Axis>) -> Self {
        let axes: Vec<&Axis> = axes.into_iter().collect();
        Self { known: vec![None; axes.len()], axes, steps: 0, most_steps: 0 }
    }

    fn count_all(mut self, scope: &Bindings, limit: usize) -> Result<Count, Diagnostic> {
        self.most_steps = limit;
        let combinations = self.count(0, scope, limit)?;
        Ok(Count { combinations, work: combinations.max(self.steps) })
    }

    fn values(&mut self, depth: usize, scope: &Bindings) -> Result<Rc<[Value]>, Diagnostic> {
        if let Some(values) = &self.known[depth] {
            return Ok(values.clone());
        }
        let axis = self.axes[depth];
        let values: Rc<[Value]> = axis.values(scope)?.into();
        if !self.axes[..depth].iter().any(|earlier| earlier.is_among(&axis.uses)) {
            self.known[depth] = Some(values.clone());
        }
        Ok(values)
    }

    /// The combinations from `depth` on, or any number above `room` once it is clear that they exceed it.
    fn count(&mut self, depth: usize, scope: &Bindings, room: usize) -> Result<usize, Diagnostic> {
        let Some(&axis) = self.axes.get(depth) else { return Ok(1) };
        let count = self.known[depth].as_ref().map_or_else(|| axis.count(scope), |values| Ok(values.len()))?;
        if count == 0 || count > room {
            self.steps += 1;
            return Ok(count);
        }
        if !self.axes[depth + 1..].iter().any(|later| axis.is_among(&later.uses)) {
            let steps_before = self.steps;
            let each = self.count(depth + 1, scope, room / count)?;
            self.steps = steps_before.saturating_add((self.steps - steps_before).saturating_mul(count));
            return Ok(each.saturating_mul(count));
        }
        let mut total = 0usize;
        for value in self.values(depth, scope)?.iter() {
            total =
                total.saturating_add(self.count(depth + 1, &scope.with(&axis.name, value.clone()), room - total)?);
            if total > room || self.steps > self.most_steps {
                break;
            }
        }
        Ok(total)
    }

    fn visit(&mut self, depth: usize, scope: &Bindings, visit: Visit<'_>) -> Result<bool, Diagnostic> {
        let Some(&axis) = self.axes.get(depth) else { return visit(scope) };
        for value in self.values(depth, scope)?.iter() {
            if !self.visit(depth + 1, &scope.with(&axis.name, value.clone()), visit)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The number of combinations before `where`, or an error if that is over the limit.
pub fn count(sweep: &Sweep, scope: &Bindings) -> Result<usize, Diagnostic> {
    let count = Walk::new(&sweep.axes).count_all(scope, MOST_COMBINATIONS)?;
    match sweep.axes.first() {
        Some(first) if count.work > MOST_COMBINATIONS => {
            let message = format!("these axes are over the limit of {MOST_COMBINATIONS} combinations before `where`");
            Err(Diagnostic::new(message, "shorten an axis, or let it depend on an earlier one").at(&first.span))
        }
        _ => Ok(count.combinations),
    }
}

/// Counts the combinations of a test's `sweep` with the `each` of one of its transfers, up to `limit`.
pub fn count_together(sweep: &Sweep, each: &Sweep, scope: &Bindings, limit: usize) -> Count {
    if let Ok(count) = Walk::new(sweep.axes.iter().chain(&each.axes)).count_all(scope, limit) {
        return count;
    }
    // `each` may have no values at the points that `where` drops. An error at another is reported with its run.
    let mut total = Count::default();
    let _ = for_each(sweep, scope, &mut |point| {
        let count = Walk::new(&each.axes).count_all(point, limit - total.work)?;
        total.combinations = total.combinations.saturating_add(count.combinations);
        total.work = total.work.saturating_add(count.work);
        Ok(total.work <= limit)
    });
    total
}

/// The number of combinations that `where` keeps, counted no further than one past `room`.
pub fn count_kept(sweep: &Sweep, scope: &Bindings, room: usize) -> usize {
    let mut kept = 0;
    // An error will be met again, and reported, when the runs are built.
    let _ = for_each(sweep, scope, &mut |_| {
        kept += 1;
        Ok(kept <= room)
    });
    kept
}

/// Visits the combinations that `where` keeps, the last axis moving fastest.
pub fn for_each(sweep: &Sweep, scope: &Bindings, visit: Visit<'_>) -> Result<(), Diagnostic> {
    let mut visit_kept = |point: &Bindings| match &sweep.filter {
        Some(filter) if !filter.holds(point)? => Ok(true),
        _ => visit(point),
    };
    Walk::new(&sweep.axes).visit(0, scope, &mut visit_kept).map(drop)
}
