//! `attach`.

use crate::commands::args::{args, operand};
use crate::commands::operations;
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run};
use crate::console::say;
use crate::contract::operation::ListOperations;
use crate::contract::page::MAX_ITEMS;
use crate::contract::request::Nothing;
use crate::contract::service::Service;
use crate::contract::shape::Shape;
use crate::contract::terminal::AttachService;
use crate::contract::text::clip;
use crate::contract::{Error, Operation, Result, State};

pub const COMMANDS: &[Command] = &[Command {
    name: "attach",
    summary: "Join the terminal of an operation or a service",
    about: "It shows the recent output, and then your keys reach the command, Ctrl-C included. Ctrl-\\ detaches. Several \
            terminals can attach at once. It takes no --json.\n\n\
            When the operation ends, this exits with its status. With a service, it lasts until that is stopped. An \
            agent can attach only to its own operations.",
    examples: &[
        ("coyard attach", "Answer the prompt of a command whose terminal has closed"),
        ("coyard attach web", "Reach a service that has stopped at a breakpoint"),
    ],
    effect: Effect::Attaches,
    data: Shape::of::<Nothing>(),
    run: &Run(run),
}];

args! {
    struct AttachArgs {
        target: Option<String> =
            operand("TARGET", "A service, or an operation's ID or its ending; by default, the only one with a terminal"),
    }
}

enum Target {
    Operation(Box<Operation>),
    Service(String),
}

fn run(session: &Session, AttachArgs { target }: AttachArgs) -> Result<Reply> {
    if session.json {
        return Err(
            Error::invalid("`attach` takes no --json: the command owns the terminal").argument("json")
        );
    }
    let services = super::logs::services(session);
    let target = match target {
        None => only_candidate(session, services)?,
        Some(name) if services.iter().any(|service| service.name == name) => Target::Service(name),
        Some(id) => {
            Target::Operation(session.query(&operations::lookup(session, id, false)?)?.operation.into())
        }
    };
    match target {
        Target::Operation(operation) if operation.has_terminal => session.attach_to_operation(&operation),
        Target::Operation(operation) => {
            let (what, id) = (operation.named(), operation.id.short());
            Err(Error::conflict(format!("{what} has no terminal; `coyard logs -f {id}` shows its output")))
        }
        Target::Service(service) => {
            session.attach_to_service(&AttachService {
                project: session.project()?,
                service: service.clone(),
            })?;
            say(format_args!("{service} has ended"));
            Ok(Reply::default())
        }
    }
}

fn only_candidate(session: &Session, services: Vec<Service>) -> Result<Target> {
    let (project, state) = (Some(session.project()?), State::ACTIVE.to_vec());
    let active = ListOperations { project, state, limit: Some(MAX_ITEMS), ..ListOperations::default() };
    let operations = session.query(&active)?.items.into_iter().rev().filter(|it| it.has_terminal);
    let services = services.into_iter().filter(|it| it.has_terminal && it.state.is_active());
    let mut candidates = Vec::from_iter(operations.map(|it| Target::Operation(it.into())));
    candidates.extend(services.map(|service| Target::Service(service.name)));
    if candidates.len() > 1 {
        let names = candidates.iter().map(|candidate| match candidate {
            Target::Operation(it) => format!("{} ({})", it.id.short(), clip(&it.title, 40)),
            Target::Service(name) => name.clone(),
        });
        return Err(
            Error::invalid(format!("say which: {}", Vec::from_iter(names).join(", "))).argument("target")
        );
    }
    candidates.pop().ok_or_else(|| Error::not_found("nothing in this project is running with a terminal"))
}
