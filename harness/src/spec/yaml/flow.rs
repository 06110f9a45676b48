//! Generated steps and pools, on one line each, as a person would write them.

use serde_json::Value;

pub(crate) fn flow(value: &Value) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-./".contains(c);
    match value {
        Value::Object(_) => format!("{{{}}}", unbraced(value)),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::String(text)
            if !matches!(&**text, "" | "-" | "null" | "Null" | "NULL") && text.chars().all(is_plain) =>
        {
            text.clone()
        }
        _ => value.to_string(),
    }
}

pub(crate) fn unbraced(value: &Value) -> String {
    let Value::Object(fields) = value else { return flow(value) };
    fields.iter().map(|(key, value)| format!("{key}: {}", flow(value))).collect::<Vec<_>>().join(", ")
}
