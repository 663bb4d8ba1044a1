//! TransferBench's exit codes, and errors that carry one.

use crate::model::signals::Interrupted;

pub const BAD_INPUT: u8 = 1;
pub const PRESET_FAILED: u8 = 2;
const INTERRUPTED: u8 = 130;
/// As a shell reports a program that SIGPIPE ended.
pub const READER_LEFT: u8 = 141;
pub const NO_HARDWARE: u8 = 255;

pub struct ExitError {
    pub code: u8,
    pub error: anyhow::Error,
}

pub trait OrExit<T> {
    fn or_exit(self, code: u8) -> Result<T, ExitError>;
}

impl<T, E: Into<anyhow::Error>> OrExit<T> for Result<T, E> {
    fn or_exit(self, code: u8) -> Result<T, ExitError> {
        self.map_err(Into::into)
            .map_err(|error| ExitError { code: if error.is::<Interrupted>() { INTERRUPTED } else { code }, error })
    }
}
