//! Submissions, their diffs and their rejection.

use crate::repository::{Repository, fails, mentions, operation_of, text};

#[test]
fn a_dirty_worktree_is_refused_even_if_settings_hide_its_changes() {
    let repo = Repository::new();
    repo.sh("git config status.showUntrackedFiles no");
    let work = repo.worked("echo new > 'new file'");
    mentions(&fails(repo.submit(&work), "LOCAL_CHANGES"), "'new file'");
    assert_eq!(repo.state(&work.task), "assigned");

    let summary = "--amend\n\n# not a comment";
    let submitted =
        repo.coyard(["task", "submit", &work.task, "--commit", &format!("--summary={summary}")]).data();
    assert_eq!(repo.sh(&format!("git log -1 --format=%B {}", text(&submitted["commit"]))), summary);
    assert_eq!(repo.state(&work.task), "submitted");
}

#[test]
fn a_failing_commit_hook_is_quoted_and_loses_nothing() {
    let repo = Repository::new();
    let hook = repo.git_hook("pre-commit", "echo 'lint: no semicolon' >&2; exit 1");
    let work = repo.worked("echo new > a");
    let error = fails(repo.submit(&work).args(["--commit"]), "GIT_FAILED");
    mentions(&error, "lint: no semicolon");
    assert_eq!(
        (repo.state(&work.task), repo.sh_in(&work.worktree, "cat a")),
        ("assigned".into(), "new".into())
    );

    std::fs::remove_file(hook).unwrap();
    repo.retry(&operation_of(&error)).ok();
    assert_eq!(repo.state(&work.task), "submitted");
}

#[test]
fn a_hook_that_calls_coyard_in_its_own_project_runs_within_the_submissions_turn() {
    let repo = Repository::new();
    repo.git_hook("pre-commit", "coyard run -- true");
    let work = repo.worked("echo new > a");
    repo.submit(&work).args(["--commit"]).ok();
    assert_eq!(repo.state(&work.task), "submitted");
}

#[test]
fn conflict_markers_are_never_committed() {
    let repo = Repository::new();
    let work = repo.worked("echo mine > a; git commit -qam mine");
    repo.sh("echo theirs > a; git commit -qam theirs");
    repo.sh_in(&work.worktree, "git merge main || :");
    mentions(&fails(repo.submit(&work).args(["--commit"]), "LOCAL_CHANGES"), "merge is under way");
    repo.sh_in(&work.worktree, "git merge --quit");
    mentions(&fails(repo.submit(&work).args(["--commit"]), "LOCAL_CHANGES"), "conflicts in a");
}

#[test]
fn a_submission_waits_for_the_worktrees_gate() {
    let repo = Repository::new();
    let (work, mut latch) = (repo.worked(":"), repo.latch("build"));
    let build = format!("{}; echo late > a", latch.wait());
    repo.coyard(["run", "--detach", "--", "sh", "-c", &build]).cwd(&work.worktree).ok();
    let mut submit = repo.submit(&work).args(["--commit"]).spawn();
    submit.says("waiting for");
    latch.release();
    submit.finish().exits(0);
    repo.coyard(["task", "diff", &work.task]).ok().printed("+late");
}

#[test]
fn the_diff_follows_the_work_through_its_states() {
    let repo = Repository::new();
    repo.sh("git config diff.noprefix true; git config color.ui always; git config diff.external false");
    let work = repo.worked("echo one > a; git commit -qam one; echo two > new");
    repo.sh("echo unrelated > b; git commit -qam unrelated");
    let diff = || repo.coyard(["task", "diff", &work.task]).ok().stdout();
    let in_progress = diff();
    assert!(
        in_progress.contains("+one")
            && in_progress.contains("+++ b/new")
            && !in_progress.contains("unrelated")
    );
    assert_eq!(repo.sh_in(&work.worktree, "git status --porcelain"), "?? new");

    repo.submit(&work).args(["--commit"]).ok();
    repo.sh_in(&work.worktree, "echo later > c");
    assert_eq!(diff(), in_progress);
    repo.integrate(&work).ok();
    repo.close(&work.task).ok();
    assert_eq!(diff(), in_progress);
}

#[test]
fn a_huge_diff_is_cut_and_says_so() {
    let repo = Repository::new();
    let work = repo.worked(":");
    std::fs::write(work.worktree.join("big"), format!("{}\n", "x".repeat(1023)).repeat(17 << 10)).unwrap();
    let page = repo.coyard(["task", "diff", &work.task]).data();
    assert!(page["truncated"] == true && page["eof"] == false && text(&page["text"]).len() == 32 << 10);
}

#[test]
fn rejected_work_is_resumed_in_its_worktree_and_submitted_again() {
    let repo = Repository::new();
    let work = repo.submitted("echo first > a");
    repo.coyard(["task", "reject", &work.task, "--message", "Try harder"]).ok();
    repo.integrate(&work).error(5);
    let resumed = repo.coyard(["task", "claim", &work.task]).data();
    assert!(resumed["assignment_id"] == work.assignment && resumed["feedback"] == "Try harder");

    for contents in ["second", "third"] {
        repo.sh_in(&work.worktree, &format!("echo {contents} > a"));
        repo.submit(&work).args(["--commit"]).ok();
    }
    assert!(repo.document("assignment", &work.assignment)["feedback"].is_null());
    repo.integrate(&work).ok();
    assert_eq!(repo.read("a"), "third\n");
    repo.submit(&work).error(5);
}

#[test]
fn resuming_remakes_a_worktree_that_was_deleted() {
    for deletion in ["rm -rf \"$1\"", "git worktree remove \"$1\"; git branch -D \"$2\""] {
        let repo = Repository::new();
        let work = repo.submitted("echo first > a");
        repo.sh(&format!("set -- '{}' {}; {deletion}", work.worktree.display(), work.branch));
        repo.coyard(["task", "reject", &work.task, "--message", "More"]).ok();
        assert_eq!(repo.sh_in(&repo.claim(&work.task).worktree, "cat a"), "first");
        repo.has_worktrees(1);
    }
}

#[test]
fn a_copied_file_cannot_be_submitted() {
    let repo = Repository::with("[tasks]\ncopy = ['.env']");
    repo.write(".env", "SECRET=1");
    let work = repo.worked("echo new > a; git add -A");
    let submit = || repo.submit(&work).args(["--commit"]);
    mentions(&fails(submit(), "LOCAL_CHANGES"), "unstage with `git reset`");
    repo.sh_in(&work.worktree, "git commit -qm all; git rm -q --cached .env; git commit -qm hide");
    mentions(&fails(submit(), "LOCAL_CHANGES"), "git reset $(git merge-base HEAD main)");
    repo.sh_in(
        &work.worktree,
        "git reset $(git merge-base HEAD main); rm b c; mkdir b; touch b/in; ln -s b c",
    );
    submit().ok();
    repo.integrate(&work).ok();
    assert_eq!(repo.sh("git show --format= --name-only"), "a\nb\nb/in\nc");
}

#[test]
fn the_diff_leaves_out_what_the_claimants_settings_ignore() {
    let repo = Repository::new();
    repo.sh("mkdir -p ../xdg/git; echo '*.swp' > ../xdg/git/ignore");
    let task = repo.create("Edit");
    let claimed = repo.coyard(["task", "claim", &task]).env("XDG_CONFIG_HOME", repo.root.join("xdg")).data();
    repo.sh_in(text(&claimed["worktree"]).as_ref(), "echo x > a.swp; echo x > new");
    assert!(!repo.coyard(["task", "diff", &task]).ok().printed("b/new").stdout().contains("a.swp"));
}

#[test]
fn the_later_pages_of_a_long_diff_come_from_the_first_ones_patch() {
    let repo = Repository::new();
    let work = repo.worked("seq 100000 > long");
    let diff = || repo.coyard(["task", "diff", &work.task]);
    let revision = text(&diff().data()["revision"]);
    let second = || diff().args(["--offset", "32768", "--revision", &revision]);
    repo.sh_in(&work.worktree, "rm long");
    assert_eq!(second().data()["next_offset"], 65536);
    assert_eq!(diff().data()["text"], "");
    second().error(5);
}

#[test]
fn edits_that_git_overlooks_are_named() {
    let repo = Repository::new();
    let work = repo.worked("git update-index --assume-unchanged a; echo new > a");
    repo.submit(&work).ok().said("the edits to a are left out");
}
