//! What the environment says of the other ranks.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::diagnostic::Diagnostic;

pub const MOST_RANKS: usize = 4096;
const DEFAULT_PORT: usize = 29500;
const LONGEST_PAUSE_US: usize = 100_000;
const LONGEST_TOKEN: usize = 256;
/// The variables for a process's rank and the job's size. One launcher may run within the next, so the first wins.
const LAUNCHERS: [(&str, &str); 4] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("PMIX_RANK", "PMIX_SIZE"),
];

#[derive(Debug, Default, PartialEq)]
pub struct Launch {
    pub rank: usize,
    pub(super) mode: LaunchMode,
}

#[derive(Debug, Default, PartialEq)]
pub(super) enum LaunchMode {
    #[default]
    Alone,
    Sockets(Sockets),
    Launcher(Launcher),
}

#[derive(Debug, PartialEq)]
pub(super) struct Sockets {
    pub count: usize,
    pub address: Option<String>,
    pub port: u16,
    pub interface: Option<String>,
    pub token: String,
    /// The arguments of `legacy`, which stand in for a token.
    pub legacy_words: Option<Vec<String>>,
    pub pause: Duration,
    pub single_log: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Launcher {
    /// Some launchers tell only MPI.
    pub count: Option<usize>,
    /// `None` where it starts processes but offers MPI no way to connect them.
    pub protocol: Option<Protocol>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    /// Open MPI's.
    Pmix,
    /// MPICH's.
    Pmi,
}

struct LaunchVariables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl LaunchVariables<'_> {
    fn text(&self, name: &str) -> Option<String> {
        Some(self.0(name)?.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn number(&self, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>, Diagnostic> {
        let parse = |text: String| {
            text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
                let remedy = format!("set it to a whole number from {} to {}", range.start(), range.end());
                Diagnostic::new(format!("{name}=\"{text}\" is not valid"), remedy)
            })
        };
        self.text(name).map(parse).transpose()
    }

    fn launcher(&self) -> Result<Launch, Diagnostic> {
        // A batch script has Slurm's rank too, but no step.
        let applies = |(rank, count): &&(&str, &str)| {
            self.text(rank).is_some() && (*rank != "SLURM_PROCID" || self.text(count).is_some())
        };
        let Some((rank, count)) = LAUNCHERS.iter().find(applies) else { return Ok(Launch::default()) };
        let count = self.number(count, 1..=MOST_RANKS)?;
        let offers = |names: &[&str]| names.iter().any(|name| self.text(name).is_some());
        let protocol = match *rank {
            "OMPI_COMM_WORLD_RANK" => Some(Protocol::Pmix),
            "PMI_RANK" => Some(Protocol::Pmi),
            _ if offers(&["PMIX_RANK"]) => Some(Protocol::Pmix),
            _ => offers(&["PMI_FD", "PMI_PORT", "PMI_CONTROL_PORT"]).then_some(Protocol::Pmi),
        };
        let rank = self.number(rank, 0..=count.unwrap_or(MOST_RANKS) - 1)?.unwrap_or(0);
        Ok(Launch { rank, mode: LaunchMode::Launcher(Launcher { count, protocol }) })
    }

    fn sockets(&self, count: usize) -> Result<Launch, Diagnostic> {
        let rank =
            self.number("TB_RANK", 0..=count - 1)?.map_or_else(|| self.launcher().map(|launcher| launcher.rank), Ok)?;
        let sockets = Sockets {
            count,
            address: self.text("TB_MASTER_ADDR"),
            port: self.number("TB_MASTER_PORT", 1..=u16::MAX.into())?.unwrap_or(DEFAULT_PORT) as u16,
            interface: self.text("TB_MASTER_IFACE"),
            token: self.text("TB_SUITE_TOKEN").unwrap_or_default(),
            legacy_words: None,
            pause: Duration::from_micros(self.number("TB_SEND_USLEEP", 0..=LONGEST_PAUSE_US)?.unwrap_or(0) as u64),
            single_log: self.text("TB_SINGLE_LOG").is_some_and(|value| value != "0"),
        };
        let (message, remedy) = if rank >= count {
            (format!("the launcher made this rank {rank}, but TB_NUM_RANKS is {count}"), "start as many as that")
        } else if rank > 0 && sockets.address.is_none() {
            (format!("rank {rank} does not know where rank 0 is"), "set TB_MASTER_ADDR to what rank 0 announces")
        } else if sockets.token.len() > LONGEST_TOKEN {
            (format!("TB_SUITE_TOKEN is longer than the limit of {LONGEST_TOKEN} bytes"), "shorten it")
        } else {
            return Ok(Launch { rank, mode: LaunchMode::Sockets(sockets) });
        };
        Err(Diagnostic::new(message, remedy))
    }
}

impl Launch {
    pub fn from_environment() -> Result<Self, Diagnostic> {
        Self::from_variables(&|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    pub(super) fn from_variables(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Self, Diagnostic> {
        let variables = LaunchVariables(lookup);
        match variables.number("TB_NUM_RANKS", 0..=MOST_RANKS)? {
            Some(count @ 2..) => variables.sockets(count),
            _ if variables.text("TB_RANK").is_some_and(|rank| rank != "0") => {
                Err(Diagnostic::new("TB_RANK is set, but TB_NUM_RANKS is not 2 or more", "set both, or neither"))
            }
            Some(1) => Ok(Self::default()),
            _ => variables.launcher(),
        }
    }

    pub fn for_legacy(mut self, words: &[String]) -> Self {
        if let LaunchMode::Sockets(sockets) = &mut self.mode {
            sockets.legacy_words = Some(words.to_vec());
        }
        self
    }

    /// Whether this rank prints, as TransferBench's do in socket mode unless TB_SINGLE_LOG is set.
    pub fn logs(&self) -> bool {
        self.rank == 0 || matches!(&self.mode, LaunchMode::Sockets(sockets) if !sockets.single_log)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(variables: &str) -> Result<Launch, Diagnostic> {
        let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
        Launch::from_variables(&|name| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()))
    }

    #[test]
    fn the_innermost_launcher_names_the_rank() {
        let under = |rank, count, protocol| Launch { rank, mode: LaunchMode::Launcher(Launcher { count, protocol }) };
        let srun = "SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=3";
        for (variables, expected) in [
            (String::new(), Launch::default()),
            ("SLURM_PROCID=0 SLURM_NTASKS=8".to_owned(), Launch::default()),
            (format!("{srun} TB_NUM_RANKS=1"), Launch::default()),
            (srun.to_owned(), under(2, Some(3), None)),
            (format!("{srun} PMIX_RANK=2"), under(2, Some(3), Some(Protocol::Pmix))),
            (format!("{srun} PMI_RANK=5 PMI_SIZE=6"), under(5, Some(6), Some(Protocol::Pmi))),
            (format!("{srun} OMPI_COMM_WORLD_RANK=4 OMPI_COMM_WORLD_SIZE=9"), under(4, Some(9), Some(Protocol::Pmix))),
            ("PMI_RANK=1".to_owned(), under(1, None, Some(Protocol::Pmi))),
        ] {
            assert_eq!(launch(&variables).unwrap(), expected, "{variables}");
        }
        let over_sockets = launch(&format!("{srun} TB_NUM_RANKS=3 TB_MASTER_ADDR=a")).unwrap();
        assert!(
            over_sockets.rank == 2 && matches!(over_sockets.mode, LaunchMode::Sockets(Sockets { port: 29500, .. }))
        );
    }
}
