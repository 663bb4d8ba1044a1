//! The sentences of a burn-in.

use super::amounts::{change_and_allowance, figures_apart};
use super::times::{moment, span};
use crate::figures::Header;
use crate::figures::RunFigures;
use crate::judge::findings::{Dips, Fade};
use crate::model::attempt::Fault;
use crate::model::counted;
use crate::model::location::Device;
use crate::model::units::Unit;

pub fn fade(&Fade { was, is, since, allowed, is_proven }: &Fade, header: &Header) -> String {
    let [change, allowance] = change_and_allowance(Unit::GbPerS, 1.0 - is / was, allowed);
    let [is, was] = figures_apart(Unit::GbPerS, [is, was]);
    let (verb, doubt) =
        if is_proven { ("slowed", "") } else { ("seems to have slowed", ", but it is too noisy to be sure") };
    let since = moment(since, header);
    format!("it {verb} from about {since}{doubt}: {is} is {change} than the {was} that it began with; {allowance}")
}

pub fn dips(&Dips { usual, lowest, count, attempts, first, outage, .. }: &Dips, header: &Header) -> String {
    let [lowest, usual] = figures_apart(Unit::GbPerS, [lowest, usual]);
    let first = moment(first, header);
    let outage = outage.map_or(String::new(), |(from, to)| {
        format!("; it had under half its rate from {} to {}", moment(from, header), moment(to, header))
    });
    format!(
        "it dipped in {count} of {attempts} attempts, first at {first}: as low as {lowest}, where {usual} is usual{outage}"
    )
}

pub fn overheated(device: Device, since: f64, header: &Header) -> String {
    let (name, since) = (header.machine.name(device), moment(since, header));
    format!("{name} throttled for heat in a tenth of the attempts or more, first at {since}; check its cooling")
}

/// What a fault's sentence starts with in a burn-in.
pub fn fault_times(fault: &Fault, figures: &RunFigures, header: &Header) -> Option<String> {
    let timeline = figures.timeline.as_ref()?;
    let tally = timeline.faults.iter().find(|tally| tally.fault.key() == fault.key())?;
    let first = moment(tally.first, header);
    Some(match tally.count {
        1 => format!("once, at {first}: "),
        count => format!("in {count} of {} attempts, first at {first}: ", timeline.attempts),
    })
}

/// How far a burn-in got.
pub fn extent(header: &Header) -> Option<String> {
    let (burn_in, measured) = (header.burn_in?, header.measured_seconds?);
    let of_asked =
        if measured < burn_in.seconds { format!(" of the {}", span(burn_in.seconds)) } else { String::new() };
    let voters = match burn_in.keeps_one_in {
        0 | 1 => String::new(),
        stride => format!("; one round in {stride} is kept whole, and the others are counted"),
    };
    Some(format!("a burn-in of {} in {}{of_asked}{voters}", counted(burn_in.rounds, "round"), span(measured)))
}
