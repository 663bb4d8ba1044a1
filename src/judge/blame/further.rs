//! A link between two hosts has two ends, and its own transfers cannot tell which is at fault. So each end is tried
//! once more, with a partner that has done well.

use std::collections::HashSet;
use std::sync::Arc;

use super::suspects::{Suspect, Symptom};
use crate::figures::{Figures, Flaw, TransferIndex};
use crate::model::case::{FURTHER_PAIR, Run, id_with_axes};
use crate::model::fabric::FabricPart;
use crate::model::link::Link;
use crate::model::rails::Rails;
use crate::model::scope::{Place, Scope};
use crate::model::transfer::Transfer;

/// The NICs of the worst transfer, if the blame rests on no more than their link.
fn link_in_doubt(scope: &Scope, worst: &Suspect, table: &Figures) -> Option<Link> {
    let is_link = matches!(scope.place, Place::Link(_) | Place::BothWays(_));
    let can_tell = matches!(worst.symptom, Symptom::Slow | Symptom::Error | Symptom::Corrupt);
    table.header.machine.fabric_link(table.transfer(worst.indices[0])).filter(|_| is_link && can_tell)
}

/// From the sender of one to the receiver of the other, which is of the same kind. It has no limits.
fn spliced(sender: &Transfer, receiver: &Transfer) -> Transfer {
    let (near, far) = if sender.route.writes() { (sender, receiver) } else { (receiver, sender) };
    let mut spliced = Transfer { expect: Arc::default(), ..near.clone() };
    let route = &mut spliced.route;
    (route.srcs, route.dsts, route.exe.sub) =
        (sender.route.srcs.clone(), receiver.route.dsts.clone(), far.route.exe.sub);
    spliced
}

/// The runs that could narrow a blame. A partner is best on the same rail, and then at the switch of the end that it
/// replaces.
pub fn pairs(scope: &Scope, worst: &Suspect, suspected: &HashSet<&TransferIndex>, table: &Figures) -> Option<[Run; 2]> {
    let (link, machine) = (link_in_doubt(scope, worst, table)?, &table.header.machine);
    let (run, red) = (&table.runs[worst.indices[0].0].run, table.transfer(worst.indices[0]));
    let of_test = table.cases().filter(|(_, figures)| figures.run.test == run.test);
    let sound = of_test.flat_map(|(place, figures)| (0..figures.columns.len()).map(move |position| (place, position)));
    let sound = sound.filter(|index| !suspected.contains(index) && table.typical(*index).is_some());
    let kind = |transfer: &Transfer| (transfer.route.exe.kind, transfer.route.writes(), transfer.bytes);
    let sound: Vec<&Transfer> =
        sound.map(|index| table.transfer(index)).filter(|other| kind(other) == kind(red)).collect();
    let rails = Rails::of(machine);
    let pair = |end: &str, [kept, replaced]: [_; 2], splice: &dyn Fn(&Transfer) -> Transfer| {
        let candidates = sound.iter().map(|other| splice(other)).filter_map(|transfer| {
            let new = machine.fabric_link(&transfer)?;
            let partner = [new.from, new.to].into_iter().find(|nic| *nic != kept).filter(|nic| *nic != replaced)?;
            let is_elsewhere = machine.switch(partner.rank) != machine.switch(replaced.rank);
            Some(((rails.number(partner) != rails.number(replaced), is_elsewhere), transfer))
        });
        let (_, transfer) = candidates.min_by_key(|(distance, _)| *distance)?;
        let axes = vec![(FURTHER_PAIR.into(), format!("{end} of {link}"))];
        let (id, test, options) = (id_with_axes(run.test.id(), &axes), run.test.clone(), run.options.clone());
        Some(Run { id, test, axes, options, unmet: None, transfers: vec![transfer] })
    };
    let of_sender = pair("sender", [link.from, link.to], &|other| spliced(red, other))?;
    Some([of_sender, pair("receiver", [link.to, link.from], &|other| spliced(other, red))?])
}

/// The end that has the symptom with another partner too, while the other end has not. Rails need not reach each
/// other, or may do so slowly. Then both ends do badly, which tells nothing.
pub fn end_at_fault(scope: &Scope, worst: &Suspect, table: &Figures) -> Option<FabricPart> {
    let link = link_in_doubt(scope, worst, table)?;
    let does_badly = |is_kept: &dyn Fn(Link) -> bool| {
        let mut further = table.runs.iter().filter(|figures| figures.run.is_further_pair());
        let nics = |run: &Run| table.header.machine.fabric_link(run.transfers.first()?);
        let figures = further.find(|figures| nics(&figures.run).is_some_and(is_kept))?;
        match (figures.typical(0), worst.shortfall) {
            (Some(figure), Some(slow)) => Some(figure < (slow.figure + slow.expected) / 2.0),
            (Some(_), None) => Some(false),
            (None, _) => (worst.symptom != Symptom::Slow && matches!(figures.flaws.first(), Some(Flaw::Fault(_))))
                .then_some(true),
        }
    };
    let ends = (does_badly(&|new| new.from == link.from)?, does_badly(&|new| new.to == link.to)?);
    match (ends, matches!(scope.place, Place::BothWays(_))) {
        ((true, false), true) => Some(FabricPart::Nic(link.from)),
        ((false, true), true) => Some(FabricPart::Nic(link.to)),
        ((true, false), false) => Some(FabricPart::Sending(link.from)),
        ((false, true), false) => Some(FabricPart::Receiving(link.to)),
        _ => None,
    }
}
