//! The daemon dies and its keepers do not, so the next one carries the same operation through.

use crate::repository::{Repository, text};
use crate::support::Coyard;

fn detach(command: Coyard) -> String {
    text(&command.args(["--detach"]).data()["operation"]["id"])
}

#[test]
fn a_batch_goes_on_from_every_stage_and_repeats_no_check() {
    let repo = Repository::verified_by("git rev-parse HEAD >> $HOME/checks; test ! -e bad");
    repo.sh("git init -q --bare ../remote; git remote add origin $HOME/remote; git push -qu origin main");
    ["echo new > a", "touch bad", "rm b"].iter().for_each(|script| drop(repo.submitted(script)));
    let (before, mut command) = (repo.tip(), Some(repo.coyard(["integrate", "--all", "--close", "--push"])));
    repo.write("c", "mine");
    let points = [
        "integrate.after_worktree",
        "integrate.after_plan",
        "integrate.after_verify",
        "action.after_step",
        "integrate.before_lock",
        "integrate.after_push",
        "integrate.before_move",
        "integrate.after_move",
        "integrate.after_files",
        "close.after_record",
        "tidy.after_removal",
    ];
    let mut id = String::new();
    for point in points {
        let (hook, daemon) = (repo.hook(point), repo.daemon());
        id.extend(command.take().map(detach));
        hook.reached().kill();
        daemon.await_exit();
    }
    let result = &repo.outcome(&id)["result"];
    assert_eq!(Repository::outcomes(result), ["integrated", "handed_back VERIFY_FAILED", "integrated"]);
    assert_eq!(
        repo.sh("git rev-parse main@{1}; git -C ../remote rev-parse main"),
        format!("{before}\n{}", repo.tip())
    );
    assert_eq!(
        repo.sh("sort $HOME/checks | uniq -d; cat a; git status -s; ls .git/index*"),
        "new\n M c\n.git/index"
    );
    repo.has_worktrees(1);
}

#[test]
fn work_that_was_handed_back_stays_so_although_its_owner_has_submitted_again() {
    let repo = Repository::verified_by("test ! -e bad");
    let [_, bad] = ["echo new > a", "touch bad"].map(|script| repo.submitted(script));
    let (hook, daemon) = (repo.hook("close.after_record"), repo.daemon());
    let id = detach(repo.coyard(["integrate", "--all", "--close"]));
    let reached = hook.reached();
    repo.sh_in(&bad.worktree, "mv bad good");
    repo.coyard(["task", "submit", &bad.task, "--commit", "--summary", "Mended"]).ok();
    reached.kill();
    daemon.await_exit();
    repo.daemon();
    assert_eq!(
        Repository::outcomes(&repo.outcome(&id)["result"]),
        ["integrated", "handed_back VERIFY_FAILED"]
    );
    repo.coyard(["integrate", "--all"]).ok();
}

#[test]
fn a_check_that_is_running_is_neither_disturbed_nor_started_again() {
    let repo = Repository::new();
    let mut latch = repo.latch("check");
    repo.verify_with(&format!("echo ran >> $HOME/checks; touch scratch; {}; test -e scratch", latch.wait()));
    let integration = repo.integrate(&repo.submitted("echo new > a")).spawn();
    latch.reached();
    repo.kill_daemon();
    repo.daemon();
    latch.release();
    integration.finish().exits(0).printed("is verified");
    assert_eq!(repo.sh("cat a $HOME/checks"), "new\nran");
}

#[test]
fn a_claims_setup_and_a_submissions_hook_run_once() {
    let repo = Repository::new();
    let mut latch = repo.latch("hook");
    let script = format!("echo ran >> $HOME/runs; {}", latch.wait());
    repo.write("coyard.toml", format!("actions.deps.run = '''{script} '''\ntasks.setup = 'deps'"));
    repo.git_hook("pre-commit", &script);
    let task = repo.create("x");
    let mut interrupt = |command: Coyard| {
        let running = command.json().spawn();
        latch.reached();
        repo.kill_daemon();
        repo.daemon();
        latch.release();
        running.finish().exits(0).envelope()
    };
    let worktree = text(&interrupt(repo.coyard(["task", "claim", &task]))["data"]["worktree"]);
    repo.sh_in(worktree.as_ref(), "echo new > a");
    interrupt(repo.coyard(["task", "submit", &task, "--commit", "--summary", "Done"]));
    assert_eq!(repo.sh_in(worktree.as_ref(), "git log --format=%s; cat $HOME/runs"), "Done\nstart\nran\nran");
    assert_eq!(repo.state(&task), "submitted");
}
