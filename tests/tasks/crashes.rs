//! The daemon dies at each stage of a claim, a submission, an integration and a closure.

use crate::repository::{Repository, fails, mentions, text};
use crate::support::Coyard;

/// Kills the daemon when `command` gets to `point`, and returns the operation's ID. No daemon runs afterwards.
fn crash(repo: &Repository, command: Coyard, point: &str) -> String {
    let (daemon, hook) = (repo.daemon(), repo.hook(point));
    let id = text(&command.args(["--detach"]).data()["operation"]["id"]);
    hook.reached().kill();
    daemon.await_exit();
    repo.lose_keepers();
    id
}

#[test]
fn an_interrupted_claim_leaves_the_task_open_and_nothing_else() {
    let repo = Repository::new();
    let points = [
        "executor.start",
        "claim.before_worktree",
        "claim.after_worktree",
        "claim.after_setup",
        "executor.before_end",
    ];
    for (earlier, point) in points.into_iter().enumerate() {
        let task = repo.create(point);
        let id = crash(&repo, repo.coyard(["task", "claim", &task]), point);
        assert_eq!(repo.ended(&id)["failure"]["code"], "DAEMON_RESTARTED");
        assert_eq!(repo.state(&task), "open", "{point}");
        repo.quiesce();
        repo.has_worktrees(earlier);

        let claimed = repo.retry(&id).data();
        assert_eq!(repo.sh_in(text(&claimed["worktree"]).as_ref(), "cat a; git status -s"), "a");
        repo.has_worktrees(earlier + 1);
    }
}

#[test]
fn a_claim_is_not_retried_once_another_has_the_task() {
    let repo = Repository::new();
    let task = repo.create("x");
    let id = crash(&repo, repo.coyard(["task", "claim", &task]), "claim.after_worktree");
    repo.claim(&task);
    mentions(&repo.retry(&id).error(5), "it is assigned");
    repo.quiesce();
    repo.has_worktrees(1);
}

#[test]
fn an_interrupted_submission_commits_once() {
    for point in ["submit.after_commit", "submit.before_record", "executor.before_end"] {
        let repo = Repository::new();
        let work = repo.worked("echo new > a");
        repo.retry(&crash(&repo, repo.submit(&work).args(["--commit"]), point)).ok();
        assert_eq!(repo.sh_in(&work.worktree, "git log --format=%s"), "Done\nstart");
        assert_eq!(repo.state(&work.task), "submitted");
    }
}

/// Each point of an integration, and whether the branch has moved by then.
const STAGES: &[(&str, bool)] = &[
    ("integrate.after_worktree", false),
    ("integrate.after_plan", false),
    ("integrate.after_verify", false),
    ("integrate.before_lock", false),
    ("integrate.before_move", false),
    ("integrate.after_move", true),
    ("integrate.after_files", true),
    ("integrate.after_checkout", true),
    ("close.after_record", true),
    ("tidy.before_removal", true),
    ("tidy.after_removal", true),
];

fn crash_at_each_stage(is_retried: bool) {
    for &(point, has_moved) in STAGES {
        let repo = Repository::verified_by("true");
        let (work, tip) = (repo.submitted("echo new | tee a > added; rm b"), repo.tip());
        repo.write("c", "mine");
        let integrate = || repo.integrate(&work).args(["--strategy", "merge", "--close"]);
        let id = crash(&repo, integrate(), point);
        repo.quiesce();
        assert_eq!((repo.tip() != tip, repo.status()), (has_moved, " M c".into()), "{point}");
        assert_eq!(repo.sh("ls .git/index*"), ".git/index");

        if is_retried {
            assert_eq!(repo.retry(&id).data()["already_applied"], has_moved, "{point}");
        } else if repo.state(&work.task) != "closed" {
            integrate().ok();
        }
        assert_eq!(
            repo.sh("git rev-list --count --merges main; cat a added; git status -s"),
            "1\nnew\nnew\n M c"
        );
        assert_eq!(repo.state(&work.task), "closed");
        repo.has_worktrees(0);
    }
}

#[test]
fn a_retry_finishes_an_integration_cut_short_at_any_stage() {
    crash_at_each_stage(true);
}

#[test]
fn a_new_integration_follows_one_cut_short_at_any_stage() {
    crash_at_each_stage(false);
}

#[test]
fn a_half_written_checkout_is_finished_before_the_next_build_even_through_another_crash() {
    let repo = Repository::new();
    let work = repo.submitted("echo new | tee a b added > later; rm c");
    let (daemon, hook) = (repo.daemon(), repo.hook("integrate.after_move"));
    repo.integrate(&work).args(["--detach"]).ok();
    let paused = hook.reached();
    let build = repo.detach(&[], "cat a b added later; git status -s");
    paused.kill();
    daemon.await_exit();
    repo.lose_keepers();
    repo.sh("echo new | tee a > added; rm b; touch .git/index.coyard.lock");

    let hook = repo.hook("integrate.before_settling");
    let daemon = repo.daemon();
    hook.reached().kill();
    daemon.await_exit();
    repo.lose_keepers();
    repo.ended(&build);
    assert_eq!(repo.coyard(["logs", &build]).ok().stdout(), "new\n".repeat(4));
}

#[test]
fn an_edit_made_while_the_daemon_was_dead_is_not_overwritten() {
    let repo = Repository::new();
    let [work, next] = ["echo new | tee a > b", "echo next > c"].map(|script| repo.submitted(script));
    let id = crash(&repo, repo.integrate(&work), "integrate.after_move");
    repo.write("a", "mine");
    mentions(&fails(repo.retry(&id), "LOCAL_CHANGES"), "main has moved, but");
    fails(repo.integrate(&next), "LOCAL_CHANGES");
    repo.sh("mv a ../mine");
    repo.integrate(&next).ok();
    assert_eq!(repo.sh("cat ../mine; echo; cat a b c; git status -s"), "mine\nnew\nnew\nnext");
    assert_eq!(repo.state(&work.task), "integrated");
}

#[test]
fn a_retry_finds_its_candidate_under_later_commits() {
    let repo = Repository::new();
    let work = repo.submitted("echo new > a");
    let id = crash(&repo, repo.integrate(&work), "integrate.after_checkout");
    repo.quiesce();
    let tip = repo.sh("echo later > a; git commit -qam later; git rev-parse HEAD");
    repo.retry(&id).ok();
    assert_eq!((repo.tip(), repo.status()), (tip, String::new()));
}

#[test]
fn a_panic_after_the_move_is_settled_too() {
    let repo = Repository::new();
    let (work, hook) = (repo.submitted("echo new > a"), repo.hook("integrate.after_move"));
    let integration = repo.integrate(&work).spawn();
    hook.reached().panic();
    integration.finish().exits(1);
    repo.quiesce();
    assert_eq!(
        (repo.read("a"), repo.status(), repo.state(&work.task)),
        ("new\n".into(), "".into(), "integrated".into())
    );
}

#[test]
fn a_worktree_that_was_being_remade_is_not_taken_for_one_whose_files_were_deleted() {
    let repo = Repository::new();
    let work = repo.submitted("echo first > a");
    repo.coyard(["task", "reject", &work.task, "--message", "More"]).ok();
    repo.sh_in(&work.worktree, "rm a b $(git rev-parse --git-path index --git-path coyard-prepared)");
    assert_eq!(repo.sh_in(&repo.claim(&work.task).worktree, "cat a; git status -s"), "first");
}

#[test]
fn a_retry_that_overtakes_the_tidying_of_its_claim_is_tidied_in_turn() {
    let repo = Repository::new();
    let task = repo.create("x");
    let id = crash(&repo, repo.coyard(["task", "claim", &task]), "claim.after_worktree");
    let (tidying, claiming) = (repo.hook("tidy.after_removal"), repo.hook("claim.after_worktree"));
    let daemon = repo.daemon();
    let paused = tidying.reached();
    repo.retry(&id).args(["--detach"]).ok();
    drop(paused);
    claiming.reached().kill();
    daemon.await_exit();
    repo.lose_keepers();
    repo.quiesce();
    repo.has_worktrees(0);
}
