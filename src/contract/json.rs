//! From JSON to a type.

use serde::de::DeserializeOwned;
pub use serde_json::from_slice as parse;
use serde_json::{Error, Value};

pub fn read<T: DeserializeOwned>(value: &Value) -> Result<T, Error> {
    T::deserialize(value)
}
