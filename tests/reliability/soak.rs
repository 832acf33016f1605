//! SIGKILLs at random moments, under callers that repeat. Every job runs once, and its caller gets its true
//! status and all its output.
//!
//! `COYARD_SOAK_KILLS` and `COYARD_SOAK_SEED` make it longer, or different.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use crate::helpers::*;
use crate::ledger::{Ledger, rows};
use crate::support::*;

const PROJECTS: [&str; 3] = ["app", "lib", "site"];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// One caller's work. Two with the same dice ask for the same things, under the same keys.
fn call(ledger: &Ledger, project: &str, mut dice: Dice, is_over: &AtomicBool) {
    let (sandbox, directory) = (ledger.sandbox, ledger.sandbox.directory(project));
    for number in (0..).take_while(|_| !is_over.load(SeqCst)) {
        let key = format!("{project}-{number:06}");
        let (flags, gates) = match dice.below(4) {
            0 => (vec!["--key", &key, "--gate", "shared"], format!("{project} shared")),
            1 => (vec!["--key", &key, "--gate", "shared", "--parallel"], "shared".to_owned()),
            _ => (vec!["--key", &key], project.to_owned()),
        };
        let (pause, lines, status) =
            (["0", "0.02", "0.1"][dice.below(3)], dice.below(20_000), dice.below(3) as i32);
        let work = format!("sh -c 'seq {lines}; sleep {pause}; echo ended; exit {status}'");
        let job = Ledger::job(&key, &gates, &work);
        let run = |more: &[&str]| sandbox.sh(&[&flags, more].concat(), &job).cwd(&directory);
        match dice.below(6) {
            0 => {
                _ = ledger.ask(|| {
                    sandbox.coyard(["batch", "-"]).args(&flags).input(format!("{job}\n{job}")).cwd(&directory)
                })
            }
            1 => {
                let id = text(&ledger.reply_to(|| run(&["--detach"]))["operation_id"]);
                ledger.ask(|| sandbox.coyard(["op", "cancel", "--key", &format!("cancel-{key}"), &id]));
            }
            kind => {
                let attach = || if kind == 2 { run(&[]).input("lent") } else { run(&[]) }.run();
                // Status 7 asks the caller to repeat the call.
                let output =
                    std::iter::repeat_with(attach).take(100).find(|output| output.status != 7).unwrap();
                let printed = String::from_iter((1..=lines).map(|line| format!("{line}\n")));
                assert!(
                    output.status == status && output.stdout() == format!("started\n{printed}ended\n"),
                    "{output}"
                );
                let starts = ledger.starts(gates.split(' ').next().unwrap());
                assert_eq!(starts.iter().filter(|&name| *name == key).count(), 1, "{key}");
            }
        }
    }
}

#[test]
fn nothing_is_lost_or_repeated() {
    let (kills, seed) = (setting("COYARD_SOAK_KILLS", 25), setting("COYARD_SOAK_SEED", 1));
    let sandbox = Sandbox::new();
    let (ledger, is_over) = (&Ledger::new(&sandbox, false), &AtomicBool::new(false));
    std::thread::scope(|scope| {
        for (project, seed) in PROJECTS.into_iter().zip(seed + 1..).flat_map(|caller| [caller; 2]) {
            scope.spawn(move || call(ledger, project, Dice(seed), is_over));
        }
        let killer = scope.spawn(|| {
            let mut dice = Dice(seed);
            for _ in 0..kills {
                let daemon = sandbox.daemon();
                // Some die as soon as they answer, while they are still stopping what the last one left.
                let longest = [5_000, 100_000, 400_000][dice.below(3)];
                std::thread::sleep(Duration::from_micros(dice.below(longest) as u64));
                assert!(daemon.is_alive(), "the daemon died by itself");
                daemon.signal(libc::SIGKILL);
                daemon.await_exit();
            }
        });
        let killed = killer.join();
        is_over.store(true, SeqCst);
        killed.unwrap();
    });
    ledger.audit(&[&PROJECTS[..], &["shared"]].concat());

    let database = sandbox.database();
    let outcomes = "SELECT coalesce(failure_code, state) AS outcome, count(*) FROM operations
                    WHERE NOT record AND number NOT IN (SELECT operation FROM continued) GROUP BY 1";
    let outcomes = rows(&database, outcomes);
    assert!(
        outcomes.iter().all(|row| ["succeeded", "cancelled", "EXIT_NONZERO"].contains(&&*row[0])),
        "{outcomes:?}"
    );
    let continued = &rows(&database, "SELECT count(*) FROM continued")[0][0];
    println!("{kills} kills with seed {seed}: {outcomes:?}, after {continued} continuations");
}
