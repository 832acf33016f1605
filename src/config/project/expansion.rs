//! References from one variable to another, in the forms that Compose reads.

use crate::contract::{Environment, OsText};

/// The system refuses a variable long before this, and references must not multiply without bound.
pub const LONGEST_VALUE: usize = 2 << 20;
const DEEPEST_NESTING: usize = 16;
const MALFORMED: &str =
    "a reference reads ${NAME}, ${NAME:-default}, ${NAME:+replacement} or ${NAME:?message}, on one line";

/// The character that the first two bytes of a text stand for, if they are an escape.
pub type Escape = fn(&str) -> Option<char>;

/// A value with references in it.
#[derive(Default)]
pub struct Template<'t>(Vec<Part<'t>>);

enum Part<'t> {
    Text(String),
    Reference(Reference<'t>),
}

pub struct Reference<'t> {
    pub name: &'t str,
    form: Form<'t>,
    /// With a colon, an empty variable counts as unset.
    has_colon: bool,
}

enum Form<'t> {
    /// `$NAME`, which stays as written if it is unset, being most likely part of a password.
    Bare,
    /// `${NAME}`
    Braced,
    /// `${NAME:-default}`
    Default(Template<'t>),
    /// `${NAME:+replacement}`
    Replacement(Template<'t>),
    /// `${NAME:?message}`. The message is shown as written, since its references could be secrets.
    Required(&'t str),
}

impl Reference<'_> {
    /// Whether it says what to do if the variable is unset.
    pub fn is_optional(&self) -> bool {
        matches!(self.form, Form::Default(_) | Form::Replacement(_))
    }
}

/// The name at the start of `text`, and what follows it.
pub fn split_name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_').then(|| text.split_at(end))
}

type Parsed<'t, T> = Result<(T, &'t str), &'static str>;

impl<'t> Template<'t> {
    pub fn literal(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }

    /// Reads `text` up to its end or the first unescaped one of `ends`, and returns the rest too.
    pub fn parse(text: &'t str, ends: &[char], escape: Escape) -> Parsed<'t, Self> {
        Self::parse_nested(text, ends, escape, 0)
    }

    fn parse_nested(mut text: &'t str, ends: &[char], escape: Escape, depth: usize) -> Parsed<'t, Self> {
        if depth > DEEPEST_NESTING {
            return Err("defaults are nested too deeply");
        }
        let (mut parts, mut plain) = (Vec::new(), String::new());
        while let Some(next) = text.chars().next().filter(|next| !ends.contains(next)) {
            let after = &text[next.len_utf8()..];
            text = match escape(text) {
                Some(escaped) => {
                    plain.push(escaped);
                    &text[2..]
                }
                None if next == '$'
                    && let Some((reference, rest)) = reference(after, escape, depth)? =>
                {
                    parts.extend([Part::Text(std::mem::take(&mut plain)), Part::Reference(reference)]);
                    rest
                }
                None => {
                    plain.push(next);
                    after
                }
            };
        }
        parts.push(Part::Text(plain));
        Ok((Self(parts), text))
    }

    /// Its references, with those inside defaults and replacements.
    pub fn references(&self) -> Vec<&Reference<'t>> {
        let mut found = Vec::new();
        for part in &self.0 {
            let Part::Reference(reference) = part else { continue };
            found.push(reference);
            if let Form::Default(inner) | Form::Replacement(inner) = &reference.form {
                found.extend(inner.references());
            }
        }
        found
    }

    /// Fails, saying why, if a required variable is unset.
    pub fn expand(&self, env: &Environment) -> Result<OsText, String> {
        let mut value = Vec::new();
        self.append_to(&mut value, env).map(|()| OsText::from_bytes(value))
    }

    fn append_to(&self, value: &mut Vec<u8>, env: &Environment) -> Result<(), String> {
        for part in &self.0 {
            let Reference { name, form, has_colon } = match part {
                _ if value.len() > LONGEST_VALUE => break,
                Part::Reference(reference) => reference,
                Part::Text(text) => {
                    value.extend(text.as_bytes());
                    continue;
                }
            };
            match (form, env.get(name).map(OsText::bytes).filter(|found| !(*has_colon && found.is_empty()))) {
                (Form::Default(inner), None) | (Form::Replacement(inner), Some(_)) => {
                    inner.append_to(value, env)?
                }
                (_, Some(found)) => value.extend(found),
                (Form::Bare, None) => value.extend(format!("${name}").as_bytes()),
                (Form::Required(""), None) => return Err(format!("{name} is not set")),
                (Form::Required(message), None) => return Err(format!("{name} is not set: {message}")),
                (Form::Braced | Form::Replacement(_), None) => {}
            }
        }
        Ok(())
    }
}

/// The reference that a `$` before `text` starts, if it starts one, and what follows it.
fn reference(
    text: &str,
    escape: Escape,
    depth: usize,
) -> Result<Option<(Reference<'_>, &str)>, &'static str> {
    let Some((name, rest)) = text.strip_prefix('{').and_then(split_name) else {
        let bare = |(name, rest)| (Reference { name, form: Form::Bare, has_colon: false }, rest);
        return Ok(split_name(text).map(bare));
    };
    if let Some(rest) = rest.strip_prefix('}') {
        return Ok(Some((Reference { name, form: Form::Braced, has_colon: false }, rest)));
    }
    let (has_colon, rest) = rest.strip_prefix(':').map_or((false, rest), |rest| (true, rest));
    let (operator, argument) = rest.split_at_checked(1).ok_or(MALFORMED)?;
    let (inner, rest) = Template::parse_nested(argument, &['}', '\n'], escape, depth + 1)?;
    let form = match operator {
        "-" => Form::Default(inner),
        "+" => Form::Replacement(inner),
        "?" => Form::Required(&argument[..argument.len() - rest.len()]),
        _ => return Err(MALFORMED),
    };
    Ok(Some((Reference { name, form, has_colon }, rest.strip_prefix('}').ok_or(MALFORMED)?)))
}
