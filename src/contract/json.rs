//! From JSON to a type. Text becomes a [`Value`] first, so that the program has one copy of each type's reader.

use serde::de::DeserializeOwned;
use serde_json::{Error, Value};

pub fn read<T: DeserializeOwned>(value: &Value) -> Result<T, Error> {
    T::deserialize(value)
}

pub fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, Error> {
    read(&serde_json::from_slice(text)?)
}
