//! Standard output.

use std::io::{BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};

use crate::diagnostic::printable;

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write to standard output"),
        _ => Ok(()),
    }
}

/// Lines that may hold users' text.
pub fn print_lines(lines: impl IntoIterator<Item = String>) -> Result<()> {
    print(|out| lines.into_iter().try_for_each(|line| writeln!(out, "{}", printable(&line))))
}
