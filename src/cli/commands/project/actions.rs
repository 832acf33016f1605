//! `init` and `do`.

use serde::Serialize;

use crate::cli::commands::run::{SCHEDULE, schedule};
use crate::cli::screen::Tone;
use crate::cli::session::{Reply, Session};
use crate::cli::table::{Command, Effect, IDENTITY, Param, Value, WAITING};
use crate::cli::{say, views};
use crate::contract::command::scheduled;
use crate::contract::project::{DeclaredAction, InitProject, ListActions, RunAction, WrittenFile};
use crate::contract::request::{Door, Nothing, Receipt};
use crate::contract::shape::Shape;
use crate::contract::{Error, Page, Result};

/// What `do` gives with an action, and without one.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum DoneOrListed {
    Done(Box<Receipt<Nothing>>),
    Listed(Page<DeclaredAction>),
}

pub const COMMANDS: &[Command] = &[
    Command {
        name: "init",
        summary: "Write a commented coyard.toml to start from",
        about: "It goes in the project's root. A file that is already there is left alone (exit 5).",
        params: &[WAITING],
        examples: &[("coyard init && coyard do hello", "Write the file, and run the action in it")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<WrittenFile>>(),
        run: |session| {
            session.perform(&InitProject {}, |screen, file| {
                screen.line(format!("wrote {}; try `coyard do hello`", views::path(&file.path)));
            })
        },
    },
    Command {
        name: "do",
        summary: "Run an action of coyard.toml, or list them",
        about: "The action runs from the project's root when it is the project's turn, and stops at its first failed \
                step, whose exit status is passed on. If only `continue_on_error` steps failed, the status is 5. \
                `coyard op retry` goes on from where it stopped.\n\n\
                Arguments reach each shell command as \"$@\". An action of one command that does not mention them \
                gets them at its end.",
        params: &[
            &[
                Param::operand("action", Value::Text, "ACTION", "Without it, list the actions"),
                Param::rest("args", "ARG", "Arguments for the action"),
            ],
            WAITING,
            SCHEDULE,
        ],
        examples: &[
            ("coyard do", "List the project's actions"),
            ("coyard do test -- --nocapture", "Run one, with an argument"),
            ("coyard do release --key release-1.4.0", "Release once, however often this is repeated"),
        ],
        effect: Effect::StandsIn,
        data: Shape::of::<DoneOrListed>(),
        run,
    },
];

fn run(session: &Session) -> Result<Reply> {
    let Some(action) = session.args.text("action") else { return list(session) };
    let request =
        scheduled!(RunAction { action: action, args: session.args.bytes("args") }, schedule(session));
    session.perform(&request, |_, _| {})
}

fn list(session: &Session) -> Result<Reply> {
    // Alone, it only reads.
    session.operation_id.set(None);
    // A tool call has to give a key either way.
    let identity = if session.door == Door::Mcp { &[] } else { IDENTITY };
    let mut own = session.args.command.own_params().chain(identity);
    if let Some(param) = own.find(|param| session.args.has(param.name)) {
        return Err(Error::invalid(format!("{} needs an ACTION", param.spelling())).argument("action"));
    }
    session.show(&ListActions { project: session.project()?, after: None, limit: None }, |screen, page| {
        if page.items.is_empty() {
            say("this project declares no actions; they go in coyard.toml, which `coyard init` writes");
        }
        let row = |action: &DeclaredAction| {
            let what = action.description.as_ref().map_or_else(|| Tone::Dim.on(&action.summary), Into::into);
            vec![Tone::Bold.on(&action.name), what]
        };
        screen.table(&[], page.items.iter().map(row));
    })
}
