//! Where the arguments of `coyard do ACTION -- ARG…` go. They are never part of a script's text.
//!
//! Every shell command has them as `"$@"`. An action's only command that does not mention them gets them at its end.

use crate::config::project::values::Script;
use crate::contract::OsText;

/// Whether `script` would see arguments.
pub fn are_used(script: &Script, is_only_step: bool) -> bool {
    match script {
        Script::Shell(text) => Scan::of(text).reads_arguments || (is_only_step && takes_more(text)),
        Script::Argv(_) => is_only_step,
    }
}

pub fn argv(script: &Script, is_only_step: bool, args: &[OsText]) -> Vec<OsText> {
    let start = match script {
        _ if args.is_empty() => return script.argv(),
        Script::Argv(_) if !is_only_step => return script.argv(),
        Script::Argv(_) => script.argv(),
        Script::Shell(text) => {
            let text =
                if is_only_step && takes_more(text) { &format!(r#"{} "$@""#, text.trim()) } else { text };
            vec!["sh".into(), "-c".into(), text.into(), "sh".into()]
        }
    };
    [&start[..], args].concat()
}

/// Whether words put after `text` would be arguments of its last command, and not a command themselves.
fn takes_more(text: &str) -> bool {
    let Scan { reads_arguments, is_one_line, last_command } = Scan::of(text.trim());
    let program = last_command.split_whitespace().find(|word| !word.contains('='));
    let is_open =
        program.is_some_and(|word| !["done", "fi", "esac", "}"].contains(&word) && !word.starts_with('('));
    !reads_arguments && is_one_line && is_open && !text.trim().ends_with('\\')
}

struct Scan {
    /// It reads `$@`, `$*`, `$#` or `$1` to `$9`.
    reads_arguments: bool,
    /// It has no second line, and no comment.
    is_one_line: bool,
    /// Without the blanks that are inside its words.
    last_command: String,
}

impl Scan {
    fn of(text: &str) -> Self {
        let mut scan = Self { reads_arguments: false, is_one_line: true, last_command: String::new() };
        let (mut chars, mut quote, mut previous, mut depth) = (text.chars(), None, ' ', 0);
        while let Some(c) = chars.next() {
            if !c.is_whitespace() || (quote.is_none() && depth == 0) {
                scan.last_command.push(c);
            }
            match (quote, c) {
                (None, '\'' | '"') => quote = Some(c),
                (Some(open), _) if c == open => quote = None,
                (Some('\''), _) => {}
                (_, '\\') => drop(chars.next()),
                (_, '$') => {
                    let name = chars.as_str().trim_start_matches('{');
                    scan.reads_arguments |= name.starts_with(|c| matches!(c, '@' | '*' | '1'..='9'))
                        || chars.as_str().starts_with('#');
                }
                (None, '#') if previous.is_whitespace() => {
                    scan.is_one_line = false;
                    chars.find(|&c| c == '\n');
                    continue;
                }
                (None, '\n') => scan.is_one_line = false,
                (None, '(') => depth += 1,
                (None, ')') => depth = 0.max(depth - 1),
                (None, ';' | '&' | '|') if depth == 0 && !matches!(previous, '<' | '>') => {
                    scan.last_command.clear()
                }
                _ => {}
            }
            previous = c;
        }
        scan
    }
}
