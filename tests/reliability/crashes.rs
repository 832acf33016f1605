//! The crash matrix: each story is told again for every time that it reaches each point, with a SIGKILL there
//! for the daemon, and at the points that concern processes, another time for the keepers.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::helpers::*;
use crate::ledger::Ledger;
use crate::support::*;

const COMMITS: &[&str] = &["store.before_commit", "store.after_commit"];
const COMMAND: &[&str] = &[
    "executor.start",
    "command.before_spawn",
    "command.after_spawn",
    "command.after_exit",
    "executor.before_end",
];
const CANCEL: &[&str] = &["command.before_signal", "command.after_exit", "executor.before_end"];
const RECOVERY: &[&str] = &["recovery.before_commit", "recovery.after_commit", "recovery.before_signal"];
const KEEPER: &[&str] =
    &["keeper.before_spawn", "keeper.after_spawn", "keeper.before_status", "keeper.after_status"];
const ACTION: &[&str] =
    &["action.before_step", "action.after_step", "command.after_spawn", "executor.before_end"];
const SERVICE: &[&str] = &[
    "service.before_spawn",
    "service.after_spawn",
    "service.before_signal",
    "service.after_exit",
    "executor.before_end",
];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Victim {
    Daemon,
    Keepers,
}

fn matrix(points: &[&[&str]], story: impl Fn(&Ledger)) {
    for point in points.concat() {
        let concerns_processes = !point.starts_with("store.") && !point.starts_with("recovery.");
        for victim in [Victim::Daemon].into_iter().chain(concerns_processes.then_some(Victim::Keepers)) {
            let crashes = (0..).take_while(|&spared| tell_with_crash(point, victim, spared, &story)).count();
            assert!(crashes > 0, "the story never reaches {point}");
        }
    }
}

/// Kills `victim` at `point` once it has passed there `spared` times. False if it never came again.
fn tell_with_crash(point: &str, victim: Victim, spared: usize, story: impl Fn(&Ledger)) -> bool {
    println!("killing {victim:?} at {point}, after {spared} passes");
    let sandbox = Sandbox::new();
    let (ledger, path) =
        (Ledger::new(&sandbox, victim == Victim::Keepers), sandbox.root.join("hooks").join(point));
    let (listener, is_over) = (UnixListener::bind(&path).unwrap(), AtomicBool::new(false));
    let killer = || {
        let arrival = listener.incoming().take_while(|_| !is_over.load(SeqCst)).nth(spared);
        drop(listener);
        let Some(Ok(mut paused)) = arrival else { return false };
        match victim {
            Victim::Keepers => sandbox.kill_keepers(),
            Victim::Daemon if point.starts_with("keeper.") => sandbox.kill_daemon(),
            // The connection ends when the daemon has died.
            Victim::Daemon => _ = paused.write_all(b"k").and_then(|()| paused.read_to_end(&mut Vec::new())),
        }
        true
    };
    let crashed = std::thread::scope(|scope| {
        let killer = scope.spawn(killer);
        let told = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            story(&ledger);
            ledger.settle();
        }));
        is_over.store(true, SeqCst);
        UnixStream::connect(&path).ok();
        told.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        killer.join().unwrap()
    });
    ledger.audit(&["app"]);
    crashed
}

fn run(ledger: &Ledger, name: &str, flags: &[&str], work: &str) -> Coyard {
    let key = format!("key-for-{name}");
    ledger.sandbox.sh(&[&["--key", &key], flags].concat(), &Ledger::job(name, "app", work))
}

/// Starts a job that never ends by itself. Returns once it is running, or has been interrupted.
fn endless(ledger: &Ledger) -> String {
    let id = text(&ledger.ask(|| run(ledger, "endless", &["--detach"], "sleep 300"))["id"]);
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut follower = ledger.sandbox.coyard(["logs", "--follow", &id]);
    follower.command.stdout(writer);
    let _follower = follower.spawn();
    reader.read_exact(&mut [0]).ok();
    id
}

#[test]
fn running_a_command_and_retrying_it() {
    matrix(&[COMMITS, COMMAND, KEEPER], |ledger| {
        let failed = ledger.see_through(|| run(ledger, "deploy", &[], "test -e fixed"));
        assert_eq!(failed["failure"]["code"], "EXIT_NONZERO");
        ledger.sandbox.write("../ledger/fixed", "");
        let retry = ["op", "retry", "--key", "one-retry", &text(&failed["id"])];
        assert_eq!(ledger.see_through(|| ledger.sandbox.coyard(retry))["state"], "succeeded");
        assert!((2..=2 + ledger.most_repeats()).contains(&ledger.starts("app").len()));
    });
}

#[test]
fn a_batch_with_a_pause_and_a_promotion() {
    matrix(&[COMMITS], |ledger| {
        let ask =
            |words: &[&str]| ledger.ask(|| ledger.sandbox.coyard(words).args(["--key", &words.join("-")]));
        ask(&["queue", "pause"]);
        ledger
            .sandbox
            .write("jobs.txt", ["a", "b", "c"].map(|name| Ledger::job(name, "app", "true")).join("\n"));
        let ids = ask(&["batch", "jobs.txt"])["result"]["operation_ids"].take();
        ask(&["op", "promote", &text(&ids[0])]);
        assert_eq!(ledger.starts("app").len(), 0);
        ask(&["queue", "resume"]);
        ledger.settle();
        let states = each(&ledger.sandbox.list(&[]), "state");
        assert_eq!(states, ["succeeded"; 7]);
    });
}

#[test]
fn cancelling_a_command_that_will_not_stop() {
    matrix(&[COMMITS, CANCEL], |ledger| {
        let id = endless(ledger);
        let withdrawn =
            text(&ledger.ask(|| run(ledger, "withdrawn", &["--detach", "--after", &id], "true"))["id"]);
        ledger.ask(|| ledger.sandbox.coyard(["op", "cancel", "--key", "one-cancel", &withdrawn, &id]));
        assert_eq!(ledger.see_through(|| run(ledger, "next", &[], "true"))["state"], "succeeded");
        assert!(!ledger.starts("app").contains(&"withdrawn".to_owned()));
    });
}

#[test]
fn recovering_from_a_crash() {
    matrix(&[COMMITS, RECOVERY], |ledger| {
        let id = endless(ledger);
        ledger.ask(|| run(ledger, "next", &["--detach"], "true"));
        ledger.sandbox.kill_daemon_and_keepers();
        assert_eq!(ledger.see_through(|| run(ledger, "next", &[], "true"))["state"], "succeeded");
        assert_eq!(ledger.sandbox.outcome(&id)["failure"]["code"], "DAEMON_RESTARTED");
    });
}

#[test]
fn stopping() {
    matrix(&[COMMITS, CANCEL], |ledger| {
        endless(ledger);
        ledger.ask(|| run(ledger, "next", &["--detach"], "true"));
        ledger.sandbox.coyard(["daemon", "stop"]).ok();
    });
}

#[test]
fn handing_over() {
    matrix(&[COMMITS], |ledger| {
        let id = endless(ledger);
        ledger.sandbox.coyard(["daemon", "restart"]).ok();
        ledger.ask(|| ledger.sandbox.coyard(["op", "cancel", "--key", "one-cancel", &id]));
        assert_eq!(ledger.sandbox.outcome(&id)["state"], "cancelled");
        assert_eq!(ledger.starts("app"), ["endless"]);
    });
}

#[test]
fn an_action_never_repeats_a_finished_step() {
    matrix(&[COMMITS, ACTION, KEEPER], |ledger| {
        let step = |name: &str, more: &str| {
            let job = Ledger::job(name, "app", &format!("touch {name}.done"));
            format!("[[actions.release.steps]]\nname = '{name}'\nrun = \"{job}\"\n{more}\n")
        };
        let steps = [step("build", ""), step("upload", "done_if = 'test -e $HOME/ledger/upload.done'")];
        ledger.sandbox.write("coyard.toml", steps.concat());
        let release = || ledger.sandbox.coyard(["do", "--key", "one-release", "release"]);
        assert_eq!(ledger.see_through(release)["state"], "succeeded");

        let (first, starts) = (ledger.ask(release), ledger.starts("app"));
        for (index, name) in ["build", "upload"].into_iter().enumerate() {
            let most = if first["steps"][index]["state"] == "interrupted" { 2 } else { 1 };
            let count = starts.iter().filter(|&start| start == name).count();
            assert!((1..=most).contains(&count), "{starts:?} after {first}");
        }
    });
}

#[test]
fn a_service_never_has_two_copies_and_can_always_be_stopped() {
    matrix(&[COMMITS, SERVICE, KEEPER], |ledger| {
        let sandbox = ledger.sandbox;
        let alone = format!("[ ! -s web.pid ] || {}", note_if_alive("web.pid"));
        sandbox.write(
            "serve",
            format!("cd $HOME/ledger; {alone}; echo $$ > web.pid; echo ready; exec sleep 300"),
        );
        sandbox.write("coyard.toml", "[services.web]\nrun = 'exec sh serve'\nready = { output = 'ready' }");
        for (verb, state) in [("up", "running"), ("restart", "running"), ("down", "stopped")] {
            let outcome = ledger.see_through(|| sandbox.coyard([verb, "--key", &format!("key-for-{verb}")]));
            // A service is stopped when its keeper dies, which may be at any moment.
            if ledger.loses_keepers && verb != "down" {
                continue;
            }
            assert_eq!(outcome["state"], "succeeded", "{outcome}");
            assert_eq!(sandbox.process("../ledger/web.pid").is_alive(), state == "running", "after {verb}");
            assert_eq!(items(&sandbox.coyard(["ps"]).data())[0]["state"], state, "after {verb}");
        }
    });
}
