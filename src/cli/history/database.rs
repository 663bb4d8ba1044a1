//! The flags that name a history.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;

use crate::cli::args::parse_duration;
use crate::diagnostic::Diagnostic;
use crate::model::signals::Signals;
use crate::store::history::{HistoryFile, Patience};

#[derive(Args, Debug)]
pub struct DatabaseArgs {
    /// The history, which is one SQLite file
    #[arg(long, value_name = "FILE")]
    pub db: PathBuf,
    /// How long to wait while other processes use the file
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    wait: Duration,
}

impl DatabaseArgs {
    pub fn patience(&self) -> Patience {
        Patience { wait: self.wait, signals: Signals::default() }
    }

    /// With all its hosts, or else just `host`. A history that has none is bad input.
    pub fn open(&self, host: Option<&str>) -> Result<(HistoryFile, Vec<String>)> {
        let mut file = HistoryFile::open(&self.db, self.patience())?;
        let hosts = file.as_mut().map(HistoryFile::hosts).transpose()?.unwrap_or_default();
        let Some(file) = file.filter(|_| !hosts.is_empty()) else {
            let what = if self.db.exists() { "holds no results" } else { "does not exist" };
            let remedy = "check the path; `tb-suite history add` or `tb-suite run --history` begins a history";
            bail!(Diagnostic::new(format!("{} {what}", self.db.display()), remedy));
        };
        match host {
            None => Ok((file, hosts)),
            Some(host) if hosts.iter().any(|known| known == host) => Ok((file, vec![host.to_owned()])),
            Some(host) => bail!(Diagnostic::unknown("host", host, hosts.iter().map(String::as_str))),
        }
    }
}
