//! `daemon unit`.

use std::path::PathBuf;

use serde::Serialize;

use crate::commands::args::{args, flag};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run};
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
            run `launchctl bootstrap gui/$UID` on that file. Then `coyard daemon restart` hands over.\n\n\
            From then on, a command that needs the daemon asks the manager for it, and starts one itself only if the \
            manager cannot be reached.\n\n\
            Running work goes on through `systemctl --user restart coyard`. Your last logout stops the unit, unless you \
            have run `loginctl enable-linger`.",
    examples: &[
        ("coyard daemon unit > coyard.service", "Write the unit for this system"),
        ("coyard daemon unit --manager launchd --program /opt/bin/coyard", "Print one for a Mac"),
    ],
    effect: Effect::Reads,
    data: Shape::of::<Unit>(),
    run: &Run(run),
};

args! {
    struct UnitArgs {
        manager: Option<Manager> = flag("MANAGER", "systemd or launchd; by default, this system's"),
        program: Option<OsText> = flag("PATH", "Where coyard is installed; by default, this program"),
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Unit {
    manager: Manager,
    /// Where to save it.
    path: Option<OsText>,
    text: String,
}

fn run(session: &Session, args: UnitArgs) -> Result<Reply> {
    let manager = args.manager.unwrap_or(Manager::NATIVE);
    let program: PathBuf = match args.program {
        Some(path) => super::absolute(&path, "program")?,
        None => process::own_program().cannot("find coyard's own program")?,
    };
    let text = manager.unit(&program, &Home::locate()?)?;
    let unit = Unit { manager, path: manager.unit_path().map(Into::into), text };
    session.reply(&unit, |screen| screen.paragraph("", &unit.text))
}
