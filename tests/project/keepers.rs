//! Services while there is no daemon, or no keeper.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use crate::helpers::{STAY, project, service, steady};
use crate::support::{Sandbox, Value, Watched};

#[test]
fn output_and_exit_status_are_kept_while_there_is_no_daemon() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("flood");
    let script = format!("echo x >> starts; echo ready; {}; seq 300000", latch.wait());
    sandbox.declare(&service("a", &script, "ready = { output = 'ready' }\nrestart = 'on-failure'"));
    sandbox.coyard(["up"]).ok();
    sandbox.kill_daemon();
    let keepers = sandbox.keepers();
    latch.release();
    keepers.iter().for_each(Watched::await_exit);
    sandbox.enters("a", "exited", 0);
    let log = sandbox.coyard(["logs", "--service", "a"]).ok().stdout();
    assert_eq!(log.lines().filter(|line| line.parse::<u32>().is_ok()).count(), 300_000);
    assert_eq!(sandbox.read("starts"), "x\n");
}

#[test]
fn a_service_whose_keeper_dies_is_stopped_before_it_is_started_again() {
    for daemon_dies in [false, true] {
        let sandbox = project(&steady("a", "", "restart = 'on-failure'"));
        sandbox.coyard(["up"]).ok();
        let (process, then) = (sandbox.process("a"), sandbox.now());
        if daemon_dies {
            sandbox.kill_daemon_and_keepers()
        } else {
            sandbox.kill_keepers()
        }
        sandbox.enters("a", "running", then);
        assert!(!process.is_alive());
        sandbox.coyard(["logs", "--service", "a"]).ok();
    }
}

#[test]
fn a_one_shot_goes_on_through_a_crash_and_is_not_run_again() {
    for (ends_unseen, status, state) in [(false, 0, "succeeded"), (true, 0, "succeeded"), (true, 1, "failed")]
    {
        let sandbox = Sandbox::new();
        let mut latch = sandbox.latch("migrate");
        let script = format!("echo ran >> runs; {}; echo ended >> runs; exit {status}", latch.wait());
        sandbox.declare(
            &(service("migrate", &script, "oneshot = true") + &steady("web", "", "needs = ['migrate']")),
        );
        let (id, next) = (sandbox.begin(&["restart"]), sandbox.detach(&[], "echo next >> runs"));
        sandbox.enters("migrate", "starting", 0);
        latch.reached();
        sandbox.kill_daemon();
        let keepers = if ends_unseen { sandbox.keepers() } else { Vec::new() };
        if !ends_unseen {
            assert_eq!(sandbox.operation(&next)["state"], "queued");
        }
        latch.release();
        keepers.iter().for_each(Watched::await_exit);
        sandbox.ended(&next);
        assert_eq!(sandbox.outcome(&id)["state"], state);
        assert_eq!(sandbox.read("runs"), "ran\nended\nnext\n");
    }
}

#[test]
fn a_one_shot_whose_keeper_dies_is_repeated_only_on_request() {
    let sandbox = project(&service("migrate", &format!("test -e second || {STAY}"), "oneshot = true"));
    let id = sandbox.begin(&["up"]);
    sandbox.enters("migrate", "starting", 0);
    sandbox.kill_keepers();
    assert_eq!(sandbox.ended(&id)["state"], "failed");
    assert_eq!(sandbox.coyard(["op", "retry", &id]).error(5)["details"]["needs"], "rerun");
    sandbox.write("second", "");
    sandbox.coyard(["op", "retry", "--rerun", &id]).ok();
}

#[test]
fn services_that_0_1_0_left_running_are_replaced_in_order() {
    let needs_db = "test -e db.up || echo early >> mistakes";
    // As those of 0.1.0 did, they have no terminal, which would hang up on them when their keepers are killed.
    let script = "trap 'rm db.up; exit' TERM; touch db.up; echo ready; sleep 1000 & wait";
    let db = steady("db", script, "terminal = false");
    let sandbox = project(&(db + &steady("web", needs_db, "needs = ['db']\nterminal = false")));
    sandbox.coyard(["up"]).ok();
    let (old, then) = (["db", "web"].map(|name| sandbox.process(name)), sandbox.now());
    sandbox.kill_daemon_and_keepers();

    // 0.1.0 kept FIFOs and a note beside each service's directory, where a keeper has a status file.
    let directory = fs::read_dir(sandbox.home.join("services")).unwrap().next().unwrap().unwrap().path();
    let place = directory.metadata().map(|it| [it.dev(), it.ino()].map(u64::to_le_bytes)).unwrap();
    let fnv = |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let place = place.as_flattened().iter().fold(0xcbf2_9ce4_8422_2325, fnv) as u32;
    let statuses = sandbox.shell("cat service-*.status").cwd(sandbox.home.join("processes")).ok().stdout();
    let lines = Vec::from_iter(statuses.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    for (name, Watched { pid, .. }) in ["db", "web"].iter().zip(&old) {
        let started = &lines.iter().find(|line| line["leader"]["pid"] == *pid).unwrap()["leader"]["started"];
        let note = format!("{pid} {started} {:.13} 0 {place:x}", lines[0]["boot"].as_str().unwrap());
        symlink(note, directory.join(format!(".{name}.process"))).unwrap();
        sandbox.shell(&format!("mkfifo .{name}.stdout .{name}.stderr")).cwd(&directory).ok();
    }
    sandbox.lose_keepers();
    // Nor did it note what a service was started with.
    let sql = "UPDATE environments SET variables = unhex(replace(hex(variables), hex('_REVISION'), hex('_OBSOLETE')))";
    rusqlite::Connection::open(sandbox.home.join("coyard.db")).unwrap().execute(sql, ()).unwrap();

    sandbox.enters("web", "running", then);
    assert!(old.iter().all(|process| !process.is_alive()));
    assert_eq!(
        (sandbox.service("db")["state"].take(), sandbox.read("mistakes")),
        ("running".into(), "".into())
    );
    assert_eq!(fs::read_dir(directory).unwrap().count(), 2);
    sandbox.coyard(["ps"]).ok().printed("changed");
    sandbox.coyard(["up"]).ok().said("[stop db]");
}
