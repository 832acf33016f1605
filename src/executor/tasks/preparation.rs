//! What `[tasks]` asks for in a worktree: where it goes, its copies, its `setup` and its `verify`.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{checks, configured_in, worktree};
use crate::config::project::ProjectFile;
use crate::contract::agent::DEFAULT_TIMEOUT;
use crate::contract::page::fingerprint;
use crate::contract::request::Actor;
use crate::contract::{Context, Environment, Failure, FailureCode, OsText, Result, is_default, to_json};
use crate::executor::action::{ActionPlan, Site};
use crate::executor::{Halt, Host, Run};
use crate::git::{Caches, Checkout, Copies, Runner, Workspace};
use crate::isolation;
use crate::platform::home::PROJECT_FILE;

/// Part of a plan, so it holds no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Preparation {
    /// The project's place in the main checkout.
    source: OsText,
    #[serde(skip_serializing_if = "Option::is_none")]
    worktrees: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    copy: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    keep: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    setup: Option<ActionPlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verify: Option<ActionPlan>,
}

impl Preparation {
    pub fn for_claim(git: &mut dyn Runner, project: &OsText, base: Option<&str>) -> Result<Self> {
        let mut file = checks::governing_file(git, project.path(), base, None)?;
        file.tasks.verify = None;
        Self::resolve(git, &file, project, base)
    }

    /// `ahead` is a later commit that stands in for the base's tip.
    pub fn for_integration(
        git: &mut dyn Runner,
        project: &OsText,
        base: &str,
        ahead: Option<&str>,
    ) -> Result<Self> {
        let mut file = checks::verifying_file(git, project, base, ahead)?;
        if file.tasks.verify.is_none() {
            file.tasks.setup = None;
        }
        Self::resolve(git, &file, project, Some(base))
    }

    fn resolve(git: &dyn Runner, file: &ProjectFile, project: &OsText, base: Option<&str>) -> Result<Self> {
        let source = configured_in(project.path(), base).map_or_else(|| project.clone(), OsText::from);
        // A provider inherits the operation's environment, so each action reads the `env_file` for itself.
        let resolve = |name: &String| ActionPlan::resolve(file, source.path(), name, &mut git.env().clone());
        Ok(Self {
            worktrees: file.tasks.worktrees.clone(),
            copy: file.tasks.copy.clone(),
            keep: file.tasks.keep.clone(),
            setup: file.tasks.setup.as_ref().map(resolve).transpose()?,
            verify: file.tasks.verify.as_ref().map(resolve).transpose()?,
            source,
        })
    }

    /// No one watches a fleet, so a `setup` or `verify` that hangs would hold it up for ever.
    pub fn run_by(mut self, actor: &str) -> Self {
        if actor == Actor::fleet().name {
            self.setup.iter_mut().chain(&mut self.verify).for_each(|it| it.default_timeout(DEFAULT_TIMEOUT));
        }
        self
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

    /// Changes with the checks, and with the programs that they find.
    pub fn fingerprint(&self, env: &Environment) -> String {
        format!("{:016x}", fingerprint(to_json(&(self, env.get("PATH"))).to_string()))
    }

    /// Where the worktree of `project` with this name goes.
    pub fn worktree_path(&self, host: &Host, project: &OsText, name: &str) -> Result<PathBuf> {
        let directory = worktree::directory(host, self.source.path(), self.worktrees.as_deref())?;
        Ok(directory.join(worktree::name(project, name)))
    }

    /// The end of a message about a command that fails in a worktree, and may not in the main checkout.
    pub fn location_hint(&self, host: &Host) -> String {
        let directory =
            worktree::directory(host, self.source.path(), self.worktrees.as_deref()).unwrap_or_default();
        if Checkout::holding(self.source.path()).is_none_or(|main| main.root.parent() == Some(&directory)) {
            return String::new();
        }
        format!(
            "; it ran under {}, so if it needs a neighbour such as ../lib, or a place that direnv or mise trusts, set `worktrees = \"..\"` under [tasks]",
            directory.display()
        )
    }

    /// The lasting worktree in which candidates for `base` are made.
    pub fn workspace(&self, run: &Run, main: &Checkout, base: &str) -> Result<Workspace> {
        let project = &run.operation().project;
        let root = self.worktree_path(run.host(), project, &worktree::workspace_name(project, base))?;
        let (paths, names): (Vec<_>, Vec<_>) =
            self.keep.iter().partition(|it| it.trim_end_matches('/').contains('/'));
        let directory = main.counterpart(project.path(), &root);
        let caches = Caches {
            names: names.into_iter().map(PathBuf::from).collect(),
            paths: paths.into_iter().map(|it| directory.join(it)).collect(),
        };
        Ok(Workspace::new(main.clone(), root, project.clone(), self.verifies().then_some(caches)))
    }

    /// Runs `copy`, `setup` and `verify` on `commit`, as the operation's check of this `number`. Returns why it failed.
    pub fn check(
        &self,
        run: &mut Run,
        worktree: &Checkout,
        commit: &str,
        number: u32,
    ) -> Result<Option<Failure>, Halt> {
        let project = &run.operation().project;
        let directory = Checkout::of(project)?.counterpart(project.path(), &worktree.root);
        let prefix = |key: &str| if number == 1 { format!("{key}: ") } else { format!("{key} {number}: ") };
        self.copy_into(run, worktree, &directory)?;
        let links = worktree.links(run)?;
        if let Some(link) = isolation::leaking_link(run.env(), &directory, &links) {
            let message = format!(
                "the link {} leads into your checkout; make it relative, or delete it",
                link.display()
            );
            return Ok(Some(Failure { code: FailureCode::VerifyFailed, message }));
        }
        let texts = Vec::from_iter(self.verify.iter().flat_map(ActionPlan::texts));
        let checked = self
            .run_setup(run, &directory, &prefix("setup"), commit)
            .and_then(|()| Ok(isolation::check(run.env(), &directory, &texts)?))
            .and_then(|()| perform(run, self.verify.as_ref(), &directory, &prefix("verify"), commit));
        crate::executor::services::remove_all(run, &(&directory).into())?;
        // These say nothing about the commit.
        let is_ours =
            |it: &Failure| matches!(it.code, FailureCode::ExecutorFailed | FailureCode::PreconditionFailed);
        match checked {
            Err(Halt::Failed(mut it) | Halt::Partial(mut it)) if !is_ours(&it) => {
                let names = isolation::leaking_variables(run.env(), &directory).join(", ");
                if !names.is_empty() {
                    it.message +=
                        &format!(" ({names} led into your checkout, and so into the worktree instead)");
                }
                Ok(Some(it))
            }
            checked => checked.map(|()| None),
        }
    }

    /// `directory` is the project's place in `new`.
    pub fn copy_into(&self, run: &mut Run, new: &Checkout, directory: &Path) -> Result<(), Halt> {
        fs::create_dir_all(directory).cannot(format_args!("create {}", directory.display()))?;
        new.copy_in(run, &self.copy, self.source.path(), directory)?;
        let copied = Vec::from_iter(Copies::of(new, &[]).tops().iter().map(|it| new.root.join(it.path())));
        Ok(isolation::confine_copies(run.env(), directory, &copied)?)
    }

    pub fn set_up(&self, run: &mut Run, directory: &Path) -> Result<(), Halt> {
        self.run_setup(run, directory, "setup: ", "").map_err(|halt| match halt {
            Halt::Failed(it) => Halt::failed(it.code, it.message + &self.location_hint(run.host())),
            other => other,
        })
    }

    fn run_setup(&self, run: &mut Run, directory: &Path, prefix: &str, subject: &str) -> Result<(), Halt> {
        match perform(run, self.setup.as_ref(), directory, prefix, subject) {
            Err(Halt::Partial(failure)) => run.say(format_args!("going on, although {}", failure.message)),
            outcome => outcome?,
        }
        Ok(())
    }
}

fn perform(
    run: &mut Run,
    action: Option<&ActionPlan>,
    directory: &Path,
    prefix: &str,
    subject: &str,
) -> Result<(), Halt> {
    let site = Site { directory, project: &directory.into(), prefix };
    let outcome = action.map_or(Ok(()), |action| run.about(subject, |run| action.run(run, site)));
    // The operation's exit code is not the action's.
    run.set_exit_code(None);
    outcome
}
