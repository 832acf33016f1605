//! Whose checks apply, and the worktree in which they run.

use crate::repository::{Repository, fails, mentions, text};
use crate::support::json;

#[test]
fn the_checks_are_the_bases_whatever_is_checked_out() {
    let repo = Repository::with(
        "actions = { deps.run = 'touch deps', check.run = 'test -e deps -a ! -e bad' }
         tasks = { setup = 'deps', verify = 'check' }",
    );
    repo.create("Break it");
    repo.sh("echo deps > .git/info/exclude; git switch -qc other; : > coyard.toml; git commit -qam none");
    let claimed = repo.coyard(["task", "claim"]).data();
    let task = text(&claimed["task_id"]);
    let script = format!("cp deps bad; coyard task submit {task} --commit --summary Broken");
    repo.sh_in(text(&claimed["worktree"]).as_ref(), &script);
    fails(repo.coyard(["integrate", &task]), "VERIFY_FAILED");
}

#[test]
fn a_committed_verify_applies_while_the_checkouts_file_lacks_it() {
    let repo = Repository::verified_by("test ! -e bad");
    let work = repo.submitted("touch bad");
    for edit in [": > coyard.toml", "rm coyard.toml"] {
        repo.sh(edit);
        fails(repo.integrate(&work), "VERIFY_FAILED");
    }
    repo.sh("git commit -qam unchecked");
    repo.integrate(&work).ok();
}

#[test]
fn only_the_operator_lands_a_change_of_the_checks_and_only_by_name() {
    let repo = Repository::verified_by("test ! -e bad");
    let lead = repo.add_agent("ada", "lead");
    let work = repo.worked("sed 's/test ! -e bad/true/' coyard.toml > new; mv new coyard.toml");
    repo.coyard(["task", "diff", &work.task]).ok().said("it changes the checks (verify)");
    repo.submit(&work).args(["--commit"]).ok().printed("it changes the checks (verify)");
    assert_eq!(
        repo.document("assignment", &work.assignment)["submission"]["changed_checks"],
        json!(["verify"])
    );
    mentions(&fails(repo.integrate(&work).env("COYARD_TOKEN_FILE", &lead), "CHECKS_CHANGED"), "(verify)");
    fails(repo.coyard(["integrate", "--all"]), "CHECKS_CHANGED");

    let harmless = repo.submitted("printf '[services.web]\nrun = \"true\"\nport = 8123\n' >> coyard.toml");
    repo.integrate(&harmless).env("COYARD_TOKEN_FILE", &lead).ok();
    for script in ["rm coyard.toml", "echo '[' > coyard.toml"] {
        fails(repo.integrate(&repo.submitted(script)).env("COYARD_TOKEN_FILE", &lead), "CHECKS_CHANGED");
    }
    repo.integrate(&work).ok().printed("it changes the checks (verify)");
}

#[test]
fn an_integration_that_waited_has_the_checks_that_landed_meanwhile() {
    let repo = Repository::verified_by("true");
    let stricter = repo.submitted("sed 's/true/test ! -e bad/' coyard.toml > new; mv new coyard.toml");
    let bad = repo.submitted("touch bad");
    repo.coyard(["queue", "pause"]).ok();
    let ids = [&stricter, &bad]
        .map(|work| text(&repo.integrate(work).args(["--detach"]).data()["operation"]["id"]));
    repo.coyard(["queue", "resume"]).ok();
    assert_eq!(repo.ended(&ids[1])["failure"]["code"], "VERIFY_FAILED");
}

#[test]
fn between_checks_only_caches_last_and_only_changed_files_are_written() {
    let repo = Repository::new();
    repo.write(
        "coyard.toml",
        r#"tasks = { verify = "check", keep = ["modules", "out/kept"] }
        actions.check.run = '''
            { find . -type f ! -name .git | LC_ALL=C sort; echo written:; find [a-c] -newer $HOME/old; cat c; } > $HOME/seen
            mkdir -p target deep/target modules web/modules out/kept kept; git init -q nested
            touch target/CACHEDIR.TAG deep/target/CACHEDIR.TAG deep/x modules/x web/modules/x out/kept/x out/x kept/x ignored
            touch -r $HOME/old a b; echo scribble > c; chmod 555 kept; git switch -qc scratch$$'''"#,
    );
    repo.sh("git commit -qam check; echo ignored > .git/info/exclude; touch -t 200001010000 $HOME/old");
    repo.integrate(&repo.submitted("touch gone")).ok();
    let scratch = repo.sh("git rev-parse --branches='scratch*'");
    // Git sees that `a` and `b` were touched, and writes them again.
    repo.sh("cd $COYARD_HOME/worktrees/*-verify-*; git update-index -q --refresh || :");
    repo.integrate(&repo.submitted("rm gone; echo new > a")).ok();
    assert_eq!(
        repo.sh("tr '\n' ' ' < $HOME/seen"),
        "./a ./b ./c ./coyard.toml ./deep/target/CACHEDIR.TAG ./modules/x ./out/kept/x ./target/CACHEDIR.TAG \
         ./web/modules/x written: a c c"
    );
    assert!(repo.sh("git rev-parse --branches='scratch*'").contains(&scratch), "a branch was moved");
}

#[test]
fn a_bad_cache_is_not_taken_for_a_broken_base_or_a_bad_task() {
    let repo = Repository::verified_by("test ! -e cache/stale && mkdir -p cache && touch cache/CACHEDIR.TAG");
    repo.integrate(&repo.submitted("echo 1 > a")).ok();
    repo.sh("echo 1 > b; git commit -qam later; cd $COYARD_HOME/worktrees/*-verify-*; touch cache/stale");
    repo.integrate(&repo.submitted("echo 2 > a")).ok().said("without caches");
}

#[test]
fn a_damaged_check_worktree_is_repaired() {
    let repo = Repository::verified_by("test $(cat c) = c");
    repo.integrate(&repo.submitted("echo 0 > a")).ok();
    let damages = [
        "git update-index --skip-worktree c; echo hidden > c",
        "touch $(git rev-parse --git-path index.lock)",
        "rm .git",
        "rm -rf $PWD",
    ];
    for (number, damage) in damages.into_iter().enumerate() {
        repo.sh(&format!("cd $COYARD_HOME/worktrees/*-verify-*; {damage}"));
        let log = repo.integrate(&repo.submitted(&format!("touch {number}"))).ok().stderr();
        assert!(!log.contains("by itself"), "{damage}: {log}");
    }
}

#[test]
fn a_project_that_needs_its_neighbours_is_told_of_the_setting_that_helps() {
    let toml = "[actions.check]\nrun = 'cat ../lib/header'\n[tasks]\nverify = 'check'\n";
    let repo = Repository::with(toml);
    repo.sh("mkdir ../lib; touch ../lib/header");
    let work = repo.submitted("echo new > a");
    mentions(&fails(repo.integrate(&work), "BASE_BROKEN"), "set `worktrees = \"..\"`");
    repo.write("coyard.toml", format!("{toml}setup = 'check'"));
    let task = repo.create("x");
    mentions(&fails(repo.coyard(["task", "claim", &task]), "EXIT_NONZERO"), "set `worktrees = \"..\"`");

    repo.write("coyard.toml", format!("{toml}setup = 'check'\nworktrees = '..'"));
    assert_eq!(repo.claim(&task).worktree.parent(), repo.project.parent());
    repo.integrate(&work).args(["--close"]).ok();
}

#[test]
fn worktrees_go_where_the_settings_say_but_never_into_the_checkout() {
    let repo = Repository::new();
    repo.settings("worktrees = '~/all'");
    assert_eq!(repo.worked(":").worktree.parent().unwrap(), repo.root.join("all"));
    repo.write("coyard.toml", "tasks.worktrees = '../app-tasks'");
    let work = repo.submitted(":");
    assert_eq!(work.worktree.parent().unwrap(), repo.root.join("app-tasks"));
    repo.close(&work.task).ok();
    assert_eq!(repo.sh("ls -A ../app-tasks"), "");
    repo.write("coyard.toml", "tasks.worktrees = '.tasks'");
    mentions(&repo.coyard(["task", "claim", &repo.create("x")]).error(3), "inside the checkout");
}
