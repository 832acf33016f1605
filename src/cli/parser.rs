//! Turning the words of a command line into a command and its arguments.

use std::ffi::OsString;

use lexopt::Arg;

use super::help;
use crate::commands;
use crate::commands::args::{Args, Kind, Param, Place, Values};
use crate::commands::table::{Action, Command, Global, Identity, Invocation};
use crate::contract::text::suggestion;
use crate::contract::{Error, OperationId, OsText, Result};

/// What other tools call commands for services. Under `daemon`, these words would affect every project.
const SYNONYMS: [(&str, &str); 2] = [("start", "up"), ("stop", "down")];

pub enum Parsed {
    Help(String),
    Version,
    Command(Invocation, Action),
}

pub struct Rejected {
    pub error: Error,
    /// As much as was understood.
    pub command: Option<&'static Command>,
    pub operation_id: Option<OperationId>,
}

#[derive(Default)]
struct Parser {
    /// The command's words so far.
    name: String,
    command: Option<&'static Command>,
    values: Values,
    /// The word `help` came among the command's.
    wants_help: bool,
}

pub fn parse(words: &[OsString]) -> Result<Parsed, Rejected> {
    let mut parser = Parser::default();
    parser.parse(lexopt::Parser::from_args(words)).map_err(|error| {
        let operation_id = Identity::parse(&parser.values).ok().and_then(|it| it.operation_id);
        Rejected { error, command: parser.command, operation_id }
    })
}

fn syntax_error(error: lexopt::Error) -> Error {
    Error::invalid(error.to_string())
}

impl Parser {
    fn parse(&mut self, mut words: lexopt::Parser) -> Result<Parsed> {
        while let Some(word) = words.next().map_err(syntax_error)? {
            let flag = match word {
                Arg::Long("version") | Arg::Short('V') if self.name.is_empty() => return Ok(Parsed::Version),
                Arg::Long(name) => self.flag(&format!("--{name}"))?,
                Arg::Short(letter) => self.flag(&format!("-{letter}"))?,
                Arg::Value(value) => {
                    self.positional(value, &mut words)?;
                    continue;
                }
            };
            let value = if flag.kind == Kind::Switch {
                OsString::new()
            } else {
                words.value().map_err(syntax_error)?
            };
            self.values.push(&flag, value);
        }
        let global = Global::parse(&self.values)?;
        self.wants_help |= global.help;
        match self.command {
            Some(command) if self.wants_help => Ok(Parsed::Help(help::of_command(command))),
            Some(command) => {
                command.parse(self.values.clone()).map(|(it, action)| Parsed::Command(it, action))
            }
            None if self.name.is_empty() && (self.wants_help || !global.json) => {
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

    fn flag(&self, typed: &str) -> Result<Param> {
        let own = self.command.map(|command| command.run.params()).unwrap_or_default();
        let mut flags = [own, Global::params(), Identity::params()].concat();
        flags.retain(|param| param.place == Place::Flag);
        flags.iter().copied().find(|flag| flag.is_flag(typed)).ok_or_else(|| {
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
        for param in self.command?.operands() {
            let word =
                self.values.of(&param).first().map_or(param.spelling(), |it| OsText::from(it).quoted());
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
            return self.command_word(&word, words);
        };
        let Some(param) = command.operands().find(|param| param.repeats || !self.values.has(param)) else {
            return Err(Error::invalid(format!("unexpected {value:?}; usage: {}", command.synopsis())));
        };
        self.values.push(&param, value);
        if param.place == Place::Rest {
            words.raw_args().map_err(syntax_error)?.for_each(|word| self.values.push(&param, word));
        }
        Ok(())
    }

    fn command_word(&mut self, word: &str, words: &mut lexopt::Parser) -> Result<()> {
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
            let meant = SYNONYMS.iter().find(|(other, _)| *other == word).map_or(word, |(_, own)| own);
            let elsewhere = commands::all().find(|command| command.name.rsplit(' ').next() == Some(meant));
            // Its operands would be the same.
            let operands =
                words.raw_args().into_iter().flatten().take(20).map(|it| format!(" {}", OsText(it).quoted()));
            let operands: String = operands.collect();
            let hint = match (suggestion(word, choices.iter().copied()), elsewhere) {
                (_, Some(command)) if self.name.is_empty() => {
                    format!("; did you mean `{}{operands}`?", command.name)
                }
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
