//! `doctor` finds each fault, says how to fix it, and changes nothing.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::files_below;
use crate::support::*;

/// One check of a run that exits with `status`.
#[track_caller]
fn check(doctor: Coyard, status: i32, name: &str) -> Value {
    let report = if status == 0 { doctor.data() } else { doctor.error(status)["details"].take() };
    report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap().clone()
}

#[track_caller]
fn assert_says(check: &Value, status: &str, needle: &str) {
    assert!(check["status"] == status && check.to_string().contains(needle), "{check}");
    assert_eq!(check["fix"].is_null(), status == "ok", "{check}");
}

fn with_history() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.coyard(["run", "--", "echo", "hello"]).ok();
    sandbox.coyard(["daemon", "stop"]).ok();
    sandbox
}

#[test]
fn it_changes_nothing_and_starts_no_daemon() {
    let fresh = Sandbox::new();
    fresh.coyard(["doctor"]).ok().printed("will be made by the first command");
    assert!(!fresh.home.exists());

    let used = with_history();
    let contents = || Vec::from_iter(files_below(&used.home).into_iter().map(|it| (fs::read(&it).ok(), it)));
    let before = contents();
    assert_says(&check(used.coyard(["doctor"]), 0, "database"), "ok", "1 operation");
    assert!(before == contents());
}

#[test]
fn it_tells_a_running_daemon_from_a_crashed_or_silent_one() {
    let sandbox = Sandbox::new();
    let pid = sandbox.daemon().pid.to_string();
    assert_says(&check(sandbox.coyard(["doctor"]), 0, "daemon"), "ok", &pid);
    sandbox.kill_daemon();
    assert_says(&check(sandbox.coyard(["doctor"]), 0, "daemon"), "warning", "coyard recovery");
    let lock = File::open(sandbox.home.join("daemon.lock")).unwrap();
    lock.lock().unwrap();
    assert_says(&check(sandbox.coyard(["doctor"]), 7, "daemon"), "problem", "the lock is held");
}

#[test]
fn its_fix_for_loose_permissions_works() {
    let sandbox = with_history();
    for loosen in ["chmod 755 \"$COYARD_HOME\"", "chmod 644 \"$COYARD_HOME/coyard.db\""] {
        sandbox.shell(loosen).ok();
        sandbox.coyard(["doctor"]).run().exits(6).printed("fix: chmod");
        sandbox.shell(check(sandbox.coyard(["doctor"]), 6, "permissions")["fix"].as_str().unwrap()).ok();
        sandbox.coyard(["doctor"]).ok();
    }
}

#[test]
fn it_finds_damage_deep_in_the_database_and_a_newer_format() {
    let sandbox = with_history();
    let database = File::options().write(true).open(sandbox.home.join("coyard.db")).unwrap();
    database.write_all_at(&[0xAA; 4096], 4096 * 6).unwrap();
    assert_says(&check(sandbox.coyard(["doctor"]), 1, "database"), "problem", "coyard restore");
    // Where SQLite's header keeps `user_version`.
    database.write_all_at(&999u32.to_be_bytes(), 60).unwrap();
    assert_says(&check(sandbox.coyard(["doctor"]), 7, "database"), "problem", "newer coyard");
}

#[test]
fn it_points_at_the_line_of_a_mistake_in_either_file() {
    let sandbox = Sandbox::new();
    sandbox.settings("\nmax_runing = 2\n");
    sandbox.write("coyard.toml", "[actions.test]\nrnu = 'true'\n");
    assert_says(&check(sandbox.coyard(["doctor"]), 3, "settings"), "problem", "config.toml:2");
    assert_says(&check(sandbox.coyard(["doctor"]), 3, "project"), "problem", "coyard.toml:2");
}

#[test]
fn missing_tools_are_warnings() {
    let sandbox = Sandbox::new();
    let doctor = || sandbox.coyard(["doctor"]).env("PATH", &sandbox.project);
    assert_says(&check(doctor(), 0, "git"), "warning", "not found");
    assert_says(&check(doctor(), 0, "providers"), "ok", "none is installed");
    sandbox.settings("[providers.mine]\ncommand = ['my-agent', '{prompt}']\n");
    assert_says(&check(doctor(), 0, "providers"), "warning", "my-agent");

    sandbox.shell(r"printf '#!/bin/sh\necho git version 2.9.5\n' | tee git > my-agent; chmod +x *").ok();
    assert_says(&check(doctor(), 0, "git"), "warning", "too old");
    assert_says(&check(doctor(), 0, "providers"), "ok", "mine");
}
