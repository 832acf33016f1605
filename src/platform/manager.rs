//! The user's service manager: the unit that runs the daemon under it, and leaving the daemon's start to it.

use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use super::endpoint;
use super::home::{self, Home};
use crate::contract::{Error, Result, words};

words! {
    Manager { Systemd = "systemd", Launchd = "launchd" }
}

impl Manager {
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    /// Where this user's own unit goes.
    pub fn unit_path(self) -> Option<PathBuf> {
        match self {
            Self::Systemd => Some(home::config_directory()?.join("systemd/user/coyard.service")),
            Self::Launchd => Some(env::home_dir()?.join("Library/LaunchAgents/coyard.plist")),
        }
    }

    /// A unit that runs `program`. A manager has none of the caller's variables, so it names any place that is not
    /// the usual one.
    pub fn unit(self, program: &Path, home: &Home) -> Result<String> {
        let places = [
            (Home::VARIABLE, Some(home.root().to_owned()), USUAL_HOME),
            (home::SETTINGS_VARIABLE, home::settings_file(), USUAL_SETTINGS),
        ];
        let variables = places.into_iter().filter_map(|(name, path, usual)| {
            Some(self.variable(name, &path.filter(|path| !is_usual(path, usual))?))
        });
        let template = match self {
            Self::Systemd => include_str!("units/coyard.service"),
            Self::Launchd => include_str!("units/coyard.plist"),
        };
        let (head, rest) = template.split_once("@VARIABLES@\n").unwrap_or_default();
        let variables: String = variables.collect::<Result<_>>()?;
        Ok(format!("{head}{variables}{}", rest.replace("@PROGRAM@", &self.escape(program)?)))
    }

    fn variable(self, name: &str, value: &Path) -> Result<String> {
        let value = self.escape(value)?;
        Ok(match self {
            Self::Systemd => format!("Environment=\"{name}={value}\"\n"),
            Self::Launchd => format!("\t\t<key>{name}</key><string>{value}</string>\n"),
        })
    }

    fn escape(self, path: &Path) -> Result<String> {
        let text = path.to_str().filter(|text| !text.contains(char::is_control)).ok_or_else(|| {
            Error::invalid(format!("a unit cannot name {path:?}, which is not printable UTF-8"))
        })?;
        Ok(match self {
            Self::Systemd => text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"),
            Self::Launchd => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        })
    }

    /// The enabled unit, if it is one that serves `home`.
    pub fn enabled_unit(self, home: &Home) -> Option<PathBuf> {
        const LINK: &str = "systemd/user/default.target.wants/coyard.service";
        let places = match self {
            Self::Systemd => vec![home::config_directory()?.join(LINK), Path::new("/etc").join(LINK)],
            Self::Launchd => vec![self.unit_path()?],
        };
        let (unit, path) =
            places.into_iter().find_map(|path| Some((fs::read_to_string(&path).ok()?, path)))?;
        let serves = match unit.contains(Home::VARIABLE) {
            true => unit.contains(self.variable(Home::VARIABLE, home.root()).ok()?.trim()),
            false => is_usual(home.root(), USUAL_HOME),
        };
        serves.then_some(path)
    }
}

const USUAL_HOME: &str = ".local/state/coyard";
const USUAL_SETTINGS: &str = ".config/coyard/config.toml";

fn is_usual(path: &Path, under_home: &str) -> bool {
    env::home_dir().is_some_and(|user| user.join(under_home) == path)
}

/// Has the manager start the daemon, if it has a unit for `home`, so that no other daemon takes the unit's place.
/// It may fail, as it does outside a login session.
pub fn start(home: &Home) {
    let asks = |program: &str, args: &[&str]| {
        let mut command = Command::new(program);
        command.args(args).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command.status().is_ok_and(|status| status.success())
    };
    match Manager::NATIVE.enabled_unit(home).map(|_| Manager::NATIVE) {
        // This returns once the daemon has said that it is ready.
        Some(Manager::Systemd) => drop(asks("systemctl", &["--user", "start", "coyard.service"])),
        // launchd has no notion of being ready.
        Some(Manager::Launchd)
            if asks("launchctl", &["kickstart", &format!("gui/{}/coyard", super::user_id())]) =>
        {
            let pauses = (0..12).map(|attempt| Duration::from_millis(1 << attempt));
            pauses.take_while(|_| endpoint::connect(home).is_err()).for_each(thread::sleep);
        }
        _ => {}
    }
}

/// Tells systemd, if it started this daemon, that it is accepting connections. See sd_notify(3).
pub fn announce_ready() {
    if let Some(listener) = env::var_os("NOTIFY_SOCKET") {
        let address = match listener.as_encoded_bytes() {
            #[cfg(target_os = "linux")]
            [b'@', name @ ..] => <SocketAddr as std::os::linux::net::SocketAddrExt>::from_abstract_name(name),
            _ => SocketAddr::from_pathname(&listener),
        };
        address.and_then(|address| UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address)).ok();
    }
}

/// What a logout does to the daemon and the work that it runs.
pub enum Logout {
    Survives,
    /// The user's service manager stops with the last session, since the user does not linger.
    StopsUserManager,
    /// logind has `KillUserProcesses=yes`.
    KillsSession,
    /// launchd ends a user's agents.
    StopsAgent,
}

/// `daemon` is the running daemon. Without one, the answer is for one that this process would start.
pub fn logout(home: &Home, daemon: Option<i32>) -> Logout {
    let has_unit = Manager::NATIVE.enabled_unit(home).is_some();
    if Manager::NATIVE == Manager::Launchd {
        return if has_unit { Logout::StopsAgent } else { Logout::Survives };
    }
    let logind_says = |args: &[&str], answer: &str| {
        let output = Command::new("loginctl").args(args).stdin(Stdio::null()).output();
        output.is_ok_and(|output| output.stdout.trim_ascii() == answer.as_bytes())
    };
    let user = super::user_id().to_string();
    let cgroup = fs::read_to_string(format!("/proc/{}/cgroup", daemon.unwrap_or(std::process::id() as i32)));
    // Desktop terminals run under the user's service manager too.
    let is_managed = has_unit || cgroup.is_ok_and(|it| it.contains(&format!("/user@{user}.service/")));
    match is_managed {
        true if logind_says(&["show-user", &user, "--property=Linger"], "Linger=no") => {
            Logout::StopsUserManager
        }
        false if logind_says(&["show-session", "--property=KillUserProcesses"], "KillUserProcesses=yes") => {
            Logout::KillsSession
        }
        _ => Logout::Survives,
    }
}
