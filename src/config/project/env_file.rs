//! The `env_file`: secret variables in dotenv form. No error here quotes the file.
//!
//! dotenvy cannot read it for us. It takes `$NAME` from its own process, which is the daemon and not the caller,
//! ends that name at an underscore, and refuses `"$NAME"`.

use std::path::Path;

use super::variables::{Expansion, LONGEST_VALUE};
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
    let (own, mut parser, mut room) = (env.clone(), Parser { rest: &source.text }, LONGEST_VALUE);
    while parser.skip_comments() {
        let at = source.text.len() - parser.rest.len();
        let (name, value) = parser.assignment(env).map_err(|message| fault(at, message))?;
        room = room
            .checked_sub(value.len())
            .ok_or_else(|| fault(at, "references expand past the limit of 2 MiB"))?;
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
        let escape = |text: &str| text.starts_with("\\$").then_some(b'$');
        Expansion::new(env, escape).run(text.trim_matches(BLANKS), &[], &mut value)?;
        self.rest = after;
        Ok(value)
    }

    fn quoted(&mut self, env: &Environment) -> Parsed<Vec<u8>> {
        let ((quote, inside), mut value) = (self.rest.split_at(1), Vec::new());
        let rest = if quote == "'" {
            let (text, rest) = inside.split_at(inside.find(quote).unwrap_or(inside.len()));
            value.extend(text.as_bytes());
            rest
        } else {
            Expansion::new(env, escape_in_quotes).run(inside, &['"'], &mut value)?
        };
        self.rest = rest.strip_prefix(quote).ok_or("the quote that opens this value is never closed")?;
        Ok(value)
    }
}

fn escape_in_quotes(text: &str) -> Option<u8> {
    match text.strip_prefix('\\')?.bytes().next()? {
        b'n' => Some(b'\n'),
        b'r' => Some(b'\r'),
        b't' => Some(b'\t'),
        itself => b"\"\\$".contains(&itself).then_some(itself),
    }
}
