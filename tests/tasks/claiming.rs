//! Claims and the worktrees that they make.

use std::collections::BTreeSet;

use crate::repository::{Repository, fails, mentions, operation_of, text};
use crate::support::{Output, Running, json};

fn at_once(repo: &Repository, commands: Vec<Vec<&str>>) -> Vec<Output> {
    let running: Vec<Running> = commands.into_iter().map(|args| repo.coyard(args).json().spawn()).collect();
    running.into_iter().map(Running::finish).collect()
}

#[test]
fn eight_claims_of_one_task_have_one_winner() {
    let repo = Repository::new();
    let task = repo.create("contested");
    let mut statuses: Vec<_> =
        at_once(&repo, vec![vec!["task", "claim", &task]; 8]).iter().map(|it| it.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [0, 5, 5, 5, 5, 5, 5, 5]);
    repo.has_worktrees(1);
}

#[test]
fn eight_claims_of_eight_tasks_get_one_each() {
    let repo = Repository::new();
    let tasks: BTreeSet<_> = (0..8).map(|_| repo.create("same title")).collect();
    let claims = at_once(&repo, vec![vec!["task", "claim"]; 8]);
    let claimed = claims.into_iter().map(|it| text(&it.exits(0).envelope()["data"]["task_id"]));
    assert_eq!(claimed.collect::<BTreeSet<_>>(), tasks);
    repo.has_worktrees(8);
}

#[test]
fn a_claim_waits_neither_for_builds_nor_for_another_claims_hook() {
    let repo = Repository::new();
    let (mut build, mut hook) = (repo.latch("build"), repo.latch("hook"));
    repo.detach(&[], &build.wait());
    build.reached();
    let script = format!("echo \"$1 $3\" > seen; if [ -n \"$SLOW\" ]; then {}; fi", hook.wait());
    repo.git_hook("post-checkout", &script);
    let slow = repo.coyard(["task", "claim", &repo.create("slow")]).env("SLOW", "1").spawn();
    hook.reached();
    let work = repo.claim(&repo.create("quick"));
    assert_eq!(repo.sh_in(&work.worktree, "cat seen a"), format!("{} 1\na", "0".repeat(40)));
    hook.release();
    slow.finish().exits(0);
}

#[test]
fn a_new_worktree_gets_its_copies_and_setup() {
    let toml = "[actions.deps]\nrun = 'cat .env > built'\n[tasks]\nsetup = 'deps'\ncopy = ['.env', 'conf', 'absent', 'a']";
    let repo = Repository::with(toml);
    repo.sh("mkdir conf; echo 1 > conf/shared; echo built > .gitignore; git add -A; git commit -qm conf");
    repo.sh("echo SECRET=1 > .env; echo 2 > conf/local; echo edited > a");
    let work = repo.worked("echo 3 > conf/new");
    assert_eq!(repo.sh_in(&work.worktree, "cat built conf/local a"), "SECRET=1\n2\na");

    assert!(!repo.coyard(["task", "diff", &work.task]).ok().printed("conf/new").stdout().contains("SECRET"));
    repo.submit(&work).args(["--commit"]).ok();
    assert_eq!(repo.sh(&format!("git diff --name-only main {}", work.branch)), "conf/new");
    repo.integrate(&work).args(["--close"]).ok();
    repo.has_worktrees(0);
}

#[test]
fn a_failed_setup_leaves_the_task_open_and_can_be_retried() {
    let repo =
        Repository::with("[actions.deps]\nrun = 'touch junk; test -e $HOME/fixed'\n[tasks]\nsetup = 'deps'");
    let task = repo.create("x");
    let error = fails(repo.coyard(["task", "claim", &task]), "EXIT_NONZERO");
    assert_eq!(repo.state(&task), "open");
    repo.has_worktrees(0);

    repo.sh("touch $HOME/fixed");
    repo.retry(&operation_of(&error)).ok();
    assert_eq!(repo.state(&task), "assigned");
    repo.has_worktrees(1);
}

#[test]
fn cancelling_a_claim_or_its_task_during_setup_leaves_nothing_behind() {
    let repo = Repository::new();
    let mut latch = repo.latch("setup");
    repo.write(
        "coyard.toml",
        format!("[actions.deps]\nrun = '''{} '''\n[tasks]\nsetup = 'deps'", latch.wait()),
    );
    let task = repo.create("x");
    for (cancel, state) in [(&["op", "cancel", "--all"], "open"), (&["task", "cancel", &task], "cancelled")] {
        let claim = repo.coyard(["task", "claim", &task]).spawn();
        latch.reached();
        mentions(&repo.coyard(["task", "path", &task]).error(5), "not ready");
        repo.coyard(cancel).ok();
        claim.finish().exits(5);
        latch.release();
        assert_eq!(repo.state(&task), state);
        repo.has_worktrees(0);
    }
}

#[test]
fn a_repository_without_commits_has_tasks_that_wait_for_the_first() {
    let repo = Repository::empty();
    let task = repo.create("too early");
    mentions(&fails(repo.coyard(["task", "claim", &task]), "GIT_FAILED"), "no commits");
    assert_eq!(repo.state(&task), "open");
    repo.sh("git commit -q --allow-empty -m start");
    repo.claim(&task);
    repo.has_worktrees(1);
}

#[test]
fn the_callers_git_variables_do_not_redirect_anything() {
    let repo = Repository::verified_by("test \"$(git rev-parse --show-toplevel)\" = \"$(pwd -P)\"");
    let other = repo.directory("other");
    let before = repo.sh_in(&other, "git init -q -b other; git commit -q --allow-empty -m x; ls -R .git");
    let from_a_hook = |args: &[&str]| {
        let command = repo.coyard(args).env("GIT_DIR", other.join(".git")).env("GIT_WORK_TREE", &other);
        command.env("GIT_INDEX_FILE", other.join(".git/elsewhere")).env("GIT_LITERAL_PATHSPECS", "1").data()
    };
    let task = text(&from_a_hook(&["task", "create", "x"])["task_id"]);
    repo.sh_in(text(&from_a_hook(&["task", "claim"])["worktree"]).as_ref(), "echo new > a");
    from_a_hook(&["task", "submit", &task, "--commit", "--summary", "done"]);
    from_a_hook(&["integrate", &task, "--close", "--strategy", "merge"]);
    assert_eq!((repo.read("a"), repo.status()), ("new\n".into(), String::new()));
    assert_eq!(repo.sh_in(&other, "ls -R .git"), before);
}

#[test]
fn recovery_keeps_the_old_work_and_points_to_it() {
    let repo = Repository::new();
    let old = repo.worked("echo half > draft");
    repo.coyard(["task", "recover", &old.task]).ok();
    repo.coyard(["task", "recover", &old.task]).error(5);
    repo.submit(&old).error(5);
    let new = repo.coyard(["task", "claim", &old.task]).data();
    assert_eq!(new["earlier_worktrees"], json!([old.worktree]));
    repo.coyard(["task", "diff", &old.assignment]).ok().printed("+half");
    repo.submit(&old).ok();
    assert_eq!(repo.close(&old.task).data()["kept_worktrees"][0]["worktree"], json!(old.worktree));
    assert_eq!(repo.sh_in(&old.worktree, "cat draft"), "half");
    repo.has_worktrees(1);
}

#[test]
fn a_project_below_the_repositorys_root_works_in_its_own_directory() {
    let repo = Repository::new();
    repo.write("web/coyard.toml", "[actions.check]\nrun = 'test -e page'\n[tasks]\nverify = 'check'");
    repo.sh("git add -A; git commit -qm web");
    let script = r#"task=$(coyard task create page); coyard task claim
        (cd "$(coyard task path $task)"; touch page ../top; coyard task submit $task --commit --summary done)
        coyard integrate $task --close; ls page ../top"#;
    assert!(repo.sh_in(&repo.project.join("web"), script).contains("is verified)"));
    repo.has_worktrees(0);
}

#[test]
fn a_repository_whose_git_directory_is_elsewhere_works() {
    let repo = Repository::new();
    repo.sh("git init -q --separate-git-dir ../store");
    let work = repo.worked("echo new > a");
    repo.submit(&work).args(["--commit"]).cwd(&work.worktree).ok();
    repo.integrate(&work).args(["--close"]).ok();
    assert_eq!((repo.read("a"), repo.status()), ("new\n".into(), String::new()));
}

#[test]
fn a_lead_cannot_recover_what_the_operator_holds() {
    let repo = Repository::new();
    let (work, token) = (repo.worked(":"), repo.add_agent("ada", "lead"));
    repo.coyard(["task", "recover", &work.task]).env("COYARD_TOKEN_FILE", token).error(6);
}

#[test]
fn a_file_that_the_main_checkout_has_committed_is_never_copied() {
    let repo = Repository::with(
        "actions.check.run = 'cat config/secret config/app'\ntasks = { copy = ['./config', 'extra'], verify = 'check' }",
    );
    repo.sh("mkdir config; touch config/kept; git add config; git commit -qm kept; git branch release
             mkdir extra; touch config/app extra/x; git add config extra; git commit -qm app; touch config/secret");
    let work = repo.submitted("rm config/app");
    fails(repo.integrate(&work), "VERIFY_FAILED");

    let task = text(&repo.coyard(["task", "create", "Backport", "--base", "release"]).data()["task_id"]);
    let work = repo.claim(&task);
    assert_eq!(
        repo.sh_in(&work.worktree, "test ! -e extra; ls config; echo mine > config/app"),
        "kept\nsecret"
    );
    repo.submit(&work).args(["--commit"]).ok();
    repo.integrate(&work).ok();
    assert_eq!(repo.sh("git ls-tree --name-only release:config"), "app\nkept");
}
