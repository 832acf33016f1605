//! Bases that have an upstream.

use crate::repository::{Repository, fails, mentions, operation_of};

/// `~/theirs` is a colleague's clone of `~/remote`.
fn with_upstream(check: &str) -> Repository {
    let repo = Repository::verified_by(check);
    repo.sh(
        "git init -q --bare -b main ../remote; git remote add origin $HOME/remote; git push -qu origin main
             git clone -q ../remote ../theirs",
    );
    repo
}

fn colleague_pushes(repo: &Repository, file: &str) -> String {
    repo.sh(&format!(
        "cd ../theirs; git pull -q; touch {file}; git add .; git commit -qm {file}; git push -q; git rev-parse HEAD"
    ))
}

fn remote_tip(repo: &Repository) -> String {
    repo.sh("git -C ../remote rev-parse main")
}

#[test]
fn what_is_pushed_is_built_on_the_upstream_and_is_what_was_verified() {
    let repo = with_upstream("git rev-parse HEAD > $HOME/verified");
    let work = repo.submitted("echo new > a");
    colleague_pushes(&repo, "theirs");
    repo.sh("git config push.followTags true; git tag -am private private");
    repo.git_hook("pre-push", "echo 'pushing now' >&2");
    repo.integrate(&work)
        .args(["--push", "--close"])
        .ok()
        .said("pushing now")
        .printed("pushed to origin/main");
    assert_eq!([remote_tip(&repo), repo.sh("cat $HOME/verified")], [repo.tip(), repo.tip()]);
    assert_eq!(
        repo.sh("git log -2 --format=%s; ls theirs; git status -s; git -C ../remote tag"),
        "Done\ntheirs\ntheirs"
    );
}

#[test]
fn a_remote_that_moves_either_way_during_the_check_is_left_alone() {
    let repo = with_upstream("true");
    let work = repo.submitted("echo new > a");
    for change in ["git commit -q --allow-empty -m later", "git reset -q --hard HEAD^"] {
        let (hook, tip) = (repo.hook("integrate.before_lock"), repo.tip());
        let integration = repo.integrate(&work).args(["--push"]).json().spawn();
        let paused = hook.reached();
        let theirs = repo.sh(&format!("cd ../theirs; {change}; git push -qf; git rev-parse HEAD"));
        drop(paused);
        let error = &integration.finish().exits(5).envelope()["error"];
        assert_eq!(error["details"]["operation"]["failure"]["code"], "TARGET_MOVED");
        fails(repo.retry(&operation_of(error)), "TARGET_MOVED");
        assert_eq!(
            (remote_tip(&repo), repo.tip(), repo.state(&work.task)),
            (theirs, tip, "submitted".into())
        );
    }
}

#[test]
fn a_retry_finds_out_that_the_push_happened() {
    let repo = with_upstream("true");
    let (work, hook) = (repo.submitted("echo new > a"), repo.hook("integrate.after_push"));
    let id = crate::repository::text(
        &repo.integrate(&work).args(["--push", "--detach"]).data()["operation"]["id"],
    );
    hook.reached().panic();
    repo.quiesce();
    assert_eq!((repo.state(&work.task), repo.read("a")), ("integrated".into(), "a\n".into()));
    let (pushed, theirs) = (remote_tip(&repo), colleague_pushes(&repo, "later"));
    repo.retry(&id).ok();
    assert_eq!((repo.tip(), remote_tip(&repo), repo.read("a")), (pushed, theirs, "new\n".into()));
}

#[test]
fn nothing_is_pushed_that_could_not_land_here_or_has_not_passed() {
    let repo = with_upstream("test ! -e bad");
    let (work, before) = (repo.submitted("echo new > a"), remote_tip(&repo));
    let push = || repo.integrate(&work).args(["--push"]);
    repo.write("a", "mine");
    fails(push(), "LOCAL_CHANGES");
    repo.sh("git stash -q");
    repo.integrate(&work).ok();
    repo.sh("touch bad; git add bad; git commit -qm bad");
    fails(push(), "BASE_BROKEN");
    assert_eq!(remote_tip(&repo), before);
    repo.sh("git reset -q --hard HEAD^");
    push().ok();
    assert_eq!(remote_tip(&repo), repo.tip());

    colleague_pushes(&repo, "theirs");
    repo.sh("git commit -q --allow-empty -m mine");
    mentions(&fails(push(), "TARGET_MOVED"), "pull first");
    repo.sh("git branch --unset-upstream");
    mentions(&fails(push(), "PRECONDITION_FAILED"), "--set-upstream");
}

#[test]
fn other_peoples_commits_stay_as_they_are() {
    for (strategy, local) in [("squash", ":"), ("squash", "touch local"), ("rebase", "touch local")] {
        let repo = with_upstream("true");
        let theirs = colleague_pushes(&repo, "theirs");
        let work = repo.submitted("git fetch -q; git rebase -q origin/main; echo new > a");
        repo.sh(&format!("{local}; git add .; git commit -qm local || :"));
        assert!(!repo.coyard(["task", "diff", &work.task]).ok().stdout().contains("theirs"));
        repo.integrate(&work).args(["--strategy", strategy]).ok();
        assert_eq!(
            repo.sh("git log --format=%H -- theirs; cat a"),
            format!("{theirs}\nnew"),
            "{strategy} {local}"
        );
    }
}
