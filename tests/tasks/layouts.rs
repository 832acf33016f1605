//! Submodules, bare repositories, projects in subdirectories, and branches in the way.

use crate::repository::{Repository, fails, mentions, text};
use crate::support::json;

const INIT: &str = "git -c protocol.file.allow=always submodule update -q --init";

fn with_submodule() -> Repository {
    let repo = Repository::new();
    repo.sh("git init -q -b main ../lib; git -C ../lib commit -q --allow-empty -m lib
             git -c protocol.file.allow=always submodule add -q \"$HOME/lib\" lib; git commit -qm lib");
    repo
}

#[test]
fn files_in_a_submodule_that_is_not_checked_out_are_uncommitted_work() {
    let repo = with_submodule();
    let work = repo.submitted("echo new > a");
    repo.sh_in(&work.worktree, "echo code > lib/new.c");
    mentions(&fails(repo.submit(&work).args(["--commit"]), "LOCAL_CHANGES"), "files in lib");
    repo.integrate(&work).args(["--close"]).ok().printed("uncommitted changes: lib");
    assert!(work.worktree.join("lib/new.c").exists());
}

#[test]
fn a_submodules_commit_must_be_pushed_before_work_that_names_it_is_submitted() {
    let repo = with_submodule();
    let work = repo.worked(&format!("{INIT}; git -C lib commit -q --allow-empty -m mine"));
    mentions(&fails(repo.submit(&work).args(["--commit"]), "LOCAL_CHANGES"), "push that commit");
    repo.sh_in(&work.worktree, "git -C lib tag local; git submodule deinit -q -f lib");
    mentions(&fails(repo.submit(&work), "LOCAL_CHANGES"), "push that commit");
    repo.sh_in(&work.worktree, &format!("{INIT}; git -C lib push -q origin HEAD:refs/heads/mine"));
    repo.submit(&work).cwd(work.worktree.join("lib")).ok();
    assert_eq!(repo.integrate(&work).args(["--close"]).data()["closed"]["kept_worktrees"], json!([]));
}

#[test]
fn a_pushed_tag_is_enough_to_hold_a_submodules_commit() {
    let repo = with_submodule();
    repo.submitted(&format!(
        "{INIT}; cd lib; git commit -q --allow-empty -m mine; git tag -am one v1; git push -q origin v1"
    ));
}

#[test]
fn a_nested_repository_is_refused_before_anything_is_committed() {
    let repo = Repository::new();
    let work = repo.worked("echo new > a; git clone -q . lib");
    mentions(
        &fails(repo.submit(&work).args(["--commit"]), "LOCAL_CHANGES"),
        "lib is a git repository of its own",
    );
    assert_eq!(repo.sh_in(&work.worktree, "git rev-parse HEAD"), repo.tip());
}

#[test]
fn a_new_file_in_a_copied_directory_is_neither_committed_nor_deleted_unasked() {
    let repo = Repository::with(
        "actions.a.run = 'cp local/deep/key local/spare'\ntasks = { copy = ['./local/'], setup = 'a' }",
    );
    repo.write("local/deep/key", "hunter2");
    let work = repo.worked("echo mine > local/deep/notes; mv local/deep/key local/renamed");
    assert_eq!(repo.coyard(["task", "diff", &work.task]).data()["text"], "");
    let submit = || repo.submit(&work).args(["--commit"]);
    mentions(&fails(submit(), "LOCAL_CHANGES"), "local/deep/notes, local/renamed appeared");
    repo.sh_in(&work.worktree, "git add local/deep/notes; rm local/renamed");
    submit().ok();
    assert_eq!(repo.sh_in(&work.worktree, "touch local/later; git ls-files local"), "local/deep/notes");
    repo.integrate(&work).args(["--close"]).ok().printed("uncommitted changes: local/later");
}

#[test]
fn a_copied_repository_is_deleted_only_if_it_has_gained_nothing() {
    let repo = Repository::with("tasks.copy = ['vendor']");
    repo.sh("mkdir -m 700 vendor; git clone -q . vendor/lib");
    let untouched = repo.submitted("ls -ld vendor | grep ^drwx------");
    assert_eq!(repo.close(&untouched.task).data()["kept_worktrees"], json!([]));
    let work = repo.submitted("git -C vendor/lib commit -q --allow-empty -m mine");
    repo.close(&work.task).ok().printed("uncommitted changes: vendor/lib");
}

#[test]
fn a_submodule_can_be_copied_and_its_own_edits_are_explained() {
    let repo = with_submodule();
    let work = repo.worked(&format!("{INIT}; touch lib/new.c"));
    mentions(&fails(repo.submit(&work).args(["--commit"]), "LOCAL_CHANGES"), "pushed from inside it");
    repo.write("coyard.toml", "tasks.copy = ['lib']");
    repo.write("lib/header.h", "");
    repo.submitted("cp lib/header.h a");
}

#[test]
fn a_worktree_is_kept_for_the_commits_of_a_submodule_that_was_put_away() {
    let repo = with_submodule();
    let script =
        format!("{INIT}; git -C lib commit -q --allow-empty -m mine; git submodule deinit -q -f lib");
    repo.close(&repo.submitted(&script).task).ok().printed("repository inside");
}

#[test]
fn every_place_in_a_worktree_finds_a_project_that_is_in_a_subdirectory() {
    let repo = Repository::empty();
    repo.sh("git commit -q --allow-empty -m start");
    let project = repo.write("sub/coyard.toml", "").parent().unwrap().to_owned();
    let task = text(&repo.coyard(["task", "create", "Deep"]).cwd(&project).data()["task_id"]);
    repo.coyard(["task", "claim", &task]).cwd(&project).ok().said("the worktree has no coyard.toml");
    let found = repo.coyard(["task", "path", &task]).data();
    for place in ["worktree", "path"].map(|field| text(&found[field])) {
        assert_eq!(repo.coyard(["task", "list"]).cwd(&place).data()["items"][0]["id"], task);
        assert_eq!(repo.coyard(["prime"]).cwd(&place).data()["assignment"]["task_id"], task);
        repo.coyard(["task", "submit", &task, "--summary", "Done"]).cwd(&place).ok();
    }
}

#[test]
fn a_bare_repository_is_verified_as_the_checkout_of_the_base_says() {
    for (git_dir, layout) in [("b.git", ":"), (".bare", "echo 'gitdir: ./.bare' > .git")] {
        let repo = Repository::verified_by("test ! -e broken");
        repo.sh("git config --global safe.bareRepository explicit");
        repo.sh(&format!(
            "git clone -q --bare . ../db/{git_dir}; cd ../db; {layout}; git --git-dir {git_dir} worktree add -q main main"
        ));
        let (bare, main) = (repo.root.join("db").join(git_dir), repo.root.join("db/main"));
        let task = text(&repo.coyard(["task", "create", "Break it"]).cwd(&main).data()["task_id"]);
        let top = if git_dir == ".bare" { repo.root.join("db") } else { bare.clone() };
        let claimed = repo.coyard(["task", "claim"]).cwd(top).data();
        let script = format!("touch broken; coyard task submit {task} --commit --summary Broken");
        repo.sh_in(text(&claimed["worktree"]).as_ref(), &script);
        fails(repo.coyard(["integrate", &task]).cwd(&main), "VERIFY_FAILED");

        repo.sh_in(&bare, "git --git-dir . worktree remove ../main");
        fails(repo.coyard(["integrate", &task, "--project"]).args([&bare]), "VERIFY_FAILED");
    }
}

#[test]
fn a_branch_called_coyard_is_not_in_the_way() {
    let repo = Repository::new();
    for script in ["git branch coyard", "git pack-refs --all"] {
        repo.sh(script);
        assert!(repo.worked(":").branch.starts_with("coyard-change-things-"));
    }
}

#[test]
fn files_that_always_look_edited_are_named_with_the_remedy() {
    let repo = Repository::new();
    let work = repo.submitted("echo new > b");
    repo.sh("echo '* filter=shout' > .gitattributes; git add .gitattributes; git commit -qm attributes");
    // Git looks at a file again only if its time is no earlier than the index's.
    repo.sh("git config filter.shout.smudge 'cat; echo more'; git config filter.shout.clean cat");
    mentions(&fails(repo.integrate(&work), "GIT_FAILED"), "git add --renormalize");
}
