//! The one way from JSON to a type. Serde compiles each type's reader anew for every source and for every form that the
//! source allows, so one source with no unused forms keeps the program a megabyte smaller.

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::{Error, Value};

pub fn read<T: DeserializeOwned>(value: &Value) -> Result<T, Error> {
    T::deserialize(Tree(value))
}

pub fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, Error> {
    read(&serde_json::from_slice(text)?)
}

/// Unlike `&Value`, it reads a struct only from an object.
pub(super) struct Tree<'a>(pub &'a Value);

impl<'a> IntoDeserializer<'a, Error> for Tree<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! as_value_does {
    ($($method:ident)+) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            self.0.$method(visitor)
        }
    )+};
}

impl<'a> Deserializer<'a> for Tree<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = self.0.as_array().ok_or_else(|| mismatch(self.0, "an array"))?;
        visitor.visit_seq(SeqDeserializer::new(items.iter().map(Tree)))
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let fields = self.0.as_object().ok_or_else(|| mismatch(self.0, "an object"))?;
        visitor.visit_map(MapDeserializer::new(fields.iter().map(field)))
    }

    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::String(word) => visitor.visit_enum(word.as_str().into_deserializer()),
            Value::Object(fields) => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(fields.iter().map(field))))
            }
            other => Err(mismatch(other, "a string")),
        }
    }

    as_value_does! {
        deserialize_bool deserialize_i32 deserialize_i64 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_str
        deserialize_string deserialize_ignored_any
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 u8 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

pub(super) fn field<'a>((name, value): (&'a String, &'a Value)) -> (&'a str, Tree<'a>) {
    (name, Tree(value))
}

/// It does not quote the value, which may be a secret.
fn mismatch(found: &Value, wanted: &str) -> Error {
    let found = match found {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    };
    serde::de::Error::custom(format_args!("expected {wanted}, not {found}"))
}
