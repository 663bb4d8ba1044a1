//! Users' files as text, and as the typed values that serde reads from it.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::diagnostic::{Diagnostic, Source, Span};
use crate::model::is_pasted_blank;
use crate::model::units::Size;

const LARGEST_WRITTEN: Size = Size(16 << 20);
const LARGEST_STORED: Size = Size(2 << 30);

pub fn unreadable(path: &Path, error: std::io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot read {}: {error}", path.display()), "check the path and its permissions")
}

/// A file that people write.
pub fn read_written(path: &Path) -> Result<Arc<Source>, Diagnostic> {
    read(path, LARGEST_WRITTEN)
}

/// Results or a baseline.
pub fn read_stored(path: &Path) -> Result<Arc<Source>, Diagnostic> {
    read(path, LARGEST_STORED)
}

fn read(path: &Path, limit: Size) -> Result<Arc<Source>, Diagnostic> {
    let name = path.display().to_string();
    let unreadable = |error| unreadable(path, error);
    let too_large =
        || Diagnostic::new(format!("{name} is over the limit of {} for such a file", limit.rounded()), "split it up");
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > limit.0 {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    if file.take(limit.0 + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > limit.0 {
        return Err(too_large());
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = if text.is_ascii() { text.into_owned() } else { text.replace(is_pasted_blank, " ") };
    let signs = [Some('\0'), malformed.then_some(char::REPLACEMENT_CHARACTER)];
    let source = Source::new(name, text);
    match signs.into_iter().filter_map(|sign| source.text.find(sign?)).min() {
        None => Ok(source),
        Some(at) => {
            let remedy = "save the file as UTF-8, or as UTF-16 with a byte-order mark";
            Err(Diagnostic::new("this is not UTF-8 text", remedy).at(&source.span(at..at + 1)))
        }
    }
}

pub fn from_json<T: DeserializeOwned>(source: &Arc<Source>, remedy: &str) -> Result<T, Diagnostic> {
    serde_json::from_str(&source.text).map_err(|error| {
        let message = error.to_string();
        let message = match error.is_eof() {
            true if source.text.trim().is_empty() => "this file is empty",
            true => "this file ends too early, so it was probably cut off",
            false => message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message),
        };
        let span = source.position(error.line(), error.column());
        Diagnostic::new(message, remedy_for_pasting(&span).unwrap_or(remedy)).at(&span)
    })
}

/// What pasting or saving did to a line is hard to see, so it is named in place of the usual remedy.
fn remedy_for_pasting(span: &Span) -> Option<&'static str> {
    match span.first_line().1 {
        line if line.starts_with("```") => Some("remove the Markdown fence"),
        line if line.contains('\r') => Some("its lines end in CR alone; save the file with LF or CRLF"),
        _ => None,
    }
}

pub fn toml_error(source: &Arc<Source>, error: &toml::de::Error, remedy: &str) -> Diagnostic {
    let span = source.span(error.span().unwrap_or(0..0));
    let remedy = if span.first_line().1.contains(['“', '”', '‘', '’', '„']) {
        "TOML takes only straight quotes; retype the curly ones"
    } else {
        remedy_for_pasting(&span).unwrap_or(remedy)
    };
    Diagnostic::new(error.message(), remedy).at(&span)
}

/// Refuses a file from a later release by name, before its unknown fields can confuse the reader.
pub fn check_format(source: &Arc<Source>, format: u32, newest: u32) -> Result<(), Diagnostic> {
    if (1..=newest).contains(&format) {
        return Ok(());
    }
    let message = format!("this file has format {format}, and this tb-suite reads up to format {newest}");
    let at = source.text.find("format").unwrap_or(0);
    Err(Diagnostic::new(message, "upgrade tb-suite").at(&source.span(at..at + "format".len())))
}

/// Reads a JSON file that tb-suite wrote, such as results or a baseline.
pub fn stored<T: DeserializeOwned>(source: &Arc<Source>, newest: u32, remedy: &str) -> Result<T, Diagnostic> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    check_format(source, from_json::<Versioned>(source, remedy)?.format, newest)?;
    from_json(source, remedy)
}
