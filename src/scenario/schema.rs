//! The JSON Schema of a scenario file, made from the same lists of keys that the reader checks against.

use serde_json::{Map, Value, json};

use super::{axis, call, check, expect, file, test};
use crate::model::options;

/// A table that takes only `keys`. Those in `nested` have a schema of their own; any other may be a template.
fn table(keys: &[&str], nested: &[(&str, &Value)]) -> Value {
    let schema_of =
        |key: &str| nested.iter().find(|(name, _)| *name == key).map_or(json!({}), |(_, schema)| (*schema).clone());
    let properties: Map<String, Value> = keys.iter().map(|key| (key.to_string(), schema_of(key))).collect();
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn defined(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

fn one_or_many(name: &str) -> Value {
    json!({ "anyOf": [defined(name), { "type": "array", "items": defined(name) }] })
}

pub fn schema() -> Value {
    let described = options::ALL
        .iter()
        .map(|spec| (spec.key(), json!({ "description": format!("{} Takes {}.", spec.help, spec.kind) })));
    let options =
        json!({ "type": "object", "properties": described.collect::<Map<_, _>>(), "additionalProperties": false });
    let axes = json!({ "type": "object", "additionalProperties": { "anyOf": [{ "not": { "type": "object" } }, table(&axis::RANGE_KEYS, &[])] } });
    let transfers = json!({ "anyOf": [{ "type": "string" }, one_or_many("transfer")] });
    let (expect, checks) = (defined("expect"), one_or_many("check"));
    let test = [
        ("sweep", &defined("axes")),
        ("transfers", &transfers),
        ("options", &options),
        ("expect", &expect),
        ("check", &checks),
    ];
    let (steps, rect) = (one_or_many("step"), table(&call::RECT_KEYS, &[]));
    let transfer = [("each", &defined("axes")), ("expect", &expect), ("steps", &steps), ("rect", &rect)];
    let mut schema = table(&file::KEYS, &[("defaults", &defined("test")), ("test", &one_or_many("test"))]);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("tb-suite scenario");
    schema["definitions"] = json!({
        "test": table(&test::KEYS, &test),
        "transfer": table(&test::transfer_keys(), &transfer),
        "step": table(&call::STEP_KEYS, &[]),
        "expect": table(&expect::keys(), &[]),
        "check": table(&check::KEYS, &[]),
        "axes": axes,
    });
    schema
}
