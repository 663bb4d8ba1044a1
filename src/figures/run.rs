//! The part of the table that belongs to one run: for each transfer, its figures or a flaw.

use std::sync::Arc;

use itertools::Itertools;

use crate::model::attempt::{Fault, IMPORTED_METHOD, Purpose};
use crate::model::case::{Run, Unmet};
use crate::model::identity::{Difference, pairing};
use crate::model::machine::Software;
use crate::model::timeline::RunTimeline;
use crate::stats;

/// One transfer in one attempt, in GB/s or microseconds. A baseline and a history keep only `median` and `fast`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Figure {
    /// Its place among the attempts of its run.
    pub attempt: usize,
    pub purpose: Purpose,
    /// Half of a further pair. Its few samples say much beside the other half, and little alone.
    pub is_brief: bool,
    /// By the statistic that its limits name.
    pub value: f64,
    pub duration_ms: f64,
    /// Of all the run's transfers together.
    pub wall_ms: f64,
    pub median: f64,
    /// The figure that a tenth of the samples beat. Other work on the host disturbs it least.
    pub fast: f64,
    /// The error of the median as a share of it, as far as the attempt's own samples tell.
    pub error: f64,
}

/// Why a transfer has no figures, or a whole run.
#[derive(Debug, Clone, PartialEq)]
pub enum Flaw {
    Unmet(Unmet),
    Fault(Fault),
    NotMeasured,
    /// `--fail-fast` stopped before it.
    NotReached,
    Impossible {
        transfer: usize,
        figure: f64,
        why: Impossibility,
    },
    ImpossibleWallSpan(f64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Impossibility {
    FailedTimer,
    /// In GB/s.
    OverCeiling(f64),
    OutlastsWallClock {
        sample_ms: f64,
        wall_ms: f64,
    },
}

/// When a run was measured, with what, and why it was stored.
#[derive(Debug, Clone, Default)]
pub struct Provenance {
    pub method: u32,
    /// `YYYY-MM-DD`
    pub date: String,
    pub reason: String,
    pub software: Software,
}

#[derive(Debug, Clone, Default)]
pub struct RunFigures {
    pub run: Arc<Run>,
    pub provenance: Arc<Provenance>,
    /// Otherwise it gets no verdict, and is only evidence for the limits of others.
    pub is_case: bool,
    /// For each transfer, a figure of each attempt. A transfer that a flaw spoils has none.
    pub columns: Vec<Vec<Figure>>,
    /// The gravest first.
    pub flaws: Vec<Flaw>,
    /// A burn-in keeps few attempts in the columns, and counts all of them here.
    pub timeline: Option<Arc<RunTimeline>>,
    /// The first impossible figure that a burn-in set aside.
    pub glitch: Option<Flaw>,
    /// How long its attempts took together.
    pub seconds: f64,
    /// How much of their time its transfers shared in the median attempt.
    pub overlap: Option<f64>,
    /// The other side of a paired run.
    pub reference: Option<Box<Self>>,
}

impl Figure {
    pub fn stored(median: f64, fast: f64) -> Self {
        Self { value: median, median, fast, ..Self::default() }
    }

    pub fn has_vote(&self) -> bool {
        self.purpose != Purpose::Retry && !self.is_brief
    }
}

impl Flaw {
    /// The transfer that it names among so many. Without one, it spoils them all.
    pub fn culprit(&self, transfers: usize) -> Option<usize> {
        match self {
            Self::Fault(fault) => fault.transfer.filter(|position| *position < transfers),
            Self::Impossible { transfer, .. } => Some(*transfer),
            _ => None,
        }
    }
}

impl RunFigures {
    /// Of a baseline or a history.
    pub fn stored(run: Run, provenance: Arc<Provenance>, columns: Vec<Vec<Figure>>) -> Self {
        Self { run: run.into(), provenance, is_case: true, columns, ..Self::default() }
    }

    pub fn is_corrupt(&self) -> bool {
        self.flaws.iter().any(|flaw| matches!(flaw, Flaw::Fault(fault) if fault.kind.is_failure()))
    }

    /// Of the transfer that has the fewest.
    pub fn attempts(&self) -> usize {
        self.columns.iter().map(Vec::len).min().unwrap_or(0)
    }

    /// A transfer's figure over all rounds, of which each counts once.
    pub fn typical(&self, position: usize) -> Option<f64> {
        let rounds = self.columns.get(position)?.iter().filter(|figure| figure.has_vote());
        Some(stats::median(&rounds.map(|figure| figure.value).collect_vec())).filter(|median| !median.is_nan())
    }

    /// A transfer's fast figures and its medians, as logarithms that grow with speed whatever the unit.
    pub fn scores(&self, position: usize) -> [Vec<f64>; 2] {
        let score = |figure| self.run.transfers[position].unit().speed(figure).ln();
        let scores = self.columns[position].iter().map(|figure| (score(figure.fast), score(figure.median)));
        <(Vec<_>, Vec<_>)>::from_iter(scores).into()
    }

    /// A transfer's mean score at the fast end.
    pub fn level(&self, position: usize) -> f64 {
        stats::mean(&self.scores(position)[0])
    }

    /// For each transfer of `other`, the position of the same one here, or else why the two cannot be compared.
    pub fn pairing_with(&self, other: &Self) -> Result<Vec<usize>, Vec<Difference>> {
        let name =
            |method: u32| if method == IMPORTED_METHOD { "that of a log".to_owned() } else { method.to_string() };
        let methods = Some([self, other].map(|side| side.provenance.method)).filter(|[was, is]| was != is);
        let method = methods.and_then(|[was, is]| Difference::of("the timing method", name(was), name(is)));
        method.map_or_else(|| pairing(&self.run, &other.run), |difference| Err(vec![difference]))
    }

    /// The same figures with their transfers in the order of `other`.
    pub fn in_order_of(&self, other: &Self) -> Result<Self, Vec<Difference>> {
        let order = self.pairing_with(other)?;
        let (transfers, columns) =
            order.iter().map(|at| (self.run.transfers[*at].clone(), self.columns[*at].clone())).unzip();
        let (id, test, options) = (self.run.id.clone(), self.run.test.clone(), self.run.options.clone());
        Ok(Self::stored(Run { id, test, options, transfers, ..Run::default() }, self.provenance.clone(), columns))
    }

    pub fn renamed(self, id: &str) -> Self {
        Self { run: Run { id: id.to_owned(), ..Arc::unwrap_or_clone(self.run) }.into(), ..self }
    }
}
