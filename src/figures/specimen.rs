//! One transfer that shows a fault, with all that it takes to show it elsewhere.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::header::Header;
use crate::model::case::Run;
use crate::model::machine::{Machine, Software};
use crate::model::verdict::Shortfall;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Specimen {
    pub run: Arc<Run>,
    pub position: usize,
    /// Absent where it gave no figure, or where only a check was missed.
    pub shortfall: Option<Shortfall>,
    pub host: String,
    pub simulated: bool,
    pub machine: Machine,
    pub software: Software,
    /// That of the other side of a pair, or else of the baseline.
    pub reference: Option<Software>,
}

impl Specimen {
    pub fn new(header: &Header, run: &Arc<Run>, position: usize, shortfall: Option<Shortfall>) -> Self {
        Self {
            run: run.clone(),
            position,
            shortfall,
            host: header.host.clone(),
            simulated: header.simulated,
            machine: header.machine.clone(),
            software: header.software.clone(),
            reference: header.against.as_ref().map(|side| side.software.clone()),
        }
    }
}
