//! What `compare` prints, as text or as Markdown.

use super::explain::phrases::{hardware, went};
use super::markdown::{Document, code, text};
use super::wording::{tally, verdict_line};
use crate::diagnostic::printable;
use crate::judge::series::{Change, ChangeDetail, ChangeKind, HostChanges, Snapshot};
use crate::model::joined;
use crate::model::verdict::Gate;
use crate::stats;

/// Of each kind, in Markdown.
const MOST_ROWS: usize = 50;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The lowest bar is at least this far below the highest, so that noise looks level.
const LEAST_SPAN: f64 = 0.2;

fn name(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Regressed => "regressed",
        ChangeKind::Failing => "newly failing",
        ChangeKind::Missing => "missing",
        ChangeKind::NotComparable => "not comparable",
        ChangeKind::Broken => "error",
        ChangeKind::Unclear => "too noisy to tell",
        ChangeKind::Recovered => "recovered",
        ChangeKind::Gained => "gained",
        ChangeKind::New => "new",
    }
}

fn id(change: &Change) -> &str {
    change.id.as_deref().unwrap_or("every case")
}

pub struct SeriesReport<'a> {
    pub series: &'a [Snapshot],
    pub hosts: Vec<HostChanges>,
}

fn sparkline(trend: &[Option<f64>]) -> String {
    let known: Vec<f64> = trend.iter().flatten().copied().collect();
    let (high, low) = (stats::max(&known), stats::min(&known));
    let span = (high - low).max(high * LEAST_SPAN);
    let bar = |figure: f64| BARS[((1.0 - (high - figure) / span) * 7.0).round().clamp(0.0, 7.0) as usize];
    trend.iter().map(|figure| figure.map_or('·', bar)).collect()
}

fn signed(share: f64) -> String {
    format!("{:+.1}%", (share * 1000.0).round() / 10.0 + 0.0)
}

impl SeriesReport<'_> {
    fn changes(&self) -> impl Iterator<Item = &Change> {
        self.hosts.iter().flat_map(|host| &host.changes)
    }

    fn incomplete(&self) -> impl Iterator<Item = String> {
        self.series.iter().filter_map(|snapshot| {
            let why = snapshot.header()?.why_incomplete()?;
            Some(format!("{} is incomplete: {}", snapshot.name, why.lines().next().unwrap_or(why)))
        })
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
        let word = if self.is_complete() { super::wording::gate_word(self.gate()) } else { "INCOMPLETE" };
        verdict_line(word, simulated, &tally(counts))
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
            let when = self.series[place].header().map_or("a baseline", |header| &header.started).to_owned();
            let overall = overall.filter(|_| place > 0).map(|speed| format!("{} overall", signed(speed - 1.0)));
            let remarks = joined([when].into_iter().chain(overall).chain(software.iter().map(went)), "; ");
            format!("input {}: {}: {remarks}", place + 1, self.input(place))
        });
        lines.collect()
    }

    fn turn(&self, host: &HostChanges) -> Vec<String> {
        let Some((good, bad)) = host.turn() else { return Vec::new() };
        let between =
            host.software[good + 1..=bad].iter().flatten().map(|change| format!("in between, {}", went(change)));
        [format!("last good: {}", self.input(good)), format!("first bad: {}", self.input(bad))]
            .into_iter()
            .chain(between)
            .collect()
    }

    /// The change, the figures, the trend and what else there is to say.
    fn cells(&self, change: &Change) -> [String; 4] {
        let (percent, figures) = match &change.detail {
            ChangeDetail::Transfer { comparison, unit, .. } => {
                (signed(-comparison.drop), format!("{} to {}", unit.show(comparison.was), unit.show(comparison.is)))
            }
            _ => Default::default(),
        };
        let is_series = self.series.len() > 2;
        let since = change.turn.filter(|_| is_series).map(|(_, bad)| format!("since {}", self.series[bad].name));
        let detail = match &change.detail {
            ChangeDetail::None => None,
            ChangeDetail::Transfer { name: text, .. } | ChangeDetail::Stored(text) => Some(text.clone()),
            ChangeDetail::Differences(differences) => Some(joined(differences, "; ")),
            ChangeDetail::HostDropped => {
                self.series.last().map(|last| format!("{} has no entry for this host", last.name))
            }
            ChangeDetail::OtherHardware(place, key) => {
                let (input, own) = (&self.series[*place], hardware([&**key]));
                Some(format!("{} has no figures of a {own}, only of: {}", input.name, hardware(&input.keys())))
            }
        };
        let detail = joined(detail.into_iter().chain(since), ", ");
        [percent, figures, if is_series { sparkline(&change.trend) } else { String::new() }, detail]
    }

    /// The gravest comes last, where a log opens.
    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        for host in &self.hosts {
            lines.push(format!("# {}", host.host));
            lines.extend(self.timeline(host).into_iter().map(|line| format!("# {line}")));
            for change in host.changes.iter().rev() {
                let ([percent, figures, trend, detail], kind) = (self.cells(change), name(change.kind));
                let kind = if change.kind.gate() == Gate::Green { kind.to_owned() } else { kind.to_uppercase() };
                let (id, colon) = (id(change), if detail.is_empty() { "" } else { ": " });
                lines.push(format!("{kind:<17} {percent:>7}  {figures:<28} {trend} {id}{colon}{detail}"));
            }
            lines.extend(self.turn(host));
            lines.push(String::new());
        }
        lines.extend(self.incomplete().map(|line| format!("note: {line}")).chain([self.outcome()]));
        joined(lines.iter().map(|line| printable(line) + "\n"), "")
    }

    pub fn markdown(&self) -> String {
        let mut page = Document::default();
        page.block(format!("## {}", self.outcome()));
        page.list(self.incomplete());
        for host in &self.hosts {
            page.block(format!("### {}", text(&host.host)));
            page.list(self.turn(host));
            let shown = |kind: &'static str| (kind != "Trend" || self.series.len() > 2).then_some(kind);
            let header = ["What", "Case", "Change", "Figures", "Trend", "Detail"].map(shown);
            let kinds = host.changes.chunk_by(|a, b| a.kind == b.kind);
            let rows = kinds.clone().flat_map(|same| same.iter().take(MOST_ROWS)).map(|change| {
                let [percent, figures, trend, detail] = self.cells(change);
                let cells = [name(change.kind).to_owned(), code(id(change)), percent, figures, trend, text(&detail)];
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
