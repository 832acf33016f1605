//! What coyard 0.1.0 left on disk opens whole. Every later change of schema or files is a migration under these tests.
//!
//! `tests/format1/make` says what the archive holds. Each test unpacks a copy, and moves it to a root of its own.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::types::Value as Cell;

use crate::support::*;
use crate::{files_below, source_root};

#[test]
fn the_archive_holds_every_kind_and_state() {
    let yard = Yard::unpack();
    let operations = yard.last("operations");
    let words = |page: &Value, field: &str| {
        let found = BTreeSet::from_iter(items(page).iter().map(|it| text(&it[field])));
        Vec::from_iter(found).join(" ")
    };
    assert_eq!(words(&operations, "state"), "cancelled failed partially_succeeded queued running succeeded");
    assert_eq!(
        words(&operations, "kind"),
        "action.run agent.add agent.exit agent.launch agent.remove agent.spawn assignment.tidy command.batch \
         command.run inbox.ack integration.settle message.send operation.cancel operation.promote project.init \
         queue.pause queue.resume service.down service.restart service.up task.cancel task.claim task.close \
         task.create task.integrate task.recover task.reject task.submit"
    );
    assert_eq!(words(&yard.read("tasks"), "state"), "assigned cancelled closed integrated open submitted");
    assert_eq!(yard.recorded("interrupted")["failure"]["code"], "DAEMON_RESTARTED");
}

/// Operations, their logs and audits, tasks, assignments, diffs, agents, inboxes, services and the project file.
#[test]
fn every_read_gives_what_it_gave() {
    let yard = Yard::unpack();
    let calls = yard.calls("reads");
    assert!(calls.len() > 200);
    for _first_opening_and_after_a_restart in 0..2 {
        for call in &calls {
            let (old, new) = (&call["reply"]["data"], &mut yard.repeat(call).data());
            let place = call["args"].to_string();
            if call["args"][0] == "progress" {
                // It now lists its reader's messages too.
                new["items"].as_array_mut().unwrap().retain(|event| event["type"] != "message.sent");
            }
            if call["args"][1] == "show" && old["text"].is_string() {
                // The page's length and revision follow from a document that may have gained fields.
                let document = |page: &Value| serde_json::from_str(text(&page["text"])).unwrap();
                assert_kept(&document(old), &document(new), &place);
            } else {
                assert_kept(old, new, &place);
            }
        }
        yard.coyard(["daemon", "restart"]).ok();
    }
}

#[test]
fn history_keeps_its_order_and_the_journal_goes_on_from_its_end() {
    let yard = Yard::unpack();
    let ids = |page: &Value| Vec::from_iter(items(page).iter().map(|it| it["id"].clone()));
    assert_eq!(ids(&yard.operations()), ids(&yard.last("operations")));

    let (old, new) = (yard.last("events"), yard.coyard(["events", "-A", "--limit", "1000"]).data());
    let (earlier, later) = items(&new).split_at(items(&old).len());
    assert_kept(&old["items"], &json!(earlier), "events");
    let next = yard.coyard(["events", "-A", "--after", text(&old["next_cursor"])]).data();
    assert_eq!(next["items"][0], later[0]);
}

#[test]
fn logs_come_back_byte_for_byte_on_their_own_streams() {
    let yard = Yard::unpack();
    let output = yard.coyard(["logs", &yard.id("streams")]).ok();
    assert_eq!(output.out, b"out \xff\0\n");
    assert_eq!(output.stderr(), "err é\n");
}

#[test]
fn an_operations_command_line_and_output_can_be_erased() {
    let yard = Yard::unpack();
    assert!(yard.stores("streams.trace"));
    yard.coyard(["op", "erase", &yard.id("streams")]).ok();
    assert!(!yard.stores("streams.trace"));
    assert_eq!(yard.coyard(["logs", &yard.id("streams")]).ok().stdout(), "");
}

#[test]
fn every_key_replays_and_runs_nothing() {
    let yard = Yard::unpack();
    let before = yard.operations();
    for call in yard.calls("changes") {
        let (old, new) = (&call["reply"], yard.repeat(&call).json().run().envelope());
        let place = format!("{} gave {new}", call["args"]);
        assert!(answer(old).is_some(), "{old}");
        assert_eq!(answer(&new), answer(old), "{place}");
        assert_ne!(new["data"]["replayed"], false, "{place}");
    }
    assert_eq!(yard.operations(), before);
    assert_eq!(yard.file("streams.trace"), "ran\n");

    let failed = ["run", "--key", "format1-failed", "--", "sh", "-c"];
    yard.coyard(failed).args(["echo broken >&2; exit 3"]).run().exits(3).said("broken");
    assert_eq!(yard.coyard(failed).args(["true"]).error(5)["code"], "conflict");
}

#[test]
fn what_was_running_is_failed_and_is_repeated_only_on_request() {
    let yard = Yard::unpack();
    let (id, mut old) = (yard.id("running"), yard.recorded("running"));
    let new = yard.operation(&id);
    assert_eq!((text(&new["state"]), text(&new["failure"]["code"])), ("failed", "DAEMON_RESTARTED"));
    for ending in ["state", "failure", "finished_at", "output_bytes"] {
        old[ending] = new[ending].clone();
    }
    let step = &mut old["steps"][0];
    *step = json!({"name": step["name"], "started_at": step["started_at"], "state": "interrupted"});
    assert_kept(&old, &new, "the running operation");
    assert_eq!(yard.coyard(["logs", &id]).ok().stdout(), "begun\n");
    let recovery = yard.coyard(["recovery"]).data();
    assert_kept(&json!({"failed": 1, "resumed": 4, "cancelled": 0}), &recovery, "recovery");

    yard.coyard(["op", "retry", &id]).run().exits(5).said("--rerun");
    yard.coyard(["op", "retry", "--rerun", &id]).ok().printed("again stored");
}

#[test]
fn queued_work_stays_paused_and_then_runs_in_order_with_its_stored_environment() {
    let yard = Yard::unpack();
    let resume = || yard.coyard(["queue", "resume"]).cwd(yard.root.join("paused")).env("WORD", "new");
    assert_eq!(yard.operation(&yard.id("promoted"))["state"], "queued");

    resume().ok();
    yard.coyard(["op", "wait", &yard.id("dependent")]).ok();
    let in_turn = "promoted 0022 1024\nfirst 0022 1024\nsecond 0027 512\n";
    assert_eq!(yard.file("paused/trace"), in_turn);
    assert_eq!(yard.operation(&yard.id("gated"))["state"], "queued");

    resume().args(["--gate", "gpu"]).ok();
    yard.coyard(["op", "wait", &yard.id("gated")]).ok();
    assert_eq!(yard.file("paused/trace"), format!("{in_turn}gated 0022 1024\n"));
}

#[test]
fn a_retry_resumes_at_the_failed_step_with_the_stored_plan_and_environment() {
    let yard = Yard::unpack();
    fs::write(yard.root.join("fixed"), "").unwrap();
    yard.write("coyard.toml", "");
    yard.write(".env", "SECRET=new");
    let retry = yard.coyard(["op", "retry", &yard.id("release")]).env("WORD", "new").data();
    let steps = json!([
        {"name": "build", "state": "skipped"},
        {"name": "upload", "state": "succeeded"},
        {"name": "announce", "state": "succeeded"},
    ]);
    assert_kept(&json!({"retry_of": yard.id("release"), "steps": steps}), &retry["operation"], "the retry");
    assert_eq!(yard.file("release.trace"), "build\nupload stored from-the-env-file v1\nannounce info\n");
}

#[test]
fn the_lock_still_matches_and_the_settings_still_apply() {
    let yard = Yard::unpack();
    yard.coyard(["config", "check"]).ok();
    yard.coyard(["do", "check"]).ok().printed("checked");
    yard.coyard(["launch", "visitor"]).ok();

    yard.write("coyard.toml", yard.file("app/coyard.toml").replace("echo checked", "echo changed"));
    yard.coyard(["do", "check"]).run().exits(3).said("coyard.lock");
}

#[test]
fn services_keep_their_ports_data_and_logs() {
    let yard = Yard::unpack();
    let services = yard.read("services");
    let port = |name| &items(&services).iter().find(|it| it["name"] == name).unwrap()["port"];
    yard.coyard(["up"]).ok();
    let line = format!("web on {}, db on {}\n", port("web"), port("db"));
    // 0.1.0 started it and restarted it.
    assert_eq!(yard.coyard(["logs", "--service", "web"]).ok().stdout().matches(&line).count(), 3);
    let starts = files_below(&yard.home.join("services")).into_iter().filter(|it| it.ends_with("db/starts"));
    assert_eq!(Vec::from_iter(starts.map(|it| fs::read_to_string(it).unwrap())), ["started\nstarted\n"]);

    // This one was running, on a machine that has restarted since.
    yard.event(|it| it["type"] == "service.stopped" && it["project"] == json!(yard.root.join("crashed")));
    let crashed = |command| yard.coyard([command]).cwd(yard.root.join("crashed")).data();
    crashed("up");
    let cache =
        json!([{"name": "cache", "state": "running", "port": yard.last("cache")["items"][0]["port"]}]);
    assert_kept(&cache, &crashed("ps")["items"], "cache");
}

#[test]
fn tasks_go_on_from_each_stage_to_integration() {
    let yard = Yard::unpack();
    let task = |stage: &str| text(&yard.change(&format!("create-{stage}"))["task_id"]).to_owned();
    let submit = |stage| yard.coyard(["task", "submit", &task(stage), "--commit", "--summary", "Done"]);
    let integrate = |stage| yard.coyard(["integrate", &task(stage), "--close"]).ok();
    let close = |stage| yard.coyard(["task", "close", &task(stage), "--summary", "Accepted"]).ok();
    let write = |stage, file: &str| {
        let worktree = yard.coyard(["task", "path", &task(stage)]).ok().stdout();
        fs::write(Path::new(worktree.trim_end()).join(file), "new\n").unwrap();
    };

    // First, since its plan is for the branch as it is now.
    yard.coyard(["op", "retry", &yard.id("interrupted")]).ok();
    close("interrupted");

    integrate("submitted");
    integrate("spawned");

    submit("assigned").env("COYARD_TOKEN_FILE", yard.token("ada")).ok();
    integrate("assigned");

    write("rejected", "test.txt");
    submit("rejected").ok();
    integrate("rejected");

    yard.coyard(["task", "claim", &task("blocked")]).error(5);
    close("integrated");
    for stage in ["blocked", "open", "recovered"] {
        yard.coyard(["task", "claim", &task(stage)]).ok();
        write(stage, &format!("{stage}.txt"));
        submit(stage).ok();
        integrate(stage);
    }

    assert_eq!(yard.coyard(["task", "list", "--active"]).data()["items"], json!([]));
    assert_eq!(
        yard.shell("git fsck --no-dangling && git status --short && echo *.txt").ok().stdout(),
        "assigned.txt blocked.txt closed.txt integrated.txt interrupted.txt open.txt recovered.txt rejected.txt \
         spawned.txt submitted.txt test.txt\n"
    );
    // The only task's worktree left is the one with work that was never committed.
    yard.coyard(["op", "wait", "--all"]).ok();
    let abandoned = yard.change("claim-recovered");
    let abandoned = Path::new(text(&abandoned["worktree"]));
    let left =
        yard.shell("git worktree list --porcelain | sed -n '/-verify-/d; s/^worktree //p'").ok().stdout();
    assert_eq!(Vec::from_iter(left.lines().map(Path::new)), [&yard.project, abandoned]);
    assert_eq!(fs::read_to_string(abandoned.join("recovered.txt")).unwrap(), "recovered\n");
}

#[test]
fn agents_keep_their_tokens_roles_and_places_in_their_inboxes() {
    let yard = Yard::unpack();
    let agent = |name, args: &[&str]| yard.coyard(args).env("COYARD_TOKEN_FILE", yard.token(name));
    let unread =
        || Value::from_iter(items(&agent("ada", &["inbox"]).data()).iter().map(|it| it["text"].clone()));
    agent("ada", &["task", "create", "Not for a worker"]).error(6);
    agent("lee", &["task", "create", "For a lead"]).ok();

    agent("lee", &["send", "ada", "New"]).ok();
    assert_eq!(unread(), json!(["Two lines,\nwith an é", "From the lead", "New"]));
    agent("ada", &["inbox", "ack", text(&yard.read("inbox-ada")["next_cursor"])]).ok();
    assert_eq!(unread(), json!(["New"]));
}

#[test]
fn the_doctor_finds_nothing_wrong_and_a_backup_restores() {
    let yard = Yard::unpack();
    yard.daemon();
    yard.coyard(["doctor"]).ok();
    yard.coyard(["backup", "../backup.db"]).ok();
    yard.coyard(["daemon", "stop"]).ok();
    yard.coyard(["restore", "../backup.db"]).ok();
    assert_kept(&yard.recorded("release"), &yard.operation(&yard.id("release")), "after restoring");
}

/// Fails unless all that is in `old` is in `new`, whose objects may have more fields.
#[track_caller]
fn assert_kept(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (name, old) in old {
                let Some(new) = new.get(name) else { panic!("{place} has lost {name}, which was {old}") };
                assert_kept(old, new, &format!("{place}.{name}"));
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                assert_kept(old, new, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

/// The ID of the operation that a mutation was answered with, whether that succeeded or not.
fn answer(envelope: &Value) -> Option<&str> {
    envelope["data"]["operation"]["id"].as_str().or(envelope["operation_id"].as_str())
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[track_caller]
fn items(page: &Value) -> &[Value] {
    page["items"].as_array().unwrap()
}

/// A sandbox that holds the archive. No daemon has opened it yet.
struct Yard(Sandbox);

impl std::ops::Deref for Yard {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Yard {
    fn unpack() -> Self {
        let mut sandbox = Sandbox::new();
        let old = format!("/tmp/coyard-format1-{}", "x".repeat(60));
        let new = format!("{:y<1$}", format!("{}/y", sandbox.root.display()), old.len());
        assert_eq!(new.len(), old.len(), "TMPDIR must be a shorter path, in ASCII");
        sandbox.root = new.clone().into();
        (sandbox.home, sandbox.project) = (sandbox.root.join("home"), sandbox.directory("app"));

        let archive = source_root().join("tests/format1/yard.tar.gz");
        sandbox.program("tar").args(["--no-same-owner", "-xpzf"]).args([archive]).cwd(&sandbox.root).ok();
        // The stored environments have this first on their PATH.
        let bin = sandbox.directory("bin");
        for program in ["coyard", "git", "sh"] {
            symlink(installed(program).unwrap(), bin.join(program)).unwrap();
        }

        let relocation = Relocation::new(&old, &new, &sandbox.root);
        relocation.rewrite_database(&sandbox.home.join("coyard.db"));
        relocation.rewrite_files(&sandbox.root);
        Self(sandbox)
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    /// The calls that 0.1.0 answered, each with its reply.
    fn calls(&self, group: &str) -> Vec<Value> {
        files_below(&self.root.join("replies").join(group)).iter().map(|it| parse(it)).collect()
    }

    /// Makes one of them again, from the same directory and as the same agent.
    fn repeat(&self, call: &Value) -> Coyard {
        let args = call["args"].as_array().unwrap().iter().map(text);
        let command = self.coyard(args).cwd(text(&call["directory"]));
        match text(&call["token"]) {
            "" => command,
            token => command.env("COYARD_TOKEN_FILE", token),
        }
    }

    fn data(&self, group: &str, name: &str) -> Value {
        parse(&self.root.join(format!("replies/{group}/{name}.json")))["reply"]["data"].take()
    }

    fn change(&self, name: &str) -> Value {
        self.data("changes", name)
    }

    fn read(&self, name: &str) -> Value {
        self.data("reads", name)
    }

    fn last(&self, name: &str) -> Value {
        self.data("last", name)
    }

    /// The operation that `make` gave this name, as 0.1.0 last showed it.
    fn recorded(&self, name: &str) -> Value {
        let (all, key) = (self.last("operations"), format!("format1-{name}"));
        items(&all).iter().find(|it| it["idempotency_key"] == key).unwrap().clone()
    }

    fn id(&self, name: &str) -> String {
        text(&self.recorded(name)["id"]).to_owned()
    }

    fn token(&self, agent: &str) -> String {
        text(&self.change(&format!("add-{agent}"))["token_file"]).to_owned()
    }

    fn operations(&self) -> Value {
        self.coyard(["op", "list", "-A", "--limit", "1000"]).data()
    }
}

fn parse(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

/// Turns what 0.1.0 wrote under one root into what it would have written under another.
///
/// Each pair is of one length, since logs and environments store the lengths of what they hold. This runs before any
/// migration and describes format 1, so it must not follow later changes to coyard.
struct Relocation(Vec<(String, String)>);

impl Relocation {
    fn new(old: &str, new: &str, unpacked: &Path) -> Self {
        let mut pairs = vec![(old.to_owned(), new.to_owned())];
        let mut add = |derive: &dyn Fn(&str) -> String| pairs.push((derive(old), derive(new)));

        // Services' directories and logs are named after a hash of their project's path.
        let project = |root: &str, name: &str| format!("{:016x}", fingerprint(&format!("{root}/{name}")));
        for name in ["app", "crashed"] {
            add(&|root| project(root, name));
        }

        // A cursor starts with a hash of its command, its subject and the position that follows.
        for file in ["reads", "changes"].iter().flat_map(|it| files_below(&unpacked.join("replies").join(it)))
        {
            let call = parse(&file);
            let (name, args) = (file.file_stem().unwrap().to_str().unwrap(), &call["args"]);
            let cursor = if name == "ack" { &args[2] } else { &call["reply"]["data"]["next_cursor"] };
            let Some(position) = cursor.as_str().and_then(|it| it.get(13..)) else { continue };
            let subject = |root: &str| match name {
                "ack" | "inbox-ada" => format!("inbox\0ada{root}/app"),
                "inbox-lee" => format!("inbox\0lee{root}/app"),
                "inbox-operator" => format!("inbox\0operator{root}/app"),
                "progress" => format!("progress\0operator{root}/app"),
                "actions" => format!("do\0{root}/app"),
                "services" => format!("ps\0{root}/app"),
                "ready" => format!("task list\0{root}/app"),
                "cache-log" => format!("logs\0service-{}-cache", project(root, "crashed")),
                _ if args[1] == "--service" => {
                    format!("logs\0service-{}-{}", project(root, "app"), text(&args[2]))
                }
                _ => String::new(),
            };
            if !subject(old).is_empty() {
                let sign =
                    |root: &str| fingerprint(&format!("{}{position}", fingerprint(&subject(root)))) >> 16;
                add(&|root| format!("c{:012x}", sign(root)));
            }
        }
        Self(pairs)
    }

    fn apply(&self, bytes: &[u8]) -> Vec<u8> {
        let mut moved = bytes.to_vec();
        for (old, new) in &self.0 {
            for start in memchr::memmem::find_iter(bytes, old) {
                moved[start..start + old.len()].copy_from_slice(new.as_bytes());
            }
        }
        moved
    }

    fn apply_to_text(&self, text: &str) -> String {
        String::from_utf8(self.apply(text.as_bytes())).unwrap()
    }

    /// Goes through SQLite, since a path may straddle two pages and the WAL has checksums. It covers `facts.home`, so
    /// the daemon takes this for the original, and not for a copy whose environments it must drop.
    fn rewrite_database(&self, path: &Path) {
        let db = Connection::open(path).unwrap();
        // The daemon is to find the WAL that the crash left.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false).unwrap();
        db.execute_batch("PRAGMA wal_autocheckpoint = 0; PRAGMA synchronous = OFF; BEGIN").unwrap();
        assert_eq!(db.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(4));

        let sql =
            "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'";
        for (table, column) in rows::<(String, String)>(&db, sql) {
            for (old,) in rows::<(Cell,)>(&db, &format!("SELECT DISTINCT {column} FROM {table}")) {
                let new = match &old {
                    Cell::Text(text) => Cell::Text(self.apply_to_text(text)),
                    Cell::Blob(bytes) => Cell::Blob(self.apply(bytes)),
                    _ => continue,
                };
                if new != old {
                    db.execute(&format!("UPDATE {table} SET {column} = ? WHERE {column} = ?"), [new, old])
                        .unwrap();
                }
            }
        }

        // A failed operation's environment is kept for a day, which starts again now.
        let tomorrow = SystemTime::UNIX_EPOCH.elapsed().unwrap() + Duration::from_hours(24);
        let sql = "UPDATE environment_holds SET expires_at = ? WHERE expires_at IS NOT NULL";
        db.execute(sql, [tomorrow.as_micros() as i64]).unwrap();
        db.execute_batch("COMMIT").unwrap();
    }

    /// Logs, the links between the repository and its worktrees, and the recorded replies.
    fn rewrite_files(&self, directory: &Path) {
        for entry in Vec::from_iter(fs::read_dir(directory).unwrap().map(Result::unwrap)) {
            let (kind, name) = (entry.file_type().unwrap(), entry.file_name().into_string().unwrap());
            let path = directory.join(self.apply_to_text(&name));
            fs::rename(entry.path(), &path).unwrap();
            if kind.is_dir() {
                self.rewrite_files(&path);
            } else if kind.is_file() && !name.starts_with("coyard.db") && name != "reserve" {
                let old = fs::read(&path).unwrap();
                let new = self.apply(&old);
                if new != old {
                    fs::write(&path, new).unwrap();
                }
            }
        }
    }
}

fn rows<T>(db: &Connection, sql: &str) -> Vec<T>
where
    T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
{
    db.prepare(sql).unwrap().query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
}

/// FNV-1a, as 0.1.0 has it.
fn fingerprint(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
