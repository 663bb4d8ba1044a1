//! A row for each transfer and each check, for spreadsheets.

use std::io::{self, Write};

use super::results::{Detail, Results};
use crate::diagnostic::printable;

const COLUMNS: [&str; 8] = ["id", "verdict", "transfer", "subexecs", "bytes", "figure", "unit", "simulated"];

/// A spreadsheet would run a cell that starts like a formula.
fn as_text(text: &str) -> String {
    format!("{}{}", if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" }, printable(text))
}

pub fn write(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(COLUMNS)?;
    for case in results.cases() {
        let mut row = |request: [String; 3], figure: Option<f64>, unit: &str| {
            let (verdict, figure) = (case.judgement.verdict.name(), figure.map(|figure| figure.to_string()));
            writer.serialize((as_text(case.id), verdict, request, figure, unit, results.header.simulated))
        };
        match case.detail {
            Detail::Check(result) => row(Default::default(), result.value, result.check.rule.unit())?,
            Detail::Run(result) if result.run.transfers.is_empty() => row(Default::default(), None, "")?,
            Detail::Run(result) => {
                for measured in &result.run.transfers {
                    let transfer = &measured.transfer;
                    let request = [transfer.name(), transfer.subexecs.to_string(), transfer.bytes.to_string()];
                    row(request, measured.figure(), transfer.unit().symbol())?;
                }
            }
        }
    }
    writer.flush()
}
