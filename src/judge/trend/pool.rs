//! Searches the hosts of one hardware model together, day by day. That finds a change which is too small to show on
//! any one of them, and the rest of the hosts that share a change which only some of them show.

use indexmap::IndexMap;
use itertools::Itertools;

use super::changes::clusters;
use super::host::HostSearch;
use crate::judge::changes::{
    self, Attribution, Course, CourseFit, Movement, NightlyMean, SMALLEST_CHANGE, ScoreRows, ScoreSeries,
};
use crate::judge::evidence::{ALIKE, PROOF};
use crate::model::scope::ScopeIndex;

struct HostPool<'a> {
    hosts: Vec<&'a mut HostSearch>,
    /// On which any of them has results.
    days: Vec<u64>,
    /// For each transfer that any of them has, the hosts that have it, each with its own row.
    rows: Vec<Vec<(usize, usize)>>,
    /// For each host, the pool's row of each of its own.
    pooled: Vec<Vec<usize>>,
}

impl<'a> HostPool<'a> {
    fn new(hosts: Vec<&'a mut HostSearch>) -> Self {
        let days =
            hosts.iter().flat_map(|host| &host.timeline.nights).map(|night| night.day()).sorted().dedup().collect();
        let (mut rows, mut pooled) = (IndexMap::<_, Vec<_>>::new(), vec![Vec::new(); hosts.len()]);
        for (host, HostSearch { timeline, .. }) in hosts.iter().map(|host| &**host).enumerate() {
            for row in 0..timeline.rows.len() {
                let entry = rows.entry(timeline.row_key(row));
                pooled[host].push(entry.index());
                entry.or_default().push((host, row));
            }
        }
        Self { rows: rows.into_values().collect(), hosts, days, pooled }
    }

    fn day_of(&self, host: usize, night: usize) -> usize {
        self.days.partition_point(|day| *day < self.hosts[host].timeline.nights[night].day())
    }

    /// A course over the pool's days, as one over a host's nights. `None` if the host has none on one of its sides.
    fn on_host(&self, host: usize, course: Course) -> Option<Course> {
        let nights = &self.hosts[host].timeline.nights;
        let [first, last] =
            [course.first, course.last].map(|at| nights.partition_point(|night| night.day() < self.days[at]));
        (1..nights.len()).contains(&first).then(|| Course { first, last: last.min(nights.len() - 1) })
    }

    /// Gives a movement of the pool's rows and days to those of `candidates` whose own residuals bear it out.
    fn spread(&mut self, movement: &Movement, candidates: impl Iterator<Item = usize>) {
        let mut own_rows = movement.rows().flat_map(|row| self.rows[row].iter().copied()).into_group_map();
        let fits = candidates.filter_map(|host| {
            let (course, rows) = (self.on_host(host, movement.course)?, own_rows.remove(&host)?);
            let rows = Some(rows).filter(|rows| !self.hosts[host].shows(rows, course, movement.size()))?;
            let mean = self.hosts[host].residuals.contrast(&rows);
            let mut fit = CourseFit::of(course, &mean, 0..mean.len());
            fit.information /= ScoreSeries::of(mean).noise().powi(2);
            Some(((host, course, rows), fit))
        });
        let (hosts, sizes): (Vec<_>, Vec<_>) = fits.unzip();
        let attribution = Attribution::of_independent(sizes);
        let followers = attribution.among(&Vec::from_iter(0..hosts.len()));
        let shared = attribution.of(&followers);
        let is_borne_out = shared.gain() >= PROOF.powi(2) && shared.size / movement.size() >= 1.0 / ALIKE;
        if !is_borne_out || shared.size.abs() < SMALLEST_CHANGE {
            return;
        }
        let error = (followers.len() as f64 / shared.information).sqrt();
        for (host, course, rows) in followers.into_iter().map(|follower| &hosts[follower]) {
            let host = &mut self.hosts[*host];
            rows.iter().for_each(|row| host.residuals.undo(*row, *course, shared.size));
            host.add(Movement {
                course: *course,
                members: rows.iter().sorted().map(|row| (*row, shared.size)).collect(),
                error,
            });
        }
    }

    fn spread_what_several_show(&mut self) {
        let shared = clusters(self.hosts.iter().map(|host| (&host.timeline, host.shifts.as_slice())));
        for parts in shared.into_iter().filter(|parts| parts.len() > 1) {
            let movements = parts.iter().map(|part| (part.host, &self.hosts[part.host].shifts[part.shift].movement));
            let courses = movements.clone().map(|(host, Movement { course, .. })| Course {
                first: self.day_of(host, course.first),
                last: self.day_of(host, course.last),
            });
            let course = courses.sorted().nth(parts.len() / 2).expect("a cluster has parts");
            let (host, clearest) = movements.clone().next().expect("a cluster has parts");
            let members = clearest.members.iter().map(|(row, size)| (self.pooled[host][*row], *size)).collect();
            let others = (0..self.hosts.len()).filter(|host| parts.iter().all(|part| part.host != *host));
            self.spread(&Movement { course, members, error: clearest.error }, others);
        }
    }

    fn search(&mut self, searches: usize) {
        let days_of = |host: usize| {
            (0..self.hosts[host].timeline.nights.len()).map(|night| self.day_of(host, night)).collect_vec()
        };
        let days = (0..self.hosts.len()).map(days_of).collect_vec();
        let daily = |members: &Vec<(usize, usize)>| {
            let mut mean = NightlyMean::new(self.days.len());
            for (host, row) in members {
                let (scores, weight) = self.hosts[*host].residuals.row(*row);
                mean.add(days[*host].iter().copied(), scores, weight);
            }
            mean.row()
        };
        let mut scores = ScoreRows::new(self.rows.iter().map(daily).collect());
        let groups =
            ScopeIndex::of(self.rows.iter().map(|members| self.hosts[members[0].0].timeline.scopes_of(members[0].1)));
        for movement in changes::find(&mut scores, &groups.members, Vec::new(), searches) {
            self.spread(&movement, 0..self.hosts.len());
        }
    }
}

pub fn search_together(hosts: &mut [HostSearch]) {
    let (mut pools, searches) = (Vec::<Vec<&mut HostSearch>>::new(), hosts.len());
    for host in hosts {
        match pools.iter_mut().find(|pool| pool[0].timeline.model.is_same_as(&host.timeline.model)) {
            Some(pool) => pool.push(host),
            None => pools.push(vec![host]),
        }
    }
    for mut pool in pools.into_iter().filter(|hosts| hosts.len() > 1).map(HostPool::new) {
        pool.spread_what_several_show();
        pool.search(searches);
    }
}
