//! `up`, `down`, `restart` and `ps`.

use crate::commands::args::{args, operand, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{ALL_PROJECTS, Command, Effect, Paging, Run, Waiting};
use crate::console::screen::{Screen, Shrink, Style};
use crate::console::{say, views};
use crate::contract::Result;
use crate::contract::request::Receipt;
use crate::contract::service::{
    Affected, Down, ListServices, Restart, Service, ServicePage, ServiceState, Up,
};
use crate::contract::shape::Shape;

pub const COMMANDS: &[Command] = &[
    Command {
        name: "up",
        summary: "Start services, and wait until they are ready",
        about: "Each starts when those that it needs are ready, and independent ones start together. A running service \
                is restarted if it is unhealthy, or if its declaration, [env] or the env_file has changed. One-shots \
                run again. Without names, it also stops those that are no longer declared. Services keep your \
                environment, and go on after this returns. A project with no \
                coyard.toml has the services of its Procfile.dev or Procfile.\n\n\
                If some are not ready, the others stay up and the status is 5. Ctrl-C stops those that are not ready yet.",
        examples: &[
            ("coyard up", "Make what runs match coyard.toml"),
            ("coyard up web", "Start web, and what it needs"),
            ("coyard up --attach", "Watch their output until Ctrl-C, which stops them"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Affected>>(),
        run: &Run(
            |session, UpArgs { shared: ServicesArgs { services, now, waiting }, attach }| match attach {
                true => super::attach::run(session, &Up { services, now }, waiting),
                false => session.perform(&Up { services, now }, waiting, draw_affected),
            },
        ),
    },
    Command {
        name: "down",
        summary: "Stop services",
        about: "Those that need a service are stopped before it. It succeeds only when all their processes are gone. \
                It cancels an `up` that is waiting for the same services, and works even if coyard.toml is broken or \
                the directory has been deleted.",
        examples: &[
            ("coyard down", "Stop all of this project's"),
            ("coyard down --all-projects", "Stop all, everywhere"),
            ("coyard down --project ~/src/old-worktree", "Stop those of a directory that is gone"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Affected>>(),
        run: &Run(|session, DownArgs { shared: ServicesArgs { services, now, waiting }, all_projects }| {
            session.perform(&Down { services, now, all_projects }, waiting, |_, result| {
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
            ("coyard restart --now web", "Restart web, even during a test run"),
            ("coyard restart migrate", "Migrate again"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Affected>>(),
        run: &Run(|session, ServicesArgs { services, now, waiting }| {
            session.perform(&Restart { services, now }, waiting, draw_affected)
        }),
    },
    Command {
        name: "ps",
        summary: "List services, with their states, addresses and use of resources",
        about: "A service is stopped, waiting (for those that it needs), starting, running (and ready), \
                unhealthy, restarting (after a pause), stopping, exited (with status 0) or failed. CPU and MEMORY \
                count all its processes. NOTE says if it has changed, or if its directory is gone.",
        examples: &[
            ("coyard ps", "This project's"),
            ("coyard ps --all-projects", "All that are not stopped, anywhere"),
        ],
        effect: Effect::Reads,
        data: Shape::of::<ServicePage>(),
        run: &Run(ps),
    },
];

args! {
    struct ServicesArgs {
        services: Vec<String> = operand("SERVICE", "Without any, all of the project's"),
        now: bool = switch("Do not wait for the project's commands and actions"),
        waiting: Waiting,
    }

    struct UpArgs {
        shared: ServicesArgs,
        attach: bool = switch("Stay in the foreground and print their output; Ctrl-C stops them").short('a'),
    }

    struct DownArgs {
        shared: ServicesArgs,
        all_projects: bool = ALL_PROJECTS.help("Stop every project's services, as with --now"),
    }

    struct PsArgs {
        all_projects: bool = ALL_PROJECTS,
        paging: Paging,
    }
}

fn ps(session: &Session, PsArgs { all_projects, paging }: PsArgs) -> Result<Reply> {
    let query =
        ListServices { project: session.scope(all_projects)?, after: paging.after, limit: paging.limit };
    let listed = session.query(&query)?;
    let ServicePage { page, problem } = &listed;
    if let Some(problem) =
        problem.as_ref().filter(|_| page.items.iter().all(|it| it.state == ServiceState::Stopped))
    {
        return Err(problem.clone());
    }
    session.reply(&listed, |screen| {
        problem.iter().for_each(say);
        page.items.is_empty().then(|| say("no services"));
        draw(screen, &page.items, query.project.is_none());
        views::more(screen, page);
    })
}

pub fn draw_affected(screen: &mut Screen, result: Affected) {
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
            ServiceState::Restarting | ServiceState::Unhealthy => Style::Warn,
            ServiceState::Failed => Style::Bad,
            ServiceState::Stopped | ServiceState::Exited => Style::Dim,
        };
        let note = match service {
            Service { orphaned: true, .. } => {
                Some("its directory is gone; stop it with `coyard down --project DIRECTORY`")
            }
            Service { changed: true, .. } => Some("changed; `coyard up` applies that"),
            _ => None,
        };
        let message = service.message.as_deref().filter(|_| service.state != ServiceState::Running);
        vec![
            views::project(&service.project, with_project),
            Style::Bold.on(&service.name),
            style.on(service.state.as_str()),
            Shrink::Omit.on(Style::Dim.on(text(service.since.map(views::ago)))),
            Shrink::Omit.on(text(service.pid)),
            Shrink::Omit.on(text(service.cpu_percent.map(|percent| format!("{percent:.0}%")))),
            Shrink::Omit.on(text(service.memory_bytes.map(views::size))),
            Shrink::Omit.on(text(Some(service.restarts).filter(|&count| count > 0))),
            if service.state.has_been_ready() { Style::Plain } else { Style::Dim }
                .on(text(service.address())),
            Vec::from_iter(message.into_iter().chain(note)).join("; ").into(),
        ]
    };
    let headings =
        ["PROJECT", "SERVICE", "STATE", "SINCE", "PID", "CPU", "MEMORY", "RESTARTS", "ADDRESS", "NOTE"];
    screen.table(&headings, services.iter().map(row));
}
