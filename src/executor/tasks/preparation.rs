//! What `[tasks]` in the main checkout's project file asks for, as it was when an operation was accepted.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::configured_in;
use crate::config::project::ProjectFile;
use crate::contract::{Context, Environment, Error, FailureCode, OsText, Result, is_default};
use crate::executor::action::{ActionPlan, Site};
use crate::executor::{Call, Halt, Run};
use crate::git::{Checkout, Direct, abbreviate, branch_ref, clear_repository_variables};
use crate::platform::home::PROJECT_FILE;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Preparation {
    /// The project's place in the main checkout.
    source: OsText,
    #[serde(default, skip_serializing_if = "is_default")]
    copy: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    setup: Option<ActionPlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verify: Option<ActionPlan>,
}

impl Preparation {
    pub fn for_claim(call: &mut Call, base: Option<&str>) -> Result<Self> {
        let source = configured_in(call.project.path(), base);
        let mut file = ProjectFile::load(source.as_deref().unwrap_or(call.project.path()))?;
        file.tasks.verify = None;
        clear_repository_variables(&mut call.inheritance.env);
        // A provider inherits the operation's environment, so `setup` reads the `env_file` for itself.
        Self::resolve(&file, source, &call.project, &mut call.inheritance.env.clone())
    }

    pub fn for_integration(call: &mut Call, base: &str) -> Result<Self> {
        let source = configured_in(call.project.path(), Some(base));
        if source.is_none() {
            check_nothing_is_skipped(call, base)?;
        }
        let mut file = ProjectFile::load(source.as_deref().unwrap_or(call.project.path()))?;
        if file.tasks.verify.is_none() {
            file.tasks = Default::default();
        }
        clear_repository_variables(&mut call.inheritance.env);
        Self::resolve(&file, source, &call.project, &mut call.inheritance.env)
    }

    fn resolve(
        file: &ProjectFile,
        source: Option<PathBuf>,
        project: &OsText,
        env: &mut Environment,
    ) -> Result<Self> {
        let source = source.map_or_else(|| project.clone(), OsText::from);
        let mut action = |name: &Option<String>| {
            name.as_ref().map(|name| ActionPlan::resolve(file, source.path(), name, env)).transpose()
        };
        Ok(Self {
            copy: file.tasks.copy.clone(),
            setup: action(&file.tasks.setup)?,
            verify: action(&file.tasks.verify)?,
            source,
        })
    }

    /// Whether the main checkout has a project file that `directory` lacks.
    pub fn is_unknown_in(&self, directory: &Path) -> bool {
        self.source.path().join(PROJECT_FILE).exists() && !directory.join(PROJECT_FILE).exists()
    }

    /// The named gates of its actions.
    pub fn gates(&self) -> Vec<String> {
        self.setup.iter().chain(&self.verify).flat_map(|action| action.gates.clone()).collect()
    }

    pub fn sets_up(&self) -> bool {
        self.setup.is_some()
    }

    pub fn verifies(&self) -> bool {
        self.verify.is_some()
    }

    /// Runs `copy`, `setup` and `verify` on a candidate.
    pub fn check(
        &self,
        run: &mut Run,
        worktree: &Checkout,
        directory: &Path,
        candidate: &str,
    ) -> Result<(), Halt> {
        let checked = self
            .copy_into(run, worktree, directory)
            .and_then(|()| self.set_up(run, directory))
            .and_then(|()| perform(run, self.verify.as_ref(), directory, "verify: "));
        checked.map_err(|halt| match halt.failure() {
            Some(cause) if cause.code != FailureCode::ExecutorFailed => Halt::failed(
                FailureCode::VerifyFailed,
                format!(
                    "the merged result, {}, failed verification: {}",
                    abbreviate(candidate),
                    cause.message
                ),
            ),
            _ => halt,
        })
    }

    /// `directory` is the project's place in `new`.
    pub fn copy_into(&self, run: &mut Run, new: &Checkout, directory: &Path) -> Result<(), Halt> {
        fs::create_dir_all(directory).cannot(format_args!("create {}", directory.display()))?;
        Ok(new.copy_in(run, &self.copy, self.source.path(), directory)?)
    }

    pub fn set_up(&self, run: &mut Run, directory: &Path) -> Result<(), Halt> {
        match perform(run, self.setup.as_ref(), directory, "setup: ") {
            Err(Halt::Partial(failure)) => run.say(format_args!("going on, although {}", failure.message)),
            outcome => outcome?,
        }
        Ok(())
    }
}

/// With no checkout to read it from, a committed project file's `verify` would be passed over.
fn check_nothing_is_skipped(call: &Call, base: &str) -> Result<()> {
    let main = Checkout::of(&call.project)?;
    let path = main.counterpart(call.project.path(), Path::new("")).join(PROJECT_FILE);
    if !main.has_file(&mut Direct(&call.inheritance.env), &branch_ref(base), &path)? {
        return Ok(());
    }
    Err(Error::conflict(format!(
        "{base} has a {PROJECT_FILE}, but no checkout to read its `verify` from; make one with `git worktree add`, or put a {PROJECT_FILE} in {}",
        call.project
    )))
}

fn perform(run: &mut Run, action: Option<&ActionPlan>, directory: &Path, prefix: &str) -> Result<(), Halt> {
    let site = Site { directory, project: &directory.into(), prefix };
    let outcome = action.map_or(Ok(()), |action| action.run(run, site));
    // The operation does not stand in for the action.
    run.set_exit_code(None);
    outcome
}
