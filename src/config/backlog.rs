//! The file that `task import` reads.

use std::collections::HashMap;
use std::ops::Range;

use serde::Deserialize;
use toml::Spanned;

use super::source::Source;
use crate::contract::{Code, Error, Result};
use crate::platform::files;

pub const LARGEST: usize = 2 << 20;
const MOST_TASKS: usize = 5000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    tasks: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub title: Spanned<String>,
    pub name: Option<Spanned<String>>,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub after: Vec<Spanned<String>>,
    #[serde(default)]
    pub priority: i32,
    pub base: Option<Spanned<String>>,
}

impl Entry {
    pub fn name(&self) -> Option<&str> {
        self.name.as_ref().map(|name| name.get_ref().as_str())
    }
}

/// No two of its entries share a name, and none comes after itself.
pub struct Backlog {
    source: Source,
    pub entries: Vec<Entry>,
    /// Indexes of entries, by their names in lower case.
    named: HashMap<String, usize>,
}

impl Backlog {
    pub fn parse(file: &str, text: &str) -> Result<Self> {
        let text = String::from_utf8_lossy(&files::plain_lines(text.as_bytes())).into_owned();
        let mut backlog =
            Self { source: Source { path: file.into(), text }, entries: Vec::new(), named: HashMap::new() };
        backlog.read().map_err(|error| error.coded(Code::InvalidArgument))?;
        Ok(backlog)
    }

    /// `error`, with the line of the bytes at `span`.
    pub fn locate(&self, span: Range<usize>, error: Error) -> Error {
        self.source.fault(Some(span), &error).coded(error.code)
    }

    /// The index of the entry that has this name.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.named.get(&name.to_ascii_lowercase()).copied()
    }

    fn read(&mut self) -> Result<()> {
        if self.source.text.len() > LARGEST {
            return Err(self.source.fault(None, "a backlog can take at most 2 MiB"));
        }
        self.entries = self.source.parse::<File>()?.tasks.into_iter().map(Spanned::into_inner).collect();
        if !(1..=MOST_TASKS).contains(&self.entries.len()) {
            let message = format!("a backlog holds 1 to {MOST_TASKS} [[tasks]], not {}", self.entries.len());
            return Err(self.source.fault(None, message));
        }
        for (index, name) in
            self.entries.iter().enumerate().filter_map(|(index, it)| Some((index, it.name.as_ref()?)))
        {
            if self.named.insert(name.get_ref().to_ascii_lowercase(), index).is_some() {
                return Err(self
                    .source
                    .fault(Some(name.span()), format!("two tasks are called {:?}", name.get_ref())));
            }
        }
        self.check_cycles()
    }

    /// A depth-first search, with its own stack because a chain can be long.
    fn check_cycles(&self) -> Result<()> {
        let mut is_checked = vec![false; self.entries.len()];
        for start in 0..self.entries.len() {
            let mut path = vec![(start, self.entries[start].after.iter())];
            while let Some((index, after)) = path.last_mut() {
                let Some(reference) = after.next() else {
                    is_checked[*index] = true;
                    path.pop();
                    continue;
                };
                let Some(next) = self.find(reference.get_ref()).filter(|&next| !is_checked[next]) else {
                    continue;
                };
                if let Some(first) = path.iter().position(|(index, _)| *index == next) {
                    let cycle = path[first..].iter().map(|(index, _)| *index).chain([next]);
                    let names: Vec<_> = cycle.filter_map(|index| self.entries[index].name()).collect();
                    let message = format!("these tasks come after each other: {}", names.join(" -> "));
                    return Err(self.source.fault(Some(reference.span()), message));
                }
                path.push((next, self.entries[next].after.iter()));
            }
        }
        Ok(())
    }
}
