//! Turning words into a command and its checked arguments.

use std::ffi::OsString;
use std::str::FromStr;

use lexopt::Arg;

use super::table::{Command, GLOBAL, IDENTITY, Param, Place, Value};
use super::{commands, help};
use crate::contract::text::suggestion;
use crate::contract::{Error, OperationId, OsText, Result, Span, id};

pub enum Parsed {
    Help(String),
    Version,
    Command(Args),
}

pub struct Rejected {
    pub error: Error,
    /// As much as was understood.
    pub command: Option<&'static Command>,
    pub operation_id: Option<OperationId>,
}

/// A command's arguments, each valid for its [`Value`].
pub struct Args {
    pub command: &'static Command,
    values: Vec<(&'static Param, OsString)>,
}

impl Args {
    /// Checks `values` against what `command` takes. A switch's value is ignored.
    pub fn new(command: &'static Command, values: Vec<(&'static Param, OsString)>) -> Result<Self> {
        let args = Self { command, values };
        if let Some(param) = IDENTITY.iter().find(|param| args.has(param.name) && !command.effect.mutates()) {
            let message =
                format!("`{}` makes no operation, so it takes no {}", command.name, param.spelling());
            return Err(Error::invalid(message).argument(param.name));
        }
        for param in command.all_params() {
            args.check(param).map_err(|error| error.argument(param.name))?;
        }
        args.text("key").as_deref().map(id::check_key).transpose()?;
        args.parsed::<OperationId>("operation_id")?;
        Ok(args)
    }

    fn check(&self, param: &Param) -> Result<()> {
        let fault = |what: &str| Error::invalid(format!("{} {what}", param.spelling()));
        match self.all(param.name).count() {
            0 if param.is_required => {
                return Err(fault(&format!("is missing; usage: {}", help::synopsis(self.command))));
            }
            2.. if !param.repeats && param.value != Value::Switch => {
                return Err(fault("can be given only once"));
            }
            _ => {}
        }
        self.all(param.name).try_for_each(|value| match (param.value, value.to_str()) {
            (Value::Switch | Value::Bytes, _) | (Value::Text, Some(_)) => Ok(()),
            (_, None) => Err(fault("must be UTF-8")),
            (Value::Number, Some(text)) => text
                .parse::<usize>()
                .map(drop)
                .map_err(|_| fault(&format!("takes a whole number, not {text:?}"))),
            (Value::Duration, Some(text)) => text
                .parse::<Span>()
                .map(drop)
                .map_err(|error| Error::invalid(format!("{}: {error}", param.spelling()))),
        })
    }

    fn all(&self, name: &str) -> impl Iterator<Item = &OsString> {
        self.values.iter().filter(move |(param, _)| param.name == name).map(|(_, value)| value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.all(name).next().is_some()
    }

    pub fn bytes(&self, name: &str) -> Vec<OsText> {
        self.all(name).map(OsText::from).collect()
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        self.all(name).map(|value| value.to_string_lossy().into_owned()).collect()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.texts(name).pop()
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.text(name)?.parse().ok()
    }

    pub fn duration(&self, name: &str) -> Option<Span> {
        self.text(name)?.parse().ok()
    }

    pub fn parsed<T: FromStr<Err = Error>>(&self, name: &str) -> Result<Option<T>> {
        self.text(name).map(|text| text.parse().map_err(|error: Error| error.argument(name))).transpose()
    }

    /// The values of a flag that may be repeated, each a list separated by commas.
    pub fn parsed_list<T: FromStr<Err = Error>>(&self, name: &str) -> Result<Vec<T>> {
        let texts = self.texts(name);
        let items = texts.iter().flat_map(|text| text.split(','));
        items.map(|item| item.trim().parse().map_err(|error: Error| error.argument(name))).collect()
    }
}

#[derive(Default)]
struct Parser {
    /// The command's words so far.
    name: String,
    command: Option<&'static Command>,
    values: Vec<(&'static Param, OsString)>,
    wants_help: bool,
}

pub fn parse(words: &[OsString]) -> Result<Parsed, Rejected> {
    let mut parser = Parser::default();
    parser.parse(lexopt::Parser::from_args(words)).map_err(|error| {
        let given = parser.values.iter().find(|(param, _)| param.name == "operation_id");
        let operation_id = given.and_then(|(_, id)| id.to_str()?.parse().ok());
        Rejected { error, command: parser.command, operation_id }
    })
}

fn misread(error: lexopt::Error) -> Error {
    Error::invalid(error.to_string())
}

impl Parser {
    fn parse(&mut self, mut words: lexopt::Parser) -> Result<Parsed> {
        while let Some(word) = words.next().map_err(misread)? {
            let flag = match word {
                Arg::Long("version") | Arg::Short('V') if self.name.is_empty() => return Ok(Parsed::Version),
                Arg::Long(name) => self.flag(&format!("--{name}"))?,
                Arg::Short(letter) => self.flag(&format!("-{letter}"))?,
                Arg::Value(value) => {
                    self.positional(value, &mut words)?;
                    continue;
                }
            };
            let value =
                if flag.value == Value::Switch { OsString::new() } else { words.value().map_err(misread)? };
            self.wants_help |= flag.name == "help";
            self.values.push((flag, value));
        }
        let wants_json = self.values.iter().any(|(param, _)| param.name == "json");
        match self.command {
            Some(command) if self.wants_help => Ok(Parsed::Help(help::of_command(command))),
            Some(command) => Args::new(command, self.values.clone()).map(Parsed::Command),
            None if self.name.is_empty() && (self.wants_help || !wants_json) => {
                Ok(Parsed::Help(help::overview()))
            }
            None if self.wants_help => Ok(Parsed::Help(help::of_family(&self.name))),
            None => {
                let choices = commands::next_words(&self.name).join(", ");
                let typed = format!("coyard {}", self.name);
                Err(Error::invalid(format!("`{}` needs a command: {choices}", typed.trim_end()))
                    .argument("command"))
            }
        }
    }

    fn flag(&self, typed: &str) -> Result<&'static Param> {
        let own = self.command.into_iter().flat_map(Command::own_params);
        let flags: Vec<_> =
            own.chain(GLOBAL).chain(IDENTITY).filter(|param| param.place == Place::Flag).collect();
        let is_typed = |flag: &&Param| {
            flag.spelling() == typed || flag.short.is_some_and(|it| typed == format!("-{it}"))
        };
        flags.iter().copied().find(is_typed).ok_or_else(|| {
            let spellings: Vec<String> = flags.iter().map(|flag| flag.spelling()).collect();
            let hint = suggestion(typed, spellings.iter().map(String::as_str));
            let passing = self.passing_on(typed).map(|line| {
                format!("{} to pass it on, type `{line}`", if hint.is_empty() { ";" } else { " Or" })
            });
            let hint = hint + &passing.unwrap_or_default();
            let command = format!("coyard {}", self.name);
            Error::invalid(format!("`{}` has no option {typed}{hint}", command.trim_end())).argument(typed)
        })
    }

    /// The command line that hands `flag` to what the command runs, if it runs anything.
    fn passing_on(&self, flag: &str) -> Option<String> {
        let mut line = format!("coyard {}", self.name);
        for param in self.command?.own_params().filter(|param| param.place != Place::Flag) {
            let given = self.values.iter().find(|(given, _)| given.name == param.name);
            let word = given.map_or(param.spelling(), |(_, value)| OsText::from(value).quoted());
            match (param.place, param.is_required) {
                (Place::Rest, true) => return Some(format!("{line} -- {word} {flag}")),
                (Place::Rest, false) => return Some(format!("{line} -- {flag}")),
                _ => line += &format!(" {word}"),
            }
        }
        None
    }

    fn positional(&mut self, value: OsString, words: &mut lexopt::Parser) -> Result<()> {
        // A command can head a family too, as `inbox` does `inbox ack`.
        let word = value.to_string_lossy();
        let Some(command) = self.command.filter(|_| !commands::next_words(&self.name).contains(&&*word))
        else {
            return self.command_word(&word);
        };
        let is_open =
            |param: &&Param| param.repeats || !self.values.iter().any(|(given, _)| given.name == param.name);
        let Some(param) = command.own_params().filter(|param| param.place != Place::Flag).find(is_open)
        else {
            return Err(Error::invalid(format!("unexpected {value:?}; usage: {}", help::synopsis(command))));
        };
        self.values.push((param, value));
        if param.place == Place::Rest {
            self.values.extend(words.raw_args().map_err(misread)?.map(|word| (param, word)));
        }
        Ok(())
    }

    fn command_word(&mut self, word: &str) -> Result<()> {
        if word == "help" && !self.wants_help {
            self.wants_help = true;
            return Ok(());
        }
        let typed = format!("{} {word}", self.name).trim_start().to_owned();
        let is_headed = |name: &str| {
            name.strip_prefix(&typed).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
        };
        if word.contains(' ') || !commands::all().any(|command| is_headed(command.name)) {
            let choices = commands::next_words(&self.name);
            // `coyard cancel` most likely means `coyard op cancel`.
            let elsewhere = commands::all().find(|command| command.name.rsplit(' ').next() == Some(word));
            let hint = match (suggestion(word, choices.iter().copied()), elsewhere) {
                (_, Some(command)) if self.name.is_empty() => format!("; did you mean `{}`?", command.name),
                (hint, _) if hint.is_empty() && self.name.is_empty() => "; see `coyard --help`".to_owned(),
                (hint, _) if hint.is_empty() => format!("; choose from {}", choices.join(", ")),
                (hint, _) => hint,
            };
            return Err(Error::invalid(format!("there is no command `{typed}`{hint}")).argument("command"));
        }
        self.command = commands::all().find(|command| command.name == typed);
        self.name = typed;
        Ok(())
    }
}
