//! The one definition of "the same transfer", whose figures compare from day to day and from host to host.

use derive_more::Display;
use itertools::Itertools;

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
    bytes: u64,
    subexecs: u32,
    default_shape: bool,
    options: String,
}

impl<'a> Identity<'a> {
    pub fn of(transfer: &'a Transfer, options: &Options) -> Self {
        let &Transfer { ref route, subexecs, bytes, default_shape, laps, ref pong, probe, expect: _ } = transfer;
        let options = options.bearing_on(transfer).to_string();
        Self { routes: (route, pong.as_deref()), laps, probe, bytes, subexecs, default_shape, options }
    }
}

/// The identity without its devices. It is equal for transfers that should be equally fast on healthy hardware.
pub fn likeness(transfer: &Transfer, options: &Options, machine: &Machine) -> String {
    let Identity { probe, bytes, subexecs, options, .. } = Identity::of(transfer, options);
    let letters = |side: &[Location]| side.iter().map(|location| location.kind.letter()).collect::<String>();
    let kinds =
        |route: &Route| format!("{}>{}>{}", letters(&route.srcs), route.exe.kind.letter(), letters(&route.dsts));
    let (class, routes) = (machine.class(transfer), transfer.routes().map(kinds).join(" "));
    format!("{class} {routes} {bytes} {subexecs} {probe:?} {options}")
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Display)]
#[display("{field} was {was}, is {is}")]
pub struct Difference {
    pub field: String,
    pub was: String,
    pub is: String,
}

impl Difference {
    pub fn of(field: &str, was: impl ToString, is: impl ToString) -> Option<Self> {
        Some(Self { field: field.to_owned(), was: was.to_string(), is: is.to_string() }).filter(|own| own.was != own.is)
    }
}

/// The parts of an identity by name, with the options that are left at their defaults too.
fn fields(transfer: &Transfer, options: &Options) -> Vec<(String, String)> {
    let name = transfer.probe.map_or(transfer.name(), |probe| format!("{probe} {}", transfer.route));
    let shape = format!("{}{}", transfer.subexecs, if transfer.default_shape { " (the default shape)" } else { "" });
    let own = [("the transfer", name), ("size", Size(transfer.bytes).to_string()), ("subexecs", shape)];
    let settings = options::ALL.iter().filter(|spec| spec.bears_on(transfer));
    let settings =
        settings.map(|spec| (spec.key(), options.effective(spec).map_or("unset".into(), |own| own.to_string())));
    own.into_iter().map(|(field, value)| (field.to_owned(), value)).chain(settings).collect()
}

/// The first few reasons why the transfers of two runs are not the same. There are none if they are.
pub fn differences<'a>(
    (old, old_options): (impl ExactSizeIterator<Item = &'a Transfer>, &Options),
    (new, new_options): (impl ExactSizeIterator<Item = &'a Transfer>, &Options),
) -> Vec<Difference> {
    if let Some(count) = Difference::of("the number of transfers", old.len(), new.len()) {
        return vec![count];
    }
    let unlike = old.zip(new).filter(|(old, new)| Identity::of(old, old_options) != Identity::of(new, new_options));
    let pairs =
        unlike.flat_map(|(old, new)| fields(old, old_options).into_iter().cartesian_product(fields(new, new_options)));
    let differences = pairs.filter_map(|(old, new)| Difference::of(&old.0, old.1, new.1).filter(|_| old.0 == new.0));
    differences.unique().take(MOST_DIFFERENCES).collect()
}

pub fn software_differences(was: &Software, is: &Software) -> Vec<Difference> {
    let version = |software: &Software, name| software.get(name).map_or("absent".to_owned(), String::clone);
    let names = was.keys().merge(is.keys()).dedup();
    names.filter_map(|name| Difference::of(name, version(was, name), version(is, name))).collect()
}
