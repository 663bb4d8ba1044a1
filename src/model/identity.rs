//! The one definition of "the same transfer" and of "the same case", whose figures compare from day to day and from host to host.

use derive_more::Display;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::case::Run;
use super::firmware::is_below_the_system;
use super::location::Location;
use super::machine::{Machine, Software};
use super::options::{self, Options};
use super::transfer::{Probe, Route, Transfer};
use super::units::Size;

const MOST_DIFFERENCES: usize = 5;

/// All that a figure depends on, beside the hardware and the software. Limits are no part of it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Identity<'a> {
    routes: (&'a Route, Option<&'a Route>),
    laps: u32,
    probe: Option<Probe>,
    call: Option<&'a Call>,
    tail: bool,
    bytes: u64,
    subexecs: u32,
    default_shape: bool,
    options: String,
}

impl<'a> Identity<'a> {
    pub fn of(transfer: &'a Transfer, options: &Options) -> Self {
        let &Transfer { ref route, subexecs, bytes, default_shape, laps, ref pong, probe, ref call, tail, expect: _ } =
            transfer;
        let options = options.bearing_on(transfer).to_string();
        Self {
            routes: (route, pong.as_deref()),
            laps,
            probe,
            call: call.as_deref(),
            tail,
            bytes,
            subexecs,
            default_shape,
            options,
        }
    }
}

/// The identity without its devices. It is equal for transfers that should be equally fast on healthy hardware.
pub fn likeness(transfer: &Transfer, options: &Options, machine: &Machine) -> String {
    let Identity { probe, call, tail, bytes, subexecs, options, .. } = Identity::of(transfer, options);
    let letters = |side: &[Location]| side.iter().map(|location| location.kind.letter()).collect::<String>();
    let kinds =
        |route: &Route| format!("{}>{}>{}", letters(&route.srcs), route.exe.kind.letter(), letters(&route.dsts));
    let (class, routes) = (machine.class(transfer), transfer.routes().map(kinds).join(" "));
    let steps = |call: &Call| call.steps.iter().map(|step| (step.call, step.dst.map(|to| to.kind))).collect_vec();
    let call = call.map_or(String::new(), |call| format!("{:?} {call}", steps(call)));
    format!("{class} {routes} {bytes} {subexecs} {probe:?} {options}{call}{}", if tail { " tail" } else { "" })
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
#[display("{field} was {was}, is {is}")]
pub struct Difference {
    pub field: String,
    pub was: String,
    pub is: String,
}

impl Difference {
    pub fn of(field: &str, was: impl ToString, is: impl ToString) -> Option<Self> {
        Some(Self { field: field.to_owned(), was: was.to_string(), is: is.to_string() })
            .filter(|change| change.was != change.is)
    }
}

/// The parts of an identity by name, with the options that are left at their defaults too.
fn fields(transfer: &Transfer, options: &Options) -> Vec<(String, String)> {
    let name = transfer.probe.map_or(transfer.name(), |probe| format!("{probe} {}", transfer.route));
    let shape = format!("{}{}", transfer.subexecs, if transfer.default_shape { " (the default shape)" } else { "" });
    let figure = if transfer.tail { "the slow tail" } else { "the typical sample" }.to_owned();
    let basics = [
        ("the transfer", name),
        ("size", Size(transfer.bytes).to_string()),
        ("subexecs", shape),
        ("the figure", figure),
    ];
    let settings = options::ALL.iter().filter(|spec| spec.bears_on(transfer));
    let settings =
        settings.map(|spec| (spec.key(), options.effective(spec).map_or("unset".into(), |value| value.to_string())));
    basics.into_iter().map(|(field, value)| (field.to_owned(), value)).chain(settings).collect()
}

/// For each new transfer, the position of the same transfer among the old ones. The order in which a run lists its
/// transfers does not matter. The error has the first few reasons why the two runs are not the same.
pub fn pairing(old: &Run, new: &Run) -> Result<Vec<usize>, Vec<Difference>> {
    let (old_options, new_options, old, new) = (&old.options, &new.options, &old.transfers, &new.transfers);
    if let Some(count) = Difference::of("the number of transfers", old.len(), new.len()) {
        return Err(vec![count]);
    }
    let positions =
        old.iter().enumerate().rev().map(|(position, transfer)| (Identity::of(transfer, old_options), position));
    let mut unpaired = positions.into_group_map();
    let order = new.iter().map(|transfer| unpaired.get_mut(&Identity::of(transfer, new_options))?.pop()).collect_vec();
    if !order.contains(&None) {
        return Ok(order.into_iter().flatten().collect());
    }
    // In the order of their names, so that a transfer whose size changed meets its own earlier self.
    let gone = unpaired.into_values().flatten().sorted().map(|position| &old[position]);
    let come = new.iter().zip(&order).filter(|(_, position)| position.is_none()).map(|(transfer, _)| transfer);
    let unlike = gone
        .sorted_by_cached_key(|transfer| transfer.name())
        .zip(come.sorted_by_cached_key(|transfer| transfer.name()));
    let pairs =
        unlike.flat_map(|(old, new)| fields(old, old_options).into_iter().cartesian_product(fields(new, new_options)));
    let differences = pairs.filter_map(|(old, new)| Difference::of(&old.0, old.1, new.1).filter(|_| old.0 == new.0));
    Err(differences.unique().take(MOST_DIFFERENCES).collect())
}

/// Equal for two ids of the same case: those that differ only in the order of their axes, or in the order of the
/// transfers of the `.cfg` line that gave the test its name.
pub fn case_key(id: &str) -> String {
    let starts_axis = |at: &usize| {
        let rest = id[at + 1..].trim_start_matches(|letter: char| letter.is_alphanumeric() || "_- ".contains(letter));
        rest.starts_with('=')
    };
    let opening = id.match_indices('[').map(|(at, _)| at).find(starts_axis).filter(|_| id.ends_with(']'));
    let (stem, mut axes) = (&id[..opening.unwrap_or(id.len())], Vec::new());
    if let Some(opening) = opening {
        let commas = id.match_indices(',').map(|(at, _)| at).filter(|at| *at > opening && starts_axis(at));
        let bounds = [opening].into_iter().chain(commas).chain([id.len() - 1]);
        axes.extend(bounds.tuple_windows().map(|(before, end)| &id[before + 1..end]).sorted());
    }
    let mut parts = stem.split(" (").collect_vec();
    if parts[1..].iter().all(|entry| entry.contains("->") && entry.ends_with(')')) {
        parts[1..].sort_unstable();
    }
    format!("{}[{}]", parts.join(" ("), axes.join(",")).replace(super::is_pasted_blank, " ")
}

/// Firmware that only one side could read is no difference.
pub fn software_differences(was: &Software, is: &Software) -> Vec<Difference> {
    let version = |software: &Software, name| software.get(name).map_or("absent".to_owned(), String::clone);
    let is_known = |name: &&String| !is_below_the_system(name) || (was.contains_key(*name) && is.contains_key(*name));
    let names = was.keys().merge(is.keys()).dedup().filter(is_known);
    names.filter_map(|name| Difference::of(name, version(was, name), version(is, name))).collect()
}
