//! Finding everything that a command started, and stopping it.
//!
//! A PID alone is never evidence, because PIDs are reused. A process belongs to a tree if it is the leader,
//! recognised by its start time; or carries the tree's marker in its environment; or is the child of a member; or
//! writes to a FIFO that is the tree's alone; or is in the leader's session, and either a member is too or it still
//! writes to the leader's pipe.

use std::collections::HashSet;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{Pid, Signal};

use super::poll::{self, Interest, Waker};
use super::{os, process};
use crate::contract::Span;
use crate::contract::page::fingerprint;

/// One process, for all time within one boot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity {
    pub pid: i32,
    pub started: u64,
}

pub(super) struct Process {
    pub identity: Identity,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    pub has_exited: bool,
    pub is_suspended: bool,
}

fn boot() -> &'static str {
    static BOOT: OnceLock<String> = OnceLock::new();
    BOOT.get_or_init(os::boot_id)
}

impl Identity {
    pub fn of(pid: i32) -> Option<Self> {
        os::describe(pid).map(|process| process.identity)
    }

    fn alive(self) -> Option<Process> {
        os::describe(self.pid).filter(|process| process.identity == self && !process.has_exited)
    }

    /// A descriptor that becomes readable when this process exits, or `None` if it has.
    pub fn watch_exit(self) -> io::Result<Option<OwnedFd>> {
        // Checked after opening, so that the descriptor is known to be this process's.
        Ok(os::watch_exit(self.pid)?.filter(|_| self.alive().is_some()))
    }

    pub fn signal(self, signal: i32) {
        if let (Some(pid), Some(signal)) = (Pid::from_raw(self.pid), Signal::from_named_raw(signal))
            && self.alive().is_some()
        {
            rustix::process::kill_process(pid, signal).ok();
        }
    }

    /// Leaves a note for the next daemon. It needs no fsync, since what loses the note ends the process too. It is a
    /// symbolic link, which is written whole by one call and takes no block of a full disk.
    pub fn record(self, note: &Path) -> io::Result<()> {
        self.record_with(note, 0)
    }

    /// Notes the pipe that is its standard output too, which is evidence that outlives it.
    pub fn record_with_output(self, note: &Path, pipe: &impl AsFd) -> io::Result<()> {
        self.record_with(note, fs::File::from(pipe.as_fd().try_clone_to_owned()?).metadata()?.ino())
    }

    fn record_with(self, note: &Path, pipe: u64) -> io::Result<()> {
        let Self { pid, started } = self;
        std::os::unix::fs::symlink(
            format!("{pid} {started} {:.13} {pipe} {:x}", boot(), place_of(note)),
            note,
        )
    }

    /// The process in a note that was written here, since the machine last started.
    pub fn recorded(note: &Path) -> Option<Self> {
        Note::read(note).filter(|note| !note.is_copy).map(|note| note.leader)
    }
}

struct Note {
    leader: Identity,
    pipe: u64,
    /// It was written in another directory, whose daemon the process belongs to.
    is_copy: bool,
}

impl Note {
    fn read(path: &Path) -> Option<Self> {
        let text = fs::read_link(path).ok()?;
        let [pid, started, written_in, pipe, place] = Vec::from_iter(text.to_str()?.split(' '))[..] else {
            return None;
        };
        let leader = Identity { pid: pid.parse().ok()?, started: started.parse().ok()? };
        let note = Self {
            leader,
            pipe: pipe.parse().ok()?,
            is_copy: u32::from_str_radix(place, 16).ok()? != place_of(path),
        };
        (leader.pid > 1 && boot().starts_with(written_in)).then_some(note)
    }
}

/// Stays the same when the note's directory is moved, but not when it is copied.
fn place_of(note: &Path) -> u32 {
    let directory = note.parent().and_then(|directory| directory.metadata().ok());
    directory.map_or(0, |it| fingerprint([it.dev(), it.ino()].map(u64::to_le_bytes).as_flattened()) as u32)
}

/// Where there is no `/proc`, this evidence is not to be had.
fn writes_to(pid: i32, descriptor: u8, output: impl AsRef<Path>) -> bool {
    fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).is_ok_and(|target| target == output.as_ref())
}

pub struct Tree {
    marker: Option<String>,
    leader: Option<Identity>,
    clues: Clues,
    /// Everything ever found, so that a process is still known after its parent has gone.
    known: HashSet<Identity>,
    members: Vec<Process>,
}

/// Each is 0 or empty when it is not known.
#[derive(Default)]
struct Clues {
    /// No member started before this.
    since: u64,
    /// The inode of the leader's standard output.
    pipe: u64,
    /// The FIFOs that are its standard output and error.
    outputs: Vec<PathBuf>,
}

impl Tree {
    /// Finds the processes of `leader`'s tree and those whose environment holds `variable=value`. It is quicker for
    /// knowing that none is older than `eldest`. `outputs` are the canonical paths of its standard output and error, if
    /// those are FIFOs of its own: they tell of a server that has overwritten its environment with a title.
    pub fn find(
        variable: &str,
        value: &str,
        leader: Option<Identity>,
        eldest: Option<Identity>,
        outputs: &[PathBuf],
    ) -> Self {
        let clues = Clues { since: eldest.map_or(0, |it| it.started), pipe: 0, outputs: outputs.into() };
        Self::gather(Some(format!("{variable}={value}")), leader, clues)
    }

    /// Like [`Self::find`], for the leader that `note` names. A note that was copied from elsewhere finds nothing.
    pub fn from_note(variable: &str, value: &str, note: &Path) -> Self {
        match Note::read(note) {
            Some(Note { is_copy: true, .. }) => Self::gather(None, None, Clues::default()),
            Some(Note { leader, pipe, .. }) => Self::gather(
                Some(format!("{variable}={value}")),
                Some(leader),
                Clues { pipe, ..Clues::default() },
            ),
            None => Self::find(variable, value, None, None, &[]),
        }
    }

    fn gather(marker: Option<String>, leader: Option<Identity>, clues: Clues) -> Self {
        let known = leader.into_iter().collect();
        let mut tree = Self { marker, leader, clues, known, members: Vec::new() };
        tree.scan();
        tree
    }

    pub fn pids(&self) -> Vec<i32> {
        self.members.iter().map(|member| member.identity.pid).collect()
    }

    fn scan(&mut self) {
        let daemon = std::process::id() as i32;
        let marker = self.marker.as_deref().map(str::as_bytes);
        let is_marked =
            |pid| os::environment(pid).split(|&byte| byte == 0).any(|entry| Some(entry) == marker);
        let candidates = os::pids()
            .filter(|&pid| pid != daemon)
            .filter_map(os::describe)
            .filter(|process| process.identity.started >= self.clues.since);
        let session = self.leader.map(|leader| leader.pid);
        let (mut members, mut others): (Vec<_>, Vec<_>) = candidates.partition(|process| {
            let pid = process.identity.pid;
            let has_pipe = || {
                Some(process.session) == session && writes_to(pid, 1, format!("pipe:[{}]", self.clues.pipe))
            };
            let has_fifo =
                || (1..).zip(&self.clues.outputs).any(|(descriptor, it)| writes_to(pid, descriptor, it));
            self.known.contains(&process.identity) || is_marked(pid) || has_pipe() || has_fifo()
        });
        loop {
            let pids: HashSet<i32> = members.iter().map(|member| member.identity.pid).collect();
            let session = session.filter(|&session| members.iter().any(|member| member.session == session));
            let joins = |other: &mut Process| pids.contains(&other.parent) || Some(other.session) == session;
            members.extend(others.extract_if(.., joins));
            if members.len() == pids.len() {
                break;
            }
        }
        self.known.extend(members.iter().map(|member| member.identity));
        members.retain(|member| !member.has_exited);
        self.members = members;
    }

    fn signal(&self, signal: i32) {
        // A group is signalled as one, so that a child forked at this very moment is not missed.
        let group = self.leader.map(|leader| leader.pid).filter(|&group| {
            self.members.iter().any(|member| member.identity.alive().is_some_and(|now| now.group == group))
        });
        if let Some(group) = group {
            process::signal_group(group, signal);
        }
        for member in self.members.iter().filter(|member| Some(member.group) != group) {
            member.identity.signal(signal);
        }
    }

    /// Sends `signal`, to be followed by SIGKILL if anything is left after `grace`.
    pub fn stop(self, signal: i32, grace: Span) -> Stopping {
        self.signal(signal);
        // A suspended process cannot act on the first signal.
        self.signal(libc::SIGCONT);
        Stopping { tree: self, kill_at: grace.deadline(), killed_at: None, watched: None }
    }
}

/// A tree on its way out. Call [`Self::is_done`] each time that [`Self::interest`] or [`Self::deadline`] wakes you.
pub struct Stopping {
    tree: Tree,
    kill_at: Instant,
    killed_at: Option<Instant>,
    watched: Option<OwnedFd>,
}

impl Stopping {
    /// How long a process may take to die of SIGKILL before it counts as one that will not.
    const LAST_CHANCE: Duration = Duration::from_secs(5);

    /// Ends the grace period.
    pub fn hurry(&mut self) {
        self.kill_at = Instant::now();
    }

    pub fn is_done(&mut self) -> bool {
        if self.killed_at.is_none() && Instant::now() >= self.kill_at {
            self.killed_at = Some(Instant::now());
            self.rescan();
        }
        loop {
            while let Some(member) = self.tree.members.last() {
                match member.identity.watch_exit() {
                    Ok(None) => drop(self.tree.members.pop()),
                    watch => {
                        self.watched = watch.ok().flatten();
                        return false;
                    }
                }
            }
            self.rescan();
            if self.tree.members.is_empty() {
                return true;
            }
        }
    }

    fn rescan(&mut self) {
        self.tree.scan();
        if self.killed_at.is_some() {
            self.tree.signal(libc::SIGKILL);
        }
    }

    pub fn interest(&self) -> Interest<'_> {
        Interest::maybe_readable(self.watched.as_ref())
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.killed_at {
            // With no descriptor to spare for watching, all that is left is to look again.
            _ if self.watched.is_none() => Some(Instant::now() + Duration::from_millis(100)),
            None => Some(self.kill_at),
            Some(killed_at) => (!self.is_stuck()).then(|| killed_at + Self::LAST_CHANCE),
        }
    }

    /// Something has outlasted SIGKILL: it is another user's, or stuck in the kernel.
    pub fn is_stuck(&self) -> bool {
        self.killed_at.is_some_and(|killed_at| killed_at.elapsed() >= Self::LAST_CHANCE)
    }

    /// Sleeps until there is reason to look again, or `waker` is woken.
    pub fn sleep(&self, waker: &Waker) {
        poll::wait(&mut [self.interest(), Interest::readable(waker)], self.deadline()).ok();
        waker.clear();
    }

    pub fn pids(&self) -> Vec<i32> {
        self.tree.pids()
    }
}
