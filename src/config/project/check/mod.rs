//! The rules of the project file that its types cannot express, and finding the line that breaks one.

mod actions;
mod ports;
mod services;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

use toml::de::{DeTable, DeValue};

pub use self::ports::check_port_references;
use super::ProjectFile;
use crate::config::source::Source;
use crate::contract::Error;
use crate::contract::text;

pub struct Fault {
    /// The keys and indexes that lead to what is wrong.
    path: Vec<String>,
    pub message: String,
}

impl Fault {
    pub fn within(self, source: &Source) -> Error {
        let root = DeTable::parse(&source.text).ok().map(|root| DeValue::Table(root.into_inner()));
        let (mut value, mut span) = (root.as_ref(), None);
        for key in &self.path {
            let by_index = |value| DeValue::get(value, key.parse::<usize>().ok()?);
            let found = value.and_then(|value| value.get(key.as_str()).or_else(|| by_index(value)));
            (value, span) = (found.map(|found| found.get_ref()), found.map(|found| found.span()).or(span));
        }
        source.fault(span, self.message)
    }
}

type Checked = Result<(), Fault>;

/// A place in the file.
#[derive(Default)]
struct At(Vec<String>);

impl At {
    fn key(&self, key: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([key.to_string()]).collect())
    }

    fn fault(&self, message: impl ToString) -> Fault {
        Fault { path: self.0.clone(), message: message.to_string() }
    }

    fn require(&self, holds: bool, message: impl ToString) -> Checked {
        if holds { Ok(()) } else { Err(self.fault(message)) }
    }

    fn name(&self, noun: &str, name: &str) -> Checked {
        text::check_name(noun, name).map_err(|error| self.fault(error))
    }

    fn path(&self, path: Option<&String>) -> Checked {
        self.require(path.is_none_or(|path| !path.is_empty() && !path.contains('\0')), "this is not a path")
    }
}

pub fn check(file: &ProjectFile) -> Checked {
    let root = At::default();
    root.key("env_file").path(file.env_file.as_ref())?;
    actions::check_actions(&root.key("actions"), file)?;
    services::check_services(&root.key("services"), file)?;
    ports::check_references(file)?;
    for name in file.providers.keys() {
        root.key("providers").key(name).name("a provider", name)?;
    }
    let at = root.key("tasks");
    for (key, name) in [("setup", &file.tasks.setup), ("verify", &file.tasks.verify)] {
        name.as_ref().map(|name| file.action(name)).transpose().map_err(|error| at.key(key).fault(error))?;
    }
    let lists = [("copy", &file.tasks.copy), ("keep", &file.tasks.keep)];
    for (key, (index, path)) in
        lists.iter().flat_map(|(key, list)| list.iter().enumerate().map(move |it| (key, it)))
    {
        let mut parts = Path::new(path).components().filter(|part| *part != Component::CurDir).peekable();
        let is_inside = parts.peek().is_some()
            && parts.all(|part| matches!(part, Component::Normal(name) if name != ".git"));
        let message = format!("`{key}` takes paths inside the project, without `..` or `.git`, not {path:?}");
        at.key(key).key(index).require(is_inside && !path.contains('\0'), message)?;
    }
    Ok(())
}

/// Checks the name of an action or a service, which unlike others may hold colons.
pub fn check_name(noun: &str, name: &str) -> Result<(), Error> {
    text::check_name_with(noun, name, "_-.:")
}

/// Each name after those that it depends on, or else a chain of dependencies that ends where it starts.
fn sort<'a, T>(
    items: &'a BTreeMap<String, T>,
    dependencies: impl Fn(&'a T) -> Vec<&'a String>,
) -> Result<Vec<&'a str>, Vec<&'a str>> {
    let (mut order, mut sorted) = (Vec::new(), BTreeSet::new());
    for start in items.keys() {
        let mut chain = Vec::from_iter((!sorted.contains(start)).then_some(start));
        while let Some(&name) = chain.last() {
            let Some(next) = dependencies(&items[name]).into_iter().find(|it| !sorted.contains(it)) else {
                sorted.extend(chain.pop());
                order.push(name.as_str());
                continue;
            };
            let repeat = chain.iter().position(|&it| it == next);
            chain.push(next);
            if let Some(first) = repeat {
                return Err(chain[first..].iter().map(|it| it.as_str()).collect());
            }
        }
    }
    Ok(order)
}
