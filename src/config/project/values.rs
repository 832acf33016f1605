//! Values of the project file that can be written in more than one way.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use toml::Value;

use crate::contract::{OsText, json_schema};
use crate::platform::process::signal_name;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub enum Script {
    Shell(String),
    Argv(Vec<String>),
}

impl Script {
    pub fn argv(&self) -> Vec<OsText> {
        match self {
            Self::Shell(line) => vec!["sh".into(), "-c".into(), line.into()],
            Self::Argv(words) => words.iter().map(OsText::from).collect(),
        }
    }
}

impl TryFrom<Value> for Script {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let words = strings(&value)
            .ok_or(r#"a command is a string for the shell, or strings such as ["sleep", "5"]"#)?;
        match words.first() {
            _ if words.iter().any(|word| word.contains('\0')) => Err("a command cannot hold a NUL byte"),
            Some(line) if !line.trim().is_empty() && value.is_str() => Ok(Self::Shell(line.clone())),
            Some(program) if !program.trim().is_empty() => Ok(Self::Argv(words)),
            _ => Err("this command is empty"),
        }
    }
}

/// On one line, for display only.
impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&match self {
            Self::Shell(text) => Vec::from_iter(text.trim().lines().map(str::trim)).join("; "),
            Self::Argv(_) => Vec::from_iter(self.argv().iter().map(OsText::quoted)).join(" "),
        })
    }
}

json_schema!(Script, {
    "description": "A string runs in `sh -c`; an array runs as it is.",
    "oneOf": [
        { "type": "string", "minLength": 1 },
        { "type": "array", "items": { "type": "string" }, "minItems": 1 },
    ],
});

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Port {
    Auto,
    Fixed(u16),
}

impl TryFrom<Value> for Port {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::Integer(number @ 1..=65535) => Ok(Self::Fixed(number as u16)),
            Value::String(word) if word.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => Err(r#"a port is "auto", or a number from 1 to 65535 without quotes"#),
        }
    }
}

impl Serialize for Port {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Auto => to.serialize_str("auto"),
            Self::Fixed(number) => to.serialize_u16(number),
        }
    }
}

json_schema!(Port, {
    "description": "The service's $PORT. \"auto\" is chosen once for each project, so worktrees never clash.",
    "oneOf": [{ "const": "auto" }, { "type": "integer", "minimum": 1, "maximum": 65535 }],
});

/// Written as `SIGINT`, `INT` or `int`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Signal(pub i32);

impl Default for Signal {
    fn default() -> Self {
        Self(libc::SIGTERM)
    }
}

impl TryFrom<String> for Signal {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        use libc::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
        let signals = [SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGWINCH, SIGKILL];
        let name = format!("SIG{}", text.to_ascii_uppercase().trim_start_matches("SIG"));
        let found = signals.into_iter().find(|&signal| signal_name(signal) == name);
        found
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not one of {}", signals.map(signal_name).join(", ")))
    }
}

impl Serialize for Signal {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&signal_name(self.0))
    }
}

json_schema!(Signal, { "type": "string", "examples": ["SIGTERM", "SIGINT", "SIGQUIT"] });

/// One name, or several in an array.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Names(pub Vec<String>);

impl TryFrom<Value> for Names {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let names = strings(&value).filter(|names| !names.is_empty());
        names.map(Self).ok_or(r#"expected a name, or names such as ["unit", "types"]"#)
    }
}

json_schema!(Names, {
    "oneOf": [{ "type": "string" }, { "type": "array", "items": { "type": "string" }, "minItems": 1 }],
});

/// A string, or an array of them.
fn strings(value: &Value) -> Option<Vec<String>> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().map(|item| item.as_str().map(str::to_owned)).collect()
}
