//! JSON that is small enough to embed and still reads well in a diff.

use serde_json::Value;

/// A value no longer than this stays on one line.
const LINE: usize = 200;
/// These come first, in this order. Other keys are sorted.
const LEADING: &[&str] = &["$schema", "openapi", "info", "title", "name", "summary", "description", "type"];
const TRAILING: &[&str] = &["$defs", "components"];

pub fn print(value: &Value) -> String {
    indented(value, "\n") + "\n"
}

fn indented(value: &Value, newline: &str) -> String {
    let inner = format!("{newline}\t");
    let (open, parts, close): (_, Vec<String>, _) = match value {
        Value::Array(items) => ('[', items.iter().map(|item| indented(item, &inner)).collect(), ']'),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|&(key, _)| {
                let rank = LEADING.iter().position(|leading| leading == key).unwrap_or(LEADING.len());
                (TRAILING.contains(&key.as_str()), rank, key)
            });
            let field = |(key, value): (&String, _)| format!("{key:?}:{}", indented(value, &inner));
            ('{', fields.into_iter().map(field).collect(), '}')
        }
        scalar => return scalar.to_string(),
    };
    if value.to_string().len() <= LINE {
        format!("{open}{}{close}", parts.join(","))
    } else {
        format!("{open}{inner}{}{newline}{close}", parts.join(&format!(",{inner}")))
    }
}
