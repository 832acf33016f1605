//! `doctor`: looks at everything that coyard depends on, and changes nothing.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;
use std::{fs, io};

use serde::Serialize;

use crate::client::{self, Client};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run};
use crate::config::project::ProjectFile;
use crate::config::providers;
use crate::config::settings::Settings;
use crate::console::screen::{Screen, Style};
use crate::console::views;
use crate::contract::daemon::ShowDaemon;
use crate::contract::request::TOKEN_VARIABLE;
use crate::contract::service::ListServices;
use crate::contract::shape::Shape;
use crate::contract::{Code, Context, Error, OsText, Result, VERSION, words};
use crate::platform::home::{self, Home};
use crate::platform::manager::{self, Logout};
use crate::platform::{self, inspect, spawn};
use crate::store::upkeep::{self, Snapshot};

pub const COMMAND: Command = Command {
    name: "doctor",
    summary: "Check coyard's files, daemon and tools, and say how to fix what is wrong",
    about: "It checks the data directory's permissions, the socket and lock, the daemon's version, what a logout \
            does, the whole database, disk space, the settings, the project file, services, git and the agent \
            providers. It changes nothing, and never starts the daemon.\n\n\
            A warning still exits 0. A problem exits with the status of the first one, and under `--json` the checks \
            are then in `details.checks`.",
    examples: &[("coyard doctor", "Find out why something does not work")],
    effect: Effect::Reads,
    data: Shape::of::<Report>(),
    run: &Run(run),
};

/// Below this, new work is refused or soon will be.
const NO_SPACE: u64 = 8 << 20;
const LITTLE_SPACE: u64 = 256 << 20;
/// Only tasks need it.
const OLDEST_GIT: [u32; 2] = [2, 28];

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Report {
    checks: Vec<Check>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

words! {
    Health { Ok = "ok", Warning = "warning", Problem = "problem" }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Finding {
    status: Health,
    message: String,
    /// Null when all is well.
    fix: Option<String>,
    /// For a problem, the error that commands meet because of it.
    code: Option<Code>,
}

fn fine(message: impl Into<String>) -> Finding {
    Finding { status: Health::Ok, message: message.into(), fix: None, code: None }
}

fn warning(message: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding { status: Health::Warning, fix: Some(fix.into()), ..fine(message) }
}

fn problem(error: Error, fix: impl Into<String>) -> Finding {
    Finding { status: Health::Problem, code: Some(error.code), ..warning(error.to_string(), fix) }
}

fn run(session: &Session, (): ()) -> Result<Reply> {
    let (home, project) = (Home::locate()?, session.project()?);
    let findings = [
        ("permissions", permissions(&home)),
        ("daemon", daemon(session, &home)),
        ("logout", logout(&home)),
        ("sqlite", sqlite()),
        ("database", database(&home)),
        ("disk", disk(&home)),
        ("settings", settings()),
        ("project", project_file(project.path())),
        ("services", services(session)),
        ("git", git()),
        ("providers", providers(project.path())),
    ];
    let report = Report { checks: findings.map(|(name, finding)| Check { name, finding }).into() };
    let first_problem = report.checks.iter().find_map(|check| {
        Some(Error::new(check.finding.code?, format!("{}: {}", check.name, check.finding.message)))
    });
    let status = first_problem.as_ref().map_or(0, |error| error.code.exit_status());
    match first_problem {
        Some(error) if session.json => Err(error.with("checks", report.checks)),
        _ => Ok(Reply { status, ..session.reply(&report, |screen| draw(screen, &report))? }),
    }
}

fn draw(screen: &mut Screen, report: &Report) {
    for Check { name, finding } in &report.checks {
        let style = match finding.status {
            Health::Ok => Style::Good,
            Health::Warning => Style::Warn,
            Health::Problem => Style::Bad,
        };
        screen.spans([
            style.on(format!("{:9}", finding.status)),
            format!("{name:13}{}", finding.message).into(),
        ]);
        if let Some(fix) = &finding.fix {
            screen.spans([Style::Dim.on(format!("{:22}fix: ", "")), fix.into()]);
        }
    }
}

fn permissions(home: &Home) -> Finding {
    let (root, elsewhere) = (home.root(), "set COYARD_HOME to a directory of your own");
    let shown = root.display();
    match fs::metadata(root) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            return fine(format!("{shown} will be made by the first command"));
        }
        Ok(found) if found.is_dir() && found.uid() == platform::user_id() && found.mode() & 0o1000 == 0 => {}
        Ok(_) => {
            return problem(
                Error::denied(format!("{shown} is not a directory of this user's alone")),
                elsewhere,
            );
        }
        Err(cause) => return problem(Error::denied(format!("cannot reach {shown}: {cause}")), elsewhere),
    }
    let own = ["coyard.db-wal", "coyard.db-shm"].map(|name| root.join(name));
    let own =
        [root.to_owned(), home.database(), home.socket(), home.lock(), home.logs()].into_iter().chain(own);
    let fault = own.into_iter().find_map(|path| {
        let found = path.metadata().ok()?;
        let (mode, wanted) = (found.mode() & 0o777, if found.is_dir() { 0o700 } else { 0o600 });
        let (fault, command) = if found.uid() != platform::user_id() {
            ("belongs to another user".to_owned(), "sudo chown -R \"$USER\"".to_owned())
        } else {
            (mode != wanted).then(|| (format!("has mode {mode:03o}"), format!("chmod {wanted:o}")))?
        };
        let fix = format!("{command} {}", OsText::from(&path).quoted());
        Some(problem(Error::denied(format!("{} {fault}", path.display())), fix))
    });
    fault.unwrap_or_else(|| fine(format!("{shown} is private")))
}

fn daemon(session: &Session, home: &Home) -> Finding {
    let asked = Client::new(session.door)
        .and_then(|client| client.without_autostart().query_until(Instant::now(), |_| ShowDaemon {}));
    let holder = home.lock_owner();
    let is_locked = inspect::is_locked(&home.lock());
    let error = match (asked, holder) {
        (Ok(status), _) => {
            let (version, pid) = (status.version.unwrap_or_default(), status.pid.unwrap_or_default());
            return match version == VERSION {
                true => fine(format!("version {version} is running as process {pid}")),
                false => warning(
                    format!("version {version} is running, and this is {VERSION}"),
                    "coyard daemon restart",
                ),
            };
        }
        (Err(error), _) if !client::is_not_running(&error) => error,
        _ if is_locked => Error::unavailable("the lock is held, but nothing listens on the socket"),
        (_, Some(pid)) => {
            let fix = "coyard daemon start; then `coyard recovery` says what was interrupted";
            return warning(format!("process {pid} ended without stopping in order"), fix);
        }
        _ => return fine("not running; the first command that needs it starts it"),
    };
    let fix = match (error.code, holder.filter(|_| is_locked)) {
        (Code::Unauthenticated, _) => format!("unset {TOKEN_VARIABLE}, or get a new token"),
        (Code::Unavailable, Some(pid)) => {
            format!("it may be starting or stopping; if this lasts, end process {pid}, which holds the lock")
        }
        _ => format!("see {}", home.daemon_log().display()),
    };
    problem(error, fix)
}

fn logout(home: &Home) -> Finding {
    let linger = "loginctl enable-linger";
    match manager::logout(home, home.lock_owner().filter(|_| inspect::is_locked(&home.lock()))) {
        Logout::Survives => fine("work goes on after you log out"),
        Logout::StopsUserManager => warning("your last logout stops the daemon and all running work", linger),
        Logout::KillsSession => warning(
            "logging out of the session that started the daemon kills it and all running work",
            format!("enable the unit that `coyard daemon unit` prints, then `{linger}`"),
        ),
        Logout::StopsAgent => fine("logging out of the desktop stops the daemon and cancels running work"),
    }
}

fn sqlite() -> Finding {
    let ((number, version), (oldest, wanted)) = (upkeep::sqlite_version(), upkeep::OLDEST_SQLITE);
    if number < oldest {
        let fix = "upgrade it, or build coyard with its default features, which include one";
        return warning(format!("version {version} is older than {wanted}"), fix);
    }
    fine(format!("version {version}"))
}

fn database(home: &Home) -> Finding {
    if fs::symlink_metadata(home.database()).is_err() {
        return fine("there is none yet");
    }
    let examined = Snapshot::of_home(home).and_then(|snapshot| {
        snapshot.verify()?;
        let operations = views::count(snapshot.operations()? as usize, "operation");
        let note = if snapshot.is_outdated() { "; the next daemon will upgrade its format" } else { "" };
        Ok(fine(format!("intact, with {operations}{note}")))
    });
    examined.unwrap_or_else(|error| match error.code {
        Code::CorruptState => problem(error, "coyard daemon stop && coyard restore BACKUP"),
        Code::PermissionDenied => problem(error, "see `permissions`, above"),
        _ => problem(error, "upgrade coyard if the database is newer; otherwise check its disk"),
    })
}

fn disk(home: &Home) -> Finding {
    let existing = home.root().ancestors().find(|path| path.exists()).unwrap_or(home.root());
    let fix = "free some space, or lower `max_output_total` in the settings";
    match inspect::free_space(existing).cannot("measure the free space") {
        Ok(free @ ..NO_SPACE) => {
            problem(Error::unavailable(format!("only {} is free", views::size(free))), fix)
        }
        Ok(free @ ..LITTLE_SPACE) => warning(format!("only {} is free", views::size(free)), fix),
        Ok(free) => fine(format!("{} is free", views::size(free))),
        Err(error) => problem(error, "check the disk that holds the data directory"),
    }
}

fn settings() -> Finding {
    let path = home::settings_file();
    match (Settings::read(path.as_deref()), path.filter(|path| path.exists())) {
        (Ok(_), Some(path)) => fine(format!("{} is valid", path.display())),
        (Ok(_), None) => fine("there is no file, so the defaults apply"),
        (Err(error), _) => problem(error, "edit the file; `man coyard-settings` lists its keys"),
    }
}

fn project_file(project: &Path) -> Finding {
    let path = project.join(home::PROJECT_FILE);
    match ProjectFile::load(project) {
        Ok(_) if path.exists() => fine(format!("{} is valid", path.display())),
        Ok(_) => fine(format!(
            "{} has no {}, and needs none to run commands",
            project.display(),
            home::PROJECT_FILE
        )),
        Err(error) => problem(error, "edit the file, or run `coyard config lock` if only the lock is behind"),
    }
}

fn services(session: &Session) -> Finding {
    let query = ListServices { limit: Some(1000), ..ListServices::default() };
    let listed = Client::new(session.door)
        .and_then(|client| client.without_autostart().query_until(Instant::now(), |_| query.clone()));
    let Ok(listed) = listed else { return fine("not checked, since no daemon answers") };
    let running = Vec::from_iter(listed.page.items.into_iter().filter(|it| it.state.is_active()));
    match running.iter().find(|it| it.orphaned) {
        Some(it) => warning(
            format!("`{}` is still running for {}, which no longer exists", it.name, it.project),
            format!("coyard down --project {}", it.project.quoted()),
        ),
        None => fine(format!("{} running", running.len())),
    }
}

fn git() -> Finding {
    let output = std::process::Command::new("git").arg("--version").stdin(Stdio::null()).output();
    let text = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let fix = format!("install git {}.{} or newer", OLDEST_GIT[0], OLDEST_GIT[1]);
    let Some(version) = text.strip_prefix("git version ").map(str::trim) else {
        return warning("not found; tasks need it, and nothing else does", fix);
    };
    match version.split('.').map_while(|part| part.parse::<u32>().ok()).lt(OLDEST_GIT) {
        true => warning(format!("version {version} is too old for tasks"), fix),
        false => fine(format!("version {version}")),
    }
}

/// A built-in provider that is not installed is no fault. One that the user declared is.
fn providers(project: &Path) -> Finding {
    let mut declared = Settings::read(home::settings_file().as_deref()).unwrap_or_default().providers;
    declared.extend(ProjectFile::load(project).unwrap_or_default().providers);
    let env = std::env::vars_os().collect();
    let is_installed = |program: &str| {
        spawn::find_program(&program.into(), &env, project).is_ok_and(|path| project.join(path).is_file())
    };
    for (name, provider) in &declared {
        let mut programs =
            provider.command.iter().chain(&provider.interactive).filter_map(|argv| argv.first());
        if let Some(program) = programs.find(|program| !is_installed(program)) {
            let fix = format!("install it, or correct [providers.{name}]");
            return warning(format!("{name} runs {program}, which was not found"), fix);
        }
    }
    let built_in = providers::built_in().into_keys().filter(|name| is_installed(name));
    let names: BTreeSet<_> = declared.into_keys().chain(built_in).collect();
    match Vec::from_iter(names).join(", ") {
        names if names.is_empty() => fine("none is installed; only `spawn` and `launch` need one"),
        names => fine(format!("found {names}")),
    }
}
