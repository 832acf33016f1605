//! `completions`. The scripts only relay the words typed so far, so the command table answers for every shell.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::Serialize;

use crate::client::Client;
use crate::commands;
use crate::commands::args::{Args, Kind, Param, Place, args, operand, rest};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Global, Run};
use crate::config::project::ProjectFile;
use crate::config::providers;
use crate::config::settings::Settings;
use crate::console::screen::escape_controls;
use crate::contract::operation::ListOperations;
use crate::contract::request::Role;
use crate::contract::shape::Shape;
use crate::contract::task::{ListTasks, TaskState};
use crate::contract::{OsText, Query, Result, words};
use crate::platform::home;

pub const COMMAND: Command = Command {
    name: "completions",
    summary: "Print a script that completes coyard's words in bash, zsh or fish",
    about: "It completes commands and options, the project's actions and services, gates and providers, and while \
            the daemon is running, operations and tasks. Completing never starts the daemon.\n\n\
            A package installs these scripts. Otherwise, load one from your shell's start-up file.",
    examples: &[
        ("eval \"$(coyard completions bash)\"", "In ~/.bashrc"),
        ("eval \"$(coyard completions zsh)\"", "In ~/.zshrc, after compinit"),
        ("coyard completions fish | source", "In ~/.config/fish/config.fish"),
    ],
    effect: Effect::Reads,
    data: Shape::of::<Completions>(),
    run: &Run(run),
};

args! {
    struct CompletionsArgs {
        shell: Shell = operand("SHELL", "bash, zsh or fish"),
        line: Vec<OsText> = rest("WORD", "What the script passes: a command line, whose last word is to be completed"),
    }
}

words! {
    Shell { Bash = "bash", Zsh = "zsh", Fish = "fish" }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Completions {
    shell: Shell,
    /// The script, or the answer for it.
    text: String,
}

/// A word that could come next, and what it means.
type Choice = (String, String);

/// What a script is told: a line that names the case, and then any choices.
enum Answer {
    Words(Vec<Choice>),
    Files,
    /// Another command's line starts at this index.
    CommandFrom(usize),
}

fn run(session: &Session, CompletionsArgs { shell, line }: CompletionsArgs) -> Result<Reply> {
    let line = Vec::from_iter(line.iter().map(|word| word.lossy().into_owned()));
    let text = match (&line[..], shell) {
        ([_program, before @ .., current], _) => match Line::read(before).answer(session, current) {
            Answer::Files => "files\n".to_owned(),
            Answer::CommandFrom(index) => format!("command\n{}\n", index + 1),
            Answer::Words(choices) => {
                let fitting = choices.iter().filter(|(word, _)| word.starts_with(current));
                let lines = fitting.map(|(word, meaning)| {
                    format!("{}\t{}\n", escape_controls(word), escape_controls(meaning))
                });
                format!("words\n{}", lines.collect::<String>())
            }
        },
        (_, Shell::Bash) => include_str!("shells/coyard.bash").to_owned(),
        (_, Shell::Zsh) => include_str!("shells/coyard.zsh").to_owned(),
        (_, Shell::Fish) => include_str!("shells/coyard.fish").to_owned(),
    };
    let completions = Completions { shell, text };
    session.reply(&completions, |screen| screen.paragraph("", &completions.text))
}

/// What the finished words of a command line say. Unlike parsing, this forgives anything.
#[derive(Default)]
struct Line {
    /// The command's words so far.
    name: String,
    command: Option<&'static Command>,
    /// A flag whose value comes next.
    awaiting: Option<Param>,
    operands: usize,
    project: Option<String>,
    has_dashes: bool,
    /// Where the words that coyard only passes on begin.
    rest_from: Option<usize>,
    length: usize,
}

impl Line {
    fn read(words: &[String]) -> Self {
        let mut line = Self { length: words.len(), ..Self::default() };
        for (index, word) in words.iter().enumerate() {
            match line.awaiting.take() {
                // bash makes three words of `--flag=value`.
                Some(flag) if word == "=" => line.awaiting = Some(flag),
                Some(flag) if flag.name == "project" => line.project = Some(word.clone()),
                Some(_) => {}
                None if word == "--" && !line.has_dashes => line.has_dashes = true,
                None if word.starts_with('-') && !line.has_dashes => {
                    line.awaiting = line.flag_with_value(word)
                }
                None if commands::next_words(&line.name).contains(&word.as_str()) => {
                    line.name = format!("{} {word}", line.name).trim_start().to_owned();
                    line.command = commands::all().find(|command| command.name == line.name);
                }
                None if line.operand().is_some_and(|param| param.place == Place::Rest) => {
                    return Self { rest_from: Some(index), ..line };
                }
                None => line.operands += usize::from(line.command.is_some()),
            }
        }
        line
    }

    fn flags(&self) -> impl Iterator<Item = Param> {
        self.command
            .map_or_else(Global::params, Command::params)
            .into_iter()
            .filter(|param| param.place == Place::Flag)
    }

    fn flag_with_value(&self, typed: &str) -> Option<Param> {
        self.flags().find(|flag| flag.is_flag(typed) && flag.kind != Kind::Switch)
    }

    /// The operand that the next word would be.
    fn operand(&self) -> Option<Param> {
        let operands = self.command?.operands();
        operands.enumerate().find(|(index, param)| *index == self.operands || param.repeats).map(|(_, it)| it)
    }

    fn answer(&self, session: &Session, current: &str) -> Answer {
        let is_flag = current.starts_with('-') && !self.has_dashes && self.rest_from.is_none();
        let param = match self.awaiting {
            None if is_flag => {
                let Some((typed, _)) = current.split_once('=') else {
                    return Answer::Words(
                        self.flags().map(|it| (it.spelling(), it.help.to_owned())).collect(),
                    );
                };
                let values =
                    self.flag_with_value(typed).map(|flag| self.values(session, flag)).unwrap_or_default();
                return Answer::Words(
                    values.into_iter().map(|(it, what)| (format!("{typed}={it}"), what)).collect(),
                );
            }
            awaiting => awaiting.or(self.operand()),
        };
        match param {
            Some(param) if param.placeholder == "COMMAND" => {
                Answer::CommandFrom(self.rest_from.unwrap_or(self.length))
            }
            Some(param) if param.kind == Kind::Bytes => Answer::Files,
            Some(param) => Answer::Words(self.values(session, param)),
            None => Answer::Words(self.command_words()),
        }
    }

    fn command_words(&self) -> Vec<Choice> {
        let choice = |word: &str| {
            let name = format!("{} {word}", self.name);
            let command = commands::all().find(|command| command.name == name.trim_start());
            (
                word.to_owned(),
                command.map_or_else(|| commands::next_words(word).join(", "), |it| it.summary.into()),
            )
        };
        commands::next_words(&self.name).into_iter().map(choice).collect()
    }

    /// What a value could be, going by its placeholder. Whatever cannot be read offers nothing.
    fn values(&self, session: &Session, param: Param) -> Vec<Choice> {
        let named = self.project.as_ref().map(|path| OsText::from(home::canonical(path.as_ref())));
        let project = named.or_else(|| session.project().ok()).unwrap_or_default();
        let settings = || Settings::read(home::settings_file().as_deref()).unwrap_or_default();
        let file = || ProjectFile::load_or_procfile(project.path()).unwrap_or_default();
        let described = |name, description: Option<String>| (name, description.unwrap_or_default());
        match param.placeholder {
            "ACTION" => {
                file().actions.into_iter().map(|(name, it)| described(name, it.description)).collect()
            }
            "SERVICE" => {
                file().services.into_iter().map(|(name, it)| described(name, it.description)).collect()
            }
            "TARGET" => {
                let values = |placeholder| self.values(session, Param { placeholder, ..param });
                [values("SERVICE"), values("OP")].concat()
            }
            "PROVIDER" => {
                let all = [providers::built_in(), settings().providers, file().providers];
                bare(BTreeMap::from_iter(all.into_iter().flatten()).into_keys())
            }

            "ROLE" => bare([Role::Worker, Role::Lead]),
            _ if let Kind::Choice(words) = param.kind => bare(words),
            "TASK" => {
                let state =
                    vec![TaskState::Open, TaskState::Assigned, TaskState::Submitted, TaskState::Integrated];
                let query = ListTasks { project: Some(project), state, ..Default::default() };
                let tasks = ask(session, &query).into_iter().flat_map(|page| page.items);
                tasks.map(|it| (it.id.short(), format!("{}: {}", it.state, it.title))).collect()
            }

            "OP" => {
                let query = ListOperations { project: Some(project), work_only: true, ..Default::default() };
                let operations = ask(session, &query).into_iter().flat_map(|page| page.items);
                operations.map(|it| (it.id.short(), format!("{}: {}", it.state, it.title))).collect()
            }
            _ if param.name == "gate" => bare(settings().gates.into_keys().map(|name| name.0)),
            _ => Vec::new(),
        }
    }
}

fn bare(words: impl IntoIterator<Item = impl ToString>) -> Vec<Choice> {
    words.into_iter().map(|word| (word.to_string(), String::new())).collect()
}

fn ask<Q: Query + Clone>(session: &Session, query: &Q) -> Option<Q::Data> {
    Client::new(session.door).ok()?.without_autostart().query_until(Instant::now(), |_| query.clone()).ok()
}
