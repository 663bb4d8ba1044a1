//! One point of a test's sweep becomes the transfers and options of one run.

use std::rc::Rc;
use std::sync::Arc;

use super::calls::{self, CallDraft};
use super::points;
use super::sizes::{DEFAULT_HBM_SIZE, DEFAULT_SIZE};
use super::{expand, shape, sizes, validate};
use crate::diagnostic::{Diagnostic, Span};
use crate::grammar::{ConfigLine, ExecutorPattern, MemoryPattern, Tail, Triple};
use crate::model::limits::{Limits, Statistic};
use crate::model::location::{DeviceKind, Location, MemoryKind};
use crate::model::machine::{Feature, Machine};
use crate::model::options::{NUM_BUFFERS, Options};
use crate::model::selection::{Dialect, Selection};
use crate::model::transfer::{MOST_TRANSFERS, Probe, Route, Transfer, too_many};
use crate::model::units::{Size, Unit};
use crate::scenario::{Bindings, Field, Structured, Test, Transfers};

pub enum Built {
    Run(Vec<Transfer>, Arc<Options>),
    /// With the reason.
    Skipped(String),
    /// By `--cpu-only`.
    LeftOut,
}

pub struct RunBuilder<'a> {
    test: &'a Test,
    machine: &'a Machine,
    selection: &'a Selection,
    /// Those of the run before, shared for as long as they stay the same.
    options: Option<Arc<Options>>,
    limits: Arc<Limits>,
}

/// A run's transfers so far, each with the place that asked for it.
#[derive(Default)]
struct Draft {
    options: Arc<Options>,
    /// Of the transfers that name none.
    size: Option<u64>,
    transfers: Vec<Transfer>,
    spans: Vec<Span>,
    needs_gpu: bool,
}

impl Draft {
    fn push(&mut self, transfer: Transfer, span: &Span) -> Result<(), Diagnostic> {
        if self.transfers.len() == MOST_TRANSFERS {
            return Err(too_many().at(span));
        }
        self.transfers.push(transfer);
        self.spans.push(span.clone());
        Ok(())
    }
}

fn copy(route: Route, subexecs: u32, bytes: u64, expect: &Arc<Limits>) -> Transfer {
    let (tail, expect) = (expect.statistic == Statistic::P99, expect.clone());
    Transfer {
        route,
        subexecs,
        bytes,
        default_shape: false,
        laps: 0,
        pong: None,
        probe: None,
        call: None,
        tail,
        expect,
    }
}

fn mentions_gpu(triple: &Triple) -> bool {
    let on_gpu = |pattern: &MemoryPattern| pattern.kind.indexed_by() == DeviceKind::Gpu;
    triple.srcs.iter().chain(&triple.dsts).any(on_gpu)
        || matches!(triple.exe, ExecutorPattern::Named { kind, .. } if kind.indexed_by() == DeviceKind::Gpu)
}

impl<'a> RunBuilder<'a> {
    pub fn new(test: &'a Test, machine: &'a Machine, selection: &'a Selection) -> Self {
        Self { test, machine, selection, options: None, limits: Arc::default() }
    }

    /// Under `--size 0`, each size of the sweep, if some transfer names none. Otherwise a single `None`.
    pub fn swept_sizes(&mut self, scope: &Bindings) -> Result<Vec<Option<Size>>, Diagnostic> {
        if self.selection.size == Some(0) {
            let draft = self.draft(scope, Some(0))?;
            if draft
                .transfers
                .iter()
                .any(|transfer| transfer.bytes == 0 && (transfer.unit() == Unit::GbPerS || transfer.call.is_some()))
            {
                return Ok(sizes::sweep(&draft.options).into_iter().map(|bytes| Some(Size(bytes))).collect());
            }
        }
        Ok(vec![None])
    }

    pub fn build(&mut self, scope: &Bindings, swept: Option<Size>) -> Result<Built, Vec<Diagnostic>> {
        let mut draft =
            self.draft(scope, swept.map(|size| size.0).or(self.selection.size)).map_err(|error| vec![error])?;
        if self.selection.cpu_only && (draft.needs_gpu || draft.transfers.is_empty()) {
            return Ok(Built::LeftOut);
        }
        let flaws = validate::run(&draft.transfers, &draft.options, self.machine);
        if !flaws.is_empty() {
            return Err(flaws.into_iter().map(|(at, flaw)| flaw.at(&draft.spans[at])).collect());
        }
        self.test.expect.check_kinds(scope, &draft.transfers).map_err(|error| vec![error])?;
        if let Some(reason) = calls::lacking(&draft.transfers, self.machine) {
            return Ok(Built::Skipped(reason));
        }
        shape::settle(&mut draft.transfers, &draft.options, self.machine);
        draft.transfers.shrink_to_fit();
        Ok(Built::Run(draft.transfers, draft.options))
    }

    fn draft(&mut self, scope: &Bindings, default_size: Option<u64>) -> Result<Draft, Diagnostic> {
        let options = self.options(scope)?;
        let limits = self.test.expect.over(&Limits::default(), scope)?;
        if limits != *self.limits {
            self.limits = Arc::new(limits);
        }
        let size = Field::optional(self.test.size.as_deref(), scope)?.map(|size| size.0).or(default_size);
        let mut draft = Draft { options, size, ..Draft::default() };
        match &self.test.transfers {
            Transfers::Compact(line) => self.add_line(line, scope, &mut draft)?,
            Transfers::Structured(tables) => {
                for table in tables {
                    points::count(&table.each, scope)?;
                    let mut add = |point: &Bindings| self.add_structured(table, point, &mut draft).map(|()| true);
                    points::for_each(&table.each, scope, &mut add)?;
                }
            }
        }
        if draft.transfers.is_empty() && !self.selection.cpu_only {
            let remedy = "its `each` is empty, or `where` keeps nothing; add a `when`, such as `when = \"gpus >= 2\"`";
            return Err(
                Diagnostic::new("this test applies to the machine, but has no transfer", remedy).at(&self.test.span)
            );
        }
        Ok(draft)
    }

    fn options(&mut self, scope: &Bindings) -> Result<Arc<Options>, Diagnostic> {
        if let Some(options) =
            self.options.as_ref().filter(|_| self.test.options.iter().all(|(_, field)| field.is_fixed()))
        {
            return Ok(options.clone());
        }
        let mut options = Options::default();
        for (spec, field) in &self.test.options {
            options.set(spec, field.get(scope)?);
        }
        options.overlay(&self.selection.options);
        let shared = self.options.take().filter(|before| **before == options).unwrap_or_else(|| Arc::new(options));
        Ok(self.options.insert(shared).clone())
    }

    fn routes(&self, triple: &Triple, span: &Span, draft: &mut Draft) -> Result<Vec<Route>, Diagnostic> {
        draft.needs_gpu |= mentions_gpu(triple);
        if self.selection.cpu_only && draft.needs_gpu {
            return Ok(Vec::new());
        }
        let mut routes = expand::routes(triple, self.machine).map_err(|error| error.at(span))?;
        // In 1.60, `C` was non-coherent only where the runtime offers that choice.
        let mut gpus = self.machine.hosts.iter().flat_map(|host| &host.gpus);
        if self.selection.dialect == Dialect::Old && gpus.any(|gpu| gpu.lacks.contains(&Feature::HostCoherenceChoice)) {
            let locations = routes.iter_mut().flat_map(|route| route.srcs.iter_mut().chain(&mut route.dsts));
            locations
                .filter(|location| location.kind == MemoryKind::NonCoherent)
                .for_each(|location| location.kind = MemoryKind::Pinned);
        }
        Ok(routes)
    }

    fn add_line(&self, field: &Field<Rc<ConfigLine>>, scope: &Bindings, draft: &mut Draft) -> Result<(), Diagnostic> {
        for entry in &field.get(scope)?.entries {
            let span = field.part(entry.range.clone());
            let routes = self.routes(&entry.triple, &span, draft)?;
            match entry.tail {
                Tail::Copy { subexecs, bytes } => {
                    let bytes = if bytes == 0 { draft.size.unwrap_or(DEFAULT_SIZE) } else { bytes };
                    for route in routes {
                        draft.push(copy(route, subexecs, bytes, &self.limits), &span)?;
                    }
                }
                Tail::Pong { laps, ref triple } => {
                    let pongs = self.routes(triple, &span, draft)?;
                    for (ping, pong) in routes.iter().flat_map(|ping| pongs.iter().map(move |pong| (ping, pong))) {
                        let pong = Some(Box::new(pong.clone()));
                        draft.push(Transfer { laps, pong, ..copy(ping.clone(), 1, 0, &self.limits) }, &span)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn add_structured(&self, table: &Structured, scope: &Bindings, draft: &mut Draft) -> Result<(), Diagnostic> {
        let side = |field| Field::optional(field, scope).map(Option::unwrap_or_default);
        let call = table.call.as_ref().map(|spec| CallDraft::new(spec, scope)).transpose()?;
        let srcs = side(table.src.as_ref())?;
        let dsts = call.as_ref().map_or_else(|| side(table.dst.as_ref()), |call| Ok(call.destinations()))?;
        let triple = Triple { srcs, exe: table.exe.get(scope)?, dsts };
        let subexecs = Field::optional(table.subexecs.as_ref(), scope)?;
        let probe = Field::optional(table.probe.as_ref(), scope)?;
        let size = Field::optional(table.size.as_ref(), scope)?.map(|size| size.0).or(draft.size);
        let bytes = match probe {
            None => size.unwrap_or(DEFAULT_SIZE),
            Some(Probe::Hbm) => size.unwrap_or(DEFAULT_HBM_SIZE),
            Some(Probe::Empty | Probe::Wallclock) => 0,
        };
        let limits = if table.expect.is_empty() {
            self.limits.clone()
        } else {
            let stated = table.expect.over(&self.limits, scope)?;
            let previous = draft.transfers.last().map(|transfer| &transfer.expect);
            previous.filter(|previous| ***previous == stated).cloned().unwrap_or_else(|| Arc::new(stated))
        };
        for mut route in self.routes(&triple, &table.span, draft)? {
            if probe == Some(Probe::Hbm) && route.srcs.len() <= 1 {
                let local = Location { rank: route.exe.rank, kind: MemoryKind::Device, index: route.exe.index };
                route.srcs = vec![route.srcs.first().copied().unwrap_or(local); draft.options.count(NUM_BUFFERS)];
            }
            let transfer = Transfer {
                default_shape: subexecs.is_none(),
                probe,
                ..copy(route, subexecs.unwrap_or(1), bytes, &limits)
            };
            let transfer = if let Some(call) = &call { call.complete(transfer) } else { transfer };
            table.expect.check_kinds(scope, std::slice::from_ref(&transfer))?;
            draft.push(transfer, &table.span)?;
        }
        Ok(())
    }
}
