//! The floor: a daemon that does only what no durable one can leave out.
//!
//! It takes one byte over a socket, commits through SQLite before each effect and each reply, and starts the command
//! with its output piped. It has no HTTP, JSON, environment, limits, queues, steps, logs or recovery, it signals one
//! process and not a tree, and its caller is a few lines of C.

use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::{Coyard, Sandbox, installed};

/// The job that a cancellation is timed on.
pub const LONG_JOB: [&str; 3] = ["sh", "-c", "echo started; exec sleep 60"];

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Order {
    Accept = b'a',
    /// Runs `true`.
    Run,
    Detach,
    /// Waits for what was detached.
    Settle,
    /// Runs [`LONG_JOB`].
    Hold,
    Cancel,
}

/// An operation's ID and its new state.
pub type Move = (String, &'static str);

pub fn moves(id: &str, states: &[&'static str]) -> Vec<Move> {
    states.iter().map(|&state| (id.to_owned(), state)).collect()
}

pub fn new_id() -> String {
    ulid::Ulid::generate().to_string()
}

/// The least that must be stored: an operation under a unique ID and key, and for each move an audit entry and an event.
pub struct BareSqlite(rusqlite::Connection);

impl BareSqlite {
    pub fn create(path: &Path) -> Self {
        let db = rusqlite::Connection::open(path).unwrap();
        db.execute_batch(
            "PRAGMA page_size = 2048; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             CREATE TABLE operations (id TEXT UNIQUE, key TEXT UNIQUE, state TEXT, request TEXT);
             CREATE INDEX by_state ON operations (state);
             CREATE TABLE audit (operation TEXT, action TEXT);
             CREATE TABLE events (operation TEXT, type TEXT);",
        )
        .unwrap();
        Self(db)
    }

    pub fn commit<'a>(&self, moves: impl IntoIterator<Item = &'a Move>) {
        self.0.prepare_cached("BEGIN").unwrap().execute(()).unwrap();
        for (id, state) in moves {
            let change = match *state {
                "queued" => r#"INSERT INTO operations VALUES (?1, ?1, ?2, '{"argv":["true"]}')"#,
                _ => "UPDATE operations SET state = ?2 WHERE id = ?1",
            };
            for sql in [change, "INSERT INTO audit VALUES (?, ?)", "INSERT INTO events VALUES (?, ?)"] {
                self.0.prepare_cached(sql).unwrap().execute([id.as_str(), state]).unwrap();
            }
        }
        self.0.prepare_cached("COMMIT").unwrap().execute(()).unwrap();
    }
}

/// Its threads last as long as the benchmark.
pub struct BareDaemon {
    socket: PathBuf,
    caller: PathBuf,
    writer: Sender<(Vec<Move>, SyncSender<()>)>,
    true_program: PathBuf,
    detached: Mutex<()>,
    held: Mutex<Option<(String, Child)>>,
}

impl BareDaemon {
    /// It serves this many connections at once.
    pub fn start(sandbox: &Sandbox, connections: usize) -> Arc<Self> {
        let directory = sandbox.directory("bare");
        let (socket, caller) = (directory.join("socket"), directory.join("caller"));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/caller.c");
        let linkage = cfg!(target_os = "linux").then_some("-static");
        sandbox.program("cc").args(["-O2", source]).args(linkage).args(["-o"]).args([&caller]).ok();

        let (db, (writer, writes)) = (BareSqlite::create(&directory.join("db")), channel());
        thread::spawn(move || {
            while let Ok(first) = writes.recv() {
                let group: Vec<(Vec<Move>, SyncSender<()>)> =
                    [first].into_iter().chain(writes.try_iter()).collect();
                db.commit(group.iter().flat_map(|(moves, _)| moves));
                group.iter().for_each(|(_, done)| done.send(()).unwrap());
            }
        });
        let listener = Arc::new(UnixListener::bind(&socket).unwrap());
        let (true_program, (detached, held)) = (installed("true").unwrap(), Default::default());
        let daemon = Arc::new(Self { socket, caller, writer, true_program, detached, held });
        for _ in 0..connections {
            let (daemon, listener) = (Arc::clone(&daemon), Arc::clone(&listener));
            thread::spawn(move || listener.incoming().for_each(|caller| _ = daemon.serve(&caller.unwrap())));
        }
        daemon
    }

    /// A process that gives `order`, and ends when it has been carried out.
    pub fn call(&self, sandbox: &Sandbox, order: Order) -> Coyard {
        sandbox.program(&self.caller).args([&self.socket]).args([char::from(order as u8).to_string()])
    }

    /// Has `count` operations accepted, one after another on one connection.
    pub fn submit(&self, count: usize) {
        let mut connection = UnixStream::connect(&self.socket).unwrap();
        for _ in 0..count {
            connection
                .write_all(&[Order::Accept as u8])
                .and_then(|()| connection.read_exact(&mut [0]))
                .unwrap();
        }
    }

    /// Accepts `count` jobs at once and runs them in turn. Each one's end commits with the next one's start.
    pub fn run_batch(&self, count: usize) {
        let ids: Vec<String> = (0..count).map(|_| new_id()).collect();
        let mut unwritten: Vec<Move> = ids.iter().flat_map(|id| moves(id, &["queued"])).collect();
        for id in &ids {
            self.commit([unwritten, moves(id, &["running"])].concat());
            execute(Command::new("/bin/sh").args(["-c", "true"]));
            unwritten = moves(id, &["succeeded"]);
        }
        self.commit(unwritten);
    }

    fn commit(&self, moves: Vec<Move>) {
        let (done, committed) = sync_channel(1);
        self.writer.send((moves, done)).unwrap();
        committed.recv().unwrap();
    }

    fn serve(&self, mut caller: &UnixStream) -> io::Result<()> {
        use Order::*;
        loop {
            let (mut byte, id) = ([0], new_id());
            caller.read_exact(&mut byte)?;
            let begin = || self.commit(moves(&id, &["queued", "running"]));
            let finish = || {
                execute(&mut Command::new(&self.true_program));
                self.commit(moves(&id, &["succeeded"]));
            };
            match [Accept, Run, Detach, Settle, Hold, Cancel][usize::from(byte[0] - Accept as u8)] {
                Accept => self.commit(moves(&id, &["queued"])),
                Run => (begin(), finish()).1,
                Detach => {
                    let _running = self.detached.lock();
                    begin();
                    return caller.write_all(&[0]).map(|()| finish());
                }
                Settle => drop(self.detached.lock()),
                Hold => (begin(), self.hold(&id, caller)?).1,
                Cancel => {
                    let mut held = self.held.lock().unwrap();
                    let (target, child) = held.as_mut().unwrap();
                    self.commit(
                        [moves(&id, &["queued", "running", "succeeded"]), moves(target, &["running"])]
                            .concat(),
                    );
                    child.kill()?;
                }
            }
            caller.write_all(&[0])?;
        }
    }

    fn hold(&self, id: &str, mut caller: &UnixStream) -> io::Result<()> {
        let mut child = Command::new(LONG_JOB[0]).args(&LONG_JOB[1..]).stdout(Stdio::piped()).spawn()?;
        let mut output = child.stdout.take().unwrap();
        *self.held.lock().unwrap() = Some((id.to_owned(), child));
        io::copy(&mut (&mut output as &mut dyn Read), &mut caller)?;
        self.held.lock().unwrap().take().unwrap().1.wait()?;
        self.commit(moves(id, &["cancelled"]));
        Ok(())
    }
}

fn execute(command: &mut Command) {
    assert!(command.env_clear().output().unwrap().status.success());
}
