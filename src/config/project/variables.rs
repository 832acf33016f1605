//! The `env` tables of the project file.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::expansion::{LONGEST_VALUE, Template};
use crate::config::advice::MISPLACED_ENV_FILE;
use crate::contract::{Code, Environment, Error, Result, json_schema};
use crate::platform::home::PROJECT_FILE;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Variables(BTreeMap<Name, Value>);

impl Variables {
    /// Sets them all. A reference reads another of them as it is set here, and anything else as `env` had it.
    pub fn apply(&self, env: &mut Environment) -> Result<()> {
        let mut total = 0;
        for (name, template) in self.in_order(env) {
            let invalid =
                |why| Error::new(Code::InvalidConfiguration, format!("`{name}` in {PROJECT_FILE}: {why}"));
            let value = template.expand(env).map_err(invalid)?;
            total += value.bytes().len();
            env.set(name, value);
            // No system starts a command with this much, and references must not multiply without bound.
            if total > 4 * LONGEST_VALUE {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn templates(&self) -> impl Iterator<Item = (&str, Template<'_>)> {
        self.0.iter().map(|(name, value)| (name.0.as_str(), value.template()))
    }

    /// Each after those that it refers to. A cycle is broken at one that `env` has, which the others then read there.
    fn in_order(&self, env: &Environment) -> Vec<(&str, Template<'_>)> {
        let mut unseen = HashMap::<_, _>::from_iter(self.templates());
        let names = || self.0.keys().map(|name| name.0.as_str());
        let starts = names().chain(names().filter(|name| env.get(name).is_some()));
        // A name is popped once to push its references, and then again with its template.
        let (mut open, mut ordered) = (Vec::from_iter(starts.map(|name| (name, None))), Vec::new());
        while let Some((name, seen)) = open.pop() {
            ordered.extend(seen.map(|template| (name, template)));
            if let Some(template) = unseen.remove(name) {
                let references = Vec::from_iter(template.references().iter().map(|it| (it.name, None)));
                open.push((name, Some(template)));
                open.extend(references);
            }
        }
        ordered
    }
}

json_schema!(Variables, {
    "description": "Variables. In a value, $NAME, ${NAME} and ${NAME:-default} read this table or the surrounding environment.",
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
        if name == "env_file" {
            return Err(MISPLACED_ENV_FILE.to_owned());
        }
        Ok(Self(name))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Value(String);

impl TryFrom<toml::Value> for Value {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::String(text) if text.contains('\0') => Err("a variable cannot hold a NUL byte"),
            toml::Value::String(text) => parse(&text).map(|_| Self(text.clone())),
            toml::Value::Integer(number) => Ok(Self(number.to_string())),
            toml::Value::Boolean(truth) => Ok(Self(truth.to_string())),
            _ => Err("put this variable's value in quotes"),
        }
    }
}

impl Value {
    /// Its form is checked when it is read.
    fn template(&self) -> Template<'_> {
        parse(&self.0).unwrap_or_default()
    }
}

fn parse(text: &str) -> Result<Template<'_>, &'static str> {
    Ok(Template::parse(text, &[], |text| text.starts_with("$$").then_some('$'))?.0)
}
