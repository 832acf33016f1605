//! Settings and installations of git that must change nothing.

use crate::repository::{Repository, fails, mentions};

#[test]
fn hooks_in_an_untracked_directory_run_on_submission() {
    let repo = Repository::new();
    repo.sh("mkdir -p .husky/_; cd .husky/_; echo '*' > .gitignore; git config core.hooksPath .husky/_
             printf '#!/bin/sh\necho \"linting $(cat a)\"; exit 1' > pre-commit; chmod +x pre-commit");
    let work = repo.worked("echo new > a");
    mentions(&fails(repo.submit(&work).args(["--commit"]), "GIT_FAILED"), "linting new");
}

#[test]
fn a_submodules_change_is_not_hidden() {
    let repo = Repository::new();
    repo.sh("git init -q -b main ../lib; git -C ../lib commit -q --allow-empty -m one
             git config --global protocol.file.allow always; git submodule add -q \"$HOME/lib\" lib
             git config -f .gitmodules submodule.lib.ignore all; git commit -qam lib
             git -C ../lib commit -q --allow-empty -m two; git config diff.ignoreSubmodules all");
    let work = repo.submitted("git submodule update -q --init --remote");
    repo.coyard(["task", "diff", &work.task]).ok().printed("+Subproject commit");
    repo.integrate(&work).args(["--strategy", "squash"]).ok();
    assert_eq!(repo.sh("git rev-parse main:lib"), repo.sh("git -C ../lib rev-parse HEAD"));
}

#[test]
fn the_callers_git_is_used_and_not_the_daemons() {
    let repo = Repository::new();
    repo.sh("mkdir ../bin; printf '#!/bin/sh\nexit 1' > ../bin/git; chmod +x ../bin/git
             PATH=$HOME/bin:$PATH coyard daemon start");
    let work = repo.worked("echo new > a");
    repo.coyard(["task", "diff", &work.task]).ok().printed("+new");
    repo.sh_in(&work.worktree, "git checkout -q a");
    repo.coyard(["task", "cancel", &work.task]).ok();
    repo.quiesce();
    repo.has_worktrees(0);
}
