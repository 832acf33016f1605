//! Finding a repository's hooks, which are files in a directory or entries of git's configuration.

use std::path::PathBuf;

use super::command::records;
use super::{Checkout, Result, Runner};
use crate::contract::OsText;
use crate::platform::files;

/// A hook of the configuration.
#[derive(Debug)]
pub struct ConfiguredHook {
    /// `hook.NAME`
    section: String,
    event: String,
}

impl Checkout {
    fn configured_hooks(&self, run: &mut dyn Runner) -> Result<&[ConfiguredHook]> {
        if let Some(known) = self.hooks.get() {
            return Ok(known);
        }
        // It fails if there are none.
        let list =
            self.git(["config", "-z", "--get-regexp", r"^hook\..+\.event$"]).shielded().attempt(run)?;
        let parse = |entry: OsText| {
            let (section, event) = entry.0.to_str()?.split_once(".event\n")?;
            Some(ConfiguredHook { section: section.to_owned(), event: event.to_owned() })
        };
        Ok(self.hooks.get_or_init(|| records(&list.unwrap_or_default()).filter_map(parse).collect()))
    }

    pub(super) fn settings_against_hooks(&self, run: &mut dyn Runner) -> Result<Vec<OsText>> {
        let configured =
            self.configured_hooks(run)?.iter().map(|hook| format!("{}.enabled=false", hook.section));
        Ok(configured.map(OsText::from).chain(["core.hooksPath=/dev/null".into()]).collect())
    }

    fn hooks_directory(&self, run: &mut dyn Runner) -> Result<PathBuf> {
        let printed = self.git(["rev-parse", "--git-path", "hooks"]).output(run)?;
        Ok(self.root.join(OsText::from_bytes(printed.trim_ascii_end()).path()))
    }

    /// The start of a command line that runs this checkout's hooks for `event`, if it has any.
    pub fn hook_command(&self, run: &mut dyn Runner, event: &str) -> Result<Option<Vec<OsText>>> {
        let directory = self.hooks_directory(run)?;
        if self.configured_hooks(run)?.iter().any(|hook| hook.event == event) {
            let words = ["hook", "run", "--ignore-missing", event, "--"].map(OsText::from);
            return Ok(Some([&["git".into(), "-c".into(), hooks_path(directory)], &words[..]].concat()));
        }
        let file = directory.join(event);
        Ok((file.is_file() && files::is_executable(&file)).then(|| vec![file.into()]))
    }

    /// A relative `core.hooksPath` may name an untracked directory, as husky's does. A worktree that lacks it needs this
    /// setting to use the one in `main`.
    pub(super) fn setting_for_hooks_of(&self, run: &mut dyn Runner, main: &Self) -> Result<Option<OsText>> {
        if self.hooks_directory(run)?.is_dir() {
            return Ok(None);
        }
        Ok(Some(hooks_path(main.hooks_directory(run)?)))
    }
}

fn hooks_path(directory: PathBuf) -> OsText {
    OsText(["core.hooksPath=".as_ref(), directory.as_os_str()].into_iter().collect())
}
