//! A command's arguments as a struct. One declaration gives the parser, help, manual, completions and MCP schema.

use std::ffi::{OsStr, OsString};

use crate::contract::{Error, OperationId, OsText, Result, Span, Words};

/// Declares structs of arguments. A field is `name: Type = param`, or `name: Type` to include another such struct.
///
/// The type says how often the parameter is given: `T` once, `Option<T>` at most once and `Vec<T>` any number of times.
/// `bool` is a switch.
macro_rules! args {
    ($($(#[$meta:meta])* $vis:vis struct $name:ident { $($field:ident: $type:ty $(= $param:expr)?,)+ })+) => {$(
        $(#[$meta])*
        $vis struct $name {
            $(pub $field: $type,)+
        }

        impl $crate::commands::args::Args for $name {
            fn params() -> Vec<$crate::commands::args::Param> {
                [$(args!(@params $field: $type $(= $param)?)),+].concat()
            }

            fn parse(values: &$crate::commands::args::Values) -> $crate::contract::Result<Self> {
                Ok(Self { $($field: args!(@parse values, $field: $type $(= $param)?)?,)+ })
            }
        }
    )+};
    (@params $field:ident: $type:ty) => { <$type as $crate::commands::args::Args>::params() };
    (@params $field:ident: $type:ty = $param:expr) => { vec![$param.of_field::<$type>(stringify!($field))] };
    (@parse $values:ident, $field:ident: $type:ty) => { <$type as $crate::commands::args::Args>::parse($values) };
    (@parse $values:ident, $field:ident: $type:ty = $param:expr) => {
        $values.read($param.of_field::<$type>(stringify!($field)))
    };
}
pub(crate) use args;

pub trait Args: Sized {
    /// Flags, and operands in their order.
    fn params() -> Vec<Param>;
    fn parse(values: &Values) -> Result<Self>;
}

impl Args for () {
    fn params() -> Vec<Param> {
        Vec::new()
    }

    fn parse(_: &Values) -> Result<Self> {
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// `--name`, with `_` written as `-`.
    Flag,
    Operand,
    /// All that follows `--`, or that follows the other operands, flags included.
    Rest,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Switch,
    Text,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// Any bytes: a path or an argument.
    Bytes,
    Number,
    Duration,
}

#[derive(Debug, Clone, Copy)]
pub struct Param {
    /// The field's name, by which errors and tools know it.
    pub name: &'static str,
    pub place: Place,
    pub kind: Kind,
    /// Stands for the value in help: `OP`, `PATH`.
    pub placeholder: &'static str,
    pub short: Option<char>,
    pub is_required: bool,
    pub repeats: bool,
    /// A command takes at most one of its exclusive parameters.
    pub is_exclusive: bool,
    pub help: &'static str,
}

pub const fn flag(placeholder: &'static str, help: &'static str) -> Param {
    let (name, place, kind, short) = ("", Place::Flag, Kind::Text, None);
    Param {
        name,
        place,
        kind,
        placeholder,
        short,
        is_required: false,
        repeats: false,
        is_exclusive: false,
        help,
    }
}

pub const fn switch(help: &'static str) -> Param {
    flag("", help)
}

pub const fn operand(placeholder: &'static str, help: &'static str) -> Param {
    Param { place: Place::Operand, ..flag(placeholder, help) }
}

pub const fn rest(placeholder: &'static str, help: &'static str) -> Param {
    Param { place: Place::Rest, ..flag(placeholder, help) }
}

impl Param {
    /// For a `Vec` that cannot be empty.
    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub const fn exclusive(self) -> Self {
        Self { is_exclusive: true, ..self }
    }

    pub const fn short(self, letter: char) -> Self {
        Self { short: Some(letter), ..self }
    }

    pub const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    pub fn of_field<F: Field>(self, name: &'static str) -> Self {
        F::describe(Self { name: name.trim_start_matches("r#"), ..self })
    }

    /// As it is typed: `--all-projects`, or an operand's placeholder.
    pub fn spelling(&self) -> String {
        match self.place {
            Place::Flag => format!("--{}", self.name.replace('_', "-")),
            Place::Operand | Place::Rest => self.placeholder.to_owned(),
        }
    }

    /// Whether `word` is this flag's long or short form.
    pub fn is_flag(&self, word: &str) -> bool {
        self.place == Place::Flag
            && (self.spelling() == word || self.short.is_some_and(|it| word == format!("-{it}")))
    }

    fn error(&self, what: &str) -> Error {
        Error::invalid(format!("{} {what}", self.spelling())).argument(self.name)
    }

    fn text<'a>(&self, word: &'a OsStr) -> Result<&'a str> {
        word.to_str().ok_or_else(|| self.error("must be UTF-8"))
    }
}

/// The words that a command line or a tool call gave to each parameter. A switch's word is ignored.
#[derive(Default, Clone)]
pub struct Values(Vec<(&'static str, OsString)>);

impl Values {
    pub fn push(&mut self, param: &Param, word: OsString) {
        self.0.push((param.name, word));
    }

    pub fn of(&self, param: &Param) -> Vec<&OsStr> {
        self.0.iter().filter(|(name, _)| *name == param.name).map(|(_, word)| &**word).collect()
    }

    pub fn has(&self, param: &Param) -> bool {
        self.0.iter().any(|(name, _)| *name == param.name)
    }

    pub fn first_of(&self, params: Vec<Param>) -> Option<Param> {
        params.into_iter().find(|param| self.has(param))
    }

    pub fn read<F: Field>(&self, param: Param) -> Result<F> {
        F::parse(&param, &self.of(&param)).map_err(|error| error.argument(param.name))
    }

    pub(super) fn check_counts(&self, params: &[Param], usage: impl Fn() -> String) -> Result<()> {
        for param in params {
            match self.of(param).len() {
                0 if param.is_required => return Err(param.error(&format!("is missing; usage: {}", usage()))),
                2.. if !param.repeats && param.kind != Kind::Switch => {
                    return Err(param.error("can be given only once"));
                }
                _ => {}
            }
        }
        if let [first, second, ..] =
            Vec::from_iter(params.iter().filter(|it| it.is_exclusive && self.has(it)))[..]
        {
            let message = format!("give either {} or {}, not both", first.spelling(), second.spelling());
            return Err(Error::invalid(message).argument(second.name));
        }
        Ok(())
    }
}

/// The type of a field of an [`args!`] struct.
pub trait Field: Sized {
    fn describe(param: Param) -> Param;
    fn parse(param: &Param, words: &[&OsStr]) -> Result<Self>;
}

impl Field for bool {
    fn describe(param: Param) -> Param {
        Param { kind: Kind::Switch, ..param }
    }

    fn parse(_: &Param, words: &[&OsStr]) -> Result<Self> {
        Ok(!words.is_empty())
    }
}

impl<T: Value> Field for T {
    fn describe(param: Param) -> Param {
        Param { kind: T::KIND, is_required: true, ..param }
    }

    fn parse(param: &Param, words: &[&OsStr]) -> Result<Self> {
        T::from_word(param, words.first().ok_or_else(|| param.error("is missing"))?)
    }
}

impl<T: Value> Field for Option<T> {
    fn describe(param: Param) -> Param {
        Param { kind: T::KIND, ..param }
    }

    fn parse(param: &Param, words: &[&OsStr]) -> Result<Self> {
        words.first().map(|word| T::from_word(param, word)).transpose()
    }
}

impl<T: Value> Field for Vec<T> {
    fn describe(param: Param) -> Param {
        Param { kind: T::KIND, repeats: true, ..param }
    }

    /// Choices can also be separated by commas.
    fn parse(param: &Param, words: &[&OsStr]) -> Result<Self> {
        let mut items = Vec::new();
        for &word in words {
            match T::KIND {
                Kind::Choice(_) => items.extend(param.text(word)?.split(',').map(|it| OsStr::new(it.trim()))),
                _ => items.push(word),
            }
        }
        items.into_iter().map(|item| T::from_word(param, item)).collect()
    }
}

/// A type that one word parses into.
pub trait Value: Sized {
    const KIND: Kind;
    fn from_word(param: &Param, word: &OsStr) -> Result<Self>;
}

impl Value for OsText {
    const KIND: Kind = Kind::Bytes;

    fn from_word(_: &Param, word: &OsStr) -> Result<Self> {
        Ok(word.into())
    }
}

impl Value for String {
    const KIND: Kind = Kind::Text;

    fn from_word(param: &Param, word: &OsStr) -> Result<Self> {
        param.text(word).map(str::to_owned)
    }
}

macro_rules! numbers {
    ($($type:ty),+) => {$(
        impl Value for $type {
            const KIND: Kind = Kind::Number;

            fn from_word(param: &Param, word: &OsStr) -> Result<Self> {
                let text = param.text(word)?;
                text.parse().map_err(|_| param.error(&format!("takes a whole number, not {text:?}")))
            }
        }
    )+};
}
numbers!(usize, u32, i32);

impl Value for Span {
    const KIND: Kind = Kind::Duration;

    fn from_word(param: &Param, word: &OsStr) -> Result<Self> {
        param.text(word)?.parse().map_err(|error| Error::invalid(format!("{}: {error}", param.spelling())))
    }
}

impl Value for OperationId {
    const KIND: Kind = Kind::Text;

    fn from_word(param: &Param, word: &OsStr) -> Result<Self> {
        param.text(word)?.parse()
    }
}

impl<T: Words> Value for T {
    const KIND: Kind = Kind::Choice(T::WORDS);

    fn from_word(param: &Param, word: &OsStr) -> Result<Self> {
        param.text(word)?.parse()
    }
}
