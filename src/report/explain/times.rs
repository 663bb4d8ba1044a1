//! Times within a run, in words.

use crate::figures::Header;

/// `45s`, `12m 30s`, `2h 5m`
pub fn span(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    let shown = if whole >= 3600 { whole - whole % 60 } else { whole };
    humantime::format_duration(std::time::Duration::from_secs(shown)).to_string()
}

/// `14:02:30 UTC (2h 5m into the run)`
pub fn moment(second: f64, header: &Header) -> String {
    let since_start = format!("{} into the run", span(second));
    match header.time_at(second) {
        Some(time) => format!("{:02}:{:02}:{:02} UTC ({since_start})", time / 3600 % 24, time / 60 % 60, time % 60),
        None => since_start,
    }
}
