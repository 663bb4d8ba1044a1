//! Groups of flags that several commands share.

mod choosing;
mod hardware;
mod judging;
mod run;

use std::fmt::Display;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::ValueEnum;
use clap::builder::{PathBufValueParser, TypedValueParser};

pub use self::choosing::Choosing;
pub use self::hardware::HardwareArgs;
pub use self::judging::Judging;
pub use self::run::RunArgs;
use crate::diagnostic::Diagnostic;
use crate::figures::Header;
use crate::record::Record;

pub const DEFAULT_OUT: &str = "reports/latest";

/// RFC 3339, in UTC.
pub fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

pub fn today() -> String {
    now()[.."YYYY-MM-DD".len()].to_owned()
}

/// A record that holds nothing yet.
pub fn empty_record(host: Option<&str>, label: Option<String>, simulated: bool) -> Record {
    Record::begun(Header::begun(host.map_or_else(crate::sys::hostname, str::to_owned), now(), label, simulated))
}

/// `--name=value` for each value, as rerun commands store flags.
pub fn flags<T: Display>(name: &str, values: impl IntoIterator<Item = T>) -> Vec<String> {
    values.into_iter().map(|value| format!("--{name}={value}")).collect()
}

pub fn switch(name: &str, is_on: bool) -> Vec<String> {
    is_on.then(|| format!("--{name}")).into_iter().collect()
}

fn spelling(value: &impl ValueEnum) -> String {
    value.to_possible_value().map_or(String::new(), |value| value.get_name().to_owned())
}

/// For an argument that names results, or their folder.
pub fn results_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(crate::store::results::results_file)
}

/// As stored times are written, so that they compare as text.
pub fn parse_time(text: &str) -> Result<String, Diagnostic> {
    let time = [text.trim().to_owned(), format!("{}T00:00:00Z", text.trim())].into_iter();
    let time = time.filter_map(|text| humantime::parse_rfc3339_weak(&text).ok()).next();
    let remedy = "write year-month-day, such as 2027-03-31, or a time in UTC, such as 2027-03-31T01:00:00Z";
    time.map(|time| humantime::format_rfc3339_seconds(time).to_string())
        .ok_or_else(|| Diagnostic::new("this is not a date", remedy))
}

/// A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, Diagnostic> {
    let duration = humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&format!("{text}s")));
    duration
        .ok()
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| Diagnostic::new("this is no time above 0", "write it as `90s` or `5m`"))
}
