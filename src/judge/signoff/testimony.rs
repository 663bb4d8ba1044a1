//! The little of one result that a release is judged on, so that thousands fit in memory.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use crate::figures::{Figures, Flaw, Header, TransferIndex};
use crate::judge::blame::{Cause, CauseKind, Symptom};
use crate::judge::findings::{Finding, Regression, Subject, Versus};
use crate::judge::signature::{Signature, hashed, signatures};
use crate::judge::waivers::WaiversInForce;
use crate::judge::{Policy, Verdicts, WaiverUse};
use crate::model::case::Origin;
use crate::model::family::Family;
use crate::model::identity::likeness;
use crate::model::verdict::{Gate, Mark, StoredVerdict, Verdict};
use crate::model::waiver::Waiver;
use crate::stats::{BOUND, logarithm};

/// What is the same of a transfer on all hosts of a model.
pub struct SharedTransfer {
    pub id: Arc<str>,
    pub test: Arc<Origin>,
    pub family: Family,
    pub likeness: String,
    /// As a logarithm.
    pub allowed: f64,
}

pub type SharedTransfers = HashMap<Signature, SharedTransfer>;

/// One transfer against its reference. Amounts are logarithms, but for `room`.
#[derive(Clone, Copy)]
pub struct HostDrop {
    pub signature: Signature,
    pub drop: f32,
    pub error: f32,
    /// A share.
    pub detectable: f32,
    /// The share of its speed that a waiver lets it lose, and the number of that waiver.
    pub room: f32,
    pub waiver: u32,
    /// Against a reference that was measured beside it, which rules out the host.
    pub is_paired: bool,
    /// It is proven to be slower than is allowed, and is not waived.
    pub has_regressed: bool,
    /// At most one transfer of its host has regressed.
    pub is_lone: bool,
}

/// What the reports of the host's own run say of a cause.
#[derive(Clone, Default)]
pub struct CauseWords {
    pub title: String,
    pub evidence: Vec<String>,
    pub rerun: Option<String>,
    pub waiver: Option<String>,
    /// The share that this waiver is for.
    pub loss: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TroubleKind {
    /// Whose it is shows in its transfers' drops.
    Slowness,
    /// Wrong data or an error that the reference did not have.
    OfCandidate,
    /// The host has it whatever the release, as far as one host can tell.
    Standing,
}

/// One cause of a red run.
pub struct Trouble {
    pub kind: TroubleKind,
    pub words: CauseWords,
    pub cases: Vec<String>,
    pub transfers: Vec<Signature>,
    /// Of its transfers, or else of its cases. Hosts that share one, or the subject, have the same trouble.
    pub keys: Vec<u64>,
    /// Of its scope and its symptom.
    pub subject: Option<u64>,
}

pub struct Testimony {
    pub header: Header,
    /// Those that rerun commands have beside the header's.
    pub flags: Vec<String>,
    pub model: String,
    pub drops: Vec<HostDrop>,
    pub troubles: Vec<Trouble>,
    /// The cases that should have been compared, and gave no answer.
    pub open: Vec<String>,
    /// The cases that its baseline lacks.
    pub new: usize,
    /// Each test, and whether it applies to the host.
    pub tests: Vec<(String, bool)>,
    /// By their numbers in the header.
    pub waivers: Vec<(usize, WaiverUse)>,
    /// The way from the sign-off's reports to the host's own page.
    pub page: Option<PathBuf>,
}

/// One result, judged again.
pub struct Judged<'a> {
    pub table: &'a Figures,
    pub verdicts: &'a Verdicts<'a>,
    pub stored: &'a [StoredVerdict],
    pub policy: &'a Policy,
}

fn number_of(waiver: &Waiver, header: &Header) -> usize {
    header.waivers.iter().position(|known| std::ptr::eq(known, waiver)).unwrap_or_default()
}

fn regression<'v>(finding: &'v Finding<'v>, position: usize) -> Option<&'v Regression<'v>> {
    let Finding::Regressed(loss) = finding else { return None };
    (loss.position == position && finding.verdict() == Verdict::Fail).then_some(loss)
}

impl Judged<'_> {
    fn drops(&self, shared: &mut SharedTransfers) -> Vec<HostDrop> {
        let (table, header) = (self.table, &self.table.header);
        let (waivers, mut drops) = (WaiversInForce::of(header, &self.policy.today), Vec::new());
        for case in &self.verdicts.cases {
            let Subject::Run(place) = case.subject else { continue };
            let (figures, id) = (&table.runs[place], Arc::<str>::from(case.id(table)));
            let comparisons = if case.against.is_empty() { &case.comparisons } else { &case.against };
            let transfers = figures.run.transfers.iter().zip(signatures(table, place)).zip(comparisons);
            for (position, ((transfer, signature), comparison)) in transfers.enumerate() {
                shared.entry(signature).or_insert_with(|| SharedTransfer {
                    id: id.clone(),
                    test: figures.run.test.clone(),
                    family: Family::of(transfer, &header.machine),
                    likeness: likeness(transfer, &figures.run.options, &header.machine),
                    allowed: logarithm(self.policy.allowed_drop(transfer)),
                });
                let losses = case.findings.iter().filter_map(|finding| regression(finding, position));
                let loss = losses.min_by_key(|loss| matches!(loss.versus, Versus::Baseline(_)));
                let is_paired =
                    loss.map_or(!case.against.is_empty(), |loss| !matches!(loss.versus, Versus::Baseline(_)));
                let comparison = loss.map_or(comparison, |loss| &loss.comparison);
                let waiver = waivers.widest(&[&id], transfer, figures.typical(position).unwrap_or(comparison.is));
                let [least, most] = comparison.interval.map(logarithm);
                drops.push(HostDrop {
                    signature,
                    drop: logarithm(comparison.drop) as f32,
                    error: ((most - least) / 2.0 / BOUND) as f32,
                    detectable: comparison.detectable as f32,
                    room: waiver.map_or(0.0, |(_, room)| room as f32),
                    waiver: waiver.map_or(0, |(waiver, _)| number_of(waiver, header) as u32),
                    is_paired,
                    has_regressed: loss.is_some(),
                    is_lone: false,
                });
            }
        }
        let is_lone = drops.iter().filter(|drop| drop.has_regressed).count() <= 1;
        drops.into_iter().map(|drop| HostDrop { is_lone, ..drop }).collect()
    }

    /// Whether the other side of the pairs met a fault in one of these runs too.
    fn reference_has_fault(&self, indices: &[TransferIndex]) -> bool {
        let references = indices.iter().filter_map(|(place, _)| self.table.runs[*place].reference.as_ref());
        references.flat_map(|side| &side.flaws).any(|flaw| !matches!(flaw, Flaw::NotMeasured | Flaw::NotReached))
    }

    /// A cause that only says what could not be told is none.
    fn trouble(&self, cause: &Cause, words: CauseWords) -> Option<Trouble> {
        let (table, is_paired) = (self.table, self.table.header.against.is_some());
        let (first, members) = (&self.verdicts.cases[cause.cases[0]], cause.cases.iter());
        let cases = members.map(|case| self.verdicts.cases[*case].id(table).to_owned()).collect_vec();
        let (kind, indices, subject) = match &cause.kind {
            CauseKind::Family(number) => (TroubleKind::Slowness, self.verdicts.families[*number].moved.clone(), None),
            CauseKind::Transfers(blame) => {
                let (indices, symptom) = (blame.indices.iter().copied().collect_vec(), blame.worst.symptom);
                let kind = match symptom {
                    Symptom::Noisy => return None,
                    Symptom::Slow | Symptom::Fading | Symptom::Dipping => TroubleKind::Slowness,
                    _ if self.reference_has_fault(&indices) => TroubleKind::Standing,
                    Symptom::Error if !is_paired => TroubleKind::Standing,
                    Symptom::Corrupt | Symptom::Leaking | Symptom::Error => TroubleKind::OfCandidate,
                };
                (kind, indices, blame.shared.as_ref().map(|scope| hashed((scope, symptom))))
            }
            _ if first.gate == Gate::Error && first.device_fault().is_none() => return None,
            _ => {
                let is_lost = matches!(first.subject, Subject::Run(place) if table.runs[place].run.is_lost());
                let kind = if is_paired && is_lost { TroubleKind::OfCandidate } else { TroubleKind::Standing };
                (kind, Vec::new(), None)
            }
        };
        let by_run = indices.into_iter().into_group_map().into_iter();
        let transfers = by_run.flat_map(|(place, positions)| {
            let all = signatures(table, place);
            positions.into_iter().map(move |position| all[position])
        });
        let transfers = transfers.collect_vec();
        let keys = if transfers.is_empty() { cases.iter().map(hashed).collect() } else { transfers.clone() };
        Some(Trouble { kind, words, cases, transfers, keys, subject })
    }

    /// The baseline's cases that the run lacked.
    fn missing(&self) -> Option<Trouble> {
        let missing = self.stored.iter().filter(|case| case.marks.contains(&Mark::Missing)).collect_vec();
        let (first, cases) = (missing.first()?, missing.iter().map(|case| case.id.clone()).collect_vec());
        let title = format!("{}: {}", first.id, first.reasons.first().map_or("missing", String::as_str));
        let words = CauseWords { title, rerun: first.rerun.clone(), ..CauseWords::default() };
        let keys = cases.iter().map(hashed).collect();
        Some(Trouble { kind: TroubleKind::Standing, words, cases, transfers: Vec::new(), keys, subject: None })
    }

    fn open(&self) -> Vec<String> {
        let red = self.stored.iter().filter(|case| case.gate != Gate::Green);
        let red: HashSet<&str> = red.map(|case| case.id.as_str()).collect();
        let runs =
            self.verdicts.cases.iter().filter(
                |case| matches!(case.subject, Subject::Run(place) if !self.table.runs[place].run.is_of_platform()),
            );
        let open = runs.filter(|case| match case.against.len() + case.comparisons.len() {
            0 => red.contains(case.id(self.table)),
            _ => {
                case.findings.iter().any(|finding| finding.verdict() == Verdict::Inconclusive)
                    && case.gate != Gate::Green
            }
        });
        open.map(|case| case.id(self.table).to_owned()).collect()
    }

    /// Each cause comes with its words.
    pub fn testimony(
        &self,
        causes: Vec<(&Cause, CauseWords)>,
        model: String,
        shared: &mut SharedTransfers,
    ) -> Testimony {
        let header = &self.table.header;
        let troubles = causes.into_iter().filter_map(|(cause, words)| self.trouble(cause, words));
        let tests = self.table.cases().map(|(_, case)| (case.run.test.id(), case.run.unmet.is_none()));
        let is_compared = header.against.is_some() || header.compared_with.is_some();
        Testimony {
            header: Header { machine: Default::default(), coverage: Default::default(), ..header.clone() },
            flags: self.policy.flags.clone(),
            model,
            drops: self.drops(shared),
            troubles: troubles.chain(self.missing()).collect(),
            open: if is_compared { self.open() } else { Vec::new() },
            new: self.stored.iter().filter(|case| case.marks.contains(&Mark::New)).count(),
            tests: tests.dedup().collect(),
            waivers: self.verdicts.waivers.iter().map(|(waiver, state)| (number_of(waiver, header), *state)).collect(),
            page: None,
        }
    }
}

/// Why results can show a fault, but cannot clear a release.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unsound {
    Incomplete,
    Unverified,
    NotCompared,
}

impl Testimony {
    pub fn unsound(&self) -> Option<Unsound> {
        let flaws = [
            (!self.header.complete, Unsound::Incomplete),
            (self.header.unverified, Unsound::Unverified),
            (self.drops.is_empty(), Unsound::NotCompared),
        ];
        flaws.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why)
    }
}
