//! A table whose columns are as wide as their longest cell, with TransferBench's rules and bars.

use super::console::Console;

#[derive(Default)]
pub struct TextTable {
    /// `None` is a rule.
    rows: Vec<Option<Vec<String>>>,
    /// A bar stands before each of these columns.
    bars: Vec<usize>,
    is_framed: bool,
    /// The columns that are aligned left.
    left: Vec<usize>,
}

impl TextTable {
    /// Without a frame. Cells bring their own padding.
    pub fn open(bars: impl IntoIterator<Item = usize>, left: &[usize]) -> Self {
        Self { bars: bars.into_iter().collect(), left: left.to_vec(), ..Self::default() }
    }

    /// With a frame, and a bar before each of `bars`.
    pub fn frame(bars: impl IntoIterator<Item = usize>) -> Self {
        Self { is_framed: true, rows: vec![None], ..Self::open(bars, &[]) }
    }

    /// With a frame, a heading, and a bar before each of `bars`.
    pub fn framed(heading: impl IntoIterator<Item = impl ToString>, bars: impl IntoIterator<Item = usize>) -> Self {
        let mut table = Self::frame(bars);
        table.row(heading);
        table.rule();
        table
    }

    /// With a frame, a heading, and a bar between any two columns.
    pub fn gridded(heading: impl IntoIterator<Item = impl ToString>) -> Self {
        let heading: Vec<_> = heading.into_iter().collect();
        let columns = heading.len();
        Self::framed(heading, 1..columns)
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        let pad = if self.is_framed { " " } else { "" };
        self.rows.push(Some(cells.into_iter().map(|cell| format!("{pad}{}{pad}", cell.to_string())).collect()));
    }

    /// A row that fills only the last columns.
    pub fn row_at_right<const N: usize>(&mut self, cells: [String; N]) {
        let columns = self.rows.iter().flatten().map(Vec::len).max().unwrap_or(N);
        self.row(std::iter::repeat_n(String::new(), columns.saturating_sub(N)).chain(cells));
    }

    pub fn rule(&mut self) {
        if self.rows.last() != Some(&None) {
            self.rows.push(None);
        }
    }

    pub fn print(mut self, console: &Console) {
        self.rule();
        let mut widths: Vec<usize> = Vec::new();
        for cells in self.rows.iter().flatten() {
            widths.resize(widths.len().max(cells.len()), 0);
            widths.iter_mut().zip(cells).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        for (at, row) in self.rows.iter().enumerate() {
            match row {
                Some(cells) => self.print_cells(cells, &widths, console),
                None if console.style.has_borders => {
                    let joints = match at {
                        0 => ['┌', '┬', '┐'],
                        _ if at + 1 == self.rows.len() => ['└', '┴', '┘'],
                        _ => ['├', '┼', '┤'],
                    };
                    console.prose(&self.join(widths.iter().map(|width| "-".repeat(*width)), joints, '-'));
                }
                None => {}
            }
        }
    }

    fn print_cells(&self, cells: &[String], widths: &[usize], console: &Console) {
        let padded = widths.iter().enumerate().map(|(column, width)| {
            let cell = cells.get(column).map_or("", String::as_str);
            match (console.style.is_csv && cell.contains([',', '"']), self.left.contains(&column)) {
                (true, _) => format!("\"{}\"", cell.trim().replace('"', "\"\"")),
                (_, true) => format!("{cell:<width$}"),
                _ => format!("{cell:>width$}"),
            }
        });
        if console.style.is_csv {
            console.cells(padded)
        } else {
            console.line(&self.join(padded, [if console.style.has_borders { '│' } else { ' ' }; 3], ' '))
        }
    }

    fn join(&self, cells: impl Iterator<Item = String>, [first, between, last]: [char; 3], plain: char) -> String {
        let mut line = String::new();
        for (column, cell) in cells.enumerate() {
            line.push(match column {
                0 if self.is_framed => first,
                _ if self.bars.contains(&column) => between,
                _ => plain,
            });
            line += &cell;
        }
        line.push(if self.is_framed { last } else { plain });
        line
    }
}
