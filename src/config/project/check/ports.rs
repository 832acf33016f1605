//! Refusing a `$COYARD_PORT_…` that no service has, which would otherwise read as empty.

use std::collections::BTreeSet;

use super::{At, Checked};
use crate::config::project::ProjectFile;
use crate::config::project::expansion::{Template, split_name};
use crate::config::project::service::PORT_PREFIX;
use crate::config::project::values::Script;
use crate::config::project::variables::Variables;
use crate::contract::text::suggestion;

pub(super) fn check_references(file: &ProjectFile) -> Checked {
    let root = At::default();
    let mut tables: Vec<(At, &Variables)> = vec![(root.key("env"), &file.env)];
    let mut scripts: Vec<(At, Option<&Script>)> = Vec::new();
    for (name, action) in &file.actions {
        let at = root.key("actions").key(name);
        let steps = action.steps.iter().enumerate();
        let steps = steps.map(|(index, it)| (at.key("steps").key(index), &it.env, &it.run, &it.done_if));
        for (at, env, run, done_if) in
            steps.chain([(At(at.0.clone()), &action.env, &action.run, &action.done_if)])
        {
            tables.push((at.key("env"), env));
            scripts.extend([(at.key("run"), run.as_ref()), (at.key("done_if"), done_if.as_ref())]);
        }
    }
    for (name, service) in &file.services {
        let at = root.key("services").key(name);
        tables.push((at.key("env"), &service.env));
        scripts.extend([
            (at.key("run"), Some(&service.run)),
            (at.key("stop"), service.stop.as_ref()),
            (at.key("ready"), service.ready.command.as_ref()),
            (at.key("health"), service.health.as_ref().and_then(|health| health.command.as_ref())),
        ]);
    }
    let mut known = file.port_variables();
    known.extend(tables.iter().flat_map(|(_, table)| table.templates()).map(|(name, _)| name.to_owned()));
    for (at, table) in &tables {
        for (name, template) in table.templates() {
            check_port_references(&template, &known).map_err(|message| at.key(name).fault(message))?;
        }
    }
    for (at, script) in scripts {
        // A script may get other ports from `eval "$(coyard env --project …)"`.
        if let Some(Script::Shell(text)) = script
            && !text.contains("eval ")
        {
            shell_references(text).try_for_each(|name| check(name, &known)).map_err(|why| at.fault(why))?;
        }
    }
    Ok(())
}

pub fn check_port_references(template: &Template, known: &BTreeSet<String>) -> Result<(), String> {
    template.references().iter().filter(|it| !it.is_optional()).try_for_each(|it| check(it.name, known))
}

/// The names in `$NAME` and `${NAME}`.
fn shell_references(text: &str) -> impl Iterator<Item = &str> {
    text.split('$').skip(1).filter_map(|after| match after.strip_prefix('{') {
        Some(inside) => split_name(inside).filter(|(_, rest)| rest.starts_with('}')).map(|(name, _)| name),
        None => split_name(after).map(|(name, _)| name),
    })
}

fn check(name: &str, known: &BTreeSet<String>) -> Result<(), String> {
    let service =
        |variable: &'_ str| Some(variable.strip_prefix(PORT_PREFIX)?.strip_prefix('_')?.to_lowercase());
    let Some(typed) = service(name).filter(|_| !known.contains(name)) else { return Ok(()) };
    let services = Vec::from_iter(known.iter().filter_map(|it| service(it)));
    let hint = suggestion(&typed, services.iter().map(String::as_str));
    Err(format!("${name} is never set, since no service called `{typed}` has a port{hint}"))
}
