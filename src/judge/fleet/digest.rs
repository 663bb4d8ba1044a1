//! The little of a host's results that a fleet is judged on, so that thousands fit in memory.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use crate::figures::{Header, RunFigures, StoredCause, StoredResults};
use crate::judge::signature::{Signature, signatures};
use crate::judge::waivers::WaiversInForce;
use crate::model::case::Origin;
use crate::model::hardware::HardwareModel;
use crate::model::machine::Machine;
use crate::model::transfer::Transfer;
use crate::model::verdict::{Basis, Gate, StoredVerdict};

/// The case and the transfer behind each signature.
pub type Catalogue = HashMap<Signature, CatalogueEntry>;

pub struct CatalogueEntry {
    pub id: String,
    pub test: Arc<Origin>,
    pub transfer: Transfer,
}

/// A case that is red in the host's own run.
pub struct RedCase {
    pub stored: StoredVerdict,
    /// A fault of a transfer or of the host, and no matter of speed.
    pub is_flawed: bool,
    /// The transfers that are slow, each with what it fell short of and by which share.
    pub slow: Vec<(Signature, Basis, f64)>,
    /// Whether it lies with this host, where a run of several ranks has settled that.
    pub is_own: Option<bool>,
}

pub struct Digest {
    /// Without its machine.
    pub header: Header,
    pub model: HardwareModel,
    /// It is of one rank of a cluster, whose run has compared it with the others already.
    pub is_of_rank: bool,
    /// The serial numbers of its GPUs, as far as they are known.
    pub serials: Vec<String>,
    pub facts: Vec<String>,
    /// The gravest first.
    pub red: Vec<RedCase>,
    pub causes: Vec<String>,
    /// Logarithms of speed.
    pub scores: Vec<(Signature, f64)>,
    /// The share of its speed that a waiver lets a transfer lose.
    pub waived: HashMap<Signature, f64>,
    /// The way from the fleet's reports to the host's own page, if it has one.
    pub page: Option<PathBuf>,
}

fn red_case(stored: &StoredVerdict, figures: Option<&RunFigures>, signatures: &[Signature]) -> RedCase {
    let slow = stored.slow.iter().filter_map(|slow| {
        let unit = figures?.run.transfers.get(slow.transfer)?.unit();
        Some((signatures[slow.transfer], slow.basis, 1.0 - unit.speed(slow.figure) / unit.speed(slow.expected)))
    });
    // A host's reasons can be many, and one is shown.
    let reasons = stored.reasons.iter().take(1).cloned().collect();
    RedCase {
        is_flawed: figures.is_some_and(|figures| !figures.flaws.is_empty()),
        slow: slow.collect(),
        is_own: None,
        stored: StoredVerdict { reasons, slow: Vec::new(), comparisons: Vec::new(), ..stored.clone() },
    }
}

fn serials(machine: &Machine) -> Vec<String> {
    machine.hosts.iter().flat_map(|host| &host.gpus).filter_map(|gpu| gpu.state.serial.clone()).collect()
}

impl Digest {
    /// One for each host.
    pub fn of(results: StoredResults, catalogue: &mut Catalogue, today: &str) -> Vec<Self> {
        if results.figures.header.machine.hosts.len() > 1 {
            return Self::of_ranks(results);
        }
        vec![Self::of_host(results, catalogue, today)]
    }

    /// A cause makes red the hosts that it lies with. One that lies with none makes them all red, and drains none.
    fn of_ranks(StoredResults { figures, verdicts, causes, .. }: StoredResults) -> Vec<Self> {
        let mut header = Header { telemetry: Default::default(), ..figures.header };
        let cluster = std::mem::take(&mut header.machine);
        let red = verdicts.iter().filter(|case| case.gate != Gate::Green).map(|case| red_case(case, None, &[]));
        let red = red.collect_vec();
        let of_cause = |cause: &StoredCause| red.iter().find(|case| cause.cases.contains(&case.stored.id));
        let causes = causes.iter().filter_map(|cause| Some((cause, of_cause(cause)?))).collect_vec();
        let unexplained = red.first().filter(|_| causes.is_empty()).map(|case| (case, false));
        let digests = cluster.hosts.iter().enumerate().map(|(rank, host)| {
            let (name, machine) = (cluster.host_name(rank), Machine { hosts: vec![host.clone()] });
            let felt = causes.iter().filter(|(cause, _)| cause.drain.is_empty() || cause.drain.contains(&name));
            let felt = felt.sorted_by_key(|(cause, _)| cause.drain.is_empty()).collect_vec();
            let red = felt.iter().map(|(cause, case)| (*case, !cause.drain.is_empty())).chain(unexplained);
            let red = red.map(|(case, is_own)| RedCase { is_own: Some(is_own), ..red_case(&case.stored, None, &[]) });
            Self {
                model: HardwareModel::of(&machine),
                is_of_rank: true,
                serials: serials(&machine),
                facts: Vec::new(),
                red: red.sorted_by_key(|case| std::cmp::Reverse(case.stored.gate)).collect(),
                causes: felt.iter().map(|(cause, _)| cause.title.clone()).collect(),
                header: Header { host: name, software: host.software.clone(), ..header.clone() },
                scores: Vec::new(),
                waived: HashMap::new(),
                page: None,
            }
        });
        digests.collect()
    }

    fn of_host(
        StoredResults { figures: table, verdicts, causes, facts }: StoredResults,
        catalogue: &mut Catalogue,
        today: &str,
    ) -> Self {
        let (waivers, mut waived, mut scores) = (WaiversInForce::of(&table.header, today), HashMap::new(), Vec::new());
        let red = verdicts.iter().filter(|case| case.gate != Gate::Green);
        let mut red: indexmap::IndexMap<_, _> = red.map(|case| (&case.id, red_case(case, None, &[]))).collect();
        let stored: HashMap<_, _> =
            verdicts.iter().filter(|case| red.contains_key(&case.id)).map(|case| (&case.id, case)).collect();
        for (place, figures @ RunFigures { run, .. }) in table.cases() {
            let signatures = signatures(&table, place);
            let stored = stored.get(&run.id);
            stored.into_iter().for_each(|case| drop(red.insert(&case.id, red_case(case, Some(figures), &signatures))));
            let transfers = run.transfers.iter().zip(signatures).enumerate();
            for (position, (transfer, signature)) in transfers.filter(|_| figures.flaws.is_empty()) {
                catalogue.entry(signature).or_insert_with(|| CatalogueEntry {
                    id: run.id.clone(),
                    test: run.test.clone(),
                    transfer: transfer.clone(),
                });
                // Where the release is slower, the other side shows what the host can do.
                let has_regressed =
                    stored.is_some_and(|case| case.slow.iter().any(|slow| slow.basis == Basis::Reference));
                let side = figures.reference.as_deref().filter(|_| has_regressed).unwrap_or(figures);
                let typical = side.typical(position).unwrap_or(f64::NAN);
                waived.extend(waivers.widest(&[&run.id], transfer, typical).map(|(_, room)| (signature, room)));
                scores.push((signature, transfer.unit().speed(typical).ln()));
            }
        }
        scores.retain(|(_, score)| score.is_finite());
        let red = red.into_values().sorted_by_key(|case| std::cmp::Reverse(case.stored.gate)).collect();
        let (model, serials) = (HardwareModel::of(&table.header.machine), serials(&table.header.machine));
        let causes = causes.into_iter().map(|cause| cause.title).collect();
        drop(waivers);
        let header = Header { machine: Machine::default(), ..table.header };
        Self { header, model, is_of_rank: false, serials, facts, red, causes, scores, waived, page: None }
    }

    /// Whether both can be of one host, which may have had a GPU replaced. One that left its GPUs out knows only its CPU.
    pub fn fits(&self, other: &Self) -> bool {
        let is_partial = [self, other].iter().any(|digest| digest.header.selection.cpu_only);
        let is_unknown = [self, other].iter().any(|digest| !digest.header.complete);
        let shares_a_gpu = self.serials.iter().any(|serial| other.serials.contains(serial));
        let is_same_model = self.model.is_same_as(&other.model) || (is_partial && self.model.cpu == other.model.cpu);
        self.header.simulated == other.header.simulated
            && (is_unknown || is_same_model)
            && (shares_a_gpu || self.serials.is_empty() || other.serials.is_empty())
    }

    /// Two results of one host as one. Nothing red is lost, and of two figures the slower counts.
    pub fn joined_with(self, other: Self) -> Self {
        let rank = |digest: &Self| (digest.header.complete, digest.red.is_empty(), digest.header.start_time());
        let (mut first, second) = if rank(&self) <= rank(&other) { (self, other) } else { (other, self) };
        if second.header.start_time() < first.header.start_time() {
            first.header.started = second.header.started;
        }
        if !first.model.has_gpus() {
            (first.model, first.serials) = (second.model, second.serials);
        }
        first.scores = first
            .scores
            .into_iter()
            .chain(second.scores)
            .into_grouping_map()
            .reduce(|a, _, b| a.min(b))
            .into_iter()
            .collect();
        first.scores.sort_by_key(|(signature, _)| *signature);
        first.red.extend(second.red);
        first.red.sort_by_key(|case| std::cmp::Reverse(case.stored.gate));
        first.waived.extend(second.waived);
        let [facts, causes] = [[first.facts, second.facts], [first.causes, second.causes]];
        let [facts, causes] = [facts, causes].map(|both| both.concat().into_iter().unique().collect());
        Self { facts, causes, is_of_rank: first.is_of_rank && second.is_of_rank, ..first }
    }
}
