//! Reading a request from named fields, in JSON or a query string, so that an error names the field at fault.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::Serialize;
use serde::de::value::{Error as FieldError, MapAccessDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, Visitor};
use serde_json::{Map, Value};

use super::text::clip;
use super::{Error, OsText, Result, json, to_json};

/// Serde's messages quote the value at fault, which may be long.
const LONGEST_MESSAGE: usize = 400;

impl de::Error for Error {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self::invalid(clip(&message.to_string(), LONGEST_MESSAGE))
    }

    fn missing_field(name: &'static str) -> Self {
        Self::invalid(format!("missing field `{name}`")).argument(name)
    }

    fn duplicate_field(name: &'static str) -> Self {
        Self::invalid(format!("duplicate field `{name}`")).argument(name)
    }
}

/// Named values, and the one whose name has just been read.
struct Fields<I: Iterator> {
    rest: I,
    current: Option<I::Item>,
}

impl<'a, D: de::Deserializer<'a>, I: Iterator<Item = (&'a str, D)>> MapAccess<'a> for Fields<I> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.current = self.rest.next();
        let Some((name, _)) = self.current else { return Ok(None) };
        let key = seed.deserialize(name.into_deserializer());
        key.map(Some).map_err(|error: Error| error.argument(&clip(name, LONGEST_MESSAGE)))
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value> {
        let (name, value) = self.current.take().ok_or_else(|| Error::internal("a value has no name"))?;
        seed.deserialize(value).map_err(|error| {
            Error::invalid(format!("`{name}`: {}", clip(&error.to_string(), LONGEST_MESSAGE))).argument(name)
        })
    }
}

fn parse<'a, T: DeserializeOwned>(
    fields: impl Iterator<Item = (&'a str, impl de::Deserializer<'a>)>,
) -> Result<T> {
    T::deserialize(MapAccessDeserializer::new(Fields { rest: fields, current: None }))
}

pub fn from_json<T: DeserializeOwned>(fields: &Map<String, Value>) -> Result<T> {
    parse(fields.iter().map(|(name, value)| (name.as_str(), value)))
}

pub fn to_fields(value: &impl Serialize) -> Map<String, Value> {
    if let Value::Object(fields) = to_json(value) { fields } else { Map::new() }
}

/// The fields in `target`, a path and query string, if its path is of the form `pattern`.
pub fn from_target<T: DeserializeOwned>(pattern: &str, target: &str) -> Option<Result<T>> {
    parameters(pattern, target).map(|fields| parse(fields.into_iter()))
}

fn parameters<'a>(pattern: &'a str, target: &'a str) -> Option<Vec<(&'a str, Parameter)>> {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    let fields = captures(pattern, path)?
        .into_iter()
        .chain(pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "true"))));
    let decode = |value: &str| Parameter(percent_decode_str(&value.replace('+', " ")).collect());
    Some(fields.map(|(name, value)| (name, decode(value))).collect())
}

/// The `{name}` segments of `path`, if it is of the form `pattern`.
pub fn captures<'a>(pattern: &'a str, path: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
    let mut segments = path.split('/');
    let mut found = Vec::new();
    for expected in pattern.split('/') {
        let segment = segments.next()?;
        match expected.strip_prefix('{') {
            Some(name) => found.push((name.trim_end_matches('}'), segment)),
            None if expected == segment => {}
            None => return None,
        }
    }
    segments.next().is_none().then_some(found)
}

/// The inverse of [`from_target`].
pub fn to_target(pattern: &str, fields: &impl Serialize) -> String {
    fn text(value: &Value) -> Vec<u8> {
        match value {
            Value::String(text) => text.clone().into_bytes(),
            Value::Array(items) => match json::read::<OsText>(value) {
                Ok(bytes) => bytes.bytes().to_vec(),
                Err(_) => items.iter().map(text).collect::<Vec<_>>().join(&b','),
            },
            other => other.to_string().into_bytes(),
        }
    }

    let (mut path, mut pairs) = (pattern.to_owned(), Vec::new());
    let is_unset =
        |value: &Value| value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty);
    for (name, value) in to_fields(fields).into_iter().filter(|(_, value)| !is_unset(value)) {
        let (segment, value) =
            (format!("{{{name}}}"), percent_encode(&text(&value), NON_ALPHANUMERIC).to_string());
        if path.contains(&segment) {
            path = path.replace(&segment, &value);
        } else {
            pairs.push(format!("{name}={value}"));
        }
    }
    if pairs.is_empty() { path } else { format!("{path}?{}", pairs.join("&")) }
}

/// One value of a query string, which reads as whatever type its field has. A list is separated by commas.
struct Parameter(Vec<u8>);

impl Parameter {
    fn parsed<T: std::str::FromStr>(&self, expected: &str) -> Result<T, FieldError> {
        let text = String::from_utf8_lossy(&self.0);
        text.parse().map_err(|_| de::Error::custom(format!("{text:?} is not {expected}")))
    }
}

impl IntoDeserializer<'_> for Parameter {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for Parameter {
    type Error = FieldError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        match str::from_utf8(&self.0) {
            Ok(text) => visitor.visit_str(text),
            Err(_) => visitor.visit_bytes(&self.0),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        if self.0.is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_bool(self.parsed("true or false")?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_u64(self.parsed("a whole number")?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        let items = self.0.split(|&byte| byte == b',').filter(|item| !item.is_empty());
        visitor.visit_seq(SeqDeserializer::new(items.map(|item| Self(item.to_vec()))))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, FieldError> {
        visitor.visit_enum(String::from_utf8_lossy(&self.0).into_owned().into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct map struct identifier ignored_any
    }
}
