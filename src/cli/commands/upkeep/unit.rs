//! `daemon unit`.

use std::path::PathBuf;

use serde::Serialize;

use crate::cli::session::{Reply, Session};
use crate::cli::table::{Command, Effect, Param, Value};
use crate::contract::shape::Shape;
use crate::contract::{Context, OsText, Result};
use crate::platform::home::Home;
use crate::platform::manager::Manager;
use crate::platform::process;

pub const COMMAND: Command = Command {
    name: "daemon unit",
    summary: "Print a systemd user unit or a launchd agent for the daemon",
    about: "coyard needs neither, but with one the daemon starts when you log in and again after a crash, so queued \
            work resumes without waiting for your next command.\n\n\
            For systemd, save it as `~/.config/systemd/user/coyard.service` (a package has installed it already) and \
            run `systemctl --user enable coyard`. For launchd, save it as `~/Library/LaunchAgents/coyard.plist` and \
            run `launchctl bootstrap gui/$UID` on that file. Then `coyard daemon restart --drain` hands over.\n\n\
            From then on, a command that needs the daemon asks the manager for it, and starts one itself only if the \
            manager cannot be reached.",
    params: &[&[
        Param::flag("manager", Value::Text, "MANAGER", "systemd or launchd; by default, this system's"),
        Param::flag("program", Value::Bytes, "PATH", "Where coyard is installed; by default, this program"),
    ]],
    examples: &[
        ("coyard daemon unit > coyard.service", "Write the unit for this system"),
        ("coyard daemon unit --manager launchd --program /opt/bin/coyard", "Print one for a Mac"),
    ],
    effect: Effect::Reads,
    data: Shape::of::<Unit>(),
    run,
};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Unit {
    manager: Manager,
    /// Where to save it.
    path: Option<OsText>,
    text: String,
}

fn run(session: &Session) -> Result<Reply> {
    let manager = session.args.parsed("manager")?.unwrap_or(Manager::NATIVE);
    let program: PathBuf = match session.args.bytes("program").pop() {
        Some(path) => super::absolute(&path, "program")?,
        None => process::own_program().cannot("find coyard's own program")?,
    };
    let text = manager.unit(&program, &Home::locate()?)?;
    let unit = Unit { manager, path: manager.unit_path().map(Into::into), text };
    session.reply(&unit, |screen| screen.paragraph("", &unit.text))
}
