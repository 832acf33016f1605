//! The `env` tables of the project file, and references from one variable to another.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toml::Value;

use crate::contract::{Environment, OsText, json_schema};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Variables(BTreeMap<Name, Template>);

impl Variables {
    /// Sets them all. Their references read `env` as it was before.
    pub fn apply(&self, env: &mut Environment) {
        let values: Vec<_> = self.0.iter().map(|(name, value)| (&name.0, value.expand(env))).collect();
        values.into_iter().for_each(|(name, value)| env.set(name, value));
    }
}

json_schema!(Variables, {
    "description": "Variables. In a value, ${NAME} and ${NAME:-default} read the surrounding environment.",
    "type": "object",
    "additionalProperties": { "type": ["string", "integer", "boolean"] },
});

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Name(String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(format!("{name:?} cannot name a variable"));
        }
        Ok(Self(name))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
struct Template(String);

impl TryFrom<Value> for Template {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) if text.contains('\0') => Err("a variable cannot hold a NUL byte"),
            Value::String(text) => Ok(Self(text)),
            Value::Integer(number) => Ok(Self(number.to_string())),
            Value::Boolean(truth) => Ok(Self(truth.to_string())),
            _ => Err("put this variable's value in quotes"),
        }
    }
}

impl Template {
    fn expand(&self, env: &Environment) -> OsText {
        let (mut value, mut rest) = (Vec::new(), self.0.as_str());
        while let Some((before, after)) = rest.split_once('$') {
            value.extend(before.as_bytes());
            let escaped = after.strip_prefix("${").map(|after| ("${".as_bytes(), after));
            let (text, after) = escaped.or_else(|| reference(after, env)).unwrap_or((b"$", after));
            // The system refuses a variable long before this, and references must not multiply without bound.
            if value.len() <= LONGEST_VALUE {
                value.extend(text);
            }
            rest = after;
        }
        value.extend(rest.as_bytes());
        OsText::from_bytes(value)
    }
}

pub(super) const LONGEST_VALUE: usize = 1 << 20;

/// The name at the start of `text`, and what follows it.
pub(super) fn split_name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_').then(|| text.split_at(end))
}

/// If `text` starts with `{NAME}` or `{NAME:-default}`, its value and what follows it.
pub(super) fn reference<'a, 't: 'a>(text: &'t str, env: &'a Environment) -> Option<(&'a [u8], &'t str)> {
    let (name, rest) = split_name(text.strip_prefix('{')?)?;
    let (default, rest) = match rest.strip_prefix(":-") {
        Some(rest) => rest.split_at(rest.find(['}', '{', '\n'])?),
        None => ("", rest),
    };
    let value = env.get(name).map(OsText::bytes).filter(|value| !value.is_empty());
    Some((value.unwrap_or(default.as_bytes()), rest.strip_prefix('}')?))
}
