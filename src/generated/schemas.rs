//! The JSON Schemas. Each file stands alone, so that any validator can use it with no other.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use crate::commands;
use crate::config::project::ProjectFile;
use crate::config::settings::Settings;
use crate::contract::browser::SystemMessage;
use crate::contract::error::Retry;
use crate::contract::event::Event;
use crate::contract::request::{Nothing, Receipt};
use crate::contract::shape::Shape;
use crate::contract::{Code, Error, OperationId};

/// For what coyard writes, where a field that may be null is still always there.
pub fn for_output() -> SchemaSettings {
    SchemaSettings::draft2020_12().for_serialize()
}

/// For what coyard reads.
pub fn for_input() -> SchemaSettings {
    SchemaSettings::draft2020_12().for_deserialize()
}

/// Takes out what only Rust cares about: the names of number types, and where comments were wrapped.
pub fn tidy(value: Value) -> Value {
    let mut schema = Schema::try_from(value).unwrap();
    let mut tidying = RecursiveTransform(|schema: &mut Schema| {
        if schema.get("format").and_then(Value::as_str).is_some_and(|format| format.contains("int")) {
            schema.remove("format");
        }
        if let Some(Value::String(text)) = schema.get_mut("description") {
            *text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        }
    });
    tidying.transform(&mut schema);
    schema.to_value()
}

fn standalone(
    title: &str,
    settings: SchemaSettings,
    root: impl FnOnce(&mut SchemaGenerator) -> Value,
) -> Value {
    let dialect = settings.meta_schema.clone();
    let mut generator = settings.into_generator();
    let mut schema = root(&mut generator);
    schema["$schema"] = json!(dialect);
    schema["title"] = json!(title);
    if !generator.definitions().is_empty() {
        schema["$defs"] = generator.take_definitions(false).into();
    }
    tidy(schema)
}

fn of_shape(title: &str, settings: SchemaSettings, shape: Shape) -> Value {
    standalone(title, settings, |generator| (shape.schema)(generator).to_value())
}

/// An envelope that holds `content` under `field`.
pub fn envelope(generator: &mut SchemaGenerator, is_mutation: bool, field: &str, content: Value) -> Value {
    let mut properties = json!({ "schema_version": { "const": 1 }, field: content });
    if is_mutation {
        properties["operation_id"] = generator.subschema_for::<OperationId>().to_value();
    }
    let required: Vec<_> = properties.as_object().unwrap().keys().collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

pub fn error_envelope(generator: &mut SchemaGenerator, is_mutation: bool) -> Value {
    let mut error = generator.subschema_for::<Error>().to_value();
    if is_mutation {
        let retry = generator.subschema_for::<Retry>();
        error["properties"] =
            json!({ "details": { "properties": { "retry": retry }, "required": ["retry"] } });
    }
    envelope(generator, is_mutation, "error", error)
}

/// Each exit status with its category and the error codes that give it.
pub fn exit_statuses() -> BTreeMap<u8, (&'static str, Vec<Code>)> {
    let mut statuses = BTreeMap::from([(0, ("success", Vec::new()))]);
    for &code in Code::ALL {
        statuses.entry(code.exit_status()).or_insert((code.category(), Vec::new())).1.push(code);
    }
    statuses
}

/// The HTTP statuses that come with an error code. A fault of the protocol has its own.
pub fn http_statuses(code: Code) -> Vec<u16> {
    let of_protocol: &[u16] = if code == Code::InvalidArgument { &[405, 413, 431] } else { &[] };
    [&[code.http_status()], of_protocol].concat()
}

fn exit_codes() -> Value {
    let row = |(status, (category, codes)): (u8, (&str, Vec<Code>))| {
        let mut http: Vec<_> = codes.iter().flat_map(|&code| http_statuses(code)).collect();
        http.dedup();
        let http = if status == 0 { vec![200, 202] } else { http };
        json!({ "exit_code": status, "category": category, "error_codes": codes, "http_statuses": http })
    };
    json!({ "schema_version": 1, "exit_codes": exit_statuses().into_iter().map(row).collect::<Vec<_>>() })
}

pub fn all() -> Vec<(String, Value)> {
    let success = |generator: &mut _| envelope(generator, false, "data", json!({ "type": "object" }));
    let mutation_success = |generator: &mut SchemaGenerator| {
        let receipt = (Shape::of::<Receipt<Nothing>>().schema)(generator).to_value();
        envelope(generator, true, "data", receipt)
    };
    let fixed = [
        ("cli-success", standalone("A read that succeeded", for_output(), success)),
        ("cli-mutation-success", standalone("A mutation that succeeded", for_output(), mutation_success)),
        ("cli-error", standalone("A read that failed", for_output(), |it| error_envelope(it, false))),
        (
            "cli-mutation-error",
            standalone("A mutation that failed", for_output(), |it| error_envelope(it, true)),
        ),
        ("event", of_shape("An event in the journal", for_output(), Shape::of::<Event>())),
        (
            "event-system",
            of_shape("A message about the event stream itself", for_output(), Shape::of::<SystemMessage>()),
        ),
        ("project", of_shape("A project's coyard.toml", for_input(), ProjectFile::SHAPE)),
        ("settings", of_shape("The user's settings, config.toml", for_input(), Shape::of::<Settings>())),
    ];
    let of_commands = commands::all().map(|command| {
        let title = format!("The data of `coyard --json {}`", command.name);
        (format!("cli-{}", command.name.replace(' ', "-")), of_shape(&title, for_output(), command.data))
    });
    let schemas = fixed.into_iter().map(|(name, schema)| (name.to_owned(), schema)).chain(of_commands);
    let files = schemas.map(|(name, schema)| (format!("{name}-v1.schema.json"), schema));
    files.chain([("cli-exit-codes-v1.json".to_owned(), exit_codes())]).collect()
}
