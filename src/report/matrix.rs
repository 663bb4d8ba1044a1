//! Figures laid out by link or by GPU, for the heat maps of every format.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;

use super::margin::beside_its_limit;
use super::results::{Measured, Results, RunResult, Spoiled};
use super::standing::Standings;
use crate::model::case::id_with_axes;
use crate::model::identity::likeness;
use crate::model::link::{Link, LinkClass};
use crate::model::location::{Device, DeviceKind};
use crate::model::machine::Machine;
use crate::model::units::{Size, Unit};
use crate::stats;

/// More rows or columns than this cannot be read.
const MOST_DEVICES: usize = 64;

#[derive(Serialize)]
pub struct Matrix<'a> {
    pub title: String,
    /// What the rows and the columns are.
    pub corner: &'static str,
    pub columns: Vec<String>,
    pub rows: Vec<MatrixRow<'a>>,
    pub red_cells: usize,
}

#[derive(Serialize)]
pub struct MatrixRow<'a> {
    pub name: String,
    pub cells: Vec<Option<Cell<'a>>>,
}

#[derive(Serialize, Clone)]
pub struct Cell<'a> {
    /// The figure in three or four digits, or why there is none.
    pub text: String,
    /// Its speed as a share of the median of its like.
    pub relative: f64,
    pub is_red: bool,
    /// Its link, or its NIC.
    pub subject: String,
    pub unit: &'static str,
    /// Of a red one: its figure and the limit that it missed.
    pub miss: Option<String>,
    pub case: &'a str,
    /// Its position in that case.
    pub transfer: usize,
}

/// The transfers of one test that should be equally fast, by link.
struct MatrixSource<'a> {
    result: &'a RunResult,
    first: &'a Measured,
    members: BTreeMap<Link, (&'a RunResult, usize)>,
}

fn speed(&(result, position): &(&RunResult, usize)) -> Option<f64> {
    result.run.transfers[position].speed()
}

/// Where the data goes, if that is one link. A pingpong stands at its first leg.
fn link_of(measured: &Measured, machine: &Machine) -> Option<Link> {
    let route = &measured.transfer.route;
    let [from, to] = [&route.srcs, &route.dsts].map(|side| BTreeSet::from_iter(machine.ends(route, side)));
    (from.len() == 1 && to.len() == 1).then_some(Link { from: *from.first()?, to: *to.first()? })
}

fn families<'a>(results: &'a Results, standings: &Standings<'_>) -> Vec<MatrixSource<'a>> {
    let health =
        |member @ &(result, position): &(&RunResult, usize)| (!standings.get(result, position).is_red, speed(member));
    let mut families = IndexMap::new();
    for result in results.runs.iter().filter(|result| !result.attempts.is_empty()) {
        for (position, measured) in result.run.transfers.iter().enumerate() {
            let Some(link) = link_of(measured, &results.header.machine) else { continue };
            let like = likeness(&measured.transfer, &result.run.options, &results.header.machine);
            let key = (&result.run.test.file, &result.run.test.name, like);
            let family =
                families.entry(key).or_insert(MatrixSource { result, first: measured, members: BTreeMap::new() });
            let member = family.members.entry(link).or_insert((result, position));
            if health(&(result, position)) < health(member) {
                *member = (result, position);
            }
        }
    }
    families.into_values().filter(|family| family.members.len() > 1).collect()
}

impl<'a> MatrixSource<'a> {
    /// The test, and what its runs in this family have in common: `gpu/peers/pair[exe=D], 256M`.
    fn title(&self) -> String {
        let (run, transfer) = (&self.result.run, &self.first.transfer);
        let is_shared = |axis: &&_| self.members.values().all(|(result, _)| result.run.axes.contains(*axis));
        let axes: Vec<_> = run.axes.iter().filter(is_shared).cloned().collect();
        let amount = match transfer.unit() {
            Unit::GbPerS => Size(transfer.bytes).to_string(),
            Unit::Microseconds => "us".to_owned(),
        };
        format!("{}, {amount}", id_with_axes(run.test.id(), &axes))
    }

    fn cells(&self, standings: &Standings<'_>) -> BTreeMap<Link, Cell<'a>> {
        let median = stats::median(&self.members.values().filter_map(speed).collect::<Vec<_>>());
        let cells = self.members.iter().map(|(link, &(result, position))| {
            let (measured, standing) = (&result.run.transfers[position], standings.get(result, position));
            let (transfer, unit) = (&measured.transfer, measured.transfer.unit());
            // Cells are compared with each other, so only a red one may go by another statistic than that of its test.
            let margin = standing.margin.filter(|margin| standing.is_red || margin.figure_kind.is_none());
            let figure = margin.filter(|margin| margin.transfer.is_some()).map(|own| own.figure).or(measured.figure());
            let decimals = |figure: f64| usize::from(figure < 100.0) + usize::from(figure < 10.0);
            let absence = measured.spoiled.map_or("?", Spoiled::name);
            let cell = Cell {
                text: figure.map_or(absence.to_owned(), |figure| format!("{figure:.0$}", decimals(figure))),
                relative: figure.map(|own| unit.speed(own) / median).filter(|share| share.is_finite()).unwrap_or(1.0),
                is_red: standing.is_red,
                subject: link.to_string(),
                unit: figure.map_or("", |_| unit.symbol()),
                miss: margin
                    .filter(|_| standing.is_red)
                    .map(|margin| beside_its_limit(margin, transfer, unit, |own| own)),
                case: &result.run.id,
                transfer: position,
            };
            (*link, cell)
        });
        cells.collect()
    }
}

fn laid_out<'a>(
    title: String,
    corner: &'static str,
    rows: Vec<(String, BTreeMap<Device, Cell<'a>>)>,
) -> Option<Matrix<'a>> {
    let columns: BTreeSet<Device> = rows.iter().flat_map(|(_, cells)| cells.keys().copied()).collect();
    if !(1..=MOST_DEVICES).contains(&columns.len()) {
        return None;
    }
    let is_red = |cells: &BTreeMap<Device, Cell<'_>>| cells.values().any(|cell| cell.is_red);
    let red_cells = rows.iter().flat_map(|(_, cells)| cells.values()).filter(|cell| cell.is_red).count();
    let mut room = MOST_DEVICES.saturating_sub(rows.iter().filter(|(_, cells)| is_red(cells)).count());
    let kept =
        rows.into_iter().filter(|(_, cells)| is_red(cells) || room.checked_sub(1).map(|left| room = left).is_some());
    let rows = kept.take(MOST_DEVICES).map(|(name, mut cells)| MatrixRow {
        name,
        cells: columns.iter().map(|column| cells.remove(column)).collect(),
    });
    Some(Matrix {
        title,
        corner,
        rows: rows.collect(),
        columns: columns.iter().map(Device::to_string).collect(),
        red_cells,
    })
}

/// A matrix for each family of links between like devices, and one for what each GPU does alone or with the host.
/// Those with red cells come first.
pub fn all(results: &Results) -> Vec<Matrix<'_>> {
    let (standings, mut matrices, mut by_gpu) = (Standings::of(results), Vec::new(), Vec::new());
    for family in families(results, &standings) {
        let (cells, title) = (family.cells(&standings), family.title());
        let Some(&first) = cells.keys().next() else { continue };
        let gpu_end = |link: &Link| if link.from.kind == DeviceKind::Gpu { link.from } else { link.to };
        let gpus: BTreeSet<Device> = cells.keys().map(gpu_end).collect();
        if matches!(first.class(), LinkClass::Local | LinkClass::Host) && gpus.len() == cells.len() {
            let way = match (first.class(), first.to.kind) {
                (LinkClass::Local, _) => "",
                (_, DeviceKind::Gpu) => ", to the GPU",
                _ => ", to the host",
            };
            by_gpu.push((title + way, cells.into_iter().map(|(link, cell)| (gpu_end(&link), cell)).collect()));
        } else if cells.keys().any(|link| link.from != link.to) {
            let mut rows: BTreeMap<Device, BTreeMap<Device, Cell<'_>>> = BTreeMap::new();
            cells.into_iter().for_each(|(link, cell)| drop(rows.entry(link.from).or_default().insert(link.to, cell)));
            let rows = rows.into_iter().map(|(from, cells)| (from.to_string(), cells)).collect();
            matrices.extend(laid_out(title, "from \\ to", rows));
        }
    }
    matrices.sort_by_key(|matrix| std::cmp::Reverse(matrix.rows.iter().flat_map(|row| &row.cells).flatten().count()));
    matrices.sort_by_key(|matrix| std::cmp::Reverse(matrix.red_cells));
    if let Some(by_gpu) = laid_out("Each GPU, alone and with the host".to_owned(), "test", by_gpu) {
        // Red links are much alike in every matrix, so one of those is enough to come before it.
        let before = |matrix: &&Matrix<'_>| matrix.red_cells >= by_gpu.red_cells;
        let most_before = if by_gpu.red_cells > 0 { 1 } else { 3 };
        matrices.insert(matrices.iter().take(most_before).filter(before).count(), by_gpu);
    }
    matrices
}
