//! Up to 1.13, `kubectl cluster-info dump` printed Go's field names, with the metadata among the other fields.

use serde_json::{Map, Value};

const METADATA: [&str; 7] =
    ["name", "namespace", "uid", "resourceVersion", "deletionTimestamp", "labels", "annotations"];

/// The items of such a list, as the API server spells them.
pub(super) fn as_served(items: Vec<Value>) -> Value {
    let item = |item| {
        let Value::Object(mut fields) = with_api_names(item) else { return Value::Null };
        let metadata: Map<_, _> = METADATA.iter().filter_map(|&key| fields.remove_entry(key)).collect();
        fields.insert("metadata".into(), metadata.into());
        fields.into()
    };
    items.into_iter().map(item).collect()
}

fn with_api_names(value: Value) -> Value {
    let field = |(mut key, value): (String, Value)| {
        key.get_mut(..1).into_iter().for_each(str::make_ascii_lowercase);
        (key, with_api_names(value))
    };
    match value {
        Value::Object(fields) => fields.into_iter().map(field).collect::<Map<_, _>>().into(),
        Value::Array(items) => items.into_iter().map(with_api_names).collect(),
        other => other,
    }
}
