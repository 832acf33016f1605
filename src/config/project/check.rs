//! The rules of the project file that its types cannot express, and finding the line that breaks one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

use toml::de::{DeTable, DeValue};

use super::values::Port;
use super::{Action, ProjectFile, RestartPolicy, Service, undeclared};
use crate::config::source::Source;
use crate::contract::Error;
use crate::contract::text::{check_name, variable_name};

const MOST_SERVICES: usize = 200;
const MOST_STEPS: usize = 200;

pub struct Fault {
    /// The keys and indexes that lead to what is wrong.
    path: Vec<String>,
    message: String,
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
        check_name(noun, name).map_err(|error| self.fault(error))
    }

    fn path(&self, path: Option<&String>) -> Checked {
        self.require(path.is_none_or(|path| !path.is_empty() && !path.contains('\0')), "this is not a path")
    }
}

pub fn check(file: &ProjectFile) -> Checked {
    let root = At::default();
    root.key("env_file").path(file.env_file.as_ref())?;
    for (name, action) in &file.actions {
        check_action(&root.key("actions").key(name), name, action)?;
    }
    check_services(&root.key("services"), &file.services)?;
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

fn check_action(at: &At, name: &str, action: &Action) -> Checked {
    at.name("an action", name)?;
    at.key("cwd").path(action.cwd.as_ref())?;
    for (index, gate) in action.gates.iter().enumerate() {
        at.key("gates").key(index).name("a gate", gate)?;
    }
    if action.steps.is_empty() {
        return at.require(action.run.is_some(), format!("action `{name}` needs `run` or `steps`"));
    }
    let own = [
        ("run", action.run.is_some()),
        ("retries", action.retries > 0),
        ("done_if", action.done_if.is_some()),
    ];
    for (key, is_given) in own {
        at.key(key)
            .require(!is_given, format!("action `{name}` has `steps`, so `{key}` belongs in a step"))?;
    }
    let (at, mut names) = (at.key("steps"), BTreeSet::new());
    at.require(action.steps.len() <= MOST_STEPS, format!("an action can have at most {MOST_STEPS} steps"))?;
    for (index, step) in action.steps.iter().enumerate() {
        let at = at.key(index);
        let is_name = (1..=64).contains(&step.name.chars().count()) && !step.name.contains(char::is_control);
        at.key("name").require(is_name, "a step's name is one line of 1 to 64 characters")?;
        let repeated = format!("action `{name}` has two steps called `{}`; rename one", step.name);
        at.key("name").require(names.insert(&step.name), repeated)?;
        at.key("cwd").path(step.cwd.as_ref())?;
    }
    Ok(())
}

fn check_services(at: &At, services: &BTreeMap<String, Service>) -> Checked {
    at.require(
        services.len() <= MOST_SERVICES,
        format!("a project can have at most {MOST_SERVICES} services"),
    )?;
    let (mut variables, mut ports) = (BTreeMap::new(), BTreeMap::new());
    for (name, service) in services {
        let at = at.key(name);
        check_service(&at, name, service)?;
        if let Some(other) = variables.insert(variable_name("", name), name) {
            return Err(
                at.fault(format!("`{name}` and `{other}` are spelled alike in variables; rename one"))
            );
        }
        if let Some(Port::Fixed(port)) = service.port
            && let Some(other) = ports.insert(port, name)
        {
            return Err(at
                .key("port")
                .fault(format!(r#"`{other}` has port {port} too; change one to "auto""#)));
        }
        if let Some(index) = service.needs.iter().position(|need| !services.contains_key(need)) {
            let error = undeclared("service", &service.needs[index], services.keys());
            return Err(at.key("needs").key(index).fault(error));
        }
    }
    let Some(cycle) = find_cycle(services) else { return Ok(()) };
    let message =
        format!("these services need each other: {}; remove one of those needs", cycle.join(" -> "));
    Err(at.key(cycle[0]).key("needs").fault(message))
}

fn check_service(at: &At, name: &str, service: &Service) -> Checked {
    at.name("a service", name)?;
    at.key("cwd").path(service.cwd.as_ref())?;
    let never_done = service.oneshot && service.restart == RestartPolicy::Always;
    at.key("restart").require(!never_done, r#"a one-shot cannot restart "always"; use "on-failure""#)?;

    let (at, ready) = (at.key("ready"), &service.ready);
    at.require(ready.checks() <= 1, "`ready` takes only one of `port`, `http`, `command` and `output`")?;
    at.require(
        ready.checks() == 0 || !service.oneshot,
        "a one-shot is ready when it exits with status 0, so its `ready` takes only `timeout`",
    )?;
    at.require(
        service.port.is_some() || !(ready.port || ready.http.is_some()),
        format!(r#"this needs to know the port of `{name}`; add port = "auto", or its number"#),
    )?;
    let is_path =
        |path: &String| path.starts_with('/') && path.parse::<ureq::http::uri::PathAndQuery>().is_ok();
    at.key("http").require(
        ready.http.as_ref().is_none_or(is_path),
        r#"`http` takes a path on the service's own port, such as "/health""#,
    )?;
    at.key("output").require(ready.output.as_deref() != Some(""), "`output` takes the text to wait for")
}

/// A chain of needs that ends where it starts.
fn find_cycle(services: &BTreeMap<String, Service>) -> Option<Vec<&str>> {
    // Whatever is left after removing, again and again, those that need nothing that is left, leads into a cycle.
    let mut left: BTreeSet<&str> = services.keys().map(String::as_str).collect();
    let need = |name: &str, left: &BTreeSet<&str>| {
        services.get(name)?.needs.iter().map(String::as_str).find(|need| left.contains(need))
    };
    while let Some(free) = left.iter().copied().find(|name| need(name, &left).is_none()) {
        left.remove(free);
    }
    let mut chain = vec![*left.first()?];
    loop {
        let next = need(chain.last()?, &left)?;
        let seen = chain.iter().position(|&name| name == next);
        chain.push(next);
        if let Some(start) = seen {
            return Some(chain.split_off(start));
        }
    }
}
