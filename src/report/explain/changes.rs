//! What there is to say of a change in a history.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use super::amounts::percents_apart;
use super::phrases::{changed, went, with_confidence, with_links};
use super::rerun::flag_words;
use super::scopes::scope_name;
use super::waivers;
use crate::figures::timeline::{Night, Timeline};
use crate::judge::findings::WaiverStatus;
use crate::judge::trend::{FEWEST_NIGHTS, HostTrend, RecentLoss, Shift, TrendChange, Trends};
use crate::model::identity::Difference;
use crate::model::scope::Place;
use crate::model::units::{Unit, percent};
use crate::model::{counted, joined_briefly};
use crate::report::outcome::Headline;
use crate::report::wording::{at_most, tally};
use crate::stats::share;

/// A host that stops reporting shows no more changes, so it is named after this long.
const SILENT_DAYS: u64 = 7;
const MOST_RECENT_LOSSES: usize = 3;

#[derive(Serialize)]
pub struct ChangeText {
    id: String,
    pub state: &'static str,
    pub title: String,
    pub evidence: Vec<String>,
    /// What changed in the hosts at that time.
    pub facts: Vec<String>,
    /// The command that accepts it, if it is a drop that lasts unaccepted.
    pub accept: Option<String>,
}

struct ChangeExplainer<'a> {
    trends: &'a Trends,
    change: &'a TrendChange,
}

/// Each with what its count is followed by.
const STATES: [(&str, &str); 5] =
    [("fail", "red"), ("allowed", "allowed"), ("accepted", "accepted"), ("over", "over"), ("gain", "faster")];

pub fn state(change: &TrendChange) -> &'static str {
    match change {
        _ if change.is_red => "fail",
        _ if change.waiver.is_some() => "waived",
        _ if change.is_open() => "allowed",
        _ if change.drop < 0.0 => "gain",
        _ if change.reason.is_some() => "accepted",
        _ => "over",
    }
}

/// `FAILED: 3 changes (1 red, 2 faster)`
pub fn headline(trends: &Trends) -> Headline {
    let count = |name| trends.changes.iter().filter(|change| state(change) == name).count();
    let counts = match trends.changes.len() {
        0 if trends.stopped.is_some() => String::new(),
        0 => "no change".to_owned(),
        all => format!("{} ({})", counted(all, "change"), tally(STATES.map(|(name, word)| (count(name), word)))),
    };
    Headline::new(trends.gate(), trends.stopped.as_deref(), trends.simulated, counts)
}

fn when(night: &Night) -> String {
    night.label.as_ref().map_or(night.started.clone(), |label| format!("{} ({label})", night.started))
}

/// With the number of parts that have each, the commonest first.
pub fn circumstances(trends: &Trends, change: &TrendChange) -> Vec<(Difference, usize)> {
    let parts = change.parts.iter().map(|part| part.of(&trends.hosts));
    let all = parts.flat_map(|(timeline, shift)| shift.circumstances(timeline)).collect_vec();
    let counts = all.iter().counts();
    all.iter()
        .unique()
        .map(|change| (change.clone(), counts[change]))
        .sorted_by_key(|(_, count)| Reverse(*count))
        .collect()
}

impl ChangeExplainer<'_> {
    /// A latency is said to be higher only where all the transfers are latencies.
    fn unit(&self) -> Unit {
        let (timeline, shift) = self.change.parts[0].of(&self.trends.hosts);
        shift.movement.rows().map(|row| timeline.transfer(row).unit()).all_equal_value().unwrap_or(Unit::GbPerS)
    }

    fn subject(&self) -> String {
        let (timeline, Shift { scope, among, movement, .. }) = self.change.parts[0].of(&self.trends.hosts);
        let ((name, _), moved) = (scope_name(scope, &timeline.machine), movement.members.len());
        match scope.place {
            Place::Transfer(..) => format!("{} in {name}", timeline.transfer(movement.members[0].0).name()),
            Place::Anywhere if scope.family == Default::default() && moved < *among => {
                format!("{moved} of all {among} transfers")
            }
            Place::Anywhere if scope.family == Default::default() => "All transfers".to_owned(),
            _ if moved < *among => format!("{name} ({moved} of {among})"),
            _ => name,
        }
    }

    fn title(&self) -> String {
        let (TrendChange { parts, drop, is_step, .. }, hosts) = (self.change, &self.trends.hosts);
        let (how, from) = (changed(self.unit(), *drop), parts[0].first_after(hosts).date());
        let whose = match self.change.hosts.as_slice() {
            [only] => only.clone(),
            several => counted(several.len(), "host"),
        };
        let until = parts[0].end(hosts).date();
        let how = if *is_step { format!("{how} from {from}") } else { format!("drifted {how} from {from} to {until}") };
        format!("{}: {how} ({whose})", self.subject())
    }

    fn extent(&self) -> String {
        let TrendChange { parts, cases, interval, .. } = self.change;
        let moved = parts[0].of(&self.trends.hosts).1.movement.members.len();
        let (moved, cases) = (counted(moved, "transfer"), counted(cases.len(), "case"));
        format!("{moved} in {cases}; {}", with_confidence(self.unit(), *interval))
    }

    fn dates(&self) -> String {
        let (TrendChange { parts, is_step, .. }, hosts) = (self.change, &self.trends.hosts);
        let (before, after) = (when(parts[0].last_before(hosts)), when(parts[0].first_after(hosts)));
        let dates = parts.iter().map(|part| part.first_after(hosts).date()).minmax().into_option();
        let doubt = match (dates.filter(|(first, last)| first != last), parts[0].of(hosts).1.slack) {
            _ if !is_step => "; the ends of a drift are rough".to_owned(),
            (Some((first, last)), _) => format!("; its date on each host lies from {first} to {last}"),
            (None, 0) => String::new(),
            (None, slack) => format!("; that may be {} off", counted(slack, "night")),
        };
        format!("last before: {before}; first after: {after}{doubt}")
    }

    /// The transfer that moved most, with its addresses and its figures.
    fn example(&self) -> Option<String> {
        let hosts = &self.trends.hosts;
        let members = self
            .change
            .parts
            .iter()
            .flat_map(|part| part.of(hosts).1.movement.members.iter().map(move |member| (part, member)));
        let (part, &(row, size)) = members.min_by(|a, b| b.1.1.abs().total_cmp(&a.1.1.abs()))?;
        let (host, (timeline, shift)) = (&hosts[part.host], part.of(hosts));
        let (course, transfer) = (host.course_of(row), timeline.transfer(row));
        let before = host.first_level(row, &course) + course[shift.movement.course.first.saturating_sub(1)];
        let [was, is] = [before, before + size].map(|score| transfer.unit().show(transfer.unit().speed(score.exp())));
        let lead = if shift.movement.members.len() * self.change.parts.len() > 1 { "for example, " } else { "" };
        let whose = if self.change.hosts.len() > 1 { format!(" of {}", timeline.host) } else { String::new() };
        Some(format!("{lead}{}{whose} went from {was} to {is}", with_links(transfer, &timeline.machine)))
    }

    /// `it was accepted on n0, n1: new cables`
    fn partial_acceptance(&self) -> Option<String> {
        let parts = self.change.parts.iter().map(|part| part.of(&self.trends.hosts));
        let accepted = parts.filter_map(|(timeline, shift)| Some((&timeline.host, shift.standing.reason.as_ref()?)));
        let (hosts, reasons): (Vec<_>, Vec<_>) = accepted.sorted().unzip();
        let reasons = reasons.into_iter().unique().collect_vec();
        let (names, reasons) = (joined_briefly(hosts.iter(), ", "), joined_briefly(reasons.iter(), "; "));
        (!hosts.is_empty()).then(|| format!("it was accepted on {names}: {reasons}"))
    }

    fn standing(&self) -> String {
        let TrendChange { parts, drop, lasts, reason, is_red, waiver, .. } = self.change;
        let hosts = &self.trends.hosts;
        let owed = parts
            .iter()
            .flat_map(|part| part.of(hosts).1.standing.red_rows.iter().map(|row| hosts[part.host].owed[*row]));
        let most_lost = share(owed.fold(0.0, f64::max));
        let [lost, allowed] = percents_apart([most_lost, self.trends.allowed]);
        let acceptance = self.partial_acceptance();
        match reason {
            Some(reason) => format!("it was accepted: {reason}"),
            None if parts.iter().all(|part| hosts[part.host].timeline.is_replaced) => {
                "that hardware has been replaced since".to_owned()
            }
            None if !lasts => "it has not lasted".to_owned(),
            None if *drop < 0.0 => "it lasts".to_owned(),
            None if waiver.is_some() => {
                format!("it lasts{}", waivers::clause(waiver.as_ref().map_or(WaiverStatus::None, WaiverStatus::Waived)))
            }
            None if !is_red => format!("it lasts, but a drop of {} is allowed", percent(self.trends.allowed)),
            None if acceptance.is_some() => {
                let red = self.change.red_hosts(hosts).sorted().collect_vec();
                let (acceptance, red) = (acceptance.unwrap_or_default(), joined_briefly(red.iter(), ", "));
                format!("it lasts on {red}, where {lost} is lost and {allowed} is allowed; {acceptance}")
            }
            None if percent(most_lost) == percent(*drop) => {
                format!("it lasts, and nobody has accepted it; {allowed} is allowed")
            }
            None => format!(
                "it lasts; the worst of its transfers has lost {lost} that nobody has accepted, and {allowed} is allowed"
            ),
        }
    }

    fn facts(&self) -> Vec<String> {
        let parts = self.change.parts.len();
        let facts = circumstances(self.trends, self.change).into_iter().map(|(difference, count)| {
            if count < parts {
                format!("{}, on {count} of the {parts} hosts", went(&difference))
            } else {
                went(&difference)
            }
        });
        facts.collect()
    }
}

/// `--db FILE`, and `--host NAME` if there is one.
pub fn history_flags(path: &str, host: Option<&str>) -> String {
    let flags = [format!("--db={path}")].into_iter().chain(host.map(|host| format!("--host={host}")));
    flags.map(|flag| flag_words(&flag)).join(" ")
}

pub fn title(trends: &Trends, change: &TrendChange) -> String {
    ChangeExplainer { trends, change }.title()
}

pub fn explain(trends: &Trends, change: &TrendChange) -> ChangeText {
    let explainer = ChangeExplainer { trends, change };
    let facts = explainer.facts();
    let hosts =
        (change.hosts.len() > 1).then(|| format!("the hosts are {}", joined_briefly(change.hosts.iter(), ", ")));
    let no_facts = facts.is_empty().then(|| "no recorded software or setting changed at that time".to_owned());
    let evidence = [explainer.standing(), explainer.extent(), explainer.dates()].into_iter();
    let flags = history_flags(&trends.path, trends.only_host.as_deref());
    ChangeText {
        id: change.id.clone(),
        state: state(change),
        title: explainer.title(),
        evidence: evidence.chain(explainer.example()).chain(hosts).chain(no_facts).collect(),
        facts,
        accept: change.is_open().then(|| format!("tb-suite history accept {} {flags} --reason WHY", change.id)),
    }
}

/// `100 hosts, 36500 results, from 2026-01-01 to 2026-12-31`
pub fn contents(trends: &Trends) -> String {
    let nights = trends.hosts.iter().flat_map(|host| &host.timeline.nights);
    let whose = match trends.hosts.iter().map(|host| &host.timeline.host).dedup().collect_vec().as_slice() {
        [only] => (*only).clone(),
        several => counted(several.len(), "host"),
    };
    let Some((first, last)) = nights.clone().map(Night::date).minmax().into_option() else { return String::new() };
    format!("{whose}, {}, from {first} to {last}", counted(nights.count(), "result"))
}

/// `40% slower in its last 2 results`
pub fn recent_loss(loss: &RecentLoss, timeline: &Timeline) -> String {
    let nights = if loss.nights > 1 { format!("{} results", loss.nights) } else { "result".to_owned() };
    format!("{} in its last {nights}", changed(timeline.transfer(loss.row).unit(), loss.drop))
}

/// A line for each host, with the worst first.
fn recent_losses(trends: &Trends) -> Vec<String> {
    let hosts = trends.hosts.iter().filter_map(|HostTrend { timeline, recent, .. }| {
        let losses = recent.iter().filter(|loss| trends.filter.matches(&timeline.case_of(loss.row).name));
        let worst = losses.clone().max_by(|a, b| a.drop.total_cmp(&b.drop))?;
        let others = Some(losses.count() - 1).filter(|count| *count > 0);
        let others =
            others.map_or(String::new(), |count| format!("; the same goes for {}", counted(count, "more transfer")));
        let (name, case) = (timeline.transfer(worst.row).name(), &timeline.case_of(worst.row).name);
        let (host, how) = (&timeline.host, recent_loss(worst, timeline));
        Some((worst.drop, format!("{name} of {host} is {how}, which is too recent to be a change ({case}){others}")))
    });
    let lines = hosts.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, line)| line);
    at_most(lines, MOST_RECENT_LOSSES, |rest| {
        format!("the last results of {} are slow too", counted(rest, "more host"))
    })
}

/// What limits the verdict.
pub fn notes(trends: &Trends) -> Vec<String> {
    let timelines = trends.hosts.iter().map(|host| &host.timeline);
    let names = |is_so: &dyn Fn(&Timeline) -> bool| {
        let hosts = timelines.clone().filter(|past| is_so(past)).map(|past| &past.host).dedup().collect_vec();
        (!hosts.is_empty()).then(|| joined_briefly(hosts.iter(), ", "))
    };
    let young = names(&|past| !past.is_replaced && past.nights.len() < FEWEST_NIGHTS)
        .map(|hosts| format!("a change can show after {FEWEST_NIGHTS} results, and there are fewer of {hosts}"));
    let replaced = names(&|past| past.is_replaced)
        .map(|hosts| format!("the hardware of {hosts} has changed, and figures are compared only within one kind"));
    let last_day = |past: &Timeline| past.nights.last().map(Night::day);
    let newest = timelines.clone().filter_map(last_day).max();
    let silent = names(&|past| !past.is_replaced && last_day(past).map(|day| day + SILENT_DAYS) < newest)
        .map(|hosts| format!("the last results of {hosts} are more than {SILENT_DAYS} days older than the newest"));
    let hidden = trends.hidden.iter().filter(|change| change.is_red);
    let hosts = hidden.clone().flat_map(|change| change.red_hosts(&trends.hosts)).sorted().dedup().collect_vec();
    let hidden = (!hosts.is_empty()).then(|| {
        let (count, hosts) = (counted(hidden.count(), "red change"), joined_briefly(hosts.iter(), ", "));
        format!("`--filter` or `--since` leaves out {count}, of {hosts}")
    });
    recent_losses(trends).into_iter().chain(hidden).chain(young).chain(replaced).chain(silent).collect()
}
