//! What `fleet` prints. Unless it is verbose, its length does not grow with the fleet.

use itertools::Itertools;

use super::drain;
use super::explain::hosts::{lines, notes, rerun, rerun_place, slowest};
use super::fleet::{headline, name, red_hosts, title, verdict};
use super::wording::at_most;
use crate::judge::fleet::{Fleet, HostVerdict};
use crate::model::counted;
use crate::model::units::percent;
use crate::model::verdict::Gate;

/// How much of each kind is printed.
struct Room {
    groups: usize,
    red_hosts: usize,
    lines_of_a_host: usize,
    names: usize,
}

/// With the fixed lines, this makes at most 100 lines, and at most 40 without a red host.
const SHORT: Room = Room { groups: 10, red_hosts: 10, lines_of_a_host: 5, names: 20 };
const MOST_NEAR_THE_LIMIT: usize = 3;
const ALL: usize = usize::MAX;
const VERBOSE: Room = Room { groups: ALL, red_hosts: ALL, lines_of_a_host: ALL, names: ALL };

pub fn log(fleet: &Fleet, is_verbose: bool) -> Vec<String> {
    let room = if is_verbose { &VERBOSE } else { &SHORT };
    let red = red_hosts(fleet);
    let (explained, others) = red.split_at(red.len().min(room.red_hosts));
    let mut blocks = vec![heading(fleet, room)];
    blocks.extend(explained.iter().map(|host| of_host(host, fleet, room)));
    blocks.push(Vec::from_iter((!others.is_empty()).then(|| {
        let names = names(others.iter().map(|host| name(host)).collect(), room);
        format!("{}: {names}; `--verbose` explains each", counted(others.len(), "more red host"))
    })));
    blocks.push(if is_verbose { every_passing_host(fleet) } else { nearest_to_the_limit(fleet) });
    let drain = drain::log_line(fleet.to_drain(), room.names);
    blocks.push(drain.into_iter().chain([headline(fleet).to_string()]).collect());
    blocks.retain(|block| !block.is_empty());
    blocks.join(&String::new())
}

fn names(all: Vec<String>, room: &Room) -> String {
    at_most(all, room.names, |rest| format!("and {rest} more")).join(" ")
}

/// Groups with a red host come first.
fn heading(fleet: &Fleet, room: &Room) -> Vec<String> {
    let groups = fleet.groups.iter().sorted_by_key(|group| group.hosts.iter().all(|host| host.gate == Gate::Green));
    let rest = |count| format!("and {} of hosts; `--verbose` lists each", counted(count, "more group"));
    let all = notes(fleet).into_iter().chain(at_most(groups.map(title), room.groups, rest));
    all.map(|line| format!("# {line}")).collect()
}

/// Every line has the host's name, so that a search for the name finds them all.
fn of_host(host: &HostVerdict, fleet: &Fleet, room: &Room) -> Vec<String> {
    let word = verdict(host).to_uppercase();
    let rerun =
        rerun(host, fleet).map(|command| format!("to measure it again, run this {}: {command}", rerun_place(host)));
    let all = lines(host, fleet).into_iter().take(room.lines_of_a_host).chain(rerun);
    let words = [word.as_str()].into_iter().chain(std::iter::repeat(""));
    words.zip(all).map(|(word, line)| format!("{word:<5} {}: {line}", name(host))).collect()
}

/// From the slowest.
fn passing_hosts(fleet: &Fleet) -> impl Iterator<Item = &HostVerdict> {
    let speed = |host: &HostVerdict| host.speeds.first().copied().unwrap_or(f64::INFINITY);
    fleet.hosts().filter(|host| host.gate == Gate::Green).sorted_by(|a, b| speed(a).total_cmp(&speed(b)))
}

fn nearest_to_the_limit(fleet: &Fleet) -> Vec<String> {
    let nearest = passing_hosts(fleet).filter(|host| host.speeds.first().is_some_and(|speed| *speed < 1.0));
    let nearest = nearest.filter_map(|host| Some(format!("pass  {}: {}", name(host), slowest(host, fleet)?)));
    let lines = nearest.take(MOST_NEAR_THE_LIMIT).collect_vec();
    let title = format!("# the passing hosts nearest to the limit of {}", percent(fleet.expectation.tolerance));
    (!lines.is_empty()).then_some(title).into_iter().chain(lines).collect()
}

fn every_passing_host(fleet: &Fleet) -> Vec<String> {
    let of_host = |host: &HostVerdict| {
        let first = slowest(host, fleet).unwrap_or("its group is too small to compare".to_owned());
        let (word, name) = (verdict(host), name(host));
        [first].into_iter().chain(lines(host, fleet)).map(move |line| format!("{word:<5} {name}: {line}"))
    };
    passing_hosts(fleet).flat_map(of_host).collect()
}
