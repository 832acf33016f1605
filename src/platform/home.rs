//! Where coyard keeps things, and which project a directory belongs to.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::files;
use crate::contract::{Code, Context, Error, Result};

/// The data directory.
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    pub const VARIABLE: &str = "COYARD_HOME";

    pub fn locate() -> Result<Self> {
        place(Self::VARIABLE, "XDG_STATE_HOME", ".local/state", "coyard").map(Self).ok_or_else(|| {
            Error::new(Code::InvalidConfiguration, "cannot find a data directory: set HOME or COYARD_HOME")
        })
    }

    pub fn at(root: &Path) -> Self {
        Self(root.to_owned())
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("coyard.sock")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("coyard.db")
    }

    /// Held by the daemon for as long as it runs.
    pub fn lock(&self) -> PathBuf {
        self.0.join("daemon.lock")
    }

    /// Held by a daemon only while it starts, so that others can wait for the result.
    pub fn start_lock(&self) -> PathBuf {
        self.0.join("start.lock")
    }

    /// The process that last took the lock, unless it stopped in order.
    pub fn lock_owner(&self) -> Option<i32> {
        fs::read_to_string(self.lock()).ok()?.trim().parse().ok()
    }

    /// How restricted the daemon is, if a caller started it.
    pub fn confinement(&self) -> PathBuf {
        self.0.join("confinement")
    }

    pub fn daemon_log(&self) -> PathBuf {
        self.0.join("daemon.log")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    /// Which browsers are signed in.
    pub fn sign_ins(&self) -> PathBuf {
        self.0.join("browser.json")
    }

    /// Where assignments get their working copies.
    pub fn worktrees(&self) -> PathBuf {
        self.0.join("worktrees")
    }

    /// Where each keeper listens.
    pub fn keepers(&self) -> PathBuf {
        self.0.join("keepers")
    }

    /// The keepers' status files.
    pub fn processes(&self) -> PathBuf {
        self.0.join("processes")
    }

    /// Disk space set aside for finishing and cancelling when there is no other.
    pub fn reserve(&self) -> PathBuf {
        self.0.join("reserve")
    }

    /// Makes the directory, private to this user.
    pub fn create(&self) -> Result<()> {
        let shown = self.0.display();
        let existed = self.0.exists();
        files::create_private_dir(&self.0).map_err(|cause| {
            let error = Error::io(format_args!("create the data directory {shown}"), &cause);
            let misconfigured = matches!(error.code, Code::Internal | Code::NotFound);
            if misconfigured { error.coded(Code::InvalidConfiguration) } else { error }
        })?;
        let found = fs::metadata(&self.0).cannot(format_args!("read {shown}"))?;
        // A sticky directory, such as /tmp, is everyone's whoever owns it.
        if found.uid() != super::user_id() || found.mode() & 0o1000 != 0 {
            return Err(Error::denied(format!("the data directory {shown} is not this user's alone")));
        }
        if found.mode() & 0o777 != 0o700 {
            fs::set_permissions(&self.0, Permissions::from_mode(0o700))
                .cannot(format_args!("make {shown} private"))?;
        }
        if let Some(parent) = self.0.parent().filter(|_| !existed) {
            File::open(parent).and_then(|parent| parent.sync_all()).ok();
        }
        Ok(())
    }

    /// What the lock file holds after a deliberate stop.
    pub const STOPPED: &str = "stopped\n";

    pub fn was_stopped(&self) -> bool {
        fs::read(self.lock()).is_ok_and(|note| note == Self::STOPPED.as_bytes())
    }

    /// Whether a caller that lost its connection may start another daemon: not after a deliberate stop, and not
    /// when the record of what already ran has been deleted.
    pub fn may_restart(&self) -> bool {
        self.database().exists() && self.lock().exists() && !self.was_stopped()
    }
}

pub const SETTINGS_VARIABLE: &str = "COYARD_CONFIG";

pub fn settings_file() -> Option<PathBuf> {
    place(SETTINGS_VARIABLE, "XDG_CONFIG_HOME", ".config", "coyard/config.toml")
}

pub fn config_directory() -> Option<PathBuf> {
    base("XDG_CONFIG_HOME", ".config")
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn base(xdg: &str, under_home: &str) -> Option<PathBuf> {
    // The XDG specification says to ignore a relative path.
    variable(xdg).filter(|path| path.is_absolute()).or_else(|| Some(std::env::home_dir()?.join(under_home)))
}

fn place(own: &str, xdg: &str, under_home: &str, name: &str) -> Option<PathBuf> {
    match variable(own) {
        // A path with `..` would stop working once the directory before that had been deleted.
        Some(path) if path.iter().any(|part| part == "..") => {
            Some(canonical(&std::path::absolute(path).ok()?))
        }
        Some(path) => std::path::absolute(path).ok(),
        None => Some(base(xdg, under_home)?.join(name)),
    }
}

pub const PROJECT_FILE: &str = "coyard.toml";

/// The nearest ancestor of `directory` that holds `coyard.toml` or `.git`, else `directory`.
pub fn project_of(directory: &Path) -> &Path {
    let is_root = |path: &&Path| [".git", PROJECT_FILE].iter().any(|marker| path.join(marker).exists());
    directory.ancestors().find(is_root).unwrap_or(directory)
}

/// `path` without links or `..`. A part that no longer exists is kept as written, so that a deleted project can
/// still be named.
pub fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let existing = path.ancestors().take(64).find_map(|base| Some((base, base.canonicalize().ok()?)));
        existing
            .and_then(|(base, real)| Some(real.join(path.strip_prefix(base).ok()?)))
            .unwrap_or(path.into())
    })
}
