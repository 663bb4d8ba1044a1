//! Lays what a machine file says over the machine that it is `like`.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The text to point at, and what is wrong with it.
pub type MachineError = (String, String);

pub fn refuse<T>(text: &str, why: impl Into<String>) -> Result<T, MachineError> {
    Err((text.to_owned(), why.into()))
}

/// `base`, with what is written in the table `key` in place of its own. Tables merge key by key.
pub fn merged<T: Serialize + DeserializeOwned>(base: &T, written: &Value, key: &str) -> Result<T, MachineError> {
    fn merge(base: &mut Value, written: &Value) {
        match written {
            Value::Null => {}
            Value::Object(table) if base.is_object() => {
                table.iter().for_each(|(key, value)| merge(&mut base[key], value))
            }
            _ => *base = written.clone(),
        }
    }
    let merged = serde_json::to_value(base).and_then(|mut value| {
        merge(&mut value, written);
        serde_json::from_value(value)
    });
    merged.or_else(|error| refuse(key, error.to_string()))
}
