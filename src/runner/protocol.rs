//! What a runner and its worker say to each other, as lines of JSON.

use serde::{Deserialize, Serialize};

use crate::measure::Trial;
use crate::model::attempt::Attempt;
use crate::model::machine::Machine;
use crate::model::simulation::Simulation;
use crate::sys::discover::Access;
use crate::sys::ranks::Share;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Role {
    /// Answers any request with what it finds.
    Discover(Access),
    /// Answers each `Job` with a `Reply`.
    Measure {
        machine: Machine,
        access: Access,
        verifies: bool,
        rank: usize,
    },
    /// A further process of a worker, for calls. Answers each `Errand`.
    Assist {
        machine: Machine,
        access: Access,
        rank: usize,
    },
    Simulate {
        machine: Machine,
        simulation: Simulation,
    },
    /// Answers each `Job` with a `Reply`, for `selftest`.
    Trial {
        machine: Machine,
        access: Access,
        trial: Trial,
    },
}

impl Role {
    /// The same for a worker that makes calls, which leaves the runtime its default settings.
    pub fn for_calls(&self) -> Option<Self> {
        let Self::Measure { machine, access, verifies, rank } = self else { return None };
        let access = Access { keeps_queues: true, ..access.clone() };
        Some(Self::Measure { machine: machine.clone(), access, verifies: *verifies, rank: *rank })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// For the workers of the other ranks in this run. The runner answers with a `Relayed`.
    Share(Share),
    Done(Box<Attempt>),
}

pub fn line(message: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
