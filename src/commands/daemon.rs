//! `daemon start|stop|restart|status|serve`.

use std::time::Duration;

use crate::client;
use crate::commands::args::{args, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run};
use crate::config::settings::Settings;
use crate::console::screen::{Cell, Style};
use crate::console::{say, views};
use crate::contract::Result;
use crate::contract::daemon::{DaemonStatus, ShowDaemon, StopDaemon};
use crate::contract::shape::Shape;
use crate::platform::home::{self, Home};
use crate::platform::process;

const DAEMON: Command = Command {
    name: "daemon start",
    summary: "Start the daemon, unless it is running",
    about: "Commands start it when they need it, so this is seldom necessary.",
    examples: &[("coyard daemon start", "Resume queued work now")],
    effect: Effect::Reads,
    data: Shape::of::<DaemonStatus>(),
    run: &Run(start),
};

pub const COMMANDS: &[Command] = &[
    DAEMON,
    Command {
        name: "daemon stop",
        summary: "Stop the daemon, unless it is stopped",
        about: "Running operations are cancelled and listed, and services are stopped. Queued operations stay queued until the next \
                start, and callers that are waiting for them exit 7. What a daemon that crashed left running is \
                stopped too.",
        examples: &[("coyard daemon stop --drain", "Stop once what is running has finished")],
        run: &Run(|session, args: StopArgs| draw(session, &stop_everything(session, args.drain)?)),
        ..DAEMON
    },
    Command {
        name: "daemon restart",
        summary: "Replace the daemon with a new one",
        about: "Running operations and services go on under the new daemon, and callers that are waiting reconnect. \
                If the settings are invalid, the daemon is left as it is.",
        examples: &[("coyard daemon restart", "Switch to an upgraded coyard without disturbing any work")],
        run: &Run(restart),
        ..DAEMON
    },
    Command {
        name: "daemon status",
        summary: "Show the daemon's process ID, version and socket",
        about: "It never starts the daemon, and exits 7 if there is none.",
        examples: &[("coyard daemon status", "Is it running?")],
        run: &Run(|session, ()| {
            draw(session, &session.new_client()?.without_autostart().query(&ShowDaemon {})?)
        }),
        ..DAEMON
    },
    Command {
        name: "daemon serve",
        summary: "Be the daemon, in the foreground",
        about: "For a service manager, or to watch its log. SIGTERM, SIGINT and SIGHUP stop it as `coyard daemon stop` \
                does. SIGUSR2 makes it exit and leave all running work to the next daemon.",
        examples: &[("coyard daemon serve", "Run it until Ctrl-C")],
        run: &Run(serve),
        ..DAEMON
    },
];

args! {
    struct StopArgs {
        drain: bool = switch("Wait for running operations to finish first"),
    }

    struct ServeArgs {
        detach: bool = switch("Go into the background, and print one line of JSON once it is ready"),
    }
}

fn start(session: &Session, (): ()) -> Result<Reply> {
    draw(session, &session.query(&ShowDaemon {})?)
}

fn restart(session: &Session, args: StopArgs) -> Result<Reply> {
    // The next daemon would refuse to start, and leave none.
    Settings::read(home::settings_file().as_deref())?;
    stop(session, StopDaemon { drain: args.drain, restart: true })?;
    start(session, ())
}

fn stop_everything(session: &Session, drain: bool) -> Result<DaemonStatus> {
    let request = StopDaemon { drain, restart: false };
    let (stopped, home) = (stop(session, request)?, Home::locate()?);
    if !home.lock().exists() || home.was_stopped() && crate::daemon::Survivors::find(&home).pids().is_empty()
    {
        return Ok(stopped);
    }
    super::upkeep::require_operator(session)?;
    let cancelled = [stopped.cancelled, crate::daemon::stop_after_crash(&home)?].concat();
    // Another caller may have started a daemon first.
    let stopped = stop(session, request)?;
    Ok(DaemonStatus { cancelled: [cancelled, stopped.cancelled].concat(), ..stopped })
}

fn stop(session: &Session, request: StopDaemon) -> Result<DaemonStatus> {
    let client = session.new_client()?.without_autostart();
    let stopped = client.query(&ShowDaemon {}).and_then(|running| {
        // A daemon of 0.1 has no keepers, and would cancel what it runs.
        let must_drain = request.restart && running.version.is_some_and(|it| it.starts_with("0.1."));
        if must_drain && !session.json {
            say(
                "waiting for the 0.1 daemon's running operations to end; its services will then be restarted",
            );
        }
        let request = StopDaemon { drain: request.drain || must_drain, ..request };
        let stopped = client.post(StopDaemon::PATH, &request)?;
        // It has let go of everything by now, and has only to exit.
        running.pid.map(|pid| process::await_exit(pid, Duration::from_secs(2)));
        Ok(stopped)
    });
    match stopped {
        Err(error) if client::is_not_running(&error) => {
            Ok(DaemonStatus::stopped(client.home.socket().into()))
        }
        stopped => stopped,
    }
}

fn serve(session: &Session, args: ServeArgs) -> Result<Reply> {
    let home = Home::locate()?;
    if args.detach {
        return crate::daemon::serve_detached(&home).map(|()| Reply::default());
    }
    crate::daemon::serve(&home)?;
    session.reply(&DaemonStatus::stopped(home.socket().into()), |_| {})
}

fn draw(session: &Session, status: &DaemonStatus) -> Result<Reply> {
    let state = match status.stopping {
        Some(stop) => Style::Warn.on(stop.state().as_str()),
        None if status.running => Style::Good.on("running"),
        None => "stopped".into(),
    };
    session.reply(status, |screen| {
        screen.fields([
            ("daemon", Some(state)),
            ("pid", status.pid.map(|pid| pid.to_string().into())),
            ("version", status.version.as_ref().map(Cell::from)),
            ("socket", status.running.then(|| status.socket.lossy().into())),
            ("started", status.started_at.map(|time| views::ago(time).into())),
        ]);
        let lists = [("waiting for", &status.waiting_for), ("cancelled", &status.cancelled)];
        let rows = lists.into_iter().flat_map(|(what, operations)| {
            operations.iter().map(move |it| {
                vec![
                    Style::Warn.on(what),
                    it.operation_id.short().into(),
                    views::project(&it.project, true),
                    (&it.title).into(),
                ]
            })
        });
        screen.table(&[], rows);
    })
}
