//! Values as text of a bounded length.

use std::io;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::errors::explain;
use crate::diagnostic::Diagnostic;
use crate::model::joined;

pub const LARGEST_RENDERED: usize = 1 << 20;

/// Takes no more than a value may hold. Printing one nested list costs no fuel, however long it is.
#[derive(Default)]
pub struct Bounded(pub Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min(LARGEST_RENDERED - self.0.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn too_large() -> Diagnostic {
    Diagnostic::new(
        "this renders to more than the limit of 1 MiB for a value",
        "use `each` or a sweep to repeat things",
    )
}

/// A value as a scenario would spell it. A list's items are joined by `separator`; without one it is an error.
pub fn text_of(value: &Value, separator: Option<&str>) -> Result<String, Diagnostic> {
    match (value.kind(), separator) {
        (ValueKind::Bool, _) => Ok(value.is_true().to_string()),
        (ValueKind::String | ValueKind::Number, _) => Ok(value.to_string()),
        (ValueKind::Seq | ValueKind::Iterable, Some(separator)) => {
            let (mut items, mut length) = (Vec::new(), 0);
            for item in value.try_iter().map_err(explain)? {
                let text = text_of(&item, None)?;
                length += text.len() + 1;
                if length > LARGEST_RENDERED {
                    return Err(too_large());
                }
                items.push(text);
            }
            Ok(joined(items, separator))
        }
        (kind, _) => {
            Err(Diagnostic::new(format!("expected a number or text, found a {kind} value"), "give a single value"))
        }
    }
}
