//! Puts a host's stored nights into timelines. It follows each case through renamed tests and reordered transfers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::catalogue::CaseCatalogue;
use crate::figures::timeline::{
    Allowance, CatalogueCase, Night, Restart, StoredAttempt, Timeline, TrackedCase, TransferRow, place_among,
};
use crate::model::hardware::HardwareModel;
use crate::model::renames::LatestIds;
use crate::stats;

/// A night with all that the file holds of it.
pub(super) struct StoredNight {
    pub night: Night,
    pub model: Arc<HardwareModel>,
    /// The id of the transfer, the median and the fast figure, in the order of the ids.
    pub figures: Vec<(i64, f64, f64)>,
    /// The ids of the cases that were accepted as they were then, each with the reason.
    pub restarts: Vec<(i64, Arc<str>)>,
}

struct TimelineFiller<'a> {
    timeline: Timeline,
    catalogue: &'a CaseCatalogue,
    /// By name and shape: the row for each position in that shape.
    places: HashMap<(String, i64), Vec<usize>>,
    /// By the id of the transfer, for the night at hand.
    rows: HashMap<i64, usize>,
}

impl TimelineFiller<'_> {
    /// Returns the row of each of the entry's transfers.
    fn track(&mut self, name: &str, entry: &Arc<CatalogueCase>) -> Vec<usize> {
        let Timeline { nights, cases, rows, .. } = &mut self.timeline;
        let by_position = self.places.entry((name.to_owned(), entry.shape)).or_insert_with(|| {
            let (case, first, count) = (cases.len(), rows.len(), entry.positions.len());
            rows.extend((0..count).map(|position| TransferRow {
                case,
                position,
                scores: vec![f64::NAN; nights.len()],
                attempts: Vec::new(),
                allowances: Vec::new(),
            }));
            let new_rows = (first..first + count).collect_vec();
            let (name, latest) = (name.to_owned(), entry.clone());
            cases.push(TrackedCase {
                name,
                latest,
                rows: new_rows.clone(),
                restart: None,
                retirement: None,
                last_accepted: 0,
            });
            new_rows.into_iter().sorted_by_key(|row| entry.positions[row - first]).collect()
        });
        entry.positions.iter().map(|position| by_position[*position]).collect()
    }

    /// From the last night to the first, since a case goes by its latest name.
    fn fill(&mut self, nights: &[StoredNight], allowances: &HashMap<i64, Vec<Allowance>>, keeps_attempts: bool) {
        let (mut latest_ids, mut known, mut allowed) = (LatestIds::default(), Vec::new(), HashSet::new());
        for (night, stored) in nights.iter().enumerate().rev() {
            let transfers = stored.figures.iter().map(|(transfer, ..)| *transfer).dedup().collect_vec();
            if transfers != known {
                let entries = transfers.iter().map(|transfer| &self.catalogue.of_transfer[transfer]);
                let entries = entries.unique_by(|entry| entry.id).collect_vec();
                let renames = entries.iter().filter_map(|entry| Some((entry.run.id.as_str(), entry.was.clone()?)));
                let names = latest_ids.of_input(&entries.iter().map(|entry| entry.run.id.as_str()).collect(), renames);
                for entry in entries {
                    let rows = self.track(&names[entry.run.id.as_str()], entry);
                    for (transfer, row) in entry.transfer_ids.iter().zip(rows) {
                        self.rows.insert(*transfer, row);
                        let allowance = allowances.get(transfer).filter(|_| allowed.insert((*transfer, row)));
                        self.timeline.rows[row].allowances.extend(allowance.into_iter().flatten().cloned());
                    }
                }
                known = transfers;
            }
            for attempts in stored.figures.chunk_by(|a, b| a.0 == b.0) {
                let row = self.rows[&attempts[0].0];
                let typical = match attempts {
                    [(_, only, _)] => *only,
                    _ => stats::median(&attempts.iter().map(|(_, median, _)| *median).collect_vec()),
                };
                let score = self.timeline.transfer(row).unit().speed(typical).ln();
                let series = &mut self.timeline.rows[row];
                series.scores[night] = score;
                if keeps_attempts {
                    series.attempts.extend(attempts.iter().map(|&(_, median, fast)| StoredAttempt {
                        night,
                        median,
                        fast,
                    }));
                }
            }
        }
    }

    /// An acceptance holds for every case of its name, so that one which measures something else can take over.
    fn restart(&mut self, nights: &[StoredNight]) {
        let mut accepted: HashMap<String, Vec<Restart>> = HashMap::new();
        for (night, stored) in nights.iter().enumerate() {
            for (case, reason) in &stored.restarts {
                let row = self.catalogue.cases.get(case).and_then(|entry| self.rows.get(&entry.transfer_ids[0]));
                if let Some(name) = row.map(|row| self.timeline.case_of(*row).name.clone()) {
                    accepted.entry(name).or_default().push(Restart { night, reason: reason.clone() });
                }
            }
        }
        let Timeline { cases, rows, .. } = &mut self.timeline;
        for (all, case) in cases.iter_mut().filter_map(|case| Some((accepted.get(&case.name)?, case))) {
            let scores = &rows[case.rows[0]].scores;
            case.restart = all.iter().rfind(|restart| scores[restart.night].is_finite()).cloned();
            case.retirement =
                all.last().filter(|last| !scores[last.night..].iter().any(|score| score.is_finite())).cloned();
            case.last_accepted = all.last().map_or(0, |last| last.night);
        }
    }
}

/// Splits a host's nights by hardware. `allowances` are by the id of the transfer.
pub(super) fn timelines(
    host: &str,
    nights: Vec<StoredNight>,
    catalogue: &CaseCatalogue,
    allowances: &HashMap<i64, Vec<Allowance>>,
    keeps_attempts: bool,
) -> Vec<Timeline> {
    let mut parts: Vec<(Timeline, Vec<StoredNight>)> = Vec::new();
    for stored in nights {
        let place = place_among(parts.iter().map(|(past, _)| &past.model), &stored.model).unwrap_or(parts.len());
        if place == parts.len() {
            parts.iter_mut().for_each(|(earlier, _)| earlier.is_replaced = true);
            parts.push((Timeline { host: host.to_owned(), ..Timeline::default() }, Vec::new()));
        }
        let (past, nights) = &mut parts[place];
        if stored.model.has_gpus() || !past.model.has_gpus() {
            (past.model, past.machine) = ((*stored.model).clone(), stored.night.machine.clone());
        }
        past.is_replaced = false;
        past.nights.push(stored.night.clone());
        nights.push(stored);
    }
    let filled = parts.into_iter().map(|(timeline, nights)| {
        let mut filler = TimelineFiller { timeline, catalogue, places: HashMap::new(), rows: HashMap::new() };
        filler.fill(&nights, allowances, keeps_attempts);
        filler.restart(&nights);
        filler.timeline
    });
    filled.collect()
}
