//! Text that comes from the operating system, and so need not be UTF-8.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use serde::de::{self, Deserializer, SeqAccess};
use serde::{Deserialize, Serialize, Serializer};

use super::{Error, Result, json_schema};

/// An argument, path or variable. In JSON it is a string, or an array of bytes when it is not UTF-8.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OsText(pub OsString);

impl OsText {
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self(OsString::from_vec(bytes.into()))
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub fn path(&self) -> &Path {
        Path::new(&self.0)
    }

    pub fn lossy(&self) -> Cow<'_, str> {
        self.0.to_string_lossy()
    }

    /// As a shell would need it written. For display only.
    pub fn quoted(&self) -> String {
        let text = self.lossy();
        let plain = |c: char| c.is_alphanumeric() || "_-+=.,/:@%".contains(c);
        if !text.is_empty() && text.chars().all(plain) {
            text.into_owned()
        } else {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
    }
}

impl<T: AsRef<OsStr>> From<T> for OsText {
    fn from(text: T) -> Self {
        Self(text.as_ref().to_owned())
    }
}

impl fmt::Display for OsText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.lossy())
    }
}

impl Serialize for OsText {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0.to_str() {
            Some(text) => to.serialize_str(text),
            None => to.collect_seq(self.bytes()),
        }
    }
}

impl<'de> Deserialize<'de> for OsText {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = OsText;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string or an array of bytes")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<OsText, E> {
                self.visit_bytes(text.as_bytes())
            }

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<OsText, E> {
                if bytes.contains(&0) {
                    return Err(E::custom("an argument, path or variable cannot hold a NUL byte"));
                }
                Ok(OsText::from_bytes(bytes))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<OsText, A::Error> {
                self.visit_bytes(&Vec::<u8>::deserialize(de::value::SeqAccessDeserializer::new(items))?)
            }
        }

        from.deserialize_any(Visitor)
    }
}

json_schema!(OsText, {
    "description": "A string, or an array of bytes when the text is not UTF-8.",
    "oneOf": [
        { "type": "string" },
        { "type": "array", "items": { "type": "integer", "minimum": 1, "maximum": 255 } },
    ],
});

/// A caller's variables. They hold secrets, so `Debug` shows none of them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Environment(BTreeMap<OsText, OsText>);

impl Environment {
    pub fn get(&self, name: &str) -> Option<&OsText> {
        self.0.get(&name.into())
    }

    pub fn set(&mut self, name: impl Into<OsText>, value: impl Into<OsText>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn remove(&mut self, name: &str) -> Option<OsText> {
        self.0.remove(&name.into())
    }

    pub fn remove_slots(&mut self) {
        self.0.retain(|name, _| !name.bytes().starts_with(b"COYARD_SLOT_"));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsText, &OsText)> {
        self.0.iter()
    }

    /// Each name and each value, after its length in four bytes. The database stores this form.
    pub fn pack(&self) -> Vec<u8> {
        let mut packed = Vec::with_capacity(4 << 10);
        for text in self.iter().flat_map(|(name, value)| [name.bytes(), value.bytes()]) {
            packed.extend((text.len() as u32).to_le_bytes());
            packed.extend(text);
        }
        packed
    }

    /// `None` if it is cut short.
    pub fn unpack(mut packed: &[u8]) -> Option<Self> {
        fn take(from: &mut &[u8]) -> Option<OsText> {
            let length = u32::from_le_bytes(from.split_off(..4)?.try_into().ok()?);
            from.split_off(..length as usize).map(OsText::from_bytes)
        }

        let mut environment = Self::default();
        while !packed.is_empty() {
            environment.set(take(&mut packed)?, take(&mut packed)?);
        }
        Some(environment)
    }
}

impl<N: Into<OsText>, V: Into<OsText>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut environment = Self::default();
        pairs.into_iter().for_each(|(name, value)| environment.set(name, value));
        environment
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Environment({} variables)", self.0.len())
    }
}

impl Serialize for Environment {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.0.keys().all(|name| name.0.to_str().is_some()) {
            to.collect_map(&self.0)
        } else {
            to.collect_seq(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Environment {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Form {
            Object(BTreeMap<OsText, OsText>),
            Pairs(Vec<(OsText, OsText)>),
        }

        let parsed = Form::deserialize(from).ok().map(|form| match form {
            Form::Object(variables) => Self(variables),
            Form::Pairs(pairs) => Self::from_iter(pairs),
        });
        let is_name = |name: &OsText| !name.bytes().iter().skip(1).any(|&byte| byte == b'=');
        let valid = parsed.filter(|env| env.0.keys().all(is_name));
        // Serde's own messages quote the value at fault, which may be a secret.
        valid.ok_or_else(|| de::Error::custom("`env` must map names without `=` to text without NUL bytes"))
    }
}

json_schema!(Environment, {
    "description": "Variables by name, or as [name, value] pairs when a name is not UTF-8.",
    "oneOf": [
        { "type": "object", "additionalProperties": { "type": ["string", "array"] } },
        { "type": "array", "items": { "type": "array", "minItems": 2, "maxItems": 2 } },
    ],
});

/// Cuts `text` to `limit` characters, ending in an ellipsis if anything was cut.
pub fn clip(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        Some(_) => text.chars().take(limit.saturating_sub(1)).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// Like [`clip`], with each run of white space as one space.
pub fn one_line(text: &str, limit: usize) -> String {
    clip(&text.split_whitespace().take(limit + 1).collect::<Vec<_>>().join(" "), limit)
}

/// Checks the name of a gate, service, action or agent, which ends up in variables and file names.
pub fn check_name(noun: &str, name: &str) -> Result<()> {
    check_name_with(noun, name, "_-.")
}

/// Checks a name that may hold this `punctuation`.
pub fn check_name_with(noun: &str, name: &str, punctuation: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    if name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(allowed)
    {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{:?} cannot name {noun}: use up to 64 letters, digits and any of `{punctuation}`, starting with a letter or digit",
        clip(name, 80)
    )))
}

/// `PREFIX_NAME`, with `name` spelled as a variable: `gpu-a` under `COYARD_SLOT` is `COYARD_SLOT_GPU_A`.
pub fn variable_name(prefix: &str, name: &str) -> String {
    format!("{prefix}_{}", name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// "; did you mean `X`?" for the choice that `typed` is most likely a typo for, or nothing.
pub fn suggestion<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    let typed = clip(typed, 64).to_lowercase();
    let tolerance = (typed.len() / 3).max(1);
    let distances = choices.into_iter().map(|choice| match choice.starts_with(&typed) && typed.len() > 2 {
        true => (tolerance, choice),
        false => (edit_distance(typed.as_bytes(), choice.as_bytes()), choice),
    });
    let nearest =
        distances.filter(|(distance, _)| *distance <= tolerance).min_by_key(|(distance, _)| *distance);
    nearest.map(|(_, choice)| format!("; did you mean `{choice}`?")).unwrap_or_default()
}

/// Insertions, deletions, replacements and swaps of neighbours between `a` and `b`.
fn edit_distance(a: &[u8], b: &[u8]) -> usize {
    let mut rows = vec![(0..=b.len()).collect::<Vec<_>>()];
    for i in 1..=a.len() {
        let mut row = vec![i];
        for j in 1..=b.len() {
            let replaced = rows[i - 1][j - 1] + usize::from(a[i - 1] != b[j - 1]);
            let swapped = (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                .then(|| rows[i - 2][j - 2] + 1);
            row.push(replaced.min(rows[i - 1][j] + 1).min(row[j - 1] + 1).min(swapped.unwrap_or(usize::MAX)));
        }
        rows.push(row);
    }
    rows[a.len()][b.len()]
}
