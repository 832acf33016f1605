//! The `env_file`: secret variables in dotenv form. No error here quotes the file.
//!
//! dotenvy cannot read it for us. It takes `$NAME` from its own process, which is the daemon and not the caller,
//! ends that name at an underscore, and refuses `"$NAME"`.

use std::path::Path;

use super::variables::{LONGEST_VALUE, substitute};
use crate::config::source::Source;
use crate::contract::{Environment, OsText, Result};

/// Adds the variables of the file at `path` to `env`, except those that it has already.
pub fn merge(path: &Path, env: &mut Environment) -> Result<()> {
    let source = Source::read(path)?.ok_or_else(|| {
        let absent = Source { path: path.to_owned(), text: String::new() };
        absent.fault(None, "`env_file` names this file, which does not exist; create it, even if empty")
    })?;
    let fault = |at: usize, message| source.fault(Some(at..at), message);
    if let Some(at) = source.text.find(['\0', '\r']) {
        return Err(fault(
            at,
            "this holds a NUL or a lone carriage return; save it as UTF-8 with LF or CRLF",
        ));
    }
    let (own, mut parser) = (env.clone(), Parser { rest: &source.text, room: LONGEST_VALUE });
    while parser.skip_comments() {
        let at = source.text.len() - parser.rest.len();
        let (name, value) = parser.assignment(env).map_err(|message| fault(at, message))?;
        if own.get(name).is_none() {
            env.set(name, OsText::from_bytes(value));
        }
    }
    Ok(())
}

const BLANKS: [char; 2] = [' ', '\t'];

type Parsed<T> = Result<T, &'static str>;

struct Parser<'t> {
    rest: &'t str,
    /// How many more bytes references may add.
    room: usize,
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

    fn assignment(&mut self, env: &Environment) -> Parsed<(&'t str, Vec<u8>)> {
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c));
        let (name, value) = self.rest.split_once('=').unwrap_or_default();
        let name = name.strip_prefix("export").filter(|name| name.starts_with(BLANKS)).unwrap_or(name);
        let name =
            Some(name.trim_matches(BLANKS)).filter(|name| is_name(name)).ok_or("expected NAME=VALUE")?;
        self.rest = value.trim_start_matches(BLANKS);
        if !self.rest.starts_with(['\'', '"']) {
            self.rest = value;
            return Ok((name, self.bare(env)?));
        }
        let value = self.quoted(env)?;
        match self.rest.trim_start_matches(BLANKS).chars().next() {
            None | Some('\n' | '#') => Ok((name, value)),
            Some(_) => Err("something follows the closing quote of this value; quote all of it"),
        }
    }

    /// The rest of the line, up to a comment.
    fn bare(&mut self, env: &Environment) -> Parsed<Vec<u8>> {
        let line = self.rest.lines().next().unwrap_or_default();
        let comment = line.match_indices('#').map(|(at, _)| at).find(|&at| line[..at].ends_with(BLANKS));
        let (text, after) = self.rest.split_at(comment.unwrap_or(line.len()));
        let mut value = Vec::new();
        self.rest = text.trim_matches(BLANKS);
        while let Some(c) = self.take() {
            match c {
                '\\' if self.rest.starts_with('$') => push(&mut value, self.take().unwrap_or(c)),
                '$' => self.substitute(env, &mut value)?,
                _ => push(&mut value, c),
            }
        }
        self.rest = after;
        Ok(value)
    }

    fn quoted(&mut self, env: &Environment) -> Parsed<Vec<u8>> {
        const UNCLOSED: &str = "the quote that opens this value is never closed";
        let (quote, mut value) = (self.take(), Vec::new());
        loop {
            match self.take().ok_or(UNCLOSED)? {
                c if Some(c) == quote => return Ok(value),
                c if quote == Some('\'') => push(&mut value, c),
                '$' => self.substitute(env, &mut value)?,
                '\\' => match self.take().ok_or(UNCLOSED)? {
                    'n' => value.push(b'\n'),
                    'r' => value.push(b'\r'),
                    't' => value.push(b'\t'),
                    c @ ('"' | '\\' | '$') => push(&mut value, c),
                    c => value.extend(format!("\\{c}").bytes()),
                },
                c => push(&mut value, c),
            }
        }
    }

    /// Adds what follows a `$`.
    fn substitute(&mut self, env: &Environment, value: &mut Vec<u8>) -> Parsed<()> {
        let before = value.len();
        self.rest = substitute(self.rest, env, value, 0)?;
        self.room =
            self.room.checked_sub(value.len() - before).ok_or("references expand past the limit of 2 MiB")?;
        Ok(())
    }

    fn take(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }
}

fn push(value: &mut Vec<u8>, c: char) {
    value.extend(c.encode_utf8(&mut [0; 4]).bytes());
}
