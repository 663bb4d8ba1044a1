//! The baseline file that a command changes.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::cli::args::parse_duration;
use crate::cli::exit::Exit;
use crate::cli::output::print_lines;
use crate::figures::Baseline;
use crate::model::signals::Signals;
use crate::sys::locked_file::LockedFile;

#[derive(Args, Debug)]
pub struct BaselineTarget {
    /// The baseline file
    #[arg(long, value_name = "FILE")]
    pub to: PathBuf,
    /// How long to wait while other processes write to the file
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    wait: Duration,
}

impl BaselineTarget {
    pub fn lock(&self) -> Result<LockedFile> {
        // A signal must not end the process between writing the new file and putting it in place.
        let (signals, began) = (Signals::catch()?, Instant::now());
        LockedFile::take(&self.to, || {
            signals.check()?;
            let (file, wait) = (self.to.display(), humantime::format_duration(self.wait));
            ensure!(
                began.elapsed() < self.wait,
                "{file} is unchanged, because it stayed locked for {wait}; `--wait` allows more"
            );
            Ok(())
        })
    }

    /// Writes the baseline, and prints what was `done`.
    pub fn replace(&self, file: LockedFile, baseline: &Baseline, done: &str) -> Result<Exit> {
        file.replace(baseline.to_json().as_bytes()).with_context(|| format!("cannot write {}", self.to.display()))?;
        print_lines([format!("{}: {done}", self.to.display())]).map(|()| Exit::Passed)
    }
}
