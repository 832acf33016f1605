//! Creating, importing and editing tasks.

use std::collections::{HashMap, HashSet};

use super::records::on_task;
use super::{LONGEST_TEXT, check_text, refusal, shared_policy, wrong_state};
use crate::config::backlog::Backlog;
use crate::contract::request::Role;
use crate::contract::task::{
    AssignmentId, CreateTask, EditTask, ImportTasks, Imported, Task, TaskChanged, TaskId, TaskState,
};
use crate::contract::text::{check_name, clip};
use crate::contract::{Error, Result};
use crate::executor::command::check_directories;
use crate::executor::{Call, Host, Policy, Record, Recorder};
use crate::git::{Checkout, Direct};
use crate::store::tasks::TaskFields;
use crate::store::{Db, Tx};

const LONGEST_TITLE: usize = 1024;
const MOST_DEPENDENCIES: usize = 1000;

fn check_task_name(name: &str) -> Result<()> {
    let is_id = name.parse::<TaskId>().is_ok() || name.parse::<AssignmentId>().is_ok();
    if is_id || name.eq_ignore_ascii_case("last") {
        return Err(Error::invalid(format!("`{name}` cannot name a task, since it has a meaning already"))
            .argument("name"));
    }
    check_name("a task", name).map_err(|error| error.argument("name"))
}

fn check_name_is_free(db: &Db, call: &Call, name: &str) -> Result<()> {
    match db.task_named(&call.project, name)? {
        Some(other) => Err(Error::conflict(format!("{other} is already called {name}")).argument("name")),
        None => Ok(()),
    }
}

fn check_description(description: &str) -> Result<()> {
    let is_blank = description.len() <= LONGEST_TEXT && description.trim().is_empty();
    if is_blank { Ok(()) } else { check_text("description", description, LONGEST_TEXT) }
}

fn check_dependency_count(count: usize) -> Result<()> {
    if count > MOST_DEPENDENCIES {
        let message = format!("a task can come after at most {MOST_DEPENDENCIES} others");
        return Err(Error::invalid(message).argument("after"));
    }
    Ok(())
}

fn dependency(db: &Db, call: &Call, reference: &str) -> Result<TaskId> {
    match db.resolve_task(&call.project, reference).map_err(|error| error.argument("after"))? {
        task if task.state == TaskState::Cancelled => Err(wrong_state(&task, "waited for").argument("after")),
        task => Ok(task.id),
    }
}

fn dependencies(db: &Db, call: &Call, references: &[String]) -> Result<Vec<TaskId>> {
    references.iter().map(|reference| dependency(db, call, reference)).collect()
}

/// The branch that was asked for, or else the caller's. A task's own branch will be deleted, so from its worktree
/// that means the main checkout's.
fn choose_base(call: &Call, asked: Option<&str>) -> Result<Option<String>> {
    let own = Checkout::holding(call.origin.path()).filter(|checkout| checkout.made_for().is_none());
    let Some(checkout) = own.or_else(|| Checkout::holding(call.project.path())) else {
        let no_branches =
            || Error::invalid(format!("{} is not in a git repository, so it has no branches", call.project));
        return asked.map_or(Ok(None), |_| Err(no_branches()));
    };
    let git = &mut Direct(&call.inheritance.env);
    let Some(asked) = asked else {
        return match checkout.current_branch(git)?.0.into_string() {
            Ok(branch) if !branch.is_empty() => Ok(Some(branch)),
            Ok(_) => {
                Err(Error::invalid("HEAD is detached, so there is no current branch: name one with --base"))
            }
            Err(_) => Err(Error::invalid("the current branch's name is not UTF-8: name another with --base")),
        };
    };
    check_text("base", asked, LONGEST_TITLE)?;
    let branch = asked.trim_start_matches("refs/heads/");
    // The current branch may have no commit yet.
    if checkout.is_branch(git, branch)?
        || (!branch.is_empty() && checkout.current_branch(git)?.lossy() == branch)
    {
        return Ok(Some(branch.to_owned()));
    }
    Err(Error::not_found(format!("there is no local branch called {:?}", clip(asked, 80))))
}

impl Recorder for CreateTask {
    const POLICY: Policy = shared_policy(Role::Lead).in_browser();

    fn plan(self, _: &Host, call: &mut Call) -> Result<Record<TaskChanged>> {
        check_text("title", &self.title, LONGEST_TITLE)?;
        check_description(&self.description)?;
        self.name.as_deref().map(check_task_name).transpose()?;
        check_dependency_count(self.after.len())?;
        check_directories(call, None)?;
        let base = choose_base(call, self.base.as_deref()).map_err(|error| error.argument("base"))?;
        Ok(Record::new(format!("create task: {}", self.title), move |tx, call| {
            let Self { title, description, after, name, priority, .. } = &self;
            name.as_deref().map(|name| check_name_is_free(tx, call, name)).transpose()?;
            let after = dependencies(tx, call, after)?;
            let fields = TaskFields {
                name: name.as_deref(),
                title,
                description,
                base: base.as_deref(),
                priority: *priority,
            };
            let id = tx.create_task(&call.project, &fields, &call.actor.name)?;
            tx.set_dependencies(id, &after)?;
            let state = tx.announce_task(id, "created", call.id)?.state;
            Ok(TaskChanged { task_id: id, state, assignment_id: None, worktree: None })
        }))
    }
}

/// Branches, by what the entries of a backlog give as their `base`.
type Bases = HashMap<Option<String>, Option<String>>;

impl Recorder for ImportTasks {
    const POLICY: Policy = shared_policy(Role::Lead);

    fn plan(self, _: &Host, call: &mut Call) -> Result<Record<Imported>> {
        let file = clip(self.file.as_deref().unwrap_or("backlog"), 200);
        let backlog = Backlog::parse(&file, &self.backlog)?;
        check_directories(call, None)?;
        let mut bases = Bases::new();
        for entry in &backlog.entries {
            check_text("title", entry.title.get_ref(), LONGEST_TITLE)
                .and_then(|()| check_description(&entry.description))
                .and_then(|()| check_dependency_count(entry.after.len()))
                .map_err(|error| backlog.locate(entry.title.span(), error))?;
            if let Some(name) = &entry.name {
                check_task_name(name.get_ref()).map_err(|error| backlog.locate(name.span(), error))?;
            }
            let asked = entry.base.as_ref().map(|base| base.get_ref().clone());
            if !bases.contains_key(&asked) {
                let span = entry.base.as_ref().unwrap_or(&entry.title).span();
                bases.insert(
                    asked.clone(),
                    choose_base(call, asked.as_deref()).map_err(|error| backlog.locate(span, error))?,
                );
            }
        }
        Ok(Record::new(format!("import {file}"), move |tx, call| import(tx, call, &backlog, &bases)))
    }
}

/// An entry is the task of the same name or, if it has none, an unnamed task of the same title.
fn import(tx: &Tx, call: &Call, backlog: &Backlog, bases: &Bases) -> Result<Imported> {
    let unnamed: HashMap<_, _> = tx.unnamed_tasks(&call.project)?.into_iter().collect();
    let (mut added, mut existing) = (Vec::new(), Vec::new());
    for entry in &backlog.entries {
        let (name, title) = (entry.name(), entry.title.get_ref());
        if let Some(id) =
            name.map_or(Ok(unnamed.get(title).copied()), |name| tx.task_named(&call.project, name))?
        {
            existing.push(id);
            continue;
        }
        let base =
            bases.get(&entry.base.as_ref().map(|base| base.get_ref().clone())).and_then(Option::as_deref);
        let fields =
            TaskFields { name, title, description: &entry.description, base, priority: entry.priority };
        added.push((tx.create_task(&call.project, &fields, &call.actor.name)?, entry));
    }
    for &(id, entry) in &added {
        let after = entry.after.iter().map(|reference| {
            dependency(tx, call, reference.get_ref()).map_err(|error| backlog.locate(reference.span(), error))
        });
        tx.set_dependencies(id, &after.collect::<Result<Vec<_>>>()?)?;
        tx.announce_task(id, "created", call.id)?;
    }
    Ok(Imported { added: added.into_iter().map(|(id, _)| id).collect(), existing })
}

impl Recorder for EditTask {
    const POLICY: Policy = shared_policy(Role::Lead).in_browser();

    fn plan(self, host: &Host, call: &mut Call) -> Result<Record<TaskChanged>> {
        let Self { task_id, title, description, name, priority, base, after, .. } = self.clone();
        if [&title, &description, &name, &base].iter().all(|it| it.is_none())
            && priority.is_none()
            && after.is_none()
        {
            return Err(Error::invalid(
                "say what to change: the title, description, name, priority, base or after",
            ));
        }
        title.map(|title| check_text("title", &title, LONGEST_TITLE)).transpose()?;
        description.as_deref().map(check_description).transpose()?;
        name.as_deref().filter(|name| !name.is_empty()).map(check_task_name).transpose()?;
        check_dependency_count(after.map_or(0, |after| after.len()))?;
        let base = base
            .map(|base| choose_base(call, Some(&base)))
            .transpose()
            .map_err(|error| error.argument("base"))?;
        on_task(host, call, &task_id, ["edit", "edited"], move |tx, call, task, _| {
            self.apply(tx, call, task, base.as_ref().unwrap_or(&task.base).as_deref())
        })
    }
}

impl EditTask {
    fn apply(&self, tx: &Tx, call: &Call, task: &Task, base: Option<&str>) -> Result<()> {
        if self.expected_updated_at.is_some_and(|expected| expected != task.updated_at) {
            return Err(refusal(task, "edited", "it has changed since it was read"));
        }
        let name = self.name.as_deref().or(task.name.as_deref()).filter(|name| !name.is_empty());
        if let Some(name) =
            name.filter(|name| task.name.as_ref().is_none_or(|own| !own.eq_ignore_ascii_case(name)))
        {
            check_name_is_free(tx, call, name)?;
        }
        let before: HashSet<_> = tx.dependencies_of(task.id)?.into_iter().map(|it| it.id).collect();
        let after = self.after.as_deref().map(|after| dependencies(tx, call, after)).transpose()?;
        let after = after.filter(|after| before != after.iter().copied().collect());
        if (after.is_some() || base != task.base.as_deref()) && task.state != TaskState::Open {
            return Err(wrong_state(task, "given another base or other dependencies"));
        }
        if let Some(after) = &after {
            let later: HashSet<_> = tx.task_and_successors(task.id)?.into_iter().collect();
            if let Some(&other) = after.iter().find(|other| later.contains(other)) {
                let why = format!("coming after {} would form a cycle", tx.task(other)?.short());
                return Err(refusal(task, "edited", why).argument("after"));
            }
            tx.set_dependencies(task.id, after)?;
        }
        let old_description = tx.task_description(task.id)?;
        let (title, description) = (
            self.title.as_ref().unwrap_or(&task.title),
            self.description.as_ref().unwrap_or(&old_description),
        );
        tx.edit_task(
            task.id,
            &TaskFields { name, title, description, base, priority: self.priority.unwrap_or(task.priority) },
        )?;
        tx.announce_task(task.id, "edited", call.id)?;
        if *title != task.title || *description != old_description || base != task.base.as_deref() {
            tx.redirect_task(task.id, call.id)?;
        }
        tx.update_attention(task.id, call.id)
    }
}
