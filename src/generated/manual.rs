//! Section 1 of the manual, from the command table.

use super::Files;
use crate::cli::help;
use crate::commands::args::{Param, Place};
use crate::commands::table::Command;
use crate::commands::{self, SECTIONS};
use crate::contract::VERSION;

/// The first line of each generated page.
pub const MARK: &str = ".\\\" Generated from the command table by src/generated/manual.rs.\n";
const DATE: &str = "2027-01-02";

/// The prose of coyard(1), with a line for each part that is generated.
const OVERVIEW: &str = include_str!("coyard.1.in");

const EXIT_STATUSES: &[(u8, &str)] = &[
    (0, "Success."),
    (1, "A fault in coyard, or a damaged database."),
    (2, "A mistake in the arguments."),
    (3, "A mistake in the settings or the project file."),
    (4, "What was named does not exist."),
    (5, "A conflict with the present state, or an awaited operation that did not succeed."),
    (6, "The caller is not known, or not allowed to do this."),
    (7, "Unavailable for now: the daemon is stopped, a limit is reached or a wait ran out."),
];

/// Text that is typed as it stands.
fn literal(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' => r"\e".to_owned(),
        '-' => r"\-".to_owned(),
        '\'' => r"\(aq".to_owned(),
        '`' => r"\(ga".to_owned(),
        '~' => r"\(ti".to_owned(),
        '^' => r"\(ha".to_owned(),
        _ if c.is_ascii() => c.to_string(),
        _ => format!(r"\[u{:04X}]", u32::from(c)),
    };
    text.chars().map(escape).collect()
}

/// Keeps a line from being read as a request.
fn line(text: &str) -> String {
    format!("{}{text}\n", if text.starts_with('.') { r"\&" } else { "" })
}

/// Running text, in which `code` is bold. Each sentence starts a line, as roff expects.
fn prose(text: &str) -> String {
    let styled = |(index, part): (usize, &str)| match index % 2 {
        0 => literal(part).replace(r"\(aq", "'"),
        _ => format!(r"\fB{}\fR", literal(part)),
    };
    let styled: String = text.split('`').enumerate().map(styled).collect();
    let mut lines: Vec<String> = Vec::new();
    for word in styled.split_whitespace() {
        match lines.last_mut().filter(|last| !last.ends_with('.') && last.len() + word.len() < 76) {
            Some(last) => *last += &format!(" {word}"),
            None => lines.push(word.to_owned()),
        }
    }
    lines.iter().map(|text| line(text)).collect()
}

fn sentence(text: &str) -> String {
    prose(&format!("{text}{}", if text.ends_with(['.', '?']) { "" } else { "." }))
}

fn page_name(command: &Command) -> String {
    format!("coyard-{}", command.name.replace(' ', "-"))
}

fn head(name: &str, summary: &str) -> String {
    let title = literal(&name.to_uppercase());
    let summary = prose(&(summary[..1].to_lowercase() + &summary[1..]).replace('`', ""));
    format!(
        "{MARK}.TH {title} 1 {DATE} \"coyard {VERSION}\" \"User Commands\"\n.SH NAME\n{} \\-\n{summary}",
        literal(name)
    )
}

fn param(param: Param) -> String {
    let term = match (param.place, param.placeholder) {
        (Place::Flag, placeholder) => {
            let short = param.short.map(|letter| format!(r"\fB\-{letter}\fR, ")).unwrap_or_default();
            let value = if placeholder.is_empty() {
                String::new()
            } else {
                format!(r" \fI{}\fR", literal(placeholder))
            };
            format!(r"{short}\fB{}\fR{value}", literal(&param.spelling()))
        }
        (_, placeholder) => format!(r"\fI{}\fR", literal(placeholder)),
    };
    format!(".TP\n{term}\n{}", sentence(param.help))
}

fn example((typed, purpose): &(&str, &str)) -> String {
    let typed: String = typed.lines().map(|text| line(&literal(text))).collect();
    format!("{}.IP\n.EX\n{typed}.EE\n", sentence(purpose))
}

fn exit_statuses() -> String {
    EXIT_STATUSES.iter().map(|(status, meaning)| format!(".TP 4\n.B {status}\n{}", prose(meaning))).collect()
}

fn section(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!(".SH {title}\n{body}") }
}

fn of_command(command: &Command) -> String {
    let name = page_name(command);
    let usage = command.synopsis();
    let (words, rest) = usage.split_at("coyard ".len() + command.name.len());
    let paragraphs = command.about.split("\n\n").filter(|paragraph| !paragraph.is_empty()).map(prose);
    let description: Vec<_> = [sentence(command.summary)].into_iter().chain(paragraphs).collect();
    let params =
        |are_flags| command.params().into_iter().filter(move |it| (it.place == Place::Flag) == are_flags);
    let passed_on = match command.effect {
        effect if effect.passes_on_status() => prose(
            "Without `--json`, a command that fails passes on its own status: as in a shell, 126 or 127 if it could \
             not start and 128+N after signal N, and 124 after `--timeout`. Otherwise:",
        ),
        _ => String::new(),
    };
    let schema = format!("`cli-{}-v1.schema.json`", command.name.replace(' ', "-"));
    let family = command.name.split(' ').next();
    let siblings =
        commands::all().filter(|it| it.name != command.name && it.name.split(' ').next() == family);
    let siblings: String = siblings.map(|it| format!(".BR {} (1),\n", literal(&page_name(it)))).collect();
    [
        head(&name, command.summary),
        section("SYNOPSIS", format!(".B {}\n{}", literal(words), line(&literal(rest.trim())))),
        section("DESCRIPTION", description.join(".PP\n")),
        section("ARGUMENTS", params(false).map(param).collect()),
        section("OPTIONS", params(true).map(param).collect()),
        section("EXIT STATUS", passed_on + &exit_statuses()),
        section("EXAMPLES", command.examples.iter().map(example).collect::<Vec<_>>().join(".PP\n")),
        section("JSON", prose(&format!("With `--json`, the reply's `data` follows {schema}."))),
        section("SEE ALSO", format!(".BR coyard (1),\n{siblings}.BR coyard\\-api (7)\n")),
    ]
    .concat()
}

fn overview() -> String {
    let entry = |it: &Command| format!(".TP\n.BR {} (1)\n{}", literal(&page_name(it)), sentence(it.summary));
    let area = |(title, groups): &(&str, &[&[Command]])| {
        let entries: String = groups.iter().copied().flatten().map(entry).collect();
        if entries.is_empty() { entries } else { format!(".SS {title}\n{entries}") }
    };
    let body = OVERVIEW
        .replace("@COMMANDS@\n", &SECTIONS.iter().map(area).collect::<String>())
        .replace("@EXIT STATUSES@\n", &exit_statuses());
    head("coyard", help::TAGLINE) + &body
}

pub fn pages() -> Files {
    let of_commands =
        commands::all().map(|command| (format!("{}.1", page_name(command)), of_command(command)));
    of_commands.chain([("coyard.1".to_owned(), overview())]).collect()
}

#[test]
fn every_exit_status_is_explained() {
    assert!(EXIT_STATUSES.iter().map(|(status, _)| *status).eq(super::schemas::exit_statuses().into_keys()));
}
