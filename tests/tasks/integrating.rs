//! The merge queue.

use crate::repository::{Repository, fails, mentions, operation_of, text};

#[test]
fn each_strategy_gives_its_history() {
    let histories = [
        ("rebase", "two\none\nmeanwhile\nstart", "0"),
        ("merge", "Merge: Change things\nmeanwhile\nstart", "1"),
        ("squash", "Change things\nmeanwhile\nstart", "0"),
    ];
    for (strategy, history, merges) in histories {
        let repo = Repository::new();
        let work = repo.submitted("echo 1 > a; git commit -qam one; git rm -q c; git commit -qm two");
        let before = repo.sh("echo 2 > b; git commit -qam meanwhile; git rev-parse HEAD");
        repo.sh("git config rebase.updateRefs true; git config merge.ff only");
        for hook in ["pre-commit", "commit-msg", "pre-rebase"] {
            repo.git_hook(hook, "exit 1");
        }
        let own_tip = || repo.sh(&format!("git rev-parse {}", work.branch));
        let submitted = own_tip();

        let plan = repo.integrate(&work).args(["--strategy", strategy]).data();
        let planned = ["target_branch", "expected_tip", "submitted_commit", "candidate_commit"]
            .map(|it| text(&plan[it]));
        assert_eq!(planned, ["main".into(), before, own_tip(), repo.tip()]);
        assert_eq!(repo.sh("git log --first-parent --format=%s"), history);
        assert_eq!(repo.sh("git rev-list --count --merges HEAD"), merges);
        assert_eq!(
            (repo.sh("cat a b; ls"), repo.status()),
            ("1\n2\na\nb\ncoyard.toml".into(), String::new())
        );
        assert_eq!((repo.state(&work.task), own_tip()), ("integrated".into(), submitted));
        repo.has_worktrees(1);

        let tip = repo.tip();
        assert_eq!(repo.integrate(&work).args(["--close"]).data()["already_applied"], true);
        assert_eq!(repo.tip(), tip);
        repo.has_worktrees(0);
    }
}

#[test]
fn a_conflict_names_the_files_and_can_be_resolved_in_the_worktree() {
    let repo = Repository::new();
    let [first, second] = ["1", "2"].map(|it| repo.submitted(&format!("echo {it} | tee a 'é x' > c")));
    repo.integrate(&first).ok();
    let tip = repo.tip();
    for strategy in ["rebase", "merge", "squash"] {
        mentions(
            &fails(repo.integrate(&second).args(["--strategy", strategy]), "MERGE_CONFLICT"),
            "a, c, 'é x'",
        );
        assert_eq!(
            (repo.tip(), repo.status(), repo.state(&second.task)),
            (tip.clone(), "".into(), "submitted".into())
        );
        repo.has_worktrees(2);
    }
    assert!(
        text(&repo.document("assignment", &second.assignment)["feedback"]).contains("conflicts with main")
    );

    // A rebase would drop this merge, and with it both the resolution and `extra`.
    repo.sh_in(
        &second.worktree,
        "git merge main || :; echo both | tee a c extra > 'é x'; git add -A; git commit -qm both",
    );
    repo.submit(&second).ok();
    repo.sh("echo later > b; git commit -qam later");
    assert_eq!(repo.integrate(&second).data()["strategy"], "merge");
    assert_eq!(repo.sh("cat a extra b"), "both\nboth\nlater");
}

#[test]
fn submissions_that_pass_alone_but_not_together_are_not_both_integrated() {
    let repo = Repository::verified_by("if [ -e x ] && [ -e y ]; then echo 'x and y clash'; exit 1; fi");
    let [first, second] = ["touch x", "touch y"].map(|script| repo.submitted(script));
    assert_eq!(repo.integrate(&first).data()["verified"], true);
    let tip = repo.tip();
    fails(repo.integrate(&second), "VERIFY_FAILED");
    assert_eq!((repo.tip(), repo.status()), (tip, String::new()));
    assert!(text(&repo.document("assignment", &second.assignment)["feedback"]).contains("x and y clash"));
    repo.has_worktrees(2);
}

#[test]
fn a_submission_cannot_change_its_own_check() {
    let repo = Repository::verified_by("test ! -e bad");
    let work = repo.submitted("touch bad; : > coyard.toml");
    fails(repo.integrate(&work), "VERIFY_FAILED");
}

#[test]
fn the_check_has_the_copies_and_setup_and_leaves_nothing_in_the_checkout() {
    let repo = Repository::with(
        "[actions.deps]\nrun = 'mkdir deps; cp .env deps; chmod 555 deps'\n[actions.check]\nrun = 'test -e deps/.env'\n\
         [tasks]\ncopy = ['.env']\nsetup = 'deps'\nverify = 'check'",
    );
    repo.sh("printf '.env\ndeps\n' > .git/info/exclude; touch .env");
    let work = repo.submitted("echo new > a");
    repo.integrate(&work).args(["--close"]).ok();
    assert_eq!(repo.sh("ls"), "a\nb\nc\ncoyard.toml");
    repo.has_worktrees(0);
}

#[test]
fn a_commit_that_lands_during_the_check_is_kept() {
    let repo = Repository::new();
    let mut latch = repo.latch("check");
    repo.verify_with(&latch.wait());
    let work = repo.submitted("echo new > a");
    let integration = repo.integrate(&work).json().spawn();
    latch.reached();
    assert_eq!(repo.read("a"), "a\n");
    let tip = repo.sh("echo mine > b; git commit -qam mine; git rev-parse HEAD");
    latch.release();
    let error = &integration.finish().exits(5).envelope()["error"];
    assert_eq!(error["details"]["operation"]["failure"]["code"], "TARGET_MOVED");
    let retried = fails(repo.retry(&operation_of(error)), "TARGET_MOVED");
    let candidate =
        |error: &crate::support::Value| text(&error["details"]["operation"]["plan"]["candidate_commit"]);
    assert_eq!(candidate(&retried), candidate(error));
    assert_eq!((repo.tip(), repo.status()), (tip, String::new()));

    repo.verify_with("true");
    repo.integrate(&work).ok();
    assert_eq!(repo.sh("cat a b"), "new\nmine");
}

#[test]
fn only_the_move_waits_for_the_checkouts_queue() {
    let repo = Repository::new();
    let (mut check, mut build) = (repo.latch("check"), repo.latch("build"));
    repo.verify_with(&check.wait());
    let work = repo.submitted("echo new > a");
    let mut integration = repo.integrate(&work).spawn();
    check.reached();
    let building = repo.detach(&[], &format!("{}; cat a", build.wait()));
    build.reached();
    let next = repo.detach(&[], "cat a");
    check.release();
    integration.says("waiting for");
    build.release();
    integration.finish().exits(0);
    repo.ended(&next);
    assert_eq!([building, next].map(|id| repo.coyard(["logs", &id]).ok().stdout()), ["a\n", "new\n"]);
}

#[test]
fn an_integration_can_be_part_of_a_queued_command() {
    let repo = Repository::verified_by("true");
    let work = repo.submitted("echo new > a");
    repo.sh(&format!("coyard run -- coyard integrate {}", work.task));
    assert_eq!(repo.read("a"), "new\n");
}

#[test]
fn the_move_is_a_compare_and_swap() {
    let repo = Repository::new();
    let (work, hook) = (repo.submitted("echo new > a"), repo.hook("integrate.before_move"));
    let integration = repo.integrate(&work).spawn();
    let paused = hook.reached();
    let tip =
        repo.sh("git update-ref HEAD $(git commit-tree -p HEAD -m sneaked HEAD^{tree}); git rev-parse HEAD");
    drop(paused);
    integration.finish().exits(5).said("has moved");
    assert_eq!((repo.tip(), repo.status()), (tip, String::new()));
}

#[test]
fn work_that_is_withdrawn_during_the_check_is_not_integrated() {
    let repo = Repository::new();
    let mut latch = repo.latch("check");
    repo.verify_with(&latch.wait());
    let tip = repo.tip();
    let withdrawals = [
        "coyard task reject $task --message no",
        "coyard task cancel $task",
        "coyard task submit $task --commit --summary again",
        "coyard op cancel --all --project $HOME/app",
    ];
    for withdrawal in withdrawals {
        let work = repo.submitted("echo new > a");
        let integration = repo.integrate(&work).spawn();
        latch.reached();
        repo.sh_in(&work.worktree, &format!("task={}; touch more; {withdrawal}", work.task));
        latch.release();
        integration.finish().exits(5);
        assert_eq!(repo.tip(), tip, "{withdrawal}");
    }
    repo.has_worktrees(withdrawals.len());
}

#[test]
fn a_submission_outlives_its_worktree_and_branch() {
    let repo = Repository::new();
    let work = repo.submitted("echo new > a");
    repo.sh(&format!("git worktree remove '{}'; git branch -D {}", work.worktree.display(), work.branch));
    repo.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    repo.coyard(["task", "diff", &work.task]).ok().printed("+new");
    repo.integrate(&work).args(["--close"]).ok();
    assert_eq!((repo.read("a"), repo.sh("git for-each-ref refs/coyard")), ("new\n".into(), String::new()));
}

#[test]
fn a_change_that_the_target_already_has_adds_no_commit() {
    for strategy in ["rebase", "squash"] {
        let repo = Repository::new();
        let work = repo.submitted("echo same > a");
        let tip = repo.sh("echo same > a; git commit -qam same; git rev-parse HEAD");
        assert_eq!(
            repo.integrate(&work).args(["--strategy", strategy, "--close"]).data()["already_applied"],
            true
        );
        assert_eq!(repo.tip(), tip);
        repo.has_worktrees(0);
    }
}

#[test]
fn odd_names_of_branches_and_files_stay_names() {
    let repo = Repository::new();
    let branch = "é/$HOME'\"@%(refname)";
    repo.program("git").args(["checkout", "-qb", branch]).ok();
    repo.program("git").args(["tag", branch]).ok();
    let work = repo.submitted("touch -- -f '*' ':(top)x' 'two\nlines' HEAD main");
    repo.sh("echo 2 > b; git commit -qam meanwhile; touch unrelated");
    assert_eq!(
        repo.integrate(&work).args(["--close", "--strategy", "squash"]).data()["target_branch"],
        branch
    );
    assert!(["-f", "*", ":(top)x", "two\nlines"].iter().all(|name| repo.project.join(name).exists()));
    assert_eq!(repo.status(), "?? unrelated");
    repo.has_worktrees(0);
}

#[test]
fn a_deleted_base_is_named() {
    let repo = Repository::new();
    let work = repo.submitted("echo new > a");
    repo.sh("git branch -m renamed");
    mentions(&repo.integrate(&work).error(5), "main, is no longer a branch");
}

#[test]
fn a_commit_that_was_taken_off_the_target_does_not_come_back_with_the_work() {
    let repo = Repository::new();
    repo.sh("touch secret; git add -A; git commit -qm oops");
    let work = repo.submitted("echo new > a");
    repo.sh("git reset -q --hard HEAD^");
    mentions(
        &fails(repo.integrate(&work).args(["--strategy", "merge"]), "MERGE_CONFLICT"),
        "rebase --onto main",
    );
    repo.integrate(&work).args(["--close"]).ok();
    assert_eq!(repo.sh("git log --format=%s; cat a"), "Done\nstart\nnew");
    repo.has_worktrees(0);
}

#[test]
fn nor_does_it_through_the_advice_after_a_conflict() {
    let repo = Repository::new();
    repo.sh("touch secret; git add -A; git commit -qm oops");
    let work = repo.submitted("echo new > a");
    repo.sh("git reset -q --hard HEAD^; echo other > a; git commit -qam other");
    assert!(!repo.coyard(["task", "diff", &work.task]).ok().stdout().contains("secret"));
    fails(repo.integrate(&work), "MERGE_CONFLICT");
    assert!(
        text(&repo.document("assignment", &work.assignment)["feedback"]).contains("git rebase --onto main")
    );
}

#[test]
fn a_later_commit_that_the_target_dropped_is_neither_brought_back_nor_left_out_unasked() {
    let repo = Repository::new();
    let work = repo.worked("echo new > a; git commit -qam mine");
    let oops = repo.sh("touch secret; git add -A; git commit -qm oops; git rev-parse HEAD");
    repo.sh_in(&work.worktree, "git rebase -q main");
    repo.sh("git reset -q --hard HEAD^");
    repo.submit(&work).ok();
    mentions(&fails(repo.integrate(&work), "PRECONDITION_FAILED"), "taken off main");
    assert!(text(&repo.document("assignment", &work.assignment)["feedback"]).contains("taken off main"));
    repo.sh_in(&work.worktree, &format!("git rebase -q --onto main {oops}"));
    repo.submit(&work).ok();
    repo.integrate(&work).ok();
    assert_eq!(repo.sh("git log --format=%s"), "mine\nstart");
}

#[test]
fn a_sparse_checkout_hides_nothing_from_the_check() {
    let repo = Repository::verified_by("test ! -e far/bad");
    repo.sh("git sparse-checkout init --cone; git sparse-checkout set near");
    let work = repo.submitted("git sparse-checkout disable; mkdir far; touch far/bad");
    fails(repo.integrate(&work), "VERIFY_FAILED");
}

#[test]
fn an_alias_of_the_base_and_the_users_settings_change_nothing() {
    let repo = Repository::new();
    repo.sh("git symbolic-ref refs/heads/master refs/heads/main; git config commit.cleanup strip; git config core.ignoreStat true");
    let work = repo.claim(&text(&repo.coyard(["task", "create", "x", "--base", "master"]).data()["task_id"]));
    repo.sh_in(&work.worktree, "echo new > a");
    repo.coyard(["task", "submit", &work.task, "--commit", "--summary", "#123 fixed"]).ok();
    repo.sh("git commit -q --allow-empty -m further");
    repo.integrate(&work).ok();
    assert_eq!(
        (repo.sh("git log -1 --format=%s; cat a"), repo.status()),
        ("#123 fixed\nnew".into(), String::new())
    );
}

#[test]
fn an_integration_that_was_undone_counts_for_nothing_but_one_that_was_rebased_does() {
    let repo = Repository::new();
    let [again, dropped, rebased] = ["a", "b", "c"].map(|file| repo.submitted(&format!("echo new > {file}")));
    for work in [&again, &dropped] {
        repo.integrate(work).ok();
        repo.sh("git reset -q --hard HEAD^");
    }
    assert_eq!(repo.integrate(&again).args(["--close"]).data()["already_applied"], false);
    repo.close(&dropped.task).run().exits(5).said("not on main");
    repo.close(&dropped.task).args(["--override", "Dropped"]).ok().printed("commits that are not on main");
    repo.integrate(&rebased).ok();
    repo.sh("git commit -q --amend -m reworded");
    repo.close(&rebased.task).ok();
    assert_eq!(repo.sh("cat a b c"), "new\nb\nnew");
    repo.has_worktrees(1);
}

#[test]
fn a_commit_that_the_target_took_and_reverted_lands_again() {
    let repo = Repository::new();
    let work = repo.submitted("echo new > a");
    repo.sh(&format!("git cherry-pick -x {}; git revert --no-edit HEAD", work.branch));
    repo.integrate(&work).args(["--close"]).ok().printed("integrated");
    assert_eq!(repo.read("a"), "new\n");
}

#[test]
fn a_queued_integration_does_not_take_a_later_submission() {
    let repo = Repository::new();
    let (work, mut latch) = (repo.submitted("echo reviewed > a"), repo.latch("build"));
    repo.detach(&[], &latch.wait());
    let mut queued = repo.integrate(&work).spawn();
    queued.says("waiting for");
    repo.sh_in(&work.worktree, "echo unreviewed > a");
    repo.submit(&work).args(["--commit"]).ok();
    latch.release();
    queued.finish().exits(5).said("has been replaced");
    assert_eq!(repo.read("a"), "a\n");
}

#[test]
fn a_git_failure_is_one_plain_line_and_its_retry_reports_the_outcome() {
    let repo = Repository::new();
    let work = repo.submitted("echo new > a");
    repo.sh(
        "git commit -q --allow-empty -m moved; git config commit.gpgsign true; git config gpg.program false",
    );
    let error = fails(repo.integrate(&work).args(["--close"]), "GIT_FAILED");
    let message = text(&error["message"]);
    assert!(
        message.contains("gpg failed") && !message.contains("hint:") && !message.contains('\n'),
        "{message}"
    );
    repo.sh("git config commit.gpgsign false");
    repo.retry(&operation_of(&error)).ok().printed("integrated ct-").printed("closed ct-");
}

#[test]
fn a_renamed_base_can_be_brought_back() {
    let repo = Repository::new();
    let work = repo.submitted("echo new > a");
    repo.sh("git branch -m trunk");
    mentions(&repo.integrate(&work).error(5), "git branch main NEW_NAME");
    repo.sh("git branch main trunk");
    repo.integrate(&work).ok();
}

#[test]
fn only_the_commit_that_was_reviewed_lands() {
    let repo = Repository::new();
    let (work, tip) = (repo.submitted("echo reviewed > a"), repo.tip());
    let head = || repo.sh_in(&work.worktree, "git rev-parse HEAD");
    let expecting = |commit: &str| repo.integrate(&work).args(["--expected-commit", commit]);
    let reviewed = head();
    repo.sh_in(&work.worktree, "echo unseen > a; git commit -qam Unseen");
    repo.submit(&work).ok();
    mentions(&expecting(&reviewed).error(5), &head()[..7]);
    for vague in ["", "main", &head()[..6]] {
        expecting(vague).error(2);
    }
    assert_eq!(repo.tip(), tip);
    expecting(&head()[..7].to_uppercase()).ok();
    assert_eq!(repo.read("a"), "unseen\n");
}
