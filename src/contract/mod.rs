//! What the daemon and its callers say to each other: plain data, with no I/O.

pub mod agent;
pub mod browser;
pub mod command;
pub mod control;
pub mod daemon;
pub mod due;
pub mod envelope;
pub mod error;
pub mod escapes;
pub mod event;
pub mod expected;
pub mod fields;
pub mod fleet;
pub mod git;
pub mod id;
pub mod json;
pub mod lending;
pub mod log;
pub mod operation;
pub mod page;
pub mod project;
pub mod request;
pub mod screen_modes;
pub mod service;
pub mod shape;
pub mod status;
pub mod stream;
pub mod task;
pub mod terminal;
#[cfg(test)]
mod tests;
pub mod text;
pub mod time;
pub mod upkeep;

pub use error::{Code, Context, Error, Result};
pub use id::OperationId;
pub use operation::{Failure, FailureCode, Operation, State};
pub use page::Page;
pub use request::{Query, Request};
pub use text::{Environment, OsText};
pub use time::{Span, Timestamp};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Declares an enum whose variants each have one spelling, shared by JSON, SQL and messages.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl $crate::contract::Words for $name {
            const WORDS: &[&str] = &[$($word),+];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::contract::Error;

            fn from_str(text: &str) -> $crate::contract::Result<Self> {
                let found = Self::ALL.iter().find(|word| word.as_str().eq_ignore_ascii_case(text));
                found.copied().ok_or_else(|| {
                    let choices = [$($word),+].join(", ");
                    $crate::contract::Error::invalid(format!("{text:?} is not one of {choices}"))
                })
            }
        }
    };
}
pub(crate) use words;

/// An enum that [`words!`] declared.
pub trait Words: std::str::FromStr<Err = Error> {
    const WORDS: &[&str];
}

/// Gives a type that has `Display` and `FromStr` the same text form in JSON.
macro_rules! json_as_text {
    ($name:ident, $schema:tt) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }

        $crate::contract::json_schema!($name, $schema);
    };
}
pub(crate) use json_as_text;

/// States the schema of a type whose JSON form is written by hand.
macro_rules! json_schema {
    ($name:ident, $schema:tt) => {
        #[cfg(test)]
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use json_schema;

/// For `skip_serializing_if`: a request reads the same whether a default is spelled out or left out.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The JSON form of one of this module's types, all of which have one.
pub fn to_json(value: &impl serde::Serialize) -> serde_json::Value {
    serde_json::to_value(value).unwrap_or_default()
}
