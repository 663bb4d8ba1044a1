//! The further processes of a call with `processes` or `ipc`, and what the worker asks of them.

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::crew::{Crew, Handles, PassReport, Roster};
use crate::sys::hardware::Hardware;

#[derive(Serialize, Deserialize)]
pub enum Errand {
    /// With the number of the process.
    Stage(Roster, u32),
    Pass,
    /// Frees what was staged.
    Leave,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ErrandReport {
    pub lent: Handles,
    pub pass: PassReport,
}

pub type ErrandAnswer = Result<ErrandReport, String>;

/// The worker's hold on such a process, which ends when this is dropped.
pub trait Assistant: Send {
    /// Fails if the process has died.
    fn run(&mut self, errand: &Errand) -> Result<ErrandAnswer>;
}

pub type StartAssistant = Box<dyn Fn() -> Result<Box<dyn Assistant>>>;

/// Gives each assistant its errand, and meanwhile does `own`. `on_error` is called as soon as one of them fails.
pub fn alongside<T>(
    assistants: &mut [Box<dyn Assistant>],
    errand: impl Fn(u32) -> Errand + Sync,
    on_error: impl Fn() + Sync,
    own: impl FnOnce() -> T,
) -> (T, Result<Vec<ErrandReport>>) {
    let (errand, on_error) = (&errand, &on_error);
    std::thread::scope(|scope| {
        let asked = (1..).zip(assistants).map(|(process, assistant)| {
            scope.spawn(move || {
                let answer = assistant.run(&errand(process)).and_then(|answer| answer.map_err(anyhow::Error::msg));
                answer.with_context(|| format!("in process {}", process + 1)).inspect_err(|_| on_error())
            })
        });
        let (asked, outcome) = (asked.collect::<Vec<_>>(), own());
        (
            outcome,
            asked
                .into_iter()
                .map(|thread| thread.join().map_err(|_| anyhow!("a thread of the worker died"))?)
                .collect(),
        )
    })
}

/// The assistant's side. Its crew is dropped before its hardware.
pub struct AssistantState {
    crew: Option<Crew>,
    hardware: Hardware,
}

impl AssistantState {
    pub fn new(hardware: Hardware) -> Self {
        Self { crew: None, hardware }
    }

    pub fn answer(&mut self, errand: Errand) -> ErrandAnswer {
        let report = match errand {
            Errand::Stage(roster, process) => Crew::stage(&roster, process, &Handles::new(), &self.hardware)
                .map(|crew| ErrandReport { lent: self.crew.insert(crew).lent.clone(), ..ErrandReport::default() }),
            Errand::Pass => {
                let crew = self.crew.as_mut().context("nothing was staged");
                crew.map(|crew| ErrandReport { pass: crew.pass(None), ..ErrandReport::default() })
            }
            Errand::Leave => {
                self.crew = None;
                Ok(ErrandReport::default())
            }
        };
        report.map_err(|error| format!("{error:#}"))
    }
}
