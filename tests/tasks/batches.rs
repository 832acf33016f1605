//! Integrating several submissions at once.

use crate::repository::{Repository, Work, fails, mentions, operation_of, text};
use crate::support::{Coyard, Value};

/// It counts its runs in `~/checks`.
const CHECK: &str = "echo >> $HOME/checks; if ls bad* 2>/dev/null; then exit 1; fi";

fn integrate<'a>(repo: &Repository, batch: impl IntoIterator<Item = &'a Work>) -> Coyard {
    repo.coyard(["integrate"]).args(batch.into_iter().map(|work| &work.task))
}

fn result(error: &Value) -> &Value {
    &error["details"]["operation"]["result"]
}

fn checks(repo: &Repository) -> usize {
    repo.sh("cat $HOME/checks; rm $HOME/checks; echo end").lines().count() - 1
}

fn feedback(repo: &Repository, work: &Work) -> Value {
    repo.document("assignment", &work.assignment)["feedback"].clone()
}

#[test]
fn a_batch_is_stacked_in_order_checked_once_and_moves_the_branch_once() {
    let repo = Repository::verified_by(CHECK);
    let batch = ["x", "y", "z"]
        .map(|it| repo.submitted(&format!("echo {it} > {it}; git add .; git commit -qm {it}")));
    let before = repo.tip();
    let result = integrate(&repo, batch.iter().rev()).args(["--close"]).data();
    assert_eq!(Repository::outcomes(&result), ["integrated"; 3]);
    assert_eq!((text(&result["from_commit"]), text(&result["to_commit"])), (before.clone(), repo.tip()));
    assert_eq!((checks(&repo), repo.sh("git rev-parse main@{1}")), (1, before));
    assert_eq!(repo.sh("git log -3 --format=%s; git status -s"), "x\ny\nz");
    let own = repo.coyard(["task", "diff", &batch[1].task]).ok().stdout();
    assert!(own.contains("+y") && !own.contains("+x") && !own.contains("+z"), "{own}");
    assert!(batch.iter().all(|work| repo.state(&work.task) == "closed"));
    repo.has_worktrees(0);
}

#[test]
fn the_good_ones_land_and_each_bad_one_goes_back_with_its_own_reason() {
    let repo = Repository::verified_by(CHECK);
    let scripts = ["echo 1 > a", "touch bad1; echo 1 > b", "echo 2 > a", "echo 2 > b", "touch bad2"];
    let batch = scripts.map(|script| repo.submitted(script));
    let before = repo.tip();
    let error = fails(repo.coyard(["integrate", "--all", "--close"]), "VERIFY_FAILED");
    assert_eq!(error["details"]["operation"]["state"], "partially_succeeded");
    // The fourth conflicts only with the second, which does not land.
    let expected = [
        "integrated",
        "handed_back VERIFY_FAILED",
        "handed_back MERGE_CONFLICT",
        "integrated",
        "handed_back VERIFY_FAILED",
    ];
    assert_eq!(Repository::outcomes(result(&error)), expected);
    assert_eq!(repo.sh("git rev-parse main@{1}; cat a b; git status -s"), format!("{before}\n1\n2"));
    assert!(text(&feedback(&repo, &batch[1])).ends_with("\n\nbad1"));
    assert!(text(&feedback(&repo, &batch[4])).ends_with("\n\nbad2"));
    assert_eq!(
        batch.each_ref().map(|it| repo.state(&it.task) == "closed"),
        [true, false, false, true, false]
    );

    let tip = repo.tip();
    fails(repo.retry(&operation_of(&error)), "VERIFY_FAILED");
    mentions(&repo.coyard(["integrate", "--all"]).error(4), "no submission is waiting");
    assert_eq!(repo.tip(), tip);
}

#[test]
fn a_broken_base_blames_no_one_and_a_task_that_mends_it_lands() {
    let repo = Repository::verified_by(CHECK);
    repo.sh("touch bad; git add bad; git commit -qm oops");
    let innocent = repo.submitted("echo new > a");
    let error = fails(repo.integrate(&innocent), "BASE_BROKEN");
    // The candidate, the base, and the base without caches.
    assert_eq!((checks(&repo), feedback(&repo, &innocent)), (3, Value::Null));
    let submission = &repo.document("assignment", &innocent.assignment)["submission"];
    assert_eq!(submission["failure"]["operation_id"], operation_of(&error));
    repo.coyard(["task", "show", &innocent.task]).ok().printed("BASE_BROKEN");

    let [guilty, repair] = ["touch bad2", "rm bad"].map(|script| repo.submitted(script));
    let error = integrate(&repo, [&innocent, &guilty, &repair]).error(5);
    assert_eq!(
        Repository::outcomes(result(&error)),
        ["integrated", "handed_back VERIFY_FAILED", "integrated"]
    );

    checks(&repo);
    fails(repo.integrate(&guilty), "VERIFY_FAILED");
    assert_eq!(checks(&repo), 1, "the base has passed before");
}

#[test]
fn work_that_is_withdrawn_during_the_check_drops_out_and_the_rest_is_checked_again() {
    let repo = Repository::new();
    let mut latch = repo.latch("check");
    repo.verify_with(&format!("if [ -e x ]; then {}; fi; {CHECK}", latch.wait()));
    let batch = ["touch x", "touch y"].map(|script| repo.submitted(script));
    let integration = integrate(&repo, &batch).json().spawn();
    latch.reached();
    repo.coyard(["task", "reject", &batch[0].task, "--message", "No"]).ok();
    latch.release();
    let error = &integration.finish().exits(5).envelope()["error"];
    assert_eq!(Repository::outcomes(result(error)), ["not_integrated PRECONDITION_FAILED", "integrated"]);
    assert_eq!((repo.sh("ls x y 2>/dev/null || :"), checks(&repo)), ("y".into(), 2));
    assert_eq!(feedback(&repo, &batch[0]), "No");
}

#[test]
fn no_one_is_blamed_for_a_conflict_with_work_that_did_not_land() {
    let repo = Repository::verified_by(CHECK);
    let batch = ["echo 1 > a", "echo 2 > a"].map(|script| repo.submitted(script));
    repo.write("a", "mine");
    let error = fails(integrate(&repo, &batch), "LOCAL_CHANGES");
    assert_eq!(Repository::outcomes(result(&error)), ["not_integrated LOCAL_CHANGES"; 2]);
    assert_eq!(feedback(&repo, &batch[1]), Value::Null);
    repo.sh("git stash -q");
    let error = fails(repo.retry(&operation_of(&error)), "MERGE_CONFLICT");
    assert_eq!(Repository::outcomes(result(&error)), ["integrated", "handed_back MERGE_CONFLICT"]);
    assert_eq!(checks(&repo), 1);
}

#[test]
fn a_batch_has_one_base_and_no_empty_submission() {
    let repo = Repository::new();
    repo.sh("git branch release");
    let [main, empty] = ["echo new > a", ":"].map(|script| repo.submitted(script));
    let release =
        repo.claim(&text(&repo.coyard(["task", "create", "x", "--base", "release"]).data()["task_id"]));
    repo.sh_in(&release.worktree, "touch x");
    repo.submit(&release).args(["--commit"]).ok();
    mentions(&integrate(&repo, [&main, &release]).error(2), "separately");
    mentions(&repo.coyard(["integrate", "--all"]).error(2), "--base");
    mentions(&repo.integrate(&empty).error(5), "changes nothing");
    repo.coyard(["integrate"]).error(2);
    repo.integrate(&main).args(["--all"]).error(2);
    let result = repo.coyard(["integrate", "--all", "--base", "main"]).data();
    assert_eq!((Repository::outcomes(&result).len(), text(&result["task_id"])), (1, main.task));
}

#[test]
fn only_the_tip_is_called_verified() {
    let repo = Repository::verified_by(CHECK);
    let work = repo.submitted("touch bad; git add .; git commit -qm one; git mv bad good");
    repo.integrate(&work).ok().printed("(its new tip is verified)");
}

#[test]
fn a_base_that_has_passed_is_checked_again_when_three_submissions_fail_on_it() {
    let repo = Repository::verified_by(&format!("{CHECK}; test ! -e $HOME/outage"));
    repo.integrate(&repo.submitted("touch first")).ok();
    let batch = ["touch x", "touch y", "touch z"].map(|script| repo.submitted(script));
    repo.sh("touch $HOME/outage; : > $HOME/checks");
    fails(repo.integrate(&batch[0]), "VERIFY_FAILED");
    assert_eq!(checks(&repo), 1);
    let error = fails(integrate(&repo, &batch[1..]), "BASE_BROKEN");
    assert_eq!(Repository::outcomes(result(&error)), ["not_integrated BASE_BROKEN"; 2]);
    fails(repo.integrate(&batch[1]), "BASE_BROKEN");
    repo.sh("rm $HOME/outage");
    integrate(&repo, &batch).ok();
}

#[test]
fn a_cache_that_one_submission_spoils_does_not_fail_all_later_ones() {
    let repo = Repository::verified_by(
        "mkdir -p cache; touch cache/CACHEDIR.TAG; test ! -e bad || touch cache/spoilt; test ! -e cache/spoilt",
    );
    repo.integrate(&repo.submitted("touch first")).ok();
    fails(repo.integrate(&repo.submitted("touch bad")), "VERIFY_FAILED");
    let batch = ["touch x", "touch y"].map(|script| repo.submitted(script));
    integrate(&repo, &batch).ok().said("without caches");
}
