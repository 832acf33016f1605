//! Starting a daemon in the background. Any number of callers may do so at once: the daemons sort it out.

use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};

use super::CallError;
use crate::contract::Context;
use crate::contract::envelope;
use crate::hooks;
use crate::platform::home::{self, Home};
use crate::platform::manager;
use crate::platform::process::own_program;

/// All that the daemon keeps of its starter's environment, which would otherwise stay readable for its whole life.
/// The `notify` command needs those that lead to the desktop.
const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LANG",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    hooks::VARIABLE,
];

/// Returns once a daemon is accepting connections.
pub(super) fn start(home: &Home) -> Result<(), CallError> {
    // If that works, what follows finds a daemon serving and leaves it be.
    manager::start(home);
    let mut command = Command::new(own_program().cannot("find coyard's own program")?);
    command.args(["daemon", "serve", "--detach"]).env_clear();
    command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
        .env(Home::VARIABLE, home.root())
        .envs(home::settings_file().map(|path| (home::SETTINGS_VARIABLE, path)));
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut starter = command.spawn().cannot("start the daemon")?;
    let mut report = String::new();
    starter.stdout.take().map(|stdout| BufReader::new(stdout).read_line(&mut report));
    starter.wait().ok();
    match envelope::open(report.as_bytes()) {
        Ok(outcome) => Ok(outcome.map(drop)?),
        Err(_) => Err(CallError::Disconnected(io::Error::other("it died while starting"))),
    }
}
