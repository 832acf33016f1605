//! `backup` and `restore`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn count_with_key(sandbox: &Sandbox, key: &str) -> Value {
    sandbox.coyard(["run", "--key", key, "--", "sh", "-c", "echo ran >> count"]).data()
}

fn restore(sandbox: &Sandbox, file: impl AsRef<std::ffi::OsStr>) -> Value {
    sandbox.coyard(["daemon", "stop"]).ok();
    sandbox.coyard(["restore"]).args([file]).data()
}

#[test]
fn a_backup_is_private_and_holds_no_environment() {
    let (sandbox, secret) = (Sandbox::new(), "marker-secret-7f3a");
    let mut latch = sandbox.latch("running");
    let with_secret = |args: &[&str]| sandbox.coyard(["run"]).args(args).env("TOKEN", secret);
    with_secret(&["--", "false"]).run().exits(1);
    with_secret(&["--detach", "--", "sh", "-c", &latch.wait()]).ok();
    with_secret(&["--detach", "--", "true"]).ok();
    latch.reached();
    assert!(sandbox.stores(secret));

    sandbox.shell("umask 0; coyard backup 'odd ?#%41 name.db'").ok().printed("copied 3 operations");
    let file = sandbox.project.join("odd ?#%41 name.db");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(memchr::memmem::find(&fs::read(file).unwrap(), secret.as_bytes()).is_none());
    assert_eq!(fs::read_dir(&sandbox.project).unwrap().count(), 1);
}

#[test]
fn a_restored_key_still_runs_once_and_the_old_database_is_kept() {
    let sandbox = Sandbox::new();
    let first = count_with_key(&sandbox, "before-backup");
    assert_eq!(sandbox.coyard(["backup", "copy.db"]).data()["operations"], 1);
    count_with_key(&sandbox, "after-backup");
    // A crash leaves a WAL, which must not be replayed into the restored database.
    sandbox.kill_daemon();
    let replaced = restore(&sandbox, "copy.db")["replaced"].as_str().unwrap().to_owned();

    let again = count_with_key(&sandbox, "before-backup");
    assert_eq!((&again["replayed"], &again["operation"]["id"]), (&json!(true), &first["operation"]["id"]));
    assert_eq!(sandbox.coyard(["op", "list"]).data()["items"].as_array().unwrap().len(), 1);
    sandbox.coyard(["doctor"]).ok();

    assert_eq!(restore(&sandbox, replaced)["operations"], 2);
    assert_eq!(count_with_key(&sandbox, "after-backup")["replayed"], true);
    assert_eq!(sandbox.read("count"), "ran\nran\n");
}

#[test]
fn restored_work_neither_runs_again_nor_disturbs_the_original() {
    let (original, other) = (Sandbox::new(), Sandbox::new());
    original.write("coyard.toml", "services.web.run = 'exec sleep 600'\nactions.a.run = 'true'");
    original.coyard(["up"]).ok();
    let mut latch = original.latch("running");
    let running = original.detach(&[], &latch.wait());
    let queued = original.detach(&[], "echo ran >> count");
    let action = original.coyard(["do", "--detach", "a"]).ok().stdout();
    latch.reached();
    original.coyard(["backup", "copy.db"]).ok();

    assert_eq!(restore(&other, original.project.join("copy.db"))["replaced"], Value::Null);
    for id in [&running, &queued] {
        assert_eq!(other.operation(id)["failure"]["code"], "DAEMON_RESTARTED");
    }
    for id in [&queued, action.trim()] {
        other.coyard(["op", "retry", "--current-env", id]).run().exits(5).said("--rerun");
    }
    other.coyard(["op", "retry", "--current-env", "--rerun", &queued]).ok();
    assert_eq!(original.read("count"), "ran\n");
    other.coyard(["daemon", "stop"]).ok();
    assert!(
        Watched::new(original.coyard(["ps"]).data()["items"][0]["pid"].as_i64().unwrap() as i32).is_alive()
    );
    latch.release();
    assert_eq!(original.ended(&running)["state"], "succeeded");
}

#[test]
fn a_backup_under_load_is_consistent() {
    let (busy, other) = (Sandbox::new(), Sandbox::new());
    busy.coyard(["batch", "-"]).input("true\n".repeat(300)).ok();
    for _ in 0..3 {
        busy.coyard(["backup", "--force", "copy.db"]).ok();
        // Restoring checks every page and reference.
        assert_eq!(restore(&other, busy.project.join("copy.db"))["operations"], 301);
    }
}

#[test]
fn a_backup_repairs_a_ruined_database() {
    let sandbox = Sandbox::new();
    count_with_key(&sandbox, "before-backup");
    sandbox.coyard(["daemon", "stop"]).ok();
    sandbox.coyard(["backup", "copy.db"]).ok();
    fs::write(sandbox.home.join("coyard.db"), "garbage").unwrap();
    assert_eq!(sandbox.coyard(["backup", "--force", "copy.db"]).error(1)["code"], "corrupt_state");
    sandbox.coyard(["restore", "copy.db"]).ok().printed("may hold secrets");
    assert_eq!(count_with_key(&sandbox, "before-backup")["replayed"], true);
}

#[test]
fn a_backup_overwrites_nothing_by_accident() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["backup", "copy.db"]).error(4);
    sandbox.coyard(["run", "--", "true"]).ok();
    sandbox.write("notes", "precious");
    sandbox.coyard(["backup", "notes"]).run().exits(5).said("--force");
    assert_eq!(sandbox.read("notes"), "precious");
    std::os::unix::fs::symlink(sandbox.home.join("coyard.db"), sandbox.project.join("link")).unwrap();
    for refused in ["link", "../home/coyard.db-wal", ".", "/dev/null", "", "-"] {
        assert_eq!(sandbox.coyard(["backup", "--force", refused]).error(2)["details"]["argument"], "file");
    }
    sandbox.coyard(["backup", "missing/copy.db"]).error(4);
    sandbox.coyard(["backup", "copy.db"]).env("COYARD_TOKEN_FILE", "token").error(6);
}

#[test]
fn restoring_refuses_a_running_daemon_and_a_bad_file() {
    let sandbox = Sandbox::new();
    count_with_key(&sandbox, "before-backup");
    sandbox.coyard(["backup", "copy.db"]).ok();
    sandbox.coyard(["restore", "copy.db"]).run().exits(5).said("coyard daemon stop");
    sandbox.coyard(["daemon", "stop"]).ok();

    let (before, copy) =
        (fs::read(sandbox.home.join("coyard.db")), fs::read(sandbox.project.join("copy.db")).unwrap());
    let overwritten = [&copy[..copy.len() - 4096], &[0xAA; 4096]].concat();
    for bad in [&b""[..], b"not a database", &copy[..copy.len() / 2], &overwritten] {
        sandbox.write("bad.db", bad);
        sandbox.coyard(["restore", "bad.db"]).run().exits(2).said("is not a coyard backup, or is damaged");
    }
    sandbox.coyard(["restore", "missing.db"]).error(4);
    assert!(before.unwrap() == fs::read(sandbox.home.join("coyard.db")).unwrap());
}

#[test]
fn restoring_after_a_crash_orphans_no_service() {
    for leader_dies in [false, true] {
        let sandbox = Sandbox::new();
        let web =
            "run = 'sleep 600 & echo $! > pid; echo ready; wait', ready.output = 'ready', restart = 'always'";
        sandbox.write("coyard.toml", format!("services.web = {{ {web} }}"));
        let leader =
            Watched::new(sandbox.coyard(["up"]).data()["services"][0]["pid"].as_i64().unwrap() as i32);
        let child = Watched::new(sandbox.read("pid").trim().parse().unwrap());
        sandbox.coyard(["backup", "copy.db"]).ok();
        sandbox.kill_daemon();
        if leader_dies {
            leader.signal(libc::SIGKILL);
            leader.await_exit();
        }
        sandbox.coyard(["restore", "copy.db"]).run().exits(5).said("left processes running");
        sandbox.coyard(["daemon", "stop"]).env("COYARD_TOKEN_FILE", sandbox.write("token", "x")).error(6);
        restore(&sandbox, "copy.db");
        assert!(!leader.is_alive() && !child.is_alive());
    }
}

#[test]
fn the_replaced_database_keeps_no_environment() {
    for crashes in [false, true] {
        let (sandbox, secret) = (Sandbox::new(), "marker-secret-7f3a");
        sandbox.coyard(["run", "--", "false"]).env("TOKEN", secret).run().exits(1);
        sandbox.coyard(["backup", "copy.db"]).ok();
        crashes.then(|| sandbox.kill_daemon());
        assert!(sandbox.stores(secret));
        assert_eq!(restore(&sandbox, "copy.db")["may_hold_secrets"], false);
        assert!(!sandbox.stores(secret));
    }
}

#[test]
fn what_a_crash_left_running_can_be_stopped_whatever_else_is_ruined() {
    for ruin in
        ["echo garbage > coyard.db; rm coyard.db-*", "rm coyard.db*", "echo nonsense > ../config.toml"]
    {
        let sandbox = Sandbox::new();
        sandbox.write("coyard.toml", "services.web = { run = 'exec sleep 600', restart = 'always' }");
        let service =
            Watched::new(sandbox.coyard(["up"]).data()["services"][0]["pid"].as_i64().unwrap() as i32);
        let mut caller =
            sandbox.coyard(["run", "--", "sh", "-c", "echo $$ > pid; echo ready; exec sleep 600"]).spawn();
        caller.prints("ready");
        drop(caller);
        let command = Watched::new(sandbox.read("pid").trim().parse().unwrap());
        sandbox.coyard(["backup", "copy.db"]).ok();
        sandbox.kill_daemon();
        sandbox.shell(ruin).cwd(&sandbox.home).ok();

        sandbox.coyard(["daemon", "stop"]).ok();
        assert!(!service.is_alive() && !command.is_alive(), "{ruin}");
        sandbox.coyard(["restore", "copy.db"]).ok();
    }
}

#[test]
fn a_copy_made_by_hand_neither_stops_nor_repeats_the_work_of_the_original() {
    let original = Sandbox::new();
    original.write("coyard.toml", "services.web.run = 'exec sleep 600'");
    let service = Watched::new(original.coyard(["up"]).data()["services"][0]["pid"].as_i64().unwrap() as i32);
    let mut caller =
        original.coyard(["run", "--", "sh", "-c", "echo $$ > pid; echo ready; exec sleep 600"]).spawn();
    caller.prints("ready");
    let command = Watched::new(original.read("pid").trim().parse().unwrap());
    let (queued, daemon) = (original.detach(&[], "touch ran"), original.daemon());

    for (files, first) in [(".", "stop"), ("coyard.db*", "stop"), ("coyard.db*", "start")] {
        let copy = Sandbox::new();
        daemon.suspend();
        let script = format!("cd $COYARD_HOME; cp -R {files} {}", copy.directory("home").display());
        let copied = original.shell(&script).run();
        daemon.signal(libc::SIGCONT);
        copied.exits(0);
        copy.coyard(["daemon", first]).ok();
        assert_eq!(copy.ended(&queued)["failure"]["code"], "DAEMON_RESTARTED");
        copy.coyard(["daemon", "stop"]).ok();
        assert!(service.is_alive() && command.is_alive(), "{files}, {first}");
    }
    assert!(!original.project.join("ran").exists());
}

#[test]
fn only_one_heir_of_a_stopped_daemon_takes_up_its_queue() {
    let [original, late, moved] = [(); 3].map(|()| Sandbox::new());
    original.coyard(["queue", "pause"]).ok();
    let queued = original.detach(&[], "echo ran >> runs");
    original.coyard(["daemon", "stop"]).ok();
    original.program("cp").args(["-R"]).args([&original.home, &late.home]).ok();
    let resume = |sandbox: &Sandbox| {
        sandbox.coyard(["queue", "resume"]).cwd(&original.project).ok();
        (sandbox.ended(&queued)["state"].take(), sandbox.coyard(["daemon", "stop"]).ok()).0
    };

    // A new history in the old place is not the original.
    std::fs::rename(&original.home, &moved.home).unwrap();
    original.coyard(["run", "--", "true"]).ok();
    assert_eq!(resume(&moved), "succeeded");

    original.coyard(["daemon", "stop"]).ok();
    std::fs::remove_dir_all(&original.home).unwrap();
    std::fs::rename(&moved.home, &original.home).unwrap();
    assert_eq!(resume(&late), "failed");
    assert_eq!(original.read("runs"), "ran\n");
}
