//! The tables of the presets `nicrings`, `nicp2p` and `nica2a`.

use itertools::Itertools;

use super::gathering::{Gathering, Printed, route, transfer};
use super::line::{LogLine, adds_up, cells, pattern};
use super::matrix::{BAD_ROW, devices, expect_rows};

/// A NIC, and the memory that it reads or writes.
#[derive(Clone)]
struct Endpoint {
    rank: usize,
    nic: usize,
    memory: String,
}

fn write(from: &Endpoint, to: &Endpoint, figure: f64, bytes: u64) -> Option<Printed> {
    let [source, target] = [from, to].map(|end| format!("R{}{}", end.rank, end.memory));
    Some((
        transfer(route(&source, &format!("R{}I{}.{}", from.rank, from.nic, to.nic), &target)?, 1, bytes),
        vec![figure],
    ))
}

/// Each rank writes to the next, through every NIC at once.
pub fn rings(lines: &[LogLine<'_>], found: &mut Gathering) -> Option<usize> {
    let ranks: usize =
        lines[0].capture(pattern!(r"parallel RDMA-\w+ rings?\(s\).* across (\d+) ranks"))?[0].parse().ok()?;
    let heading = lines.iter().take(6).position(|line| line.has(pattern!("Rank Name"))).map_or(1, |at| at + 1);
    let stated =
        lines[..heading].iter().find_map(|line| line.capture(pattern!(r"(\d+) bytes per Transfer"))?[0].parse().ok());
    let (bytes, text) = (stated.unwrap_or(found.bytes()), lines[1..heading].iter().map(|line| &line.text).join(" "));
    let nics = pattern!(r"NIC (\d+)\b").captures_iter(&text).filter_map(|nic| nic[1].parse().ok());
    let columns = devices(&text).into_iter().zip(nics).collect_vec();
    let rows = lines[heading..].iter().take_while(|line| !line.has(pattern!("MAX|Aggregate")) && line.has_figures());
    let (rows, mut printed, mut read) = (rows.collect_vec(), Vec::new(), 0);
    for line in &rows {
        let row = line.capture(pattern!(r"(?:^| )(\d+) (?:\S*[^\d. ]\S* )?(\d+\.\d+( .*)?)$")).and_then(|words| {
            let (rank, row): (usize, _) = (words[0].parse().ok().filter(|rank| *rank < ranks)?, cells(words[1])?);
            let (total, row) = row.split_last().filter(|(_, row)| row.len() == columns.len())?;
            let each = columns.iter().zip(row).map(|((memory, nic), figure)| {
                let [from, to] =
                    [rank, (rank + 1) % ranks].map(|rank| Endpoint { rank, nic: *nic, memory: memory.clone() });
                write(&from, &to, (*figure)?, bytes)
            });
            each.collect::<Option<Vec<_>>>().filter(|_| adds_up(row, *total))
        });
        read += usize::from(row.is_some());
        row.map_or_else(|| found.refuse(line, BAD_ROW), |row| printed.extend(row));
    }
    expect_rows(&lines[0], read, ranks, found);
    found.add(&lines[0], "nicrings/all rings", &[], printed);
    Some(heading + rows.len())
}

/// The rank if it starts a new one, the name of the NIC, its memory and its cells.
type SquareRow = (Option<usize>, String, String, Vec<Option<f64>>);

fn square_row(line: &LogLine<'_>) -> Option<SquareRow> {
    let words = line
        .capture(pattern!(r"(?:Rank (\d+) )?(?:([CG]PU \d+) ([a-z]\S*)|([a-z]\S*) ([CG]PU \d+)) ((?:\d+\.|N/A).*)"))?;
    let memory = devices(&[words[1], words[4]].concat()).pop()?;
    Some((words[0].parse().ok(), [words[2], words[3]].concat(), memory, cells(words[5])?))
}

/// A matrix whose columns are the same NICs as its rows. In `nica2a` all ran at once, and each row ends with totals.
pub fn square(lines: &[LogLine<'_>], found: &mut Gathering) -> Option<usize> {
    let is_at_once = lines[0].has(pattern!(r"SRC\+EXE DST [a-z].* STotal Actual"));
    (is_at_once || lines[0].has(pattern!(r"Mem Device [CG]PU \d"))).then_some(())?;
    let rows =
        lines[1..].iter().take_while(|line| line.has(pattern!(r"[CG]PU \d+ ")) && !line.has(pattern!("Mem Device")));
    let (rows, bytes) = (rows.collect_vec(), found.bytes());
    let read = rows.iter().map_while(|line| square_row(line)).collect_vec();
    let columns = read.first().map_or(0, |(.., row)| row.len().saturating_sub(if is_at_once { 2 } else { 0 }));
    let mut ends: Vec<Endpoint> = Vec::new();
    for (rank, name, memory, _) in &read {
        let rank = rank.or(ends.last().map(|last| last.rank)).unwrap_or(0);
        let taken = ends.iter().rev().take_while(|end| end.rank == rank).map(|end| end.nic).collect_vec();
        // The number that ends its name, unless another NIC of the rank has that.
        let named = pattern!(r"\d{1,3}$").find(name).and_then(|number| number.as_str().parse().ok());
        let nic = named.into_iter().chain(0..).find(|nic| !taken.contains(nic)).unwrap_or_default();
        ends.push(Endpoint { rank, nic, memory: memory.clone() });
    }
    let is_sound = |row: &[Option<f64>]| match is_at_once {
        true => row.len() == columns + 2 && adds_up(&row[..columns], row[columns]),
        false => row.len() == columns,
    };
    let (mut all, mut sound) = (Vec::new(), 0);
    for (line, from, (.., row)) in itertools::izip!(&rows, &ends, &read).filter(|(.., (.., row))| is_sound(row)) {
        sound += 1;
        for (to, printed) in
            ends.iter().zip(&row[..columns]).filter_map(|(to, cell)| Some((to, write(from, to, (*cell)?, bytes)?)))
        {
            let [src, dst] = [from, to].map(|end| format!("R{}I{}", end.rank, end.nic));
            match is_at_once {
                true => all.push(printed),
                false => found.add(line, "nicp2p/pair", &[("src", src), ("dst", dst)], vec![printed]),
            }
        }
    }
    expect_rows(&lines[0], sound, columns, found);
    let first = ends.first().map_or(String::new(), |end| format!("R{}I{}", end.rank, end.nic));
    found.add(&lines[0], "nica2a/group", &[("first", first)], all);
    Some(1 + rows.len())
}
