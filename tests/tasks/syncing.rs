//! `task sync`, and resolving a conflict by editing alone.

use std::fs;

use crate::repository::{Repository, fails, mentions};
use crate::support::json;

#[test]
fn a_worker_that_is_resumed_after_a_conflict_finds_markers_and_needs_no_git() {
    let repo = Repository::new();
    let work = repo.submitted("echo mine | tee a > b");
    repo.sh("echo theirs > a; git rm -q b; touch unrelated; git add .; git commit -qm theirs");
    fails(repo.integrate(&work), "MERGE_CONFLICT");
    repo.coyard(["task", "claim", &work.task]).ok().said("left conflicts in a, b");
    let marked = "<<<<<<< HEAD\nmine\n=======\ntheirs\n>>>>>>> refs/heads/main\n";
    assert_eq!(fs::read_to_string(work.worktree.join("a")).unwrap(), marked);
    assert!(!repo.coyard(["task", "diff", &work.task]).ok().stdout().contains("unrelated"));

    let submit = || repo.submit(&work).args(["--commit"]);
    mentions(&fails(submit(), "LOCAL_CHANGES"), "markers remain in a;");
    fs::write(work.worktree.join("a"), "both\n").unwrap();
    mentions(&fails(repo.submit(&work), "LOCAL_CHANGES"), "pass --commit");
    submit().ok();
    repo.integrate(&work).args(["--close", "--strategy", "squash"]).ok();
    assert_eq!(
        repo.sh("cat a b; ls unrelated; git rev-list --merges --count main"),
        "both\nmine\nunrelated\n0"
    );
    repo.has_worktrees(0);
}

#[test]
fn a_sync_loses_no_edit_and_can_be_repeated() {
    let repo = Repository::new();
    let work = repo.worked("echo mine > a");
    repo.sh("echo theirs | tee a > b; git commit -qam theirs; git config merge.ff only");
    let sync = || repo.coyard(["task", "sync", &work.task]);
    mentions(&fails(sync(), "LOCAL_CHANGES"), "pass --commit");
    for _ in 0..2 {
        assert_eq!(sync().args(["--commit"]).data()["conflicts"], json!(["a"]));
    }
    repo.sh_in(&work.worktree, "git commit -qam 'with markers'");
    mentions(&fails(repo.submit(&work), "LOCAL_CHANGES"), "markers remain in a;");
    repo.sh_in(&work.worktree, "echo mine > a; git commit -qam resolved");
    repo.sh("echo later > c; git commit -qam later");
    sync().ok().printed("is up to date with main");
    assert_eq!(repo.sh_in(&work.worktree, "cat a b c; git status -s"), "mine\ntheirs\nlater");
    repo.coyard(["task", "sync", &work.task])
        .env("COYARD_TOKEN_FILE", repo.add_agent("bob", "worker"))
        .error(6);
}

#[test]
fn a_files_own_marker_lines_are_no_conflict_and_keeping_ones_own_side_completes_the_merge() {
    let repo = Repository::new();
    repo.sh("printf '<<<<<<< HEAD\n1\n2\n3\n4\n' > a; git commit -qam manual");
    let work = repo.submitted("echo mine >> a");
    repo.sh("echo theirs >> a; git commit -qam theirs");
    repo.coyard(["task", "sync", &work.task]).ok().printed("left conflicts");
    repo.sh_in(&work.worktree, "git show HEAD:a > a");
    repo.submit(&work).args(["--commit"]).ok();
    repo.integrate(&work).ok();
    assert_eq!(repo.sh("tail -n 1 a"), "mine");
}

#[test]
fn a_file_that_the_merge_set_aside_is_not_submitted() {
    let repo = Repository::new();
    let work = repo.submitted("echo more >> a; rm b; mkdir b; touch b/inner");
    repo.sh("rm a; mkdir a; touch a/inner; echo more >> b; git add -A; git commit -qm swap");
    repo.coyard(["task", "sync", &work.task]).ok();
    let error = fails(repo.submit(&work).args(["--commit"]), "LOCAL_CHANGES");
    mentions(&error, "a~HEAD");
    mentions(&error, "b~refs_heads_main");
    repo.sh_in(&work.worktree, "mv a~* a/old; rm b~*");
    repo.submit(&work).args(["--commit"]).ok();
    repo.integrate(&work).ok();
    assert_eq!(repo.sh("git ls-files 'a*' 'b*'"), "a/inner\na/old\nb/inner");
}

#[test]
fn a_sync_does_not_ask_that_the_base_be_signed() {
    let repo = Repository::new();
    let work = repo.submitted("echo mine > a");
    repo.sh("echo theirs > b; git commit -qam later; git config merge.verifySignatures true");
    repo.coyard(["task", "sync", &work.task]).ok();
    assert_eq!(repo.sh_in(&work.worktree, "cat a b"), "mine\ntheirs");
}
