//! `--help`, from the command table.

use crate::commands::args::{Param, Place};
use crate::commands::table::Command;
use crate::commands::{self, SECTIONS};

const WIDTH: usize = 100;

pub const TAGLINE: &str =
    "run each change at most once, one at a time per project, even if its caller goes away";

const FIRST_STEPS: &[(&str, &str)] = &[
    ("coyard run -- make test", "Wait for the project's turn, then act like `make test`"),
    ("coyard run --key deploy-4f2a91c -- ./deploy.sh", "Repeat it at will: it deploys once"),
    ("coyard status", "See what is running and what is waiting"),
];

pub fn overview() -> String {
    let mut text = format!("coyard: {TAGLINE}\n\nUsage: coyard [--json] [--project PATH] COMMAND ...\n");
    text += &examples(FIRST_STEPS);
    let indent = commands::all().map(|command| command.name.len()).max().unwrap_or(0);
    for (area, groups) in SECTIONS {
        let rows = groups
            .iter()
            .copied()
            .flatten()
            .map(|command| (format!("{:indent$}", command.name), command.summary));
        text += &section(area, rows);
    }
    text + "\n`coyard COMMAND --help` explains one command, and `man coyard` the whole.\n"
}

pub fn of_family(family: &str) -> String {
    let members = commands::all().filter(|command| command.name.split(' ').next() == Some(family));
    let listing = section("Commands", members.map(|command| (command.name.to_owned(), command.summary)));
    format!("Usage: coyard {family} COMMAND ...\n{listing}")
}

pub fn of_command(command: &Command) -> String {
    let mut text = format!("{}.\n\nUsage: {}\n", command.summary, command.synopsis());
    for paragraph in command.about.split("\n\n").filter(|paragraph| !paragraph.is_empty()) {
        text += &format!("\n{}\n", wrap(paragraph, 0));
    }
    let rows = |are_flags: bool| {
        let params =
            command.params().into_iter().filter(move |param| (param.place == Place::Flag) == are_flags);
        params.map(|param| (heading(&param), param.help))
    };
    text + &examples(command.examples) + &section("Arguments", rows(false)) + &section("Options", rows(true))
}

/// `-d, --detach` or `    --label TEXT`
fn heading(param: &Param) -> String {
    if param.place != Place::Flag {
        return param.spelling();
    }
    let short = param.short.map_or("    ".to_owned(), |letter| format!("-{letter}, "));
    format!("{short}{} {}", param.spelling(), param.placeholder).trim_end().to_owned()
}

fn examples(examples: &[(&str, &str)]) -> String {
    let shown: String = examples.iter().map(|(line, purpose)| format!("  # {purpose}\n  {line}\n")).collect();
    if shown.is_empty() { shown } else { format!("\nExamples:\n{shown}") }
}

fn section(title: &str, rows: impl Iterator<Item = (String, &'static str)>) -> String {
    let rows: Vec<_> = rows.collect();
    let Some(width) = rows.iter().map(|(term, _)| term.len()).max() else { return String::new() };
    let lines = rows.iter().map(|(term, meaning)| format!("  {term:width$}  {}\n", wrap(meaning, width + 4)));
    format!("\n{title}:\n{}", lines.collect::<String>())
}

/// Fills lines that start at column `indent`.
fn wrap(text: &str, indent: usize) -> String {
    let (mut wrapped, mut column) = (String::new(), indent);
    for word in text.split_whitespace() {
        if column > indent && column + 1 + word.len() > WIDTH {
            wrapped += &format!("\n{:indent$}", "");
            column = indent;
        } else if column > indent {
            wrapped.push(' ');
            column += 1;
        }
        wrapped += word;
        column += word.len();
    }
    wrapped
}
