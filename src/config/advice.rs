//! Turning what serde says of a configuration file into the likely fix.

use std::ops::Range;

use toml::de::{DeTable, DeValue};

use crate::contract::text::suggestion;

pub const MISPLACED_ENV_FILE: &str = "`env_file` belongs at the top of coyard.toml, above the first [table]";

/// What other tools call a key, and what it is called here.
const SYNONYMS: &[(&str, &str)] = &[
    ("cmd command script exec", "run"),
    ("cmd run exec", "command"),
    ("depends_on depends deps requires after", "needs"),
    ("depends_on depends deps requires needs", "after"),
    ("environment", "env"),
    ("dir directory workdir working_dir", "cwd"),
    ("readiness_probe", "ready"),
    ("healthcheck health_check liveness_probe", "health"),
    ("interval", "every"),
];

pub fn explain(error: &toml::de::Error, text: &str) -> String {
    let message = error.message().trim_end();
    // Serde lists the unknown name and then the known ones, each in backquotes.
    let mut names = message.split('`').skip(1).step_by(2);
    if let Some(unknown) = names.next().filter(|_| message.starts_with("unknown")) {
        let synonym = SYNONYMS.iter().find(|(others, own)| {
            others.split(' ').any(|other| other == unknown) && names.clone().any(|name| name == *own)
        });
        return match synonym {
            _ if unknown == "env_file" => MISPLACED_ENV_FILE.to_owned(),
            Some((_, own)) => format!("{message}; did you mean `{own}`?"),
            None => format!("{message}{}", suggestion(unknown, names)),
        };
    }
    let is_mistyped = message.starts_with("invalid type") || message.starts_with("wanted");
    error.span().filter(|_| is_mistyped).and_then(|span| right_form(text, span)).unwrap_or(message.to_owned())
}

/// A hint about a character that text pasted from a web page or a document often has.
pub fn lookalike(line: &str) -> Option<String> {
    line.chars().find_map(|c| {
        let what = match c {
            '\u{a0}' | '\u{202f}' => "a no-break space",
            '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => "an invisible character",
            '‘' | '’' | '“' | '”' => "a curly quote",
            _ if c.is_whitespace() && !c.is_ascii() => "an unusual space",
            _ => return None,
        };
        Some(format!("; this line holds {what} (U+{:04X}), so type it again", u32::from(c)))
    })
}

/// How to write the value at `span`.
fn right_form(text: &str, span: Range<usize>) -> Option<String> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (keys, written) = (keys_to(&root, &span)?, text.get(span)?);
    let quoted =
        |example| if written.starts_with(['"', '\'']) && written.len() < 60 { written } else { example };
    let form = match keys[..] {
        ["actions" | "services", _] => format!("a table such as {{ run = {} }}", quoted(r#""make""#)),
        ["actions", _, "steps"] => r#"tables such as [{ name = "build", run = "make" }]"#.to_owned(),
        ["services", _, "restart"] => r#""never", "on-failure" or "always""#.to_owned(),
        ["services", _, "ready" | "health", "port"] => {
            "true; the number goes in the service's own `port`".to_owned()
        }
        ["actions", _, "gates" | "needs"] | ["services", _, "needs"] | ["tasks", "copy"] => {
            format!("a list of strings such as [{}]", quoted(r#""name""#))
        }
        [.., "timeout" | "stop_timeout" | "every" | "cancel_grace"] => {
            format!(r#"a duration in quotes, such as "{}s""#, written.parse::<u64>().unwrap_or(30))
        }
        [.., "env"] => r#"a table such as { NAME = "value" }"#.to_owned(),
        ["env_file"] => r#"one path, such as ".env""#.to_owned(),
        _ => return None,
    };
    Some(format!("`{}` takes {form}", keys.join(".")))
}

/// The keys that lead from `value` to what is at `span`.
fn keys_to<'v>(value: &'v DeValue, span: &Range<usize>) -> Option<Vec<&'v str>> {
    let below = |inner: &'v toml::Spanned<DeValue>| {
        if inner.span() == *span { Some(Vec::new()) } else { keys_to(inner.get_ref(), span) }
    };
    match value {
        DeValue::Array(items) => items.iter().find_map(below),
        DeValue::Table(table) => table.iter().find_map(|(key, inner)| {
            let mut keys = below(inner)?;
            keys.insert(0, key.get_ref());
            Some(keys)
        }),
        _ => None,
    }
}
