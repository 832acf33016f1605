//! What `spawn` and `launch` share: choosing a provider, making its agent, and working out its command line.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::prompt;
use super::registry::{self, Draft};
use crate::config::project::{ProjectFile, undeclared};
use crate::config::providers::{self, McpServer, Provider};
use crate::contract::agent::{Agent, AgentState, Invocation, OPERATOR};
use crate::contract::request::{Actor, OPERATION_VARIABLE, Role, TOKEN_VARIABLE};
use crate::contract::task::{Assignment, AssignmentState, Task, TaskId};
use crate::contract::{Code, Environment, Error, FailureCode, OperationId, OsText, Result};
use crate::executor::tasks::claim::{Claim, Resume};
use crate::executor::tasks::{configured_in, governing_file};
use crate::executor::{Call, Halt, Host, Run};
use crate::git::Direct;
use crate::platform::home::{self, SETTINGS_VARIABLE};
use crate::store::Tx;
use crate::store::agents::inboxes::Inbox;

/// The shell's status for a missing program.
const NOT_FOUND: i32 = 127;

/// Those of the settings and of the main checkout, whose own win. A task's worktree is not read.
pub fn declared(host: &Host, project: &OsText) -> Result<BTreeMap<String, Provider>> {
    with_checkouts(host, project, BTreeMap::new())
}

fn with_checkouts(
    host: &Host,
    project: &OsText,
    of_base: BTreeMap<String, Provider>,
) -> Result<BTreeMap<String, Provider>> {
    let mut declared = host.settings.current().providers.clone();
    declared.extend(of_base);
    let source = configured_in(project.path(), None);
    declared.extend(ProjectFile::load(source.as_deref().unwrap_or(project.path()))?.providers);
    Ok(declared)
}

/// Those that [`declared`] gives, and those of the task's base, which last while another branch is checked out.
pub fn declared_for(host: &Host, call: &Call, task: &Task) -> Result<BTreeMap<String, Provider>> {
    let git = &mut Direct(&call.inheritance.env);
    let of_base = governing_file(git, call.project.path(), task.base.as_deref(), None)?.providers;
    with_checkouts(host, &call.project, of_base)
}

/// The command line that provider `name` has under `key`.
pub fn template(
    declared: BTreeMap<String, Provider>,
    name: &str,
    key: &str,
    pick: fn(Provider) -> Option<Vec<String>>,
) -> Result<Vec<String>> {
    let mut known = providers::built_in();
    known.extend(declared);
    let provider = known.remove(name).ok_or_else(|| undeclared("provider", name, known.keys()))?;
    pick(provider).filter(|argv| !argv.is_empty()).ok_or_else(|| {
        let message =
            format!("[providers.{name}] has no `{key}`, which is the program to run and its arguments");
        Error::new(Code::InvalidConfiguration, message).argument("provider")
    })
}

/// An agent for `provider`, called after it and after the operation that starts it.
pub fn new_agent(host: &Host, call: &Call, provider: &str, role: Role) -> Result<Draft> {
    let stem: String = provider.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(40).collect();
    let name = format!("{stem}-{}", call.id.short().to_ascii_lowercase());
    Draft::new(host, name.trim_start_matches('-'), role, Some(provider), &call.project, call.id)
}

/// Gives a task to a new agent. One that is assigned already changes hands if no one is working on it, with
/// the messages that an owner who is gone never dealt with.
pub fn hand_over(tx: &Tx, call: &Call, claim: &Claim, task: TaskId, to: &str) -> Result<()> {
    let held = tx.task(task)?.assignment_id.map(|id| tx.assignment(id)).transpose()?;
    let Some(held) = held.filter(|held| !held.state.has_ended()) else {
        return claim.accept(tx, call, to, Resume::Own).map(drop);
    };
    if !call.actor.controls(&held.owner) {
        return Err(Error::denied(format!(
            "a {} cannot take {task} over, which is {}'s work",
            call.actor.role, held.owner
        )));
    }
    let is_unattended = match tx.agent(&held.owner)? {
        Some(Agent { state: AgentState::Active, provider: Some(_), name, .. }) => {
            return Err(Error::conflict(format!(
                "{task} is held by {name}, whose provider is still running; wait, or `coyard agent remove {name}`"
            )));
        }
        Some(Agent { state: AgentState::Active, .. }) | None => held.state != AssignmentState::Working,
        Some(gone) => {
            let successor = Inbox { project: call.project.clone(), owner: to.to_owned() };
            tx.forward(&Inbox { project: gone.project, owner: gone.name }, &successor, call.id)?;
            true
        }
    };
    claim.accept(tx, call, to, if is_unattended { Resume::Any } else { Resume::Own }).map(drop)
}

/// Whether `program` is not to be found, whatever directory it is run in.
pub fn is_missing(program: &str, env: &Environment) -> bool {
    let may_be = |file: PathBuf| file.is_relative() || file.is_file();
    match env.get("PATH") {
        _ if program.contains('/') => !may_be(program.into()),
        Some(path) => !std::env::split_paths(&path.0).any(|place| may_be(place.join(program))),
        None => false,
    }
}

fn missing_program(template: &[String], env: &Environment) -> Option<String> {
    template
        .first()
        .filter(|program| is_missing(program, env))
        .map(|program| format!("{program}: command not found"))
}

/// Fails before a worktree is made for a provider that is not installed. An open task is then open again.
pub fn check_installed(run: &mut Run, template: &[String]) -> Result<(), Halt> {
    let Some(why) = missing_program(template, run.env()) else { return Ok(()) };
    run.set_exit_code(Some(NOT_FOUND));
    Err(Halt::failed(FailureCode::SpawnFailed, why))
}

pub fn check_on_path(template: &[String], env: &Environment) -> Result<()> {
    missing_program(template, env).map_or(Ok(()), |why| Err(Error::not_found(why).argument("provider")))
}

/// A task that has an owner would not go back to that one, so it is never accepted for a missing provider.
pub fn check_could_take_over(call: &Call, task: &Task, template: &[String]) -> Result<()> {
    task.assignment_id.map_or(Ok(()), |_| check_on_path(template, &call.inheritance.env))
}

/// Revokes the token of the agent that an operation started, if it still has one.
pub fn revoke_agent_of(tx: &Tx, operation: OperationId) -> Result<()> {
    match tx.agent_started_by(operation)? {
        Some(agent) if agent.state == AgentState::Active => {
            registry::revoke(tx, &agent, AgentState::Exited, operation, tx.operation(operation)?.exit_code)
        }
        _ => Ok(()),
    }
}

/// How to run `template` as `agent`. `is_supervised` says that it runs inside this operation.
pub fn invocation(
    run: &Run,
    agent: &str,
    template: &[String],
    assignment: Option<&Assignment>,
    is_supervised: bool,
) -> Result<Invocation> {
    let actor = &run.operation().actor;
    let token_file = run.host().store.read(|db| db.token_file_of(agent))?;
    let (prompt, flags) = match assignment {
        Some(assignment) => {
            let reports_to = if *actor == Actor::fleet().name { OPERATOR } else { actor };
            let file = ProjectFile::load(assignment.directory.path()).unwrap_or_default();
            let actions = Vec::from_iter(file.actions.into_keys());
            (run.host().store.read(|db| prompt::for_worker(db, assignment, reports_to, &actions))?, &[][..])
        }
        None => (prompt::for_lead(agent), &["--allow-spawn"][..]),
    };
    let mut env = run.env().clone();
    env.set(TOKEN_VARIABLE, token_file.clone());
    if let Some(settings) = home::settings_file() {
        env.set(SETTINGS_VARIABLE, settings);
    }
    if !is_supervised {
        env.remove(OPERATION_VARIABLE);
    }
    let argv = providers::expand(template, &prompt, &McpServer::new(&run.host().home, flags, &env)?);
    Ok(Invocation {
        agent: agent.to_owned(),
        token_file,
        task_id: assignment.map(|it| it.task_id),
        assignment_id: assignment.map(|it| it.id),
        directory: assignment.map(|it| it.directory.clone()),
        argv: argv.into_iter().map(OsText::from).collect(),
    })
}
