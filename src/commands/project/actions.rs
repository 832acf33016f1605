//! `init` and `do`.

use serde::Serialize;

use crate::commands::args::{Args, args, operand, rest};
use crate::commands::run::ScheduleArgs;
use crate::commands::session::{Reply, Session, TerminalArgs};
use crate::commands::table::{Command, Effect, Identity, Run, Waiting};
use crate::console::screen::Style;
use crate::console::{say, views};
use crate::contract::command::scheduled;
use crate::contract::project::{DeclaredAction, InitProject, Initialized, ListActions, RunAction};
use crate::contract::request::{Door, Nothing, Receipt};
use crate::contract::shape::Shape;
use crate::contract::{Error, OsText, Page, Result};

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
        summary: "Write a coyard.toml from what the project has",
        about: "Services come from Procfile.dev or Procfile, or else from the dev, start or serve script of \
                package.json. Actions come from the Makefile's targets, the other scripts and Cargo.toml. A project \
                with none of these gets commented examples.\n\n\
                The file goes in the project's root. One that is already there is left alone (exit 5).",
        examples: &[("coyard init && coyard do", "Write the file, and list its actions")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Initialized>>(),
        run: &Run(|session, waiting| {
            session.perform(&InitProject {}, waiting, |screen, file| {
                screen.line(format!("wrote {}", views::path(&file.path)));
                let list = |names: &[String]| (!names.is_empty()).then(|| names.join(", ").into());
                screen.fields([("coyard do", list(&file.actions)), ("coyard up", list(&file.services))]);
            })
        }),
    },
    Command {
        name: "do",
        summary: "Run an action of coyard.toml, or list them",
        about: "The action runs from the project's root when it is the project's turn and the services that it needs are up. It stops at its first failed \
                step, whose exit status is passed on. If only `continue_on_error` steps failed, the status is 5. \
                `coyard op retry` goes on from where it stopped.\n\n\
                Arguments reach each shell command as \"$@\". An action of one command that does not mention them \
                gets them at its end.",
        examples: &[
            ("coyard do", "List the project's actions"),
            ("coyard do test -- --nocapture", "Run one, with an argument"),
            ("coyard do release --key release-1.4.0", "Release once, however often this is repeated"),
        ],
        effect: Effect::RunsCommand,
        data: Shape::of::<DoneOrListed>(),
        run: &Run(run),
    },
];

args! {
    struct DoArgs {
        action: Option<String> = operand("ACTION", "Without it, list the actions"),
        args: Vec<OsText> = rest("ARG", "Arguments for the action"),
        waiting: Waiting,
        terminal: TerminalArgs,
        schedule: ScheduleArgs,
    }
}

fn run(session: &Session, DoArgs { action, args, waiting, terminal, schedule }: DoArgs) -> Result<Reply> {
    let Some(action) = action else { return list(session) };
    let request = scheduled!(RunAction { action: action, args: args }, schedule.into_schedule(session));
    session.perform_then(&request, waiting, terminal, |receipt| session.reply(receipt, |_| {}))
}

fn list(session: &Session) -> Result<Reply> {
    // Alone, it only reads.
    session.operation_id.set(None);
    // A tool call has to give a key either way.
    let identity = if session.door == Door::Mcp { Vec::new() } else { Identity::params() };
    if let Some(param) = session.values.first_of([DoArgs::params(), identity].concat()) {
        return Err(Error::invalid(format!("{} needs an ACTION", param.spelling())).argument("action"));
    }
    session.show(&ListActions { project: session.project()?, after: None, limit: None }, |screen, page| {
        if page.items.is_empty() {
            say("this project declares no actions; they go in coyard.toml, which `coyard init` writes");
        }
        let row = |action: &DeclaredAction| {
            let what = action.description.as_ref().map_or_else(|| Style::Dim.on(&action.summary), Into::into);
            vec![Style::Bold.on(&action.name), what]
        };
        screen.table(&[], page.items.iter().map(row));
    })
}
