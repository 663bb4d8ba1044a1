//! What has been read of some logs.

use std::sync::Arc;

use indexmap::IndexMap;

use super::line::{LogLine, pattern};
use crate::model::attempt::{Attempt, FaultKind};
use crate::model::case::{Origin, Run, Unmet, id_with_axes};
use crate::model::family::LARGE_FROM;
use crate::model::identity::pairing;
use crate::model::limits::{Limit, Limits};
use crate::model::link::LinkClass;
use crate::model::location::{Device, DeviceKind, Rank};
use crate::model::machine::{Host, Machine, Software};
use crate::model::transfer::{Route, Transfer};
use crate::model::units::{Size, Unit};
use crate::record::RecordedRun;

/// TransferBench's own default.
const USUAL_BYTES: u64 = 256 << 20;
/// As the shipped suite's `sibling_gap`, and its gap for transfers that are routed or run at once.
const SIBLING_GAPS: [f64; 2] = [0.15, 0.35];
const MOST_RANKS: usize = 4096;
/// Beyond these, the rest of a log is not named line by line.
const MOST_FAULTS: usize = 100;

/// What the lines above a table have said of it.
#[derive(Default)]
pub struct Heading {
    pub bytes: Option<u64>,
    pub executor: Option<String>,
    pub subexecs: Option<u32>,
}

/// A transfer, with its figure in each sample.
pub type Printed = (Transfer, Vec<f64>);

pub struct Gathering {
    pub machine: Machine,
    pub software: Software,
    pub heading: Heading,
    runs: IndexMap<String, RecordedRun>,
    faults: usize,
    /// Of cases, with figures or without.
    readings: usize,
}

pub fn transfer(route: Route, subexecs: u32, bytes: u64) -> Transfer {
    let (expect, default_shape) = (Arc::default(), false);
    Transfer {
        route,
        subexecs,
        bytes,
        default_shape,
        laps: 0,
        pong: None,
        probe: None,
        call: None,
        tail: false,
        expect,
    }
}

/// From words such as `G0`, `D0` and `R1C0`. A side is `N` or any number of places.
pub fn route(srcs: &str, exe: &str, dsts: &str) -> Option<Route> {
    let side = |text: &str| -> Option<Vec<_>> {
        let places: Vec<&str> = pattern!(r"(R\d+)?[A-Z]\d+").find_iter(text).map(|place| place.as_str()).collect();
        let is_whole = text == "N" || places.concat() == text;
        places
            .iter()
            .filter(|place| **place != "N0")
            .map(|place| place.parse().ok())
            .collect::<Option<_>>()
            .filter(|_| is_whole)
    };
    Some(Route { srcs: side(srcs)?, exe: exe.parse().ok()?, dsts: side(dsts)? })
}

impl Gathering {
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            software: Software::new(),
            heading: Heading::default(),
            runs: IndexMap::new(),
            faults: 0,
            readings: 0,
        }
    }

    /// It grows with every row that is read or refused.
    pub fn readings(&self) -> usize {
        self.readings + self.faults
    }

    /// The size of the table at hand. Its figures are right even where the size was cut off.
    pub fn bytes(&self) -> u64 {
        self.heading.bytes.filter(|bytes| *bytes > 0).unwrap_or(USUAL_BYTES)
    }

    /// `name` is `FILE/TEST`.
    fn origin(line: &LogLine<'_>, name: &str) -> Arc<Origin> {
        let (file, name) = name.split_once('/').unwrap_or(("log", name));
        Arc::new(Origin {
            path: line.path.to_owned(),
            file: file.to_owned(),
            name: name.to_owned(),
            ..Origin::default()
        })
    }

    /// A case that has no figures.
    pub fn unmet(&mut self, line: &LogLine<'_>, name: &str, unmet: Unmet) {
        self.readings += 1;
        let run = Run::without_transfers(name.to_owned(), Self::origin(line, name), Some(unmet));
        if matches!(run.unmet, Some(Unmet::Require(_))) || !self.runs.contains_key(name) {
            self.runs.insert(name.to_owned(), RecordedRun::planned(run, false));
        }
    }

    /// It becomes a red case, so that every command that takes the results knows of it.
    pub fn fault(&mut self, line: &LogLine<'_>, kind: FaultKind, why: &str) {
        self.faults += 1;
        if self.faults <= MOST_FAULTS || kind == FaultKind::Corrupt && self.faults <= 2 * MOST_FAULTS {
            let test = Self::origin(line, &format!("log/{}:{}", line.path, line.number));
            let run = RecordedRun::planned(Run::without_transfers(test.id(), test.clone(), None), false);
            self.runs.entry(test.id()).or_insert(run).attempts.push(Attempt::failed(kind, why.to_owned(), None).into());
        }
    }

    pub fn refuse(&mut self, line: &LogLine<'_>, why: &str) {
        self.fault(line, FaultKind::Failed, why);
    }

    /// Further ranks are taken to be like the first. A machine's description need not have its NICs.
    fn absent_device(&mut self, transfers: &[Transfer]) -> Option<Device> {
        let routes = transfers.iter().flat_map(Transfer::routes);
        let devices =
            routes.flat_map(|route| route.locations().map(|at| at.named_device()).chain([route.exe.device()]));
        let ranks = devices.clone().map(|device| device.rank.number() + 1).max().unwrap_or(1).min(MOST_RANKS);
        while self.machine.hosts.len() < ranks {
            let name = format!("rank {}", self.machine.hosts.len());
            self.machine.hosts.push(Host { name, ..self.machine.hosts[0].clone() });
        }
        let is_absent = |device: &Device| match device.kind {
            DeviceKind::Gpu | DeviceKind::NumaNode => !self.machine.has(*device),
            _ => self.machine.host(device.rank).is_none(),
        };
        devices.into_iter().find(is_absent)
    }

    fn limits(&self, transfer: &Transfer, is_alone: bool) -> Limits {
        let links = self.machine.links(transfer);
        let is_direct = links.iter().all(|link| match link.class() {
            LinkClass::Peer => self.machine.peer(*link).is_some_and(|peer| peer.hops == 1),
            class => class == LinkClass::Local,
        });
        let is_steady = is_alone && is_direct && transfer.bytes >= LARGE_FROM;
        let siblings = Some(Limit { value: SIBLING_GAPS[usize::from(!is_steady)], at: "the limit of `import`".into() });
        Limits { siblings, ..(*transfer.expect).clone() }
    }

    /// Transfers that ran at the same time. A case that is printed again gets a further round.
    pub fn add(&mut self, line: &LogLine<'_>, name: &str, axes: &[(&str, String)], printed: Vec<Printed>) {
        let (mut transfers, figures): (Vec<Transfer>, Vec<Vec<f64>>) = printed.into_iter().unzip();
        if let Some(Device { kind, index, rank }) = self.absent_device(&transfers) {
            let device = Device { kind, index, rank: if rank.number() == 0 { Rank::default() } else { rank } };
            return self
                .refuse(line, &format!("the machine has no {device}; give `--machine` the one that made this log"));
        }
        let Some(bytes) = transfers.first().map(|first| first.bytes) else { return };
        self.readings += 1;
        for at in 0..transfers.len() {
            transfers[at].expect = self.limits(&transfers[at], transfers.len() == 1).into();
        }
        let milliseconds = |(transfer, figures): (&Transfer, Vec<f64>)| {
            let each = figures.into_iter().map(|figure| match transfer.unit() {
                Unit::GbPerS => transfer.bytes as f64 / figure / 1e6,
                Unit::Microseconds => figure / 1e3,
            });
            each.collect::<Vec<f64>>()
        };
        let samples_ms: Vec<Vec<f64>> = transfers.iter().zip(figures).map(milliseconds).collect();
        let longest = |at: usize| samples_ms.iter().map(|samples| samples[at]).fold(0.0, f64::max);
        let wall_ms = (0..samples_ms[0].len()).map(longest).collect();
        let attempt = Attempt { samples_ms, wall_ms, ..Attempt::default() };

        // Logs of one preset at several sizes stand side by side.
        let size = (!name.starts_with("config/") && !name.starts_with("healthcheck/"))
            .then(|| ("size", Size(bytes).to_string()));
        let axes: Vec<_> = axes.iter().cloned().chain(size).map(|(axis, value)| (axis.into(), value)).collect();
        let (id, test) = (id_with_axes(name.to_owned(), &axes), Self::origin(line, name));
        let run = Run { id: id.clone(), test, axes, transfers, ..Run::default() };
        match self.runs.get_mut(&id).map(|known| (pairing(&run, &known.run), known)) {
            Some((Ok(order), known)) => known.attempts.push(attempt.reordered(&order).into()),
            Some(_) => {
                self.refuse(line, &format!("`{id}` was read before with other transfers; import each log by itself"))
            }
            None => drop(
                self.runs
                    .insert(id, RecordedRun { attempts: vec![attempt.into()], ..RecordedRun::planned(run, false) }),
            ),
        }
    }

    pub fn into_runs(self) -> (Vec<RecordedRun>, Machine, Software) {
        (self.runs.into_values().collect(), self.machine, self.software)
    }
}
