//! Environment variables. CI systems export empty ones, so an empty variable counts as unset.

use std::ffi::{OsStr, OsString};

pub fn is_blank(value: &OsStr) -> bool {
    value.as_encoded_bytes().trim_ascii().is_empty()
}

pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !is_blank(value))
}

/// Without the blanks around it.
pub fn text(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().trim().to_owned())
}
