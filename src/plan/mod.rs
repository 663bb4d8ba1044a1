//! Scenarios and a machine in, validated runs out. Pure.

mod bounds;
mod calls;
mod checks;
mod expand;
mod facts;
mod general_floor;
mod platform;
mod points;
mod rail_facts;
mod scope;
mod shape;
mod sizes;
mod transfers;
mod validate;

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use self::bounds::{Forecast, PlanSize};
use self::checks::Grouper;
pub use self::expand::routes;
pub use self::platform::shipped_for as shipped_platform;
use self::scope::{FileScope, VariableResolver};
use self::transfers::{Built, RunBuilder};
pub use self::validate::warnings;
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::figures::Header;
use crate::model::case::{Axes, Origin, Run, Unmet, id_with_axes};
use crate::model::check::Check;
use crate::model::groups::Grouping;
use crate::model::joined;
use crate::model::machine::Machine;
use crate::model::selection::{Coverage, Filter, Selection};
use crate::model::unmatched::{UnmatchedFilter, check_tags};
use crate::model::waiver::Waiver;
use crate::record::{Record, RecordedRun};
use crate::scenario::{Bindings, CaseFloor, Loaded, MOST_RUNS, Scenario, Suite, Test};

#[derive(Debug, Default)]
pub struct Plan {
    pub runs: Vec<Run>,
    /// Left out by a filter, but needed by a check, or as the siblings or counterparts of other runs.
    pub supporting: Vec<Run>,
    pub checks: Vec<Check>,
    pub waivers: Vec<Waiver>,
    pub coverage: Coverage,
    pub platforms: BTreeSet<String>,
    /// Whether the files hold any test, chosen or not.
    has_tests: bool,
}

impl Plan {
    /// With no attempts yet.
    pub fn into_record(self, header: Header) -> Record {
        let Self { runs, supporting, checks, waivers, coverage, platforms, .. } = self;
        let platform = (!platforms.is_empty()).then(|| joined(platforms, ", "));
        let runs = runs.into_iter().map(|run| RecordedRun::planned(run, false));
        let runs = runs.chain(supporting.into_iter().map(|run| RecordedRun::planned(run, true)));
        Record { header: Header { waivers, coverage, platform, ..header }, runs: runs.collect(), checks: checks.into() }
    }

    /// An error if there is nothing to measure, unless a false `require` is the news instead.
    pub fn check_not_empty(&self) -> Result<(), Diagnostic> {
        if self.runs.iter().any(|run| !matches!(run.unmet, Some(Unmet::When(_)))) {
            return Ok(());
        }
        let error = match self.runs.first().and_then(|run| run.unmet.as_ref()) {
            Some(Unmet::When(reason)) => {
                let remedy = "run tests that apply to this machine; `plan --machine` and `--simulate` take another";
                Diagnostic::new("nothing to measure: every test is skipped", remedy).note(reason)
            }
            _ if !self.has_tests => Diagnostic::new(
                "nothing to measure: the given files hold no test",
                "give `.toml` files with a `[[test]]`, or `.cfg` files with a line such as `1 4 (C0->C0->C0)`",
            ),
            _ => Diagnostic::new(
                "nothing to measure: no case is selected",
                "check the paths, filters and tags, and any `--exclude` or `--failed`; `plan` lists the ids",
            ),
        };
        Err(UnmatchedFilter::explain(&self.coverage.unmatched_filters, error))
    }
}

/// A test that is to be expanded, or why it is not.
struct Admitted<'a> {
    test: &'a Test,
    origin: Arc<Origin>,
    scope: Result<Bindings, Unmet>,
    floors: &'a [CaseFloor],
}

struct Planner<'a> {
    machine: &'a Machine,
    selection: &'a Selection,
    filter: Filter,
    size: PlanSize,
    ids: HashSet<String>,
    errors: Diagnostics,
    plan: Plan,
}

pub fn plan(loaded: Loaded, machine: &Machine, selection: &Selection) -> Result<Plan, Diagnostics> {
    let Loaded { scenarios, folders, waivers, errors, .. } = loaded;
    let files = scenarios.iter().map(|scenario| scenario.id.clone()).collect();
    let has_tests = scenarios.iter().any(|scenario| !scenario.tests.is_empty());
    let coverage = Coverage { folders, files, ..Coverage::default() };
    let plan = Plan { waivers, coverage, has_tests, ..Plan::default() };
    let mut planner = Planner { errors, plan, ..Planner::new(machine, selection, Filter::of(selection)) };
    let by_suite = || scenarios.chunk_by(|a, b| Rc::ptr_eq(&a.suite, &b.suite));
    if planner.errors.is_empty() {
        let suites: Vec<&Suite> = by_suite().map(|files| &*files[0].suite).collect();
        scope::check_settings(&scenarios, &suites, selection, &mut planner.errors);
        planner.errors.keep(platform::check_name(&suites, selection));
        let tags = scenarios.iter().flat_map(|file| file.tests.iter().flat_map(|test| &test.tags).chain(&file.tags));
        planner.errors.keep(check_tags(&selection.tags, tags));
    }
    let facts = facts::facts(machine);
    let mut admitted: Vec<Admitted<'_>> = by_suite().flat_map(|files| planner.admit_suite(files, &facts)).collect();
    if planner.fits_limits(&mut admitted) {
        for test in &admitted {
            if planner.can_go_on() {
                planner.add(test);
            }
        }
    }
    if !planner.filter.takes_everything() && planner.errors.is_empty() {
        let of_limits = planner.supporting_runs(&admitted);
        planner.plan.supporting.extend(of_limits);
        let idle = selection.idle_filters(planner.plan.runs.iter(), &planner.plan.checks);
        let idle = idle.filter(|glob| !selection.overrules(glob, planner.ids.iter()));
        let unmatched = idle.map(|glob| UnmatchedFilter::new(glob, planner.ids.iter().map(String::as_str))).collect();
        planner.plan.coverage.unmatched_filters = unmatched;
    }
    planner.errors.or(planner.plan)
}

/// What a scenario's templates see, after `--set`. Mistakes are left for `plan` to report.
pub fn variables(scenario: &Scenario, machine: &Machine, selection: &Selection) -> Bindings {
    let facts = facts::facts(machine);
    let resolver = VariableResolver { facts: &facts, platform: None, selection };
    let errors = &mut Diagnostics::default();
    let file = resolver.of_suite(&scenario.suite, errors).and_then(|shared| resolver.of_file(scenario, shared, errors));
    file.map_or(facts, |file| file.scope)
}

fn too_many_runs(test: &Test) -> Diagnostic {
    let message = format!("with this test the plan is over the limit of {MOST_RUNS} runs");
    Diagnostic::new(message, "shorten the sweeps, or run fewer files at once").at(&test.span)
}

impl<'a> Planner<'a> {
    fn new(machine: &'a Machine, selection: &'a Selection, filter: Filter) -> Self {
        let (size, ids, errors, plan) = Default::default();
        Self { machine, selection, filter, size, ids, errors, plan }
    }

    /// A mistake in a run that the filter leaves out is no error; that run is then no evidence.
    fn supporting_runs(&self, admitted: &[Admitted<'_>]) -> Vec<Run> {
        let grouping = Grouping::new(self.machine);
        let needed = grouping.needed_by(&self.plan.runs);
        let planned: HashSet<&String> = self.plan.runs.iter().chain(&self.plan.supporting).map(|run| &run.id).collect();
        let mut unfiltered = Planner::new(self.machine, self.selection, Filter::new([]));
        let files: HashSet<Option<&str>> = needed.iter().map(|group| group.file()).collect();
        let tests = admitted.iter().filter(|test| files.contains(&None) || files.contains(&Some(&test.origin.file)));
        let runs = tests.filter_map(|entry| unfiltered.expand(entry.test, &entry.origin, entry.scope.as_ref().ok()?));
        let runs = runs.flat_map(|(runs, _)| runs).map(|(run, _)| run);
        runs.filter(|run| !planned.contains(&run.id) && grouping.supports(run, &needed)).collect()
    }

    fn can_go_on(&self) -> bool {
        !self.errors.is_full() && self.size.check().is_ok()
    }

    /// `files` are one or more of a single suite.
    fn admit_suite<'s>(&mut self, files: &'s [Scenario], facts: &Bindings) -> Vec<Admitted<'s>> {
        let suite = &files[0].suite;
        let platform = platform::choose(suite, facts, self.selection, &mut self.errors);
        let resolver = VariableResolver { facts, platform, selection: self.selection };
        let Some(shared) = resolver.of_suite(suite, &mut self.errors) else { return Vec::new() };
        self.plan.coverage.lacks_platform |= platform.is_none() && !suite.platforms.is_empty();
        if let Some(platform) = platform {
            self.plan.platforms.insert(platform.name.clone());
            let unmet = platform::unmet(platform, &files[0], &shared.scope).map_err(|error| shared.root_cause(error));
            let unmet = self.errors.keep(unmet).flatten();
            self.plan.runs.extend(unmet.filter(|run| self.ids.insert(run.id.clone())));
        }
        let admitted = files.iter().filter_map(|scenario| {
            let file_scope = resolver.of_file(scenario, shared.clone(), &mut self.errors)?;
            Some(self.admit(scenario, &file_scope, platform.map_or(&[], |platform| &platform.floors)))
        });
        admitted.flatten().collect()
    }

    fn admit<'s>(
        &mut self,
        scenario: &'s Scenario,
        file_scope: &FileScope,
        floors: &'s [CaseFloor],
    ) -> Vec<Admitted<'s>> {
        let admitted = scenario.tests.iter().filter_map(|test| {
            let tags = scenario.tags.iter().chain(&test.tags).sorted().dedup().cloned().collect();
            let (path, file) = (scenario.path.clone(), scenario.id.clone());
            let origin = Arc::new(Origin { path, file, name: test.name.clone(), was: test.was.clone(), tags });
            if !scope::knows_all(&file_scope.scope, &test.mentions, &mut self.errors) {
                return None;
            }
            if !self.selection.takes_tags(&origin.tags)
                || (scenario.is_on_request && !self.selection.requests(&origin.file))
            {
                self.plan.coverage.untagged_tests.insert(origin.id());
                return None;
            }
            let unmet = self.errors.keep(file_scope.unmet(scenario, test))?;
            if test.has_only_conditions() && (unmet.is_none() || !file_scope.applies(scenario)) {
                return None;
            }
            Some(Admitted { test, origin, floors, scope: unmet.map_or(Ok(file_scope.scope.clone()), Err) })
        });
        admitted.collect()
    }

    /// Counts before anything is built, so that a plan which is too large is refused at once. Drops the tests that
    /// cannot be counted.
    fn fits_limits(&mut self, admitted: &mut Vec<Admitted<'_>>) -> bool {
        let mut forecasts = Vec::new();
        admitted.retain(|Admitted { test, scope, .. }| {
            let forecast = match scope {
                Ok(scope) => Forecast::of(test, scope),
                _ => Ok(Forecast { combinations: 1, least_transfers: 0 }),
            };
            self.errors.keep(forecast).map(|forecast| forecasts.push(forecast)).is_some()
        });
        self.fits_runs(admitted, &forecasts) && self.fits_transfers(admitted, &forecasts)
    }

    fn fits_transfers(&mut self, admitted: &[Admitted<'_>], forecasts: &[Forecast]) -> bool {
        let may_leave_some_out = self.selection.cpu_only || !self.filter.takes_everything();
        let mut size = PlanSize::default();
        may_leave_some_out
            || admitted.iter().zip(forecasts).all(|(Admitted { test, .. }, forecast)| {
                let outcome = size.add_transfers(forecast.least_transfers);
                self.errors.keep(outcome.map_err(|error| error.at(&test.span))).is_some()
            })
    }

    fn fits_runs(&mut self, admitted: &[Admitted<'_>], forecasts: &[Forecast]) -> bool {
        let combinations: usize = forecasts.iter().map(|forecast| forecast.combinations).sum();
        if combinations <= MOST_RUNS {
            self.ids.reserve(combinations);
            return true;
        }
        let mut total = 0;
        for (Admitted { test, scope, .. }, forecast) in admitted.iter().zip(forecasts) {
            total += match scope {
                Ok(scope) if test.sweep.filter.is_some() => points::count_kept(&test.sweep, scope, MOST_RUNS - total),
                _ => forecast.combinations,
            };
            if total > MOST_RUNS {
                self.errors.push(too_many_runs(test));
                return false;
            }
        }
        true
    }

    fn claim(&mut self, id: &str, span: &Span) -> bool {
        let is_new = self.ids.insert(id.to_owned());
        if !is_new {
            let remedy =
                "give tests, files and the values of an axis different names; a `suite.toml` puts folders into ids";
            self.errors.refuse(span, format!("two cases have the id `{id}`"), remedy);
        }
        is_new
    }

    fn add(&mut self, Admitted { test, origin, scope, floors }: &Admitted<'_>) {
        let scope = match scope {
            Ok(scope) => scope,
            Err(unmet) => {
                let run = Run::without_transfers(origin.id(), origin.clone(), Some(unmet.clone()));
                if self.filter.takes(&run) && self.claim(&run.id, &test.span) {
                    self.plan.runs.push(run);
                }
                return;
            }
        };
        let Some((mut runs, is_whole)) = self.expand(test, origin, scope) else { return };
        let mut checks = if is_whole { self.checks(test, &runs, origin) } else { Vec::new() };
        let evidence = self.filter.narrow(&mut runs, |(run, _)| run, &mut checks, |check| check);
        self.plan.supporting.extend(evidence.into_iter().map(|(run, _)| run));
        platform::apply_floors(floors, &origin.id(), runs.iter_mut().map(|(run, _)| run));
        let floors = runs.iter_mut().try_for_each(|(run, _)| general_floor::apply(run, scope, self.machine));
        self.errors.keep(floors.map_err(|error| error.at(&test.span)));
        self.plan.runs.extend(runs.into_iter().map(|(run, _)| run));
        self.plan.checks.extend(checks);
    }

    fn checks(&mut self, test: &Test, runs: &[(Run, Bindings)], origin: &Arc<Origin>) -> Vec<Check> {
        if test.checks.is_empty() {
            return Vec::new();
        }
        let (mut grouper, mut checks) = (Grouper::new(runs, origin, self.machine), Vec::new());
        for spec in &test.checks {
            if self.can_go_on() {
                self.errors.keep(grouper.prepare(spec, &mut self.size).map_err(|error| error.at(&spec.span)));
            }
        }
        for spec in &test.checks {
            if self.can_go_on() {
                let groups = grouper.groups(spec, &mut self.size).map_err(|error| error.at(&spec.span));
                let groups = self.errors.keep(groups).unwrap_or_default();
                checks.extend(groups.into_iter().filter(|check| self.claim(&check.id, &spec.span)));
            }
        }
        checks
    }

    /// The runs of a test, with their scopes if it has checks, and whether those are all its runs.
    fn expand(&mut self, test: &Test, origin: &Arc<Origin>, scope: &Bindings) -> Option<(Vec<(Run, Bindings)>, bool)> {
        let mut builder = RunBuilder::new(test, self.machine, self.selection);
        let (mut runs, mut points, mut is_whole) = (Vec::new(), 0, true);
        let (stem, nothing) = (origin.id(), Bindings::default());
        let outcome = points::for_each(&test.sweep, scope, &mut |point| {
            points += 1;
            let labels = test
                .sweep
                .axes
                .iter()
                .zip(point.axes())
                .map(|(axis, (name, value))| Ok((name.clone(), axis.label(value)?)));
            let axes = labels.collect::<Result<Axes, Diagnostic>>()?;
            for size in builder.swept_sizes(point)? {
                let axes: Axes =
                    axes.iter().cloned().chain(size.map(|size| ("bytes".into(), size.to_string()))).collect();
                let id = id_with_axes(stem.clone(), &axes);
                self.size.add_id(&id)?;
                if !self.claim(&id, &test.span) || (test.checks.is_empty() && !self.filter.matches(&id)) {
                    continue;
                }
                match builder.build(point, size) {
                    Ok(Built::LeftOut) => is_whole = false,
                    Ok(Built::Skipped(reason)) => {
                        let run = Run::without_transfers(id, origin.clone(), Some(Unmet::When(reason)));
                        runs.push((Run { axes, ..run }, nothing.clone()));
                        is_whole = false;
                    }
                    Ok(Built::Run(transfers, options)) => {
                        self.size.add_transfers(transfers.len())?;
                        let run = Run { id, test: origin.clone(), axes, options, unmet: None, transfers };
                        runs.push((run, if test.checks.is_empty() { nothing.clone() } else { point.clone() }));
                    }
                    Err(errors) => {
                        is_whole = false;
                        let in_case =
                            |error: Diagnostic| if axes.is_empty() { error } else { error.note(format!("in {id}")) };
                        errors.into_iter().for_each(|error| self.errors.push(in_case(error)));
                        // The other points would meet the same mistake, and some mistakes are slow to meet.
                        return Ok(false);
                    }
                }
            }
            if self.selection.size == Some(0) && self.ids.len() > MOST_RUNS {
                return Err(too_many_runs(test));
            }
            Ok(!self.errors.is_full())
        });
        self.errors.keep(outcome.map_err(|error| error.at(&test.span)))?;
        // Without GPUs, a sweep over them is empty.
        if points == 0 && !self.selection.cpu_only {
            let remedy = "its sweep is empty, or `where` keeps nothing; add a `when`, such as `when = \"gpus >= 2\"`";
            self.errors.refuse(&test.span, "this test applies to the machine, but yields no run", remedy);
        }
        Some((runs, is_whole && points > 0))
    }
}
