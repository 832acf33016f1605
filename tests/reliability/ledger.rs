//! What commands write down about themselves, and the invariants that it and the database must keep together.

use std::collections::{HashMap, HashSet};
use std::fs;

use parking_lot::Mutex;
use rusqlite::Connection;

use crate::helpers::*;
use crate::support::*;

pub struct Ledger<'a> {
    pub sandbox: &'a Sandbox,
    /// Work may be interrupted, and so may have to be repeated.
    pub loses_keepers: bool,
    /// The operations as callers were told of them.
    told: Mutex<Vec<Value>>,
}

impl<'a> Ledger<'a> {
    pub fn new(sandbox: &'a Sandbox, loses_keepers: bool) -> Self {
        sandbox.settings("cancel_grace = '20ms'");
        let job = format!(
            r#"cd "$HOME/ledger"; trap '' TERM PIPE
               note() {{ for gate in $gates; do echo "$1 $COYARD_OPERATION_ID $name" >> $gate.lines; done; }}
               name=$1 gates=$2; shift 2
               for gate in $gates; do [ ! -s $gate.pid ] || {}; echo $$ > $gate.pid; done
               note start; echo started; "$@"; status=$?; note end; exit $status"#,
            note_if_alive("$gate.pid")
        );
        fs::write(sandbox.directory("ledger").join("job"), job).unwrap();
        Self { sandbox, loses_keepers, told: Mutex::default() }
    }

    pub fn most_repeats(&self) -> usize {
        self.loses_keepers.into()
    }

    /// A command that only SIGKILL stops. It notes its start and its end under each of `gates`, and does `work` in
    /// between. One operation must not run two of the same name.
    pub fn job(name: &str, gates: &str, work: &str) -> String {
        format!("sh $HOME/ledger/job {name} '{gates}' {work}")
    }

    /// Repeats a mutation, as a careful caller would, until it is told of its operation.
    pub fn reply_to(&self, mutation: impl Fn() -> Coyard) -> Value {
        for _ in 0..100 {
            let envelope = mutation().json().run().envelope();
            if let operation @ Value::Object(_) = operation_in(&envelope) {
                self.told.lock().push(operation.clone());
                return envelope;
            }
            let error = &envelope["error"];
            assert!(error["code"] == "unavailable" && error["details"]["retry"] == "same_id", "{envelope}");
        }
        panic!("the daemon stayed unavailable");
    }

    pub fn ask(&self, mutation: impl Fn() -> Coyard) -> Value {
        operation_in(&self.reply_to(mutation)).clone()
    }

    /// Asks, and then retries for as long as the work is interrupted.
    pub fn see_through(&self, mutation: impl Fn() -> Coyard) -> Value {
        let mut operation = self.ask(mutation);
        while operation["failure"]["code"] == "DAEMON_RESTARTED" {
            assert!(self.loses_keepers, "it was not continued: {operation}");
            let id = text(&operation["id"]);
            let retry = ["op", "retry", "--rerun", "--no-input", "--key", &format!("retry-{id}"), &id];
            operation = self.ask(|| self.sandbox.coyard(retry));
        }
        operation
    }

    /// Waits until all work has ended, and no process of it is left.
    pub fn settle(&self) {
        loop {
            let status = self.sandbox.coyard(["status", "--all-projects"]).data();
            if (&status["running"], &status["queued"], &status["leftovers"])
                == (&json!(0), &json!(0), &json!([]))
            {
                return;
            }
            // The head is read before the counts, so whatever lowers them comes after it.
            let head = status["head"].to_string();
            let mut follower = self.sandbox.coyard(["events", "-A", "--follow", "--after", &head]).spawn();
            follower.prints("");
        }
    }

    /// The names of the jobs that began under `gate`, in order.
    pub fn starts(&self, gate: &str) -> Vec<String> {
        self.lines(gate).into_iter().filter(|[what, ..]| what == "start").map(|[.., name]| name).collect()
    }

    fn lines(&self, gate: &str) -> Vec<[String; 3]> {
        let lines = self.sandbox.read(&format!("../ledger/{gate}.lines"));
        lines
            .lines()
            .map(|line| line.split(' ').map(str::to_owned).collect::<Vec<_>>().try_into().unwrap())
            .collect()
    }

    /// Checks every invariant, for a daemon that nothing kills any more.
    pub fn audit(&self, gates: &[&str]) {
        self.settle();
        self.sandbox.kill_daemon();
        let before = history(&self.sandbox.database());
        self.sandbox.daemon();
        self.sandbox.coyard(["daemon", "stop"]).ok();
        let database = self.sandbox.database();
        assert!(history(&database) == before, "a second recovery changed something");
        assert_eq!(rows(&database, "PRAGMA integrity_check"), [["ok"]]);
        assert_eq!(rows(&database, "PRAGMA foreign_key_check").len(), 0);

        let stored = rows(&database, "SELECT id, state, started_at IS NOT NULL, number FROM operations");
        let stored: HashMap<&str, &[String]> =
            stored.iter().map(|row| (row[0].as_str(), &row[1..])).collect();
        for told in self.told.lock().iter() {
            let found =
                stored.get(text(&told["id"]).as_str()).unwrap_or_else(|| panic!("this was lost: {told}"));
            assert!(
                told["finished_at"].is_null() || told["state"] == found[0],
                "it became {found:?}: {told}"
            );
        }
        check_journal(&database, &stored);

        assert_eq!(self.sandbox.read("../ledger/overlap"), "", "two holders of a gate overlapped");
        let mut ended = HashSet::new();
        for gate in gates {
            let (lines, mut begun) = (self.lines(gate), HashSet::new());
            for (index, [what, id, name]) in lines.iter().enumerate() {
                assert_eq!(
                    stored[id.as_str()][1],
                    "1",
                    "{id} had an effect without being recorded as running"
                );
                if what == "start" {
                    assert!(begun.insert((id, name)), "{id} ran {name} twice");
                } else {
                    assert_eq!(lines[index - 1][1], *id, "another holder of {gate} ran during {id}");
                    ended.insert(id.clone());
                }
            }
            // A named gate goes to whoever is eligible first, but a project's follows acceptance.
            let numbers = lines.iter().map(|[_, id, _]| stored[id.as_str()][2].parse::<u64>().unwrap());
            assert!(!self.sandbox.root.join(gate).is_dir() || numbers.is_sorted(), "{gate} ran out of order");
        }
        let successes = "SELECT coalesce((SELECT id FROM continued JOIN operations ON number = operation
                                          WHERE latest = it.number ORDER BY number), id)
                         FROM operations it WHERE state = 'succeeded' AND kind = 'command.run'";
        for row in rows(&database, successes) {
            assert!(ended.contains(&row[0]), "{} succeeded without running to its end", row[0]);
        }
    }
}

/// Each operation's events, and its audit entries, tell the way to its state.
fn check_journal(database: &Connection, stored: &HashMap<&str, &[String]>) {
    let events = "SELECT id, substr(type, 11) FROM events
                  LEFT JOIN audit USING (sequence) LEFT JOIN operations ON number = operation
                  WHERE type LIKE 'operation.%' AND type != 'operation.step' ORDER BY sequence";
    let audit = "SELECT id, action FROM audit JOIN operations ON number = operation ORDER BY sequence";
    for sql in [events, audit] {
        let mut paths: HashMap<String, Vec<String>> = HashMap::new();
        for row in rows(database, sql) {
            if !["cancel_requested", "promoted"].contains(&row[1].as_str()) {
                paths.entry(row[0].clone()).or_default().push(row[1].clone());
            }
        }
        assert_eq!(paths.len(), stored.len());
        for (&id, found) in stored {
            let running = (found[1] == "1").then_some("running");
            let expected: Vec<_> = ["queued"].into_iter().chain(running).chain([found[0].as_str()]).collect();
            assert_eq!(paths[id], expected, "{id}");
        }
    }
}

fn history(database: &Connection) -> [Vec<Vec<String>>; 5] {
    ["operations", "steps", "events", "audit", "facts"]
        .map(|table| rows(database, &format!("SELECT * FROM {table}")))
}

pub fn rows(database: &Connection, sql: &str) -> Vec<Vec<String>> {
    use rusqlite::types::Value::{Integer, Text};
    let mut statement = database.prepare(sql).unwrap();
    let columns = statement.column_count();
    let cell = |value| match value {
        Text(text) => text,
        Integer(number) => number.to_string(),
        other => format!("{other:?}"),
    };
    let read = |row: &rusqlite::Row| (0..columns).map(|column| row.get(column).map(cell)).collect();
    statement.query_map((), read).unwrap().map(Result::unwrap).collect()
}

fn operation_in(envelope: &Value) -> &Value {
    &envelope.get("data").unwrap_or(&envelope["error"]["details"])["operation"]
}
