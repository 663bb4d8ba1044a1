//! `expect` tables.

use std::sync::Arc;

use super::reader::{Field, Reader};
use super::template::Bindings;
use super::tree::{Node, Table};
use crate::diagnostic::{Diagnostic, Span};
use crate::model::limits::{Limit, Limits, Statistic};
use crate::model::transfer::Transfer;
use crate::model::units::{Unit, parse_latency, parse_rate, parse_share};

type Parse = fn(&str) -> Result<f64, Diagnostic>;
type Slot = fn(&mut Limits) -> &mut Option<Limit>;

/// Each with the unit of the figures that it binds. A share binds any.
const BOUNDS: [(&str, Parse, Option<Unit>, Slot); 8] = [
    ("min", parse_rate, Some(Unit::GbPerS), |limits| &mut limits.min),
    ("target", parse_rate, Some(Unit::GbPerS), |limits| &mut limits.target),
    ("max", parse_rate, Some(Unit::GbPerS), |limits| &mut limits.max),
    ("wall_min", parse_rate, Some(Unit::GbPerS), |limits| &mut limits.wall_min),
    ("latency_max", parse_latency, Some(Unit::Microseconds), |limits| &mut limits.latency_max),
    ("max_regression", parse_share, None, |limits| &mut limits.max_regression),
    ("siblings", parse_share, None, |limits| &mut limits.siblings),
    ("counterparts", parse_share, None, |limits| &mut limits.counterparts),
];

pub fn keys() -> Vec<&'static str> {
    BOUNDS.iter().map(|bound| bound.0).chain(["statistic", "source"]).collect()
}

struct StatedLimit {
    key: &'static str,
    unit: Option<Unit>,
    slot: Slot,
    at: Arc<str>,
    /// `None` for "none", which lifts a limit that a default set.
    value: Field<Option<f64>>,
}

#[derive(Default)]
pub struct Expect {
    bounds: Vec<StatedLimit>,
    statistic: Option<Box<Field<Statistic>>>,
    source: Option<Box<Field<Arc<str>>>>,
}

pub fn unless_none(text: &str, parse: Parse) -> Result<Option<f64>, Diagnostic> {
    if text.trim().eq_ignore_ascii_case("none") { Ok(None) } else { parse(text).map(Some) }
}

pub fn read_source(reader: &mut Reader<'_>, table: Table<'_>) -> Option<Field<Arc<str>>> {
    reader.field(table.get("source"), |text| Ok::<_, Diagnostic>(Arc::from(text)))
}

impl Expect {
    pub fn read(reader: &mut Reader<'_>, node: Option<&Node>) -> Self {
        let Some(node) = node else { return Self::default() };
        let table = reader.table(node, "`expect`", &keys());
        let bounds = BOUNDS.into_iter().filter_map(|(key, parse, unit, slot)| {
            let can_be_lifted = key != "max_regression";
            let value = reader.field(table.get(key), move |text| {
                if can_be_lifted { unless_none(text, parse) } else { parse(text).map(Some) }
            })?;
            Some(StatedLimit { key, unit, slot, at: value.span.place().into(), value })
        });
        Self {
            bounds: bounds.collect(),
            statistic: reader.field(table.get("statistic"), |text| Diagnostic::choice("statistic", text)).map(Box::new),
            source: read_source(reader, table).map(Box::new),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bounds.is_empty() && self.statistic.is_none() && self.source.is_none()
    }

    pub fn span_of(&self, key: &str) -> Option<&Span> {
        self.bounds.iter().find(|bound| bound.key == key).map(|bound| &bound.value.span)
    }

    /// A limit on rates needs something with a rate to bind, and one on latency something with a latency.
    pub fn check_kinds(&self, scope: &Bindings, transfers: &[Transfer]) -> Result<(), Diagnostic> {
        for StatedLimit { key, unit, value, .. } in &self.bounds {
            let binds = |unit, transfer: &Transfer| {
                let is_floor_of_call = matches!(*key, "min" | "latency_max") && transfer.call.is_some();
                transfer.unit() == unit || (is_floor_of_call && transfer.has_rate())
            };
            if let Some(unit) = unit.filter(|unit| !transfers.iter().any(|transfer| binds(*unit, transfer)))
                && value.get(scope)?.is_some()
            {
                let message =
                    format!("`{key}` is the wrong kind of limit: nothing here is measured in {}", unit.symbol());
                let remedy =
                    format!("use `min` for copies and `latency_max` for pingpongs; `{key} = \"none\"` lifts a default");
                return Err(Diagnostic::new(message, remedy).at(&value.span));
            }
        }
        Ok(())
    }

    /// `base` with these limits in place of its own.
    pub fn over(&self, base: &Limits, scope: &Bindings) -> Result<Limits, Diagnostic> {
        let mut limits = base.clone();
        for StatedLimit { key, slot, at, value, .. } in &self.bounds {
            let value = value.get(scope)?;
            *slot(&mut limits) = value.map(|value| Limit { value, at: at.clone() });
            if *key == "min" {
                limits.unlimited = value.is_none();
            }
        }
        if let Some(statistic) = &self.statistic {
            limits.statistic = statistic.get(scope)?;
        }
        if let Some(source) = &self.source {
            limits.source = Some(source.get(scope)?).filter(|source| !source.is_empty());
        }
        match (&limits.min, &limits.max, self.span_of("min").or(self.span_of("max"))) {
            (Some(min), Some(max), Some(span)) if min.value > max.value => {
                let message =
                    format!("`min` ({} GB/s) is above `max` ({} GB/s), so nothing can pass", min.value, max.value);
                Err(Diagnostic::new(message, "swap or correct them").at(span))
            }
            _ => Ok(limits),
        }
    }
}
