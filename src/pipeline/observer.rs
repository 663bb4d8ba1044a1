//! Shows progress, and keeps the reports up to date so that a killed run leaves what it had measured.

use std::time::{Duration, Instant};

use super::conclude::conclude;
use super::folder::ReportFolder;
use crate::judge::Policy;
use crate::record::Record;
use crate::report::progress::Progress;
use crate::report::results::Results;
use crate::runner::Event;

/// Writing reports may take this long, and beyond it one part in so many of the run's time.
const FREE_REPORT_TIME: Duration = Duration::from_millis(10);
const WORK_PER_REPORT: u32 = 400;
/// The links rest while reports are written, so a burn-in waits a tenth of its age between them, up to this long.
const LONGEST_BURN_IN_PAUSE: Duration = Duration::from_secs(60);

pub struct Observer<'a> {
    pub progress: Progress,
    rank: usize,
    /// Only rank 0 has one. It is given up after an error, which the last reports will meet again.
    folder: Option<&'a mut ReportFolder<Results>>,
    began: Instant,
    report_time: Duration,
    reported: Instant,
}

impl<'a> Observer<'a> {
    pub fn new(is_verbose: bool, rank: usize, folder: Option<&'a mut ReportFolder<Results>>) -> Self {
        let (progress, began) = (Progress::new(is_verbose, rank > 0), Instant::now());
        Self { progress, rank, folder, began, report_time: Duration::ZERO, reported: began }
    }

    /// For a run that is one step of something larger. It shows only remarks.
    pub fn quiet() -> Self {
        Self { progress: Progress::new(false, true), ..Self::new(false, 0, None) }
    }

    pub fn remark(&self, text: &str) {
        self.progress.remark(&if self.rank > 0 {
            format!("rank {} ({}): {text}", self.rank, crate::sys::hostname())
        } else {
            text.to_owned()
        });
    }

    pub fn event(&self, event: Event<'_>) {
        match event {
            Event::Remark(text) => self.remark(text),
            Event::Waiting => self.progress.tick(),
        }
    }

    /// Reports are written here alone, between two attempts, so they never compete with a timed sample.
    pub fn keep_reports_current(&mut self, record: &Record, policy: &Policy) {
        let began = Instant::now();
        let pause = ((began - self.began) / 10).min(LONGEST_BURN_IN_PAUSE);
        if record.header.burn_in.is_some() && began - self.reported < pause {
            return;
        }
        self.reported = began;
        let is_affordable = self.report_time < FREE_REPORT_TIME + (began - self.began) / WORK_PER_REPORT;
        if let Some(Err(error)) =
            self.folder.as_mut().filter(|_| is_affordable).map(|folder| folder.publish(&conclude(record, policy)))
        {
            self.remark(&format!("{error:#}"));
            self.folder = None;
        }
        self.report_time += began.elapsed();
    }
}
