//! Which waiver, if any, covers a slow transfer.

use wildmatch::WildMatch;

use crate::model::limits::Waiver;
use crate::model::results::Results;
use crate::model::transfer::Transfer;
use crate::model::units::Unit;

pub struct Waivers<'a> {
    results: &'a Results,
    current: Vec<(&'a Waiver, WildMatch)>,
    expired: Vec<&'a Waiver>,
}

impl<'a> Waivers<'a> {
    pub fn new(results: &'a Results, today: &str) -> Self {
        let here = results
            .waivers
            .iter()
            .filter(|waiver| waiver.host.as_ref().is_none_or(|host| WildMatch::new(host).matches(&results.host)));
        let (current, expired): (Vec<&Waiver>, _) = here.partition(|waiver| waiver.until.as_str() >= today);
        let current =
            current.into_iter().map(|waiver| (waiver, WildMatch::new(waiver.cases.as_deref().unwrap_or("*"))));
        Self { results, current: current.collect(), expired }
    }

    /// The waiver on one of the transfer's links, for a case with one of these ids.
    fn on(&self, ids: &[&str], transfer: &Transfer) -> Option<&'a Waiver> {
        let mut applying = self.current.iter().filter(|(waiver, cases)| {
            transfer.unit() == Unit::GbPerS
                && ids.iter().any(|id| cases.matches(id))
                && self.results.machine.links(transfer).into_iter().any(|link| waiver.link.names(link))
        });
        applying.next().map(|(waiver, _)| *waiver)
    }

    /// The waiver that accepts this rate.
    pub fn covering(&self, ids: &[&str], transfer: &Transfer, rate: f64) -> Option<&'a Waiver> {
        self.on(ids, transfer).filter(|waiver| rate >= waiver.min.value)
    }

    /// Whether a transfer that is too slow is excused, and what to add to its reason.
    pub fn excuse(&self, id: &str, transfer: &Transfer, rate: f64) -> (bool, String) {
        match self.on(&[id], transfer) {
            Some(waiver) if rate >= waiver.min.value => (true, waived_by(waiver)),
            Some(Waiver { min, .. }) => {
                (false, format!("; it is under its waiver's {} too ({})", Unit::GbPerS.show(min.value), min.at))
            }
            None => (false, String::new()),
        }
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.expired
            .iter()
            .map(|Waiver { link, until, min, .. }| format!("the waiver for {link} expired after {until} ({})", min.at))
    }
}

pub fn waived_by(Waiver { link, min, until, reason, .. }: &Waiver) -> String {
    format!("; {link} is waived down to {} until {until}: {reason} ({})", Unit::GbPerS.show(min.value), min.at)
}
