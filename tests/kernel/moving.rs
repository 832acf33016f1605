//! Projects that are renamed, moved or replaced.

use std::fs;

use crate::support::*;

fn deploy(sandbox: &Sandbox, project: &std::path::Path) -> Coyard {
    fs::create_dir_all(project.join("sub")).unwrap();
    let script = format!("echo deployed >> {}/deploys", sandbox.root.display());
    sandbox.sh(&["--key", "deploy-one", "--project", ".."], &script).cwd(project.join("sub"))
}

fn deploys(sandbox: &Sandbox) -> usize {
    fs::read_to_string(sandbox.root.join("deploys")).unwrap().lines().count()
}

#[test]
fn a_moved_project_keeps_its_keys_and_its_one_queue() {
    let sandbox = Sandbox::new();
    deploy(&sandbox, &sandbox.project).ok();
    let held = sandbox.hold(&[]);
    let moved = sandbox.root.join("app2");
    fs::rename(&sandbox.project, &moved).unwrap();

    assert_eq!(deploy(&sandbox, &moved).data()["replayed"], true);
    assert_eq!(deploys(&sandbox), 1);
    let refusal = sandbox.sh(&["--if-idle"], "true").cwd(&moved).error(5);
    assert_eq!(refusal["details"]["waiting_for"]["operation_id"], held.id);
    // For the sandbox's own commands.
    sandbox.directory("app");
}

#[test]
fn queued_work_follows_its_project_without_being_told() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&[]);
    let inside = sandbox.directory("app/sub");
    let queued = sandbox.detach_in(&inside, &["--project", ".."], "pwd");
    let moved = sandbox.directory("elsewhere").join("app2");
    fs::rename(&sandbox.project, &moved).unwrap();
    sandbox.directory("app/sub");
    let mut follower = sandbox.coyard(["logs", "--follow", &queued]).cwd(&sandbox.root).spawn();
    held.latch.release();
    follower.prints("elsewhere/app2/sub");
    follower.finish().exits(0);
}

#[test]
fn another_directory_at_the_old_path_inherits_nothing_and_the_first_keeps_all() {
    let sandbox = Sandbox::new();
    deploy(&sandbox, &sandbox.project).ok();
    sandbox.coyard(["daemon", "stop"]).ok();
    let moved = sandbox.root.join("app2");
    fs::rename(&sandbox.project, &moved).unwrap();

    assert_eq!(deploy(&sandbox, &sandbox.project).data()["replayed"], false);
    assert_eq!(sandbox.list(&[]).len(), 1);
    assert_eq!(deploy(&sandbox, &moved).data()["replayed"], true);
    assert_eq!(deploys(&sandbox), 2);
}

#[test]
fn a_directory_that_takes_a_deleted_projects_inode_or_path_runs_none_of_its_queue() {
    let sandbox = Sandbox::new();
    let (gone, mut gate) = (sandbox.directory("gone"), sandbox.hold(&["--gate", "one"]));
    deploy(&sandbox, &gone).ok();
    let queued = sandbox.detach_in(&gone, &["--gate", "one"], "touch ran");
    fs::remove_dir_all(&gone).unwrap();
    sandbox.directory("gone");
    gate.latch.release();
    assert_eq!(sandbox.ended(&queued)["failure"]["code"], "SPAWN_FAILED");
    assert!(!gone.join("ran").exists());
    // Most file systems give this the inode that has just been freed.
    assert_eq!(deploy(&sandbox, &sandbox.directory("new")).data()["replayed"], false);
}

#[test]
fn a_moved_project_keeps_its_tasks_and_their_worktrees() {
    let sandbox = Sandbox::new();
    let script = r#"set -e
        git config --global user.name a; git config --global user.email a@example.com
        mkdir ../repo; cd ../repo; git init -q -b main; git commit -q --allow-empty -m first
        coyard task create Greet >/dev/null
        task=$(coyard task list --json | grep -o 'ct-[0-9A-Z]*' | head -1)
        coyard task claim >/dev/null
        worktree=$(coyard task path last)
        cd ..; mv repo moved; cd moved
        coyard task list
        (cd "$worktree"; echo hello > greeting; coyard task submit $task --commit --summary Done)
        coyard integrate $task
        cat greeting"#;
    sandbox.shell(script).ok().printed("Greet").printed("hello");
}
