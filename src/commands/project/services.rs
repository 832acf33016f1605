//! `up`, `down`, `restart`, `ps` and `env`.

use crate::commands::args::{args, operand};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{ALL_PROJECTS, Command, Effect, Paging, Run, Waiting};
use crate::console::screen::{Screen, Shrink, Style};
use crate::console::{say, views};
use crate::contract::Result;
use crate::contract::project::{ProjectEnv, ShowEnv};
use crate::contract::request::Receipt;
use crate::contract::service::{
    Affected, Down, ListServices, Restart, Service, ServicePage, ServiceState, Up,
};
use crate::contract::shape::Shape;

pub const COMMANDS: &[Command] = &[
    Command {
        name: "up",
        summary: "Start services, and wait until they are ready",
        about: "Each starts when those that it needs are ready, and independent ones start together. Running services \
                and finished one-shots are left alone. They keep your environment, and go on after this returns.\n\n\
                If some are not ready, the others stay up and the status is 5. Ctrl-C stops those that are not ready yet.",
        examples: &[
            ("coyard up", "Start everything in coyard.toml"),
            ("coyard up web", "Start web, and what it needs"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Affected>>(),
        run: &Run(|session, ServicesArgs { services, waiting }| {
            session.perform(&Up { services }, waiting, draw_affected)
        }),
    },
    Command {
        name: "down",
        summary: "Stop services",
        about: "Those that need a service are stopped before it. It succeeds only when all their processes are gone. \
                It works even if coyard.toml is broken or the directory has been deleted.",
        examples: &[
            ("coyard down", "Stop all of this project's"),
            ("coyard down --project ~/src/old-worktree", "Stop those of a directory that is gone"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Affected>>(),
        run: &Run(|session, ServicesArgs { services, waiting }| {
            session.perform(&Down { services }, waiting, |_, result| {
                result.services.is_empty().then(|| say("nothing was running"));
            })
        }),
    },
    Command {
        name: "restart",
        summary: "Stop services, and start them as they are now declared",
        about: "They get your present environment and env_file. A one-shot runs again. Services that need them are not \
                disturbed.",
        examples: &[
            ("coyard restart web", "Apply a change to web"),
            ("coyard restart migrate", "Migrate again"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Affected>>(),
        run: &Run(|session, ServicesArgs { services, waiting }| {
            session.perform(&Restart { services }, waiting, draw_affected)
        }),
    },
    Command {
        name: "ps",
        summary: "List services, with their states and ports",
        about: "A service is stopped, waiting (for those that it needs), starting, running (and ready), restarting \
                (after a pause), stopping, exited (with status 0) or failed.",
        examples: &[
            ("coyard ps", "This project's"),
            ("coyard ps --all-projects", "All that are not stopped, anywhere"),
        ],
        effect: Effect::Reads,
        data: Shape::of::<ServicePage>(),
        run: &Run(ps),
    },
    Command {
        name: "env",
        summary: "Print the ports of the project's services, as variables",
        about: "These are the COYARD_PORT_… variables that actions and services see. Secrets are never printed.",
        examples: &[(
            "eval \"$(coyard env)\"; redis-cli -p $COYARD_PORT_CACHE",
            "Reach this worktree's cache",
        )],
        effect: Effect::Reads,
        data: Shape::of::<ProjectEnv>(),
        run: &Run(|session, ()| {
            session.show(&ShowEnv { project: session.project()? }, |screen, env| {
                env.variables.iter().for_each(|(name, value)| screen.line(format!("export {name}={value}")));
            })
        }),
    },
];

args! {
    struct ServicesArgs {
        services: Vec<String> = operand("SERVICE", "Without any, all of the project's"),
        waiting: Waiting,
    }

    struct PsArgs {
        all_projects: bool = ALL_PROJECTS,
        paging: Paging,
    }
}

fn ps(session: &Session, PsArgs { all_projects, paging }: PsArgs) -> Result<Reply> {
    let query =
        ListServices { project: session.scope(all_projects)?, after: paging.after, limit: paging.limit };
    session.show(&query, |screen, ServicePage { page, problem }| {
        problem.iter().for_each(say);
        page.items.is_empty().then(|| say("no services"));
        draw(screen, &page.items, query.project.is_none());
        views::more(screen, page);
    })
}

fn draw_affected(screen: &mut Screen, result: Affected) {
    draw(screen, &result.services, false);
}

fn draw(screen: &mut Screen, services: &[Service], with_project: bool) {
    fn text(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }

    let row = |service: &Service| {
        let style = match service.state {
            ServiceState::Running => Style::Good,
            ServiceState::Waiting | ServiceState::Starting | ServiceState::Stopping => Style::Busy,
            ServiceState::Restarting => Style::Warn,
            ServiceState::Failed => Style::Bad,
            ServiceState::Stopped | ServiceState::Exited => Style::Dim,
        };
        let is_running = service.state == ServiceState::Running;
        vec![
            views::project(&service.project, with_project),
            Style::Bold.on(&service.name),
            style.on(service.state.as_str()),
            Shrink::Omit.on(Style::Dim.on(text(service.since.map(views::ago)))),
            Shrink::Omit.on(text(service.pid)),
            text(service.port).into(),
            Shrink::Omit.on(text(Some(service.restarts).filter(|&count| count > 0))),
            text(service.link.as_ref().filter(|_| is_running)).into(),
            text(service.message.as_ref().filter(|_| !is_running)).into(),
        ]
    };
    let headings = ["PROJECT", "SERVICE", "STATE", "SINCE", "PID", "PORT", "RESTARTS", "LINK", "NOTE"];
    screen.table(&headings, services.iter().map(row));
}
