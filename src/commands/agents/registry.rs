//! `agent add`, `agent list` and `agent remove`.

use crate::commands::args::{Param, args, flag, operand, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{ALL_PROJECTS, Command, Effect, Paging, Run};
use crate::console::screen::Style;
use crate::console::{say, views};
use crate::contract::agent::{AddAgent, Agent, AgentAdded, AgentEnded, AgentState, ListAgents, RemoveAgent};
use crate::contract::request::{Receipt, Role, TOKEN_VARIABLE};
use crate::contract::shape::Shape;
use crate::contract::{Page, Result};

const NAME: Param = operand("NAME", "The agent's name");

pub const COMMANDS: &[Command] = &[
    Command {
        name: "agent add",
        summary: "Give an agent a name, a role and a token",
        about: "It prints the path of the token's file. A caller whose COYARD_TOKEN_FILE names that file is the agent. \
                `spawn` and `launch` add their own agents, so this is for programs that you start yourself.\n\n\
                A worker reads, claims tasks, submits its own work, sends messages, and runs and cancels its own \
                operations. A lead also creates, edits, spawns, integrates, rejects, recovers and closes. Roles prevent accidents; \
                they are not a sandbox.",
        examples: &[(
            "COYARD_TOKEN_FILE=$(coyard agent add ada) my-agent",
            "Run a program as a worker called ada",
        )],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<AgentAdded>>(),
        run: &Run(add),
    },
    Command {
        name: "agent list",
        summary: "List agents, newest first",
        about: "",
        examples: &[("coyard agent list", "This repository's active agents")],
        effect: Effect::Reads,
        data: Shape::of::<Page<Agent>>(),
        run: &Run(list),
    },
    Command {
        name: "agent remove",
        summary: "Revoke an agent's token",
        about: "If `spawn` started it, its provider is stopped too. Its task stays assigned and its work stays in the \
                worktree: `spawn` resumes it, and `task recover` reopens it.",
        examples: &[("coyard agent remove ada", "Refuse all further calls from ada")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<AgentEnded>>(),
        run: &Run(remove),
    },
];

args! {
    struct AddArgs {
        name: String = NAME,
        role: Option<Role> = flag("ROLE", "worker, which is the default, or lead"),
    }

    struct ListArgs {
        all: bool = switch("Include those that have exited or been removed").short('a'),
        all_projects: bool = ALL_PROJECTS,
        paging: Paging,
    }

    struct RemoveArgs {
        name: String = NAME,
    }
}

fn add(session: &Session, AddArgs { name, role }: AddArgs) -> Result<Reply> {
    let role = role.unwrap_or(Role::Worker);
    session.record(&AddAgent { name, role }, |screen, added| {
        if screen.is_terminal() {
            say(format_args!("added {} {}; to act as it, set {TOKEN_VARIABLE} to:", added.role, added.name));
        }
        screen.line(added.token_file.lossy());
    })
}

fn list(session: &Session, ListArgs { all, all_projects, paging }: ListArgs) -> Result<Reply> {
    let query =
        ListAgents { project: session.scope(all_projects)?, all, after: paging.after, limit: paging.limit };
    let row = |agent: &Agent| {
        vec![
            (&agent.name).into(),
            agent.role.as_str().into(),
            if agent.state == AgentState::Active { Style::Good } else { Style::Dim }.on(agent.state.as_str()),
            if agent.unread > 0 { agent.unread.to_string() } else { String::new() }.into(),
            Style::Dim.on(views::ago(agent.created_at)),
            agent.provider.clone().unwrap_or_default().into(),
            agent.operation_id.map(|id| id.short()).unwrap_or_default().into(),
            if query.project.is_none() { views::path(&agent.project) } else { String::new() }.into(),
        ]
    };
    session.show(&query, |screen, page| {
        if page.items.is_empty() {
            say("no agents; `coyard launch`, `coyard spawn` and `coyard agent add` make one");
        }
        let headings = ["NAME", "ROLE", "STATE", "UNREAD", "ADDED", "PROVIDER", "OPERATION", "PROJECT"];
        screen.table(&headings, page.items.iter().map(row));
        views::more(screen, page);
    })
}

fn remove(session: &Session, RemoveArgs { name }: RemoveArgs) -> Result<Reply> {
    session.record(&RemoveAgent { name }, |screen, agent| screen.line(format!("removed {}", agent.name)))
}
