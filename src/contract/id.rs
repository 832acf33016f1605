//! Identifiers: a prefix that says what is named, and a ULID.

use super::{Error, Result};

/// Declares an identifier that reads `PREFIX-<ULID>`, parsed in any letter case.
macro_rules! identifier {
    ($name:ident, $prefix:literal, $noun:literal) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(ulid::Ulid);

        impl $name {
            pub fn generate() -> Self {
                Self(ulid::Ulid::generate())
            }

            /// The ending that tables show and users type.
            pub fn short(self) -> String {
                self.0.to_string().split_off(ulid::ULID_LEN - 8)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                write!(f, "{}-{}", $prefix, self.0)
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::contract::Error;

            fn from_str(text: &str) -> $crate::contract::Result<Self> {
                $crate::contract::id::parse($prefix, $noun, text).map(Self)
            }
        }

        $crate::contract::json_as_text!($name, {
            "type": "string",
            "pattern": concat!("^", $prefix, "-[0-7][0-9A-HJKMNP-TV-Z]{25}$"),
        });
    };
}
pub(crate) use identifier;

identifier!(OperationId, "co", "an operation");

pub fn parse(prefix: &str, noun: &str, text: &str) -> Result<ulid::Ulid> {
    text.split_once('-')
        // A first digit over 7 overflows 128 bits, and would alias another ID.
        .filter(|(head, ulid)| head.eq_ignore_ascii_case(prefix) && *ulid < "8")
        .and_then(|(_, ulid)| ulid::Ulid::from_string(ulid).ok())
        .ok_or_else(|| {
            Error::invalid(format!(
                "{text:?} is not {noun} ID, which reads {prefix}-01ARZ3NDEKTSV4RRFFQ69G5FAV"
            ))
        })
}

/// Endings match in every project, so a shorter one would often match by accident.
const SHORTEST_ENDING: usize = 4;

/// The ULID, or the ending of one, that a user means by `text`, in upper case.
pub fn ending(prefix: &str, noun: &str, text: &str) -> Result<String> {
    let is_ending =
        (1..=ulid::ULID_LEN).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric());
    if is_ending && text.len() < SHORTEST_ENDING {
        Err(Error::invalid(format!(
            "{text:?} is too short for {noun} ID; give at least its last {SHORTEST_ENDING} characters"
        )))
    } else if is_ending {
        Ok(text.to_ascii_uppercase())
    } else {
        parse(prefix, noun, text).map(|ulid| ulid.to_string())
    }
}

pub fn check_key(key: &str) -> Result<()> {
    let length = key.chars().count();
    let fault = if !(8..=128).contains(&length) {
        format!("has {length} characters; it needs 8 to 128")
    } else if key.contains(char::is_control) || key.trim() != key {
        // An HTTP header could not carry these unchanged.
        "holds a control character, or starts or ends with a space".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("the idempotency key {fault}")).argument("key"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_reads_in_any_case_and_never_aliases_another() {
        let id: OperationId = "CO-01arz3ndektsv4rrffq69g5fav".parse().unwrap();
        assert_eq!(id.to_string(), "co-01ARZ3NDEKTSV4RRFFQ69G5FAV");
        assert_eq!(id.short(), "Q69G5FAV");
        for bad in ["co-81ARZ3NDEKTSV4RRFFQ69G5FAV", "ct-01ARZ3NDEKTSV4RRFFQ69G5FAV", "co-", "", "é-é"] {
            assert!(bad.parse::<OperationId>().is_err(), "{bad}");
        }
    }
}
