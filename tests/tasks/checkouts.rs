//! What an integration does to the checkout that has its target.

use crate::repository::{Repository, fails, mentions, operation_of};

/// All that the user has in the checkout.
const SNAPSHOT: &str =
    "git rev-parse main; git ls-files --stage; git status --porcelain --ignored; ls .git/index*
    find . -path ./.git -prune -o -type f -exec cksum {} + | sort";

#[test]
fn edits_that_are_not_in_the_way_are_kept() {
    let repo = Repository::new();
    let work = repo.submitted("echo new > a");
    repo.sh("echo staged > b; git add b; echo edited > c; touch untracked; touch -t 203001010000 a");
    repo.integrate(&work).ok();
    assert_eq!(repo.status(), "M  b\n M c\n?? untracked");
    assert_eq!(repo.sh("cat a b c; ls .git/index*"), "new\nstaged\nedited\n.git/index");
}

#[test]
fn whatever_is_in_the_way_is_named_and_left_as_it_is() {
    let repo = Repository::new();
    repo.sh("echo 'ignored*' > .git/info/exclude");
    let work = repo
        .submitted("echo new > a; rm b; mkdir ignored-dir; touch new ignored ignored-dir/x; git add -f .");
    let obstacles = [
        ("echo mine > a", ": a;"),
        ("echo mine > a; git add a", ": a;"),
        ("echo mine | tee a > b", ": a, b;"),
        ("echo mine > new", ": new;"),
        ("mkdir new; echo mine > new/file", ": new/file;"),
        ("echo mine > ignored", ": ignored;"),
        ("echo mine > ignored-dir", ": ignored-dir;"),
        ("git update-index --assume-unchanged a; echo mine > a", "'a'"),
    ];
    let mut last = String::new();
    for (obstacle, named) in obstacles {
        let before = repo.sh(&format!("{obstacle}; {SNAPSHOT}"));
        let error = fails(repo.integrate(&work), "LOCAL_CHANGES");
        mentions(&error, named);
        assert_eq!(repo.sh(SNAPSHOT), before, "{obstacle}");
        repo.sh("git update-index --no-assume-unchanged a; git reset -q --hard; git clean -qfdx");
        last = operation_of(&error);
    }
    repo.retry(&last).ok();
    assert_eq!((repo.read("a"), repo.status()), ("new\n".into(), String::new()));
}

#[test]
fn a_retry_does_not_repeat_a_check_that_passed() {
    let repo = Repository::verified_by("echo ran >> $HOME/checks");
    let work = repo.submitted("echo new > a");
    repo.write("a", "mine");
    let error = fails(repo.integrate(&work), "LOCAL_CHANGES");
    repo.sh("git stash -q");
    repo.retry(&operation_of(&error)).ok();
    assert_eq!(repo.sh("cat a $HOME/checks"), "new\nran");
}

#[test]
fn a_target_in_the_middle_of_another_git_command_is_left_alone() {
    let repo = Repository::new();
    repo.sh("git checkout -qb side; echo side > c; git commit -qam side; git checkout -q main; echo main > c; git commit -qam main");
    let (work, tip) = (repo.submitted("echo new > a"), repo.tip());
    let commands = [
        ("git rebase side || :", "being rebased", "git rebase --abort"),
        ("git merge side || git add c", "merge is under way", "git merge --abort"),
        ("touch .git/index.lock", "index.lock", "rm .git/index.lock"),
    ];
    for (start, cause, end) in commands {
        repo.sh(start);
        mentions(&fails(repo.integrate(&work), "LOCAL_CHANGES"), cause);
        repo.sh(end);
        assert_eq!(repo.tip(), tip);
    }
}

#[test]
fn the_checkout_that_has_the_target_when_it_moves_is_the_one_updated() {
    let repo = Repository::new();
    let (work, hook) = (repo.submitted("echo new > a"), repo.hook("integrate.before_lock"));
    let integration = repo.integrate(&work).spawn();
    let paused = hook.reached();
    repo.sh("git checkout -qb other; git worktree add -q ../linked main");
    drop(paused);
    integration.finish().exits(0);
    assert_eq!(repo.sh("cat a ../linked/a; git status -s; git -C ../linked status -s"), "a\nnew");
}

#[test]
fn nothing_can_be_committed_or_withdrawn_between_the_move_and_the_update() {
    let repo = Repository::new();
    let (work, hook) = (repo.submitted("echo new > a"), repo.hook("integrate.after_move"));
    let integration = repo.integrate(&work).spawn();
    let paused = hook.reached();
    repo.shell("git commit -am 'would undo it'").run().exits(128).said("index.lock");
    repo.coyard(["task", "cancel", &work.task]).error(5);
    repo.coyard(["op", "cancel", "--all"]).ok();
    drop(paused);
    integration.finish().exits(0);
    assert_eq!((repo.read("a"), repo.status()), ("new\n".into(), String::new()));
}

#[test]
fn an_edit_made_at_the_last_moment_takes_the_move_back() {
    let repo = Repository::new();
    let (work, hook) = (repo.submitted("echo new | tee a > b"), repo.hook("integrate.after_move"));
    let tip = repo.tip();
    let integration = repo.integrate(&work).spawn();
    let paused = hook.reached();
    repo.write("b", "just typed");
    drop(paused);
    integration.finish().exits(5);
    assert_eq!((repo.tip(), repo.status(), repo.read("b")), (tip, " M b".into(), "just typed".into()));
}

#[test]
fn an_update_that_fails_half_way_is_undone() {
    let repo = Repository::new();
    let work = repo.submitted("echo new | tee a added > z; rm b");
    repo.sh("echo 'z filter=broken' > .git/info/attributes; echo mine > c");
    repo.sh("git config filter.broken.smudge false; git config filter.broken.required true");
    let before = repo.sh(SNAPSHOT);
    mentions(&fails(repo.integrate(&work), "GIT_FAILED"), "smudge");
    assert_eq!(repo.sh(SNAPSHOT), before);
    assert_eq!(repo.state(&work.task), "submitted");
}

#[test]
fn a_hook_that_refuses_the_move_leaves_everything_as_it_was() {
    let repo = Repository::new();
    let work = repo.submitted("echo new > a");
    repo.git_hook("reference-transaction", "echo 'main is frozen' >&2; test $1 != prepared");
    let before = repo.sh(SNAPSHOT);
    mentions(&fails(repo.integrate(&work), "GIT_FAILED"), "main is frozen");
    assert_eq!(repo.sh(SNAPSHOT), before);
}

#[test]
fn a_base_that_is_checked_out_twice_stays_where_it_is() {
    let repo = Repository::new();
    let (work, tip) = (repo.submitted("echo new > a"), repo.tip());
    repo.sh("git worktree add -qf ../second main");
    let error = fails(repo.integrate(&work), "LOCAL_CHANGES");
    mentions(&error, "/second;");
    assert_eq!(repo.tip(), tip);
    // One that has been deleted does not count, although git still lists it.
    repo.sh("rm -r ../second");
    repo.retry(&operation_of(&error)).ok();
    assert_eq!((repo.read("a"), repo.status()), ("new\n".into(), String::new()));
}

#[test]
fn the_only_checkout_of_a_repository_that_was_made_bare_follows() {
    let repo = Repository::new();
    let work = repo.submitted("echo new > a");
    repo.sh("git config core.bare true; git worktree add -q '../two\nlines' main");
    repo.integrate(&work).ok();
    assert_eq!(repo.sh("cd ../two*; cat a; git status --porcelain"), "new");
}

#[test]
fn a_repository_in_the_place_of_a_deleted_worktree_is_left_alone() {
    let repo = Repository::new();
    let (work, before) = (repo.submitted("echo new > a"), repo.tip());
    repo.sh("git switch -qc other; git worktree add -q ../w main; rm -r ../w; git clone -q --shared -b main . ../w");
    repo.integrate(&work).ok();
    assert_eq!((repo.sh("git show main:a"), repo.sh("git -C ../w rev-parse main")), ("new".into(), before));
}
