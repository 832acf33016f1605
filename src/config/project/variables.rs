//! The `env` tables of the project file, and references from one variable to another.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use toml::Value;

use crate::config::advice::MISPLACED_ENV_FILE;
use crate::contract::{Environment, OsText, json_schema};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Variables(BTreeMap<Name, Template>);

impl Variables {
    /// Sets them all. A reference reads another of them as it is set here, and anything else as `env` had it.
    pub fn apply(&self, env: &mut Environment) {
        let mut total = 0;
        for (name, template) in self.in_order(env) {
            let value = template.expand(env).unwrap_or_default();
            total += value.bytes().len();
            env.set(name, value);
            // No system starts a command with this much, and references must not multiply without bound.
            if total > 4 * LONGEST_VALUE {
                return;
            }
        }
    }

    /// Each after those that it refers to. A circle is broken at one that `env` has, which the others then read there.
    fn in_order(&self, env: &Environment) -> Vec<(&str, &Template)> {
        let mut unseen =
            HashMap::<_, _>::from_iter(self.0.iter().map(|(name, template)| (name.0.as_str(), template)));
        let names = || self.0.keys().map(|name| name.0.as_str());
        let starts = names().chain(names().filter(|name| env.get(name).is_some()));
        // A name comes up once to have its references seen to, and then again with its template.
        let (mut open, mut ordered) = (Vec::from_iter(starts.map(|name| (name, None))), Vec::new());
        while let Some((name, seen)) = open.pop() {
            ordered.extend(seen.map(|template| (name, template)));
            if let Some(template) = unseen.remove(name) {
                open.push((name, Some(template)));
                open.extend(template.references().map(|name| (name, None)));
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
#[serde(try_from = "Value")]
struct Template(String);

impl TryFrom<Value> for Template {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) if text.contains('\0') => Err("a variable cannot hold a NUL byte"),
            Value::String(text) => {
                let template = Self(text);
                template.expand(&Environment::default()).map(|_| template)
            }
            Value::Integer(number) => Ok(Self(number.to_string())),
            Value::Boolean(truth) => Ok(Self(truth.to_string())),
            _ => Err("put this variable's value in quotes"),
        }
    }
}

impl Template {
    fn references(&self) -> impl Iterator<Item = &str> {
        let after_dollars = self.0.split("$$").flat_map(|text| text.split('$').skip(1));
        after_dollars.filter_map(|text| Some(split_name(text.strip_prefix('{').unwrap_or(text))?.0))
    }

    /// Only its form can make this fail, and that is checked when it is read.
    fn expand(&self, env: &Environment) -> Result<OsText, &'static str> {
        let mut value = Vec::new();
        Expansion::new(env, |text| text.starts_with("$$").then_some(b'$')).run(&self.0, &[], &mut value)?;
        Ok(OsText::from_bytes(value))
    }
}

pub(super) const LONGEST_VALUE: usize = 2 << 20;
const DEEPEST_DEFAULT: usize = 16;

/// The name at the start of `text`, and what follows it.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_').then(|| text.split_at(end))
}

/// The byte that the first two bytes of a text stand for, if they are an escape.
pub(super) type Escape = fn(&str) -> Option<u8>;

#[derive(Clone, Copy)]
pub(super) struct Expansion<'e> {
    env: &'e Environment,
    escape: Escape,
    /// How many defaults this is inside.
    depth: usize,
}

impl<'e> Expansion<'e> {
    pub fn new(env: &'e Environment, escape: Escape) -> Self {
        Self { env, escape, depth: 0 }
    }

    /// Adds `text` to `value`, up to its end or the first of `ends` that stands for itself. Returns the rest.
    pub fn run<'t>(
        self,
        mut text: &'t str,
        ends: &[char],
        value: &mut Vec<u8>,
    ) -> Result<&'t str, &'static str> {
        while let Some(next) = text.chars().next().filter(|next| !ends.contains(next)) {
            let (plain, after) = text.split_at(next.len_utf8());
            text = match (self.escape)(text) {
                Some(byte) => {
                    value.push(byte);
                    &text[2..]
                }
                None if next == '$' => self.substitute(after, value)?,
                None => {
                    value.extend(plain.as_bytes());
                    after
                }
            };
        }
        Ok(text)
    }

    /// Adds what a `$` before `text` stands for, and returns the rest. A bare name that is not set stays as written,
    /// being most likely part of a password.
    fn substitute<'t>(self, text: &'t str, value: &mut Vec<u8>) -> Result<&'t str, &'static str> {
        const MALFORMED: &str = "a reference reads ${NAME}, ${NAME:-default} or ${NAME-default}, on one line";
        let read = |name| self.env.get(name).map(OsText::bytes);
        let add = |value: &mut Vec<u8>, found: &[u8]| {
            // The system refuses a variable long before this, and references must not multiply without bound.
            if value.len() <= LONGEST_VALUE {
                value.extend(found);
            }
        };
        let Some((name, rest)) = text.strip_prefix('{').and_then(split_name) else {
            let bare = split_name(text).and_then(|(name, rest)| Some((read(name)?, rest)));
            let (found, rest) = bare.unwrap_or((b"$", text));
            add(value, found);
            return Ok(rest);
        };
        let (found, default) = match rest.as_bytes() {
            _ if self.depth > DEEPEST_DEFAULT => return Err("defaults are nested too deeply"),
            [b':', b'-', ..] => (read(name).filter(|found| !found.is_empty()), &rest[2..]),
            [b'-', ..] => (read(name), &rest[1..]),
            [b'}', ..] => (read(name), rest),
            _ => return Err(MALFORMED),
        };
        // A default that is not needed is read only to find its end.
        let (start, nothing) = (value.len(), Environment::default());
        let env = if found.is_some() { &nothing } else { self.env };
        let rest = Expansion { env, escape: self.escape, depth: self.depth + 1 }.run(
            default,
            &['}', '\n'],
            value,
        )?;
        if let Some(found) = found {
            value.truncate(start);
            add(value, found);
        }
        rest.strip_prefix('}').ok_or(MALFORMED)
    }
}
