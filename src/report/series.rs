//! What `compare` prints, as text or as Markdown.

use super::explain::phrases::{hardware, slower_or_faster, went};
use super::explain::waivers;
use super::markdown::{Document, code, text};
use super::outcome::Headline;
use super::wording::tally;
use crate::judge::findings::WaiverStatus;
use crate::judge::series::{Change, ChangeDetail, ChangeKind, HostChanges, Snapshot, TransferChange, Turn};
use crate::model::units::percent;
use crate::model::unmatched::UnmatchedFilter;
use crate::model::verdict::Gate;
use crate::model::{counted, joined};
use crate::stats;

/// Of each kind, in Markdown.
const MOST_ROWS: usize = 50;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The lowest bar is at least this far below the highest, so that noise looks level.
const LEAST_SPAN: f64 = 0.2;

fn name(kind: ChangeKind) -> &'static str {
    kind.into()
}

fn id(change: &Change) -> &str {
    change.id.as_deref().unwrap_or("every case")
}

pub struct SeriesReport<'a> {
    pub series: &'a [Snapshot],
    pub hosts: Vec<HostChanges>,
    pub unmatched: Vec<UnmatchedFilter>,
}

fn sparkline(trend: &[Option<f64>]) -> String {
    let known: Vec<f64> = trend.iter().flatten().copied().collect();
    let (high, low) = (stats::max(&known), stats::min(&known));
    let span = (high - low).max(high * LEAST_SPAN);
    let bar = |figure: f64| BARS[((1.0 - (high - figure) / span) * 7.0).round().clamp(0.0, 7.0) as usize];
    trend.iter().map(|figure| figure.map_or('·', bar)).collect()
}

impl SeriesReport<'_> {
    fn changes(&self) -> impl Iterator<Item = &Change> {
        self.hosts.iter().flat_map(|host| &host.changes)
    }

    fn incomplete(&self) -> impl Iterator<Item = String> {
        self.series.iter().filter_map(|snapshot| {
            let (host, why) = snapshot.header().and_then(|header| Some((&header.host, header.why_incomplete()?)))?;
            Some(format!("{host}: {} is incomplete: {}", snapshot.name, why.lines().next().unwrap_or(why)))
        })
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        self.incomplete().chain(self.unmatched.iter().map(ToString::to_string))
    }

    pub fn is_complete(&self) -> bool {
        self.incomplete().next().is_none()
    }

    pub fn gate(&self) -> Gate {
        let floor = if self.is_complete() { Gate::Green } else { Gate::Error };
        self.changes().map(|change| change.kind.gate()).fold(floor, Gate::max)
    }

    fn outcome(&self) -> String {
        let mut kinds: Vec<ChangeKind> = self.changes().map(|change| change.kind).collect();
        kinds.sort_unstable();
        let unchanged = self.hosts.iter().map(|host| host.unchanged).sum();
        let counts =
            kinds.chunk_by(ChangeKind::eq).map(|same| (same.len(), name(same[0]))).chain([(unchanged, "unchanged")]);
        let simulated = self.series.iter().flat_map(Snapshot::keys).any(|key| key.simulated);
        let headline = Headline::new(self.gate(), self.incomplete().next().as_deref(), simulated, tally(counts));
        let hosts = if let [only] = &self.hosts[..] { only.host.clone() } else { counted(self.hosts.len(), "host") };
        format!("{headline} on {hosts}")
    }

    /// `new.json (ROCm 7.2)`
    fn input(&self, place: usize) -> String {
        let snapshot = &self.series[place];
        let label = snapshot.header().and_then(|header| header.label.as_ref());
        format!("{}{}", snapshot.name, label.map_or(String::new(), |label| format!(" ({label})")))
    }

    /// A line for each input, with its overall speed and what changed in software.
    fn timeline(&self, host: &HostChanges) -> Vec<String> {
        let lines = host.overall.iter().zip(&host.software).enumerate().map(|(place, (overall, software))| {
            let when = self.series[place].header().map_or("a baseline".to_owned(), |header| match &header.host {
                name if *name == host.host => format!("measured at {}", header.started),
                other => format!("measured on {other} at {}", header.started),
            });
            let overall = overall.filter(|_| place > 0);
            let overall = overall.map(|speed| format!("overall {} than at first", slower_or_faster(1.0 - speed)));
            let remarks = joined([when].into_iter().chain(overall).chain(software.iter().map(went)), "; ");
            format!("input {} is {}, {remarks}", place + 1, self.input(place))
        });
        lines.collect()
    }

    fn turn(&self, host: &HostChanges) -> Vec<String> {
        let Some(Turn { last_good: good, first_bad: bad }) = host.turn() else { return Vec::new() };
        let between =
            host.software[good + 1..=bad].iter().flatten().map(|change| format!("in between, {}", went(change)));
        [format!("last good: {}", self.input(good)), format!("first bad: {}", self.input(bad))]
            .into_iter()
            .chain(between)
            .collect()
    }

    /// What happened to a case, as a sentence. It is empty if the kind of change says it all.
    fn account(&self, change: &Change) -> String {
        let since = change.turn.filter(|_| self.series.len() > 2);
        let since = since.map(|turn| format!("since {}", self.series[turn.first_bad].name));
        let detail = match &change.detail {
            ChangeDetail::None => None,
            ChangeDetail::Stored(reason) => Some(reason.clone()),
            ChangeDetail::Transfer(TransferChange { transfer, comparison, allowed, waiver, .. }) => {
                let ([was, is], name) =
                    ([comparison.was, comparison.is].map(|figure| transfer.unit().show(figure)), transfer.name());
                let (how, allowed) = (slower_or_faster(comparison.drop), percent(*allowed));
                Some(match change.kind {
                    ChangeKind::Gained => format!("{name} became {how}, from {was} to {is}"),
                    ChangeKind::Recovered => format!("{name} was {how} for a time, at {is} in place of {was}"),
                    _ => {
                        let waiver =
                            waivers::clause(waiver.as_deref().map_or(WaiverStatus::None, WaiverStatus::Waived));
                        format!("{name} is {how} ({allowed} is allowed), from {was} to {is}{waiver}")
                    }
                })
            }
            ChangeDetail::Differences(differences) => Some(joined(differences, "; ")),
            ChangeDetail::HostDropped => {
                self.series.last().map(|last| format!("{} has no entry for this host", last.name))
            }
            ChangeDetail::OtherHardware(place, key) => {
                let (input, wanted) = (&self.series[*place], hardware([&**key]));
                Some(format!("{} has no figures of a {wanted}, only of: {}", input.name, hardware(&input.keys())))
            }
        };
        joined(detail.into_iter().chain(since), ", ")
    }

    /// The gravest comes last, where a log opens.
    pub fn log(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for host in &self.hosts {
            let changes = host.changes.iter().rev().map(|change| {
                let (kind, account) = (name(change.kind), self.account(change));
                let kind = if change.kind.gate() == Gate::Green { kind.to_owned() } else { kind.to_uppercase() };
                let trend = if self.series.len() > 2 { sparkline(&change.trend) + " " } else { String::new() };
                let (id, colon) = (id(change), if account.is_empty() { "" } else { ": " });
                format!("{kind:<13} {trend}{id}{colon}{account}")
            });
            let of_host = self.timeline(host).into_iter().chain(changes).chain(self.turn(host));
            lines.extend(of_host.map(|line| format!("{}: {line}", host.host)).chain([String::new()]));
        }
        lines.extend(self.warnings().map(|line| format!("warning: {line}")).chain([self.outcome()]));
        lines
    }

    pub fn markdown(&self) -> String {
        let mut page = Document::new(self.outcome());
        page.list(self.warnings());
        for host in &self.hosts {
            page.section(&host.host, self.turn(host), None);
            let shown = |kind: &'static str| (kind != "Trend" || self.series.len() > 2).then_some(kind);
            let header = ["What", "Host", "Case", "Trend", "Detail"].map(shown);
            let kinds = host.changes.chunk_by(|a, b| a.kind == b.kind);
            let rows = kinds.clone().flat_map(|same| same.iter().take(MOST_ROWS)).map(|change| {
                let (kind, trend) = (name(change.kind).to_owned(), sparkline(&change.trend));
                let cells = [kind, text(&host.host), code(id(change)), trend, text(&self.account(change))];
                cells.into_iter().zip(header).filter_map(|(cell, column)| column.and(Some(cell))).collect()
            });
            if !host.changes.is_empty() {
                page.table(&header.into_iter().flatten().collect::<Vec<_>>(), rows);
            }
            let cut = kinds.filter(|same| same.len() > MOST_ROWS);
            page.list(
                cut.map(|same| format!("and {} more {}", same.len() - MOST_ROWS, name(same[0].kind)))
                    .chain(self.timeline(host)),
            );
        }
        page.finish()
    }
}
