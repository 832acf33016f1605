//! What a row of the command table holds.

use super::session::{Reply, Session};
use crate::contract::Result;
use crate::contract::shape::Shape;

pub struct Command {
    /// One word, or two for a member of a family: `run`, `op list`.
    pub name: &'static str,
    /// One line, without a full stop.
    pub summary: &'static str,
    /// Paragraphs, separated by blank lines.
    pub about: &'static str,
    /// Operands in their order, and flags. It is a list of lists so that commands can share some.
    pub params: &'static [&'static [Param]],
    /// Command lines, each with what it does.
    pub examples: &'static [(&'static str, &'static str)],
    pub effect: Effect,
    /// What `data` holds under `--json`.
    #[cfg_attr(not(test), expect(dead_code, reason = "the tests that write schemas/ read it"))]
    pub data: Shape,
    pub run: fn(&Session) -> Result<Reply>,
}

impl Command {
    pub fn own_params(&self) -> impl Iterator<Item = &'static Param> + use<> {
        self.params.iter().copied().flatten()
    }

    /// Its own, then those that it shares with every command of its effect.
    pub fn all_params(&self) -> impl Iterator<Item = &'static Param> + use<> {
        let identity = if self.effect.mutates() { IDENTITY } else { &[] };
        self.own_params().chain(identity).chain(GLOBAL)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It makes no operation.
    Reads,
    /// It is one operation.
    Mutates,
    /// It is one operation, and without `--json` exits as its child did.
    StandsIn,
}

impl Effect {
    pub fn mutates(self) -> bool {
        self != Self::Reads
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
pub enum Value {
    Switch,
    Text,
    /// Any bytes: a path or an argument.
    Bytes,
    Number,
    Duration,
}

#[derive(Debug, Clone, Copy)]
pub struct Param {
    /// How handlers, errors and tools name it.
    pub name: &'static str,
    pub place: Place,
    pub value: Value,
    /// Stands for the value in help: `OP`, `PATH`.
    pub placeholder: &'static str,
    pub short: Option<char>,
    pub is_required: bool,
    pub repeats: bool,
    pub help: &'static str,
}

impl Param {
    pub const fn flag(
        name: &'static str,
        value: Value,
        placeholder: &'static str,
        help: &'static str,
    ) -> Self {
        Self {
            name,
            place: Place::Flag,
            value,
            placeholder,
            short: None,
            is_required: false,
            repeats: false,
            help,
        }
    }

    pub const fn switch(name: &'static str, help: &'static str) -> Self {
        Self::flag(name, Value::Switch, "", help)
    }

    /// Optional, unless it is made [`Self::required`].
    pub const fn operand(
        name: &'static str,
        value: Value,
        placeholder: &'static str,
        help: &'static str,
    ) -> Self {
        Self { place: Place::Operand, ..Self::flag(name, value, placeholder, help) }
    }

    pub const fn rest(name: &'static str, placeholder: &'static str, help: &'static str) -> Self {
        Self { place: Place::Rest, repeats: true, ..Self::flag(name, Value::Bytes, placeholder, help) }
    }

    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub const fn repeated(self) -> Self {
        Self { repeats: true, ..self }
    }

    pub const fn short(self, letter: char) -> Self {
        Self { short: Some(letter), ..self }
    }

    /// As it is typed: `--all-projects`, or an operand's placeholder.
    pub fn spelling(&self) -> String {
        match self.place {
            Place::Flag => format!("--{}", self.name.replace('_', "-")),
            Place::Operand | Place::Rest => self.placeholder.to_owned(),
        }
    }
}

pub const GLOBAL: &[Param] = &[
    Param::flag(
        "project",
        Value::Bytes,
        "PATH",
        "Take exactly this directory as the project, not the one around you",
    ),
    Param::switch("json", "Print one line of JSON: success on stdout, failure on stderr"),
    Param::switch("help", "Show help").short('h'),
];

/// What makes a mutation safe to repeat.
pub const IDENTITY: &[Param] = &[
    Param::flag(
        "key",
        Value::Text,
        "KEY",
        "Do this once per key, 8 to 128 characters; a repeat gets the first outcome",
    ),
    Param::flag(
        "operation_id",
        Value::Text,
        "ID",
        "Choose the operation's ID, co-<ULID>, which also serves as its key",
    ),
];

pub const WAIT: Param = Param::flag(
    "wait",
    Value::Duration,
    "DURATION",
    "Stop waiting after this long (exit 7); the work goes on",
);

/// For a command that waits for its operation.
pub const WAITING: &[Param] =
    &[Param::switch("detach", "Print the operation's ID and return at once").short('d'), WAIT];

pub const PAGING: &[Param] = &[
    Param::flag("after", Value::Text, "CURSOR", "Go on from the end of an earlier page"),
    Param::flag("limit", Value::Number, "N", "Show at most N items, up to 1000"),
];

pub const ALL_PROJECTS: Param =
    Param::switch("all_projects", "Cover every project, not just this one").short('A');
