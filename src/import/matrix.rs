//! The tables of the presets `p2p`, `a2a` and `hbm`.

use itertools::Itertools;

use super::gathering::{Gathering, Printed, route, transfer};
use super::line::{LogLine, adds_up, cells, pattern};
use crate::model::transfer::{Probe, Transfer};

pub const BAD_ROW: &str = "this row is left out, because it is cut short or its figures do not add up";
/// The default of `a2a`. No table of `p2p` or `hbm` says how many it had.
const USUAL_SUBEXECS: u32 = 8;

/// `C0` for `CPU 00`, and so on for each device in a line.
pub fn devices(text: &str) -> Vec<String> {
    let all = pattern!(r"\b([CG])PU (\d{1,4})\b").captures_iter(text);
    all.filter_map(|found| Some(format!("{}{}", &found[1], found[2].parse::<u32>().ok()?))).collect()
}

/// Names the table if it has fewer rows than it should.
pub fn expect_rows(heading: &LogLine<'_>, rows: usize, expected: usize, found: &mut Gathering) {
    if rows != expected || expected == 0 {
        found.refuse(heading, &format!("this table is cut short or damaged: {rows} of its {expected} rows were read"));
    }
}

fn executor_letter(name: &str) -> Option<&'static str> {
    [("GFX", "G"), ("DMA", "D"), ("TDM", "T"), ("RDMA", "N")]
        .into_iter()
        .find(|(known, _)| *known == name)
        .map(|(_, letter)| letter)
}

/// A row of `p2p`: its device, its arrow and its cells.
fn pair_row<'l>(line: &'l LogLine<'_>, columns: usize) -> Option<(String, &'l str, Vec<Option<f64>>)> {
    let words = line.capture(pattern!(r"([CG]PU \d+) (<->|->|<-) (.*)"))?;
    Some((devices(words[0]).pop()?, words[1], cells(words[2]).filter(|cells| cells.len() == columns)?))
}

pub fn pairs(lines: &[LogLine<'_>], found: &mut Gathering) -> Option<usize> {
    let title = lines[0]
        .capture(pattern!(r"(Uni|Bi)directional copy peak bandwidth GB/s \[(Local|Remote) read.*Executor: (\w+)"))?;
    let (is_two_way, pulls, letter, bytes) =
        (title[0] == "Bi", title[1] == "Remote", executor_letter(title[2]), found.bytes());
    let columns =
        lines.get(1).filter(|line| line.has(pattern!("SRC.*DST"))).map_or(Vec::new(), |line| devices(&line.text));
    let table = lines.iter().skip(2).take_while(|line| line.has(pattern!(r"[CG]PU \d+ (<?-|min|max|sd)")));
    // `SHOW_ITERATIONS` adds the rows without an arrow.
    let rows = table.clone().filter(|line| line.has(pattern!(r"PU \d+ <?-"))).collect_vec();
    let copy = |from: &str, to: &str, figure: f64| -> Option<Printed> {
        let on = if pulls { to } else { from };
        let exe = on.strip_prefix('G').map_or(Some(on.to_owned()), |gpu| Some(format!("{}{gpu}", letter?)))?;
        Some((transfer(route(from, &exe, to)?, 1, bytes), vec![figure]))
    };
    let (name, mut read) = (format!("p2p/{} by {}", if is_two_way { "both ways" } else { "one way" }, title[2]), 0);
    for group in rows.chunks(if is_two_way { 3 } else { 1 }) {
        let runs = match &group
            .iter()
            .map(|line| pair_row(line, columns.len()))
            .collect::<Option<Vec<_>>>()
            .unwrap_or_default()[..]
        {
            [(from, "->", out)] if !is_two_way => {
                let each = columns.iter().zip(out).filter_map(|(to, figure)| Some((to, (*figure)?)));
                each.map(|(to, figure)| Some((from.clone(), to, vec![copy(from, to, figure)?]))).collect()
            }
            [(from, "->", out), (same, "<-", back), (_, "<->", sums)] if from == same => {
                let each = itertools::izip!(&columns, out, back, sums).filter(|(.., sum)| sum.is_some());
                let both = each.map(|(to, &out, &back, &sum)| {
                    let printed = vec![copy(from, to, out?)?, copy(to, from, back?)?];
                    adds_up(&[out, back], sum).then(|| (from.clone(), to, printed))
                });
                both.collect::<Option<Vec<_>>>()
            }
            _ => None,
        };
        read += usize::from(runs.is_some());
        runs.is_none().then(|| found.refuse(group[0], BAD_ROW));
        for (from, to, printed) in runs.into_iter().flatten() {
            found.add(group[0], &name, &[("src", from), ("dst", to.clone())], printed);
        }
    }
    expect_rows(&lines[0], read, columns.len(), found);
    Some(1 + usize::from(!columns.is_empty()) + table.count())
}

/// The cells of a row of `a2a`, without its totals. With several ranks they are those of the slowest, whose row has
/// blanks where that of the mean has `N/A`.
fn all_to_all_row(group: &[&LogLine<'_>], columns: usize) -> Option<(String, Vec<Option<f64>>)> {
    let words = |line: &LogLine<'_>| {
        let words = line.capture(pattern!(r"(GPU \d+) (?:MAX |AVG |MIN )?(.*)"))?;
        Some((devices(words[0]).pop()?, words[1].to_owned()))
    };
    let (from, mut row) = words(group[group.len() / 2]).and_then(|(from, text)| Some((from, cells(&text)?)))?;
    let total = *row.get(columns).filter(|_| row.len() == columns + 2)?;
    row.truncate(columns);
    if let [_, _, least] = group {
        let least = cells(&words(least)?.1.split(' ').step_by(2).join(" "))?;
        let mut least = Some(least).filter(|least| least.len() == row.iter().flatten().count() + 2)?.into_iter();
        return Some((from, row.into_iter().map(|cell| cell.and_then(|_| least.next()?)).collect()));
    }
    adds_up(&row, total).then_some((from, row))
}

pub fn all_to_all(lines: &[LogLine<'_>], found: &mut Gathering) -> Option<usize> {
    let columns =
        Some(&lines[0]).filter(|line| line.has(pattern!("SRC DST GPU .*STotal"))).map(|line| devices(&line.text))?;
    let has_ranks = lines[0].has(pattern!("Rnk"));
    let rows = lines[1..]
        .iter()
        .take_while(|line| line.has(pattern!(r"GPU \d+( |$)")) && !line.has(pattern!("SRC")))
        .collect_vec();
    let (by, bytes) = (found.heading.executor.clone().unwrap_or("GFX".to_owned()), found.bytes());
    let subexecs = found.heading.subexecs.unwrap_or(USUAL_SUBEXECS);
    let (mut printed, mut read) = (Vec::new(), 0);
    for group in rows.chunks(if has_ranks { 3 } else { 1 }) {
        let row =
            all_to_all_row(group, columns.len()).filter(|_| group.len() == 3 || !has_ranks).and_then(|(from, row)| {
                let each = columns.iter().zip(row).filter_map(|(to, figure)| Some((to, figure?)));
                let copy = |(to, figure): (&String, f64)| {
                    let other_nic = if by == "RDMA" { format!(".{}", &to[1..]) } else { String::new() };
                    let exe = format!("{}{}{other_nic}", executor_letter(&by)?, &from[1..]);
                    Some((transfer(route(&from, &exe, to)?, subexecs, bytes), vec![figure]))
                };
                each.map(copy).collect::<Option<Vec<_>>>()
            });
        read += usize::from(row.is_some());
        row.map_or_else(|| found.refuse(group[0], BAD_ROW), |row| printed.extend(row));
    }
    expect_rows(&lines[0], read, columns.len(), found);
    let ranks = if has_ranks { " on the slowest rank" } else { "" };
    found.add(&lines[0], &format!("a2a/by {by}{ranks}"), &[], printed);
    Some(1 + rows.len())
}

/// The best, the mean and the worst rate become three samples, so the figure is the mean.
pub fn hbm(lines: &[LogLine<'_>], found: &mut Gathering) -> Option<usize> {
    lines[0].has(pattern!(r"Rank GPU MaxBw \(GB/s\) AvgBw \(GB/s\) MinBw")).then_some(())?;
    let rows = lines[1..].iter().take_while(|line| line.has(pattern!(r"(^| )\d+ \d+( \d|$)"))).collect_vec();
    for line in &rows {
        let row = line.capture(pattern!(r"(?:^| )(\d+) (\d+) (\d+\.\S+ \S+ \S+)")).and_then(|words| {
            let gpu = if words[0] == "0" { format!("G{}", words[1]) } else { format!("R{}G{}", words[0], words[1]) };
            let figures: Vec<f64> = cells(words[2])?.into_iter().collect::<Option<_>>()?;
            let read = Transfer { probe: Some(Probe::Hbm), ..transfer(route(&gpu, &gpu, "N")?, 1, found.bytes()) };
            figures.is_sorted_by(|a, b| a >= b).then_some((gpu, (read, figures)))
        });
        match row {
            Some((gpu, printed)) => found.add(line, "hbm/read", &[("gpu", gpu)], vec![printed]),
            None => found.refuse(line, BAD_ROW),
        }
    }
    if rows.last().is_none_or(|last| last.is_in_open_box) {
        found.refuse(&lines[0], "this table is cut short");
    }
    Some(1 + rows.len())
}
