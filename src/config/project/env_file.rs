//! The `env_file`: secret variables in dotenv form. No error here quotes a value.
//!
//! dotenvy cannot read it for us. It takes `$NAME` from its own process, which is the daemon and not the caller,
//! ends that name at an underscore, and refuses `"$NAME"`.

use std::path::Path;

use super::expansion::{LONGEST_VALUE, Template};
use crate::config::source::Source;
use crate::contract::{Environment, Result};

const BLANKS: [char; 2] = [' ', '\t'];

pub struct Assignment<'t> {
    pub name: &'t str,
    pub value: Template<'t>,
    /// All of it as written, without a comment.
    pub text: &'t str,
    /// Where in the file it starts.
    pub at: usize,
}

pub fn read(path: &Path) -> Result<Source> {
    Source::read(path)?.ok_or_else(|| {
        let absent = Source { path: path.to_owned(), text: String::new() };
        absent.fault(None, "`env_file` names this file, which does not exist; create it, even if empty")
    })
}

pub fn parse(source: &Source) -> Result<Vec<Assignment<'_>>> {
    if let Some(at) = source.text.find(['\0', '\r']) {
        let message = "this holds a NUL or a lone carriage return; save it as UTF-8 with LF or CRLF";
        return Err(source.fault(Some(at..at), message));
    }
    let (mut parser, mut assignments) = (Parser { rest: &source.text }, Vec::new());
    while parser.skip_comments() {
        let (start, at) = (parser.rest, source.text.len() - parser.rest.len());
        let parsed = parser.assignment().map_err(|message| source.syntax_fault(Some(at..at), message))?;
        let text = start[..start.len() - parser.rest.len()].trim_end();
        assignments.extend(parsed.map(|(name, value)| Assignment { name, value, text, at }));
    }
    Ok(assignments)
}

/// Adds the file's variables to `env`, except those that it has already.
pub fn merge(source: &Source, env: &mut Environment) -> Result<()> {
    let (own, mut room) = (env.clone(), LONGEST_VALUE);
    for Assignment { name, value, at, .. } in
        parse(source)?.into_iter().filter(|it| own.get(it.name).is_none())
    {
        let value = value.expand(env).map_err(|message| source.fault(Some(at..at), message))?;
        let too_long = || source.fault(Some(at..at), "references expand past the limit of 2 MiB");
        room = room.checked_sub(value.bytes().len()).ok_or_else(too_long)?;
        env.set(name, value);
    }
    Ok(())
}

type Parsed<T> = Result<T, &'static str>;

struct Parser<'t> {
    rest: &'t str,
}

/// Whether only blanks and a comment are left of the line.
fn is_line_end(text: &str) -> bool {
    matches!(text.trim_start_matches(BLANKS).chars().next(), None | Some('\n' | '#'))
}

impl<'t> Parser<'t> {
    /// False at the end of the file.
    fn skip_comments(&mut self) -> bool {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
        }
        !self.rest.is_empty()
    }

    /// `None` for a name alone, which keeps the caller's value.
    fn assignment(&mut self) -> Parsed<Option<(&'t str, Template<'t>)>> {
        let exported = self.rest.strip_prefix("export").filter(|rest| rest.starts_with(BLANKS));
        let text = exported.unwrap_or(self.rest).trim_start_matches(BLANKS);
        let end = text.find(|c: char| !c.is_alphanumeric() && !"_.-".contains(c)).unwrap_or(text.len());
        let (name, rest) = (&text[..end], text[end..].trim_start_matches(BLANKS));
        let after_colon = rest.strip_prefix(':').filter(|value| value.starts_with(BLANKS));
        self.rest = match rest.strip_prefix('=').or(after_colon) {
            Some(value) if !name.is_empty() => value,
            None if !name.is_empty() && is_line_end(rest) => {
                self.rest = rest;
                return Ok(None);
            }
            _ => return Err("expected NAME=VALUE"),
        };
        let Some(value) = self.quoted()? else { return Ok(Some((name, self.bare()?))) };
        if !is_line_end(self.rest) {
            return Err("something follows the closing quote of this value; quote all of it");
        }
        Ok(Some((name, value)))
    }

    /// The rest of the line, up to a comment.
    fn bare(&mut self) -> Parsed<Template<'t>> {
        let line = self.rest.lines().next().unwrap_or_default();
        let comment = line.match_indices('#').map(|(at, _)| at).find(|&at| line[..at].ends_with(BLANKS));
        let (text, after) = self.rest.split_at(comment.unwrap_or(line.len()));
        self.rest = after;
        Ok(Template::parse(text.trim_matches(BLANKS), &[], |text| text.starts_with("\\$").then_some('$'))?.0)
    }

    /// `None` if the value is not quoted.
    fn quoted(&mut self) -> Parsed<Option<Template<'t>>> {
        const UNCLOSED: &str = "the quote that opens this value is never closed";
        let (quote, inside) = self.rest.trim_start_matches(BLANKS).split_at_checked(1).unwrap_or_default();
        let (value, rest) = match quote {
            "\"" => Template::parse(inside, &['"'], escape_in_double_quotes)?,
            "'" => {
                // `\'` is a quote, except at the end of a value such as 'C:\'.
                let closes = |&at: &usize| !inside[..at].ends_with('\\') || is_line_end(&inside[at + 1..]);
                let end = inside.match_indices('\'').map(|(at, _)| at).find(closes).ok_or(UNCLOSED)?;
                (Template::literal(inside[..end].replace("\\'", "'")), &inside[end..])
            }
            // A backtick that does not enclose the whole value is part of it.
            "`" if let Some(end) = inside.find('`').filter(|end| is_line_end(&inside[end + 1..])) => {
                (Template::literal(inside[..end].to_owned()), &inside[end..])
            }
            _ => return Ok(None),
        };
        self.rest = rest.strip_prefix(quote).ok_or(UNCLOSED)?;
        Ok(Some(value))
    }
}

fn escape_in_double_quotes(text: &str) -> Option<char> {
    match text.strip_prefix('\\')?.chars().next()? {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        itself => "\"\\$".contains(itself).then_some(itself),
    }
}
