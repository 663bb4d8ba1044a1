//! Standard output, where TransferBench prints everything, its errors included.

use std::cell::OnceCell;
use std::io::{self, ErrorKind, Write};

use anyhow::{Result, anyhow};

use super::exit::{BAD_INPUT, READER_LEFT};
use crate::diagnostic::{self, printable};
use crate::report::progress;

#[derive(Debug, Clone, Copy, Default)]
pub struct Style {
    pub is_csv: bool,
    pub has_borders: bool,
}

pub struct Console {
    pub style: Style,
    /// Under a launcher, only rank 0 prints.
    pub is_enabled: bool,
    write_error: OnceCell<io::Error>,
}

/// The health tests of AMD's Cluster Validation Suite never read the exit code. They search the output for a few words,
/// among which is "fatal" and is not "FAILED".
fn last_words(code: u8) -> String {
    format!("[ERROR] Test FAILED (exit code {code}): a fatal error is described above")
}

impl Console {
    pub fn new(is_enabled: bool) -> Self {
        Self { style: Style::default(), is_enabled, write_error: OnceCell::new() }
    }

    pub fn line(&self, text: &str) {
        let line = format!("{}\n", printable(text).trim_end());
        if self.is_enabled
            && let Err(error) = io::stdout().write_all(line.as_bytes())
        {
            self.write_error.get_or_init(|| error);
        }
    }

    pub fn lines(&self, text: &str) {
        text.lines().for_each(|line| self.line(line));
    }

    /// A line that CSV leaves out.
    pub fn prose(&self, text: &str) {
        if !self.style.is_csv {
            self.line(text);
        }
    }

    /// Padded cells side by side. In CSV a comma follows each.
    pub fn cells(&self, cells: impl IntoIterator<Item = String>) {
        let after = if self.style.is_csv { "," } else { "" };
        self.line(&cells.into_iter().map(|cell| cell + after).collect::<String>());
    }

    /// A line under a rule of `=`.
    pub fn title(&self, text: &str) {
        self.line(text);
        self.line(&"=".repeat(text.chars().count()));
    }

    pub fn warn(&self, text: &str) {
        self.line(&format!("[WARN] {text}"));
    }

    pub fn error(&self, text: &str) {
        self.lines(&format!("[ERROR] {text}"));
    }

    /// An error once output is being lost, so that nothing is measured for nobody.
    pub fn check(&self) -> Result<()> {
        self.write_error.get().map_or(Ok(()), |error| Err(anyhow!("cannot write to standard output: {error}")))
    }

    /// Reports the failure, if there is one, and returns the exit code.
    pub fn close(&self, failure: Option<(u8, &anyhow::Error)>) -> u8 {
        if let Some((code, error)) = failure {
            let text = diagnostic::explain(error);
            text.lines()
                .for_each(|line| line.strip_prefix("error: ").map_or_else(|| self.line(line), |why| self.error(why)));
            self.line(&last_words(code));
        }
        match (self.write_error.get().map(io::Error::kind), self.check()) {
            (Some(ErrorKind::BrokenPipe), _) => READER_LEFT,
            (_, Err(error)) => {
                let code = failure.map_or(BAD_INPUT, |(code, _)| code);
                progress::say(&format!("[ERROR] {error}\n{}", last_words(code)));
                code
            }
            _ => failure.map_or(0, |(code, _)| code),
        }
    }
}
