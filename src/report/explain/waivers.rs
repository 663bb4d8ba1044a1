//! The waivers that are in use or have lapsed, and the one that would cover a cause.

use std::time::Duration;

use itertools::Itertools;
use toml::{Table, Value};

use super::globs::globs_of;
use crate::figures::Header;
use crate::judge::blame::{Cause, CauseKind};
use crate::judge::findings::{CaseVerdict, Finding, Subject, WaiverStatus};
use crate::judge::signoff::release_versions;
use crate::judge::{Verdicts, WaiverUse};
use crate::model::case::Origin;
use crate::model::fabric::FabricPart;
use crate::model::location::{Device, Rank};
use crate::model::machine::Software;
use crate::model::margin::LimitKey;
use crate::model::scope::Place;
use crate::model::units::{Unit, percent};
use crate::model::verdict::Verdict;
use crate::model::waiver::Waiver;
use crate::model::{counted, joined, joined_briefly};

/// Of those in use, and of the others.
const MOST_LISTED: usize = 3;
/// An offer that names no version lasts this long.
const OFFERED_TIME: Duration = Duration::from_secs(30 * 86_400);

fn versions(waiver: &Waiver) -> String {
    joined(waiver.software.iter().map(|(name, glob)| format!("{name} {glob}")), " and ")
}

/// `down to 20.00 GB/s until 2027-03-31: cable on order (suite.toml:9)`
fn terms(waiver @ Waiver { min, max_regression, software, until, reason, .. }: &Waiver) -> String {
    let terms = [
        min.as_ref().map(|min| format!("down to {}", Unit::GbPerS.show(min.value))),
        max_regression.as_ref().map(|most| format!("by up to {}", percent(most.value))),
        (!software.is_empty()).then(|| format!("in {}", versions(waiver))),
        until.as_ref().map(|until| format!("until {until}")),
    ];
    format!("{}: {reason} ({})", joined(terms.into_iter().flatten(), " "), waiver.place())
}

/// It follows the sentence on a miss.
pub fn clause(status: WaiverStatus<'_>) -> String {
    match status {
        WaiverStatus::None => String::new(),
        WaiverStatus::Waived(waiver) => {
            format!(
                "; {} is waived {}",
                waiver.link.as_ref().map_or("it".to_owned(), ToString::to_string),
                terms(waiver)
            )
        }
        WaiverStatus::Exceeded(Waiver { min: Some(min), .. }) => {
            format!("; it is under its waiver's {} too ({})", Unit::GbPerS.show(min.value), min.at)
        }
        WaiverStatus::Exceeded(waiver) => format!("; that is more than its waiver allows ({})", waiver.place()),
    }
}

fn in_words(waiver: &Waiver, state: WaiverUse) -> String {
    let subject =
        waiver.link.as_ref().map_or_else(|| joined_briefly(waiver.case_globs().iter(), " and "), ToString::to_string);
    let what = match state {
        WaiverUse::Covers(0) => return format!("waived: {subject}, {}", terms(waiver)),
        WaiverUse::Covers(cases) => {
            return format!("waived in {}: {subject}, {}", counted(cases, "case"), terms(waiver));
        }
        WaiverUse::Expired => format!("expired after {}", waiver.until.as_deref().unwrap_or_default()),
        WaiverUse::OtherSoftware => format!("no longer applies, since it is for {}", versions(waiver)),
        WaiverUse::Needless => "matches nothing that is slow".to_owned(),
    };
    format!("the waiver for {subject} {what} ({})", waiver.place())
}

/// Those in use come first. One that covers 0 cases covers a loss that only the hosts together show.
pub fn notes<'a>(uses: impl IntoIterator<Item = (&'a Waiver, WaiverUse)>) -> Vec<String> {
    let (used, others): (Vec<_>, Vec<_>) = uses.into_iter().partition(|(_, state)| *state < WaiverUse::Expired);
    let lists = [(used, "in use"), (others, "of no use")].map(|(all, kind)| {
        let rest = all.len().checked_sub(MOST_LISTED).filter(|rest| *rest > 0);
        let listed = all.into_iter().take(MOST_LISTED).map(|(waiver, state)| in_words(waiver, state));
        listed.chain(rest.map(|rest| format!("and {} {kind}", counted(rest, "more waiver"))))
    });
    lists.into_iter().flatten().collect()
}

/// The largest share by which the transfers of a cause fall short, unless more is wrong than their speed.
pub fn loss_to_cover(cause: &Cause, verdicts: &Verdicts<'_>) -> Option<f64> {
    let loss = |case: &CaseVerdict<'_>, finding: &Finding<'_>| {
        let family = finding.regressed_family().map(|(family, _)| family);
        let is_of_cause = match (&cause.kind, case.subject, case.shortfall(finding)) {
            (CauseKind::Family(number), ..) => family == Some(*number),
            (CauseKind::Transfers(blame), Subject::Run(place), Some(slow)) => {
                family.is_none() && blame.indices.contains(&(place, slow.transfer))
            }
            _ => finding.verdict() >= Verdict::Inconclusive,
        };
        match finding {
            _ if !is_of_cause => Some(0.0),
            Finding::Missed { miss, .. } if miss.demand.key != LimitKey::Max => Some(miss.by),
            Finding::Regressed(loss) => Some(family.map_or(loss.comparison.drop, |at| verdicts.families[at].drop)),
            Finding::Faded(_, fade, _) => Some(1.0 - fade.is / fade.was),
            Finding::Dipped(_, dips, _) => Some(1.0 - dips.lowest / dips.usual),
            _ => None,
        }
    };
    let cases = cause.cases.iter().map(|case| &verdicts.cases[*case]);
    let mut losses = cases.flat_map(|case| case.findings.iter().map(|finding| loss(case, finding)));
    losses.try_fold(0.0, |most: f64, loss| Some(most.max(loss?))).filter(|most| *most > 0.0)
}

/// What an offered waiver is to cover.
pub enum OfferedScope<'a> {
    /// Links or globs of links, with their host.
    Links(Vec<String>, String),
    /// With the software that they are slow in.
    Cases(Vec<(&'a Origin, &'a str)>, &'a Software),
}

impl OfferedScope<'_> {
    /// If the place is a part of the hardware. It goes by its host's name, since another job may give that another rank.
    pub fn of_place(place: &Place, Header { host, machine, .. }: &Header) -> Option<Self> {
        let home = match place {
            Place::Link(link) | Place::BothWays(link) => link.from.rank,
            Place::Links(device, _) | Place::Device(device) => device.rank,
            Place::Fabric(part) => part.rank()?,
            _ => return None,
        };
        let end = |end: Device| if end.rank == home { Device { rank: Rank::default(), ..end } } else { end };
        let (from, to) = (|device| format!("{}->*", end(device)), |device| format!("*->{}", end(device)));
        let between = |from, to| format!("{}->{}", end(from), end(to));
        let links = match *place {
            Place::Link(link) => vec![between(link.from, link.to)],
            Place::BothWays(link) => vec![between(link.from, link.to), between(link.to, link.from)],
            Place::Links(device, _) | Place::Device(device) | Place::Fabric(FabricPart::Nic(device)) => {
                vec![from(device), to(device)]
            }
            Place::Fabric(FabricPart::Sending(nic)) => vec![from(nic)],
            Place::Fabric(FabricPart::Receiving(nic)) => vec![to(nic)],
            _ => return None,
        };
        Some(Self::Links(links, if machine.hosts.len() > 1 { machine.host_name(home.number()) } else { host.clone() }))
    }
}

/// `[[waiver]]` tables for a loss of this share, with some room for noise.
pub fn offer(scope: OfferedScope<'_>, loss: f64, today: &str) -> Option<String> {
    let percents = (100.0 * (1.25 * loss + 0.005).min(1.0 - 0.8 * (1.0 - loss))).ceil();
    let limit = || ("max_regression", Value::from(format!("{percents}%")));
    let then = humantime::parse_rfc3339(&format!("{today}T00:00:00Z")).ok()? + OFFERED_TIME;
    let then = humantime::format_rfc3339_seconds(then).to_string();
    let until = ("until", Value::Datetime(then[..today.len()].parse().ok()?));
    let tables = match scope {
        OfferedScope::Links(links, host) => {
            let table =
                |link: String| vec![("link", link.into()), ("host", host.as_str().into()), limit(), until.clone()];
            links.into_iter().map(table).collect()
        }
        OfferedScope::Cases(cases, software) => {
            let globs = globs_of(cases);
            let cases = if let [only] = &globs[..] { only.as_str().into() } else { globs.into() };
            let version = release_versions(software).into_iter().min_by_key(|(name, _)| name != "rocm");
            let version = version.map(|(name, is)| Table::from_iter([(name, is.into())]));
            vec![vec![("cases", cases), limit(), version.map_or(until, |version| ("software", version.into()))]]
        }
    };
    let mut lines = tables.into_iter().flat_map(|keys: Vec<(&str, Value)>| {
        let lines = keys.into_iter().chain([("reason", "WHY".into())]).map(|(key, value)| format!("{key} = {value}"));
        ["[[waiver]]".to_owned()].into_iter().chain(lines)
    });
    (percents < 100.0).then(|| lines.join("\n") + "\n")
}
