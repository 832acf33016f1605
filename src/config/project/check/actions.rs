//! The rules of `[actions]`.

use std::collections::{BTreeMap, BTreeSet};

use super::{At, Checked, check_name, sort};
use crate::config::project::{Action, ProjectFile, Step};

const MOST_STEPS: usize = 200;

pub(super) fn check_actions(at: &At, file: &ProjectFile) -> Checked {
    for (name, action) in &file.actions {
        check_action(&at.key(name), name, action, file)?;
    }
    let order = sort(&file.actions, |action| action.nested().collect()).map_err(|cycle| {
        let message =
            format!("these actions run each other: {}; remove one of those steps", cycle.join(" -> "));
        at.key(cycle[0]).key("steps").fault(message)
    })?;
    // How many steps each has, with those of the actions that it runs.
    let mut sizes = BTreeMap::new();
    for name in order {
        let action = &file.actions[name];
        let size = action.steps.len() + action.nested().map(|it| sizes[it.as_str()]).sum::<usize>();
        let message = format!(
            "an action can have at most {MOST_STEPS} steps, counting those of the actions that it runs"
        );
        at.key(name).key("steps").require(size <= MOST_STEPS, message)?;
        sizes.insert(name, size);
    }
    Ok(())
}

fn check_action(at: &At, name: &str, action: &Action, file: &ProjectFile) -> Checked {
    check_name("an action", name).map_err(|error| at.fault(error))?;
    at.key("cwd").path(action.cwd.as_ref())?;
    for (index, gate) in action.gates.iter().enumerate() {
        at.key("gates").key(index).name("a gate", gate)?;
    }
    for (index, need) in action.needs.iter().enumerate() {
        file.service(need).map_err(|error| at.key("needs").key(index).fault(error))?;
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
    // Retries know a step by its name, and those of a nested action start with `NAME/`.
    let (mut names, mut nested) = (BTreeSet::new(), Vec::new());
    for (index, step) in action.steps.iter().enumerate() {
        let at = at.key("steps").key(index);
        check_step(&at, step, file)?;
        nested.extend(step.names().into_iter().filter(|_| step.action.is_some()).map(|name| name + "/"));
        for step in step.names() {
            let repeated = format!("action `{name}` has two steps called `{step}`; give one another `name`");
            at.key("name").require(names.insert(step), repeated)?;
        }
    }
    match nested.iter().find_map(|prefix| names.iter().find(|name| name.starts_with(prefix))) {
        Some(step) => {
            Err(at.key("steps").fault(format!("step `{step}` is named as part of another; rename it")))
        }
        None => Ok(()),
    }
}

fn check_step(at: &At, step: &Step, file: &ProjectFile) -> Checked {
    let is_name =
        |name: &String| (1..=64).contains(&name.chars().count()) && !name.contains(char::is_control);
    at.key("name")
        .require(step.name.iter().all(is_name), "a step's name is one line of 1 to 64 characters")?;
    at.key("cwd").path(step.cwd.as_ref())?;
    if step.action.is_none() {
        return at.require(
            step.name.is_some() && step.run.is_some(),
            "a step needs `name` and `run`, or `action`",
        );
    }
    for name in step.actions() {
        file.action(name).map_err(|error| at.key("action").fault(error))?;
    }
    let misplaced = [
        ("run", step.run.is_some()),
        ("cwd", step.cwd.is_some()),
        ("timeout", step.timeout.is_some()),
        ("retries", step.retries > 0),
        ("done_if", step.done_if.is_some()),
    ];
    misplaced.into_iter().try_for_each(|(key, is_given)| {
        at.key(key).require(!is_given, format!("this step has `action`, so `{key}` belongs in that action"))
    })
}
