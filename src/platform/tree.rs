//! Finding everything that a command started, and stopping it.
//!
//! A PID alone is never evidence, because PIDs are reused. A keeper that inherits orphans needs no more than to list
//! its descendants. The rest of [`Evidence`] is for one command among several, for macOS, and for orphans.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

use super::os;
use super::poll::{self, Interest, Waker};
use crate::contract::Span;

/// One process, for all time within one boot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    pub started: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub cpu: Duration,
    /// Resident bytes.
    pub memory: u64,
}

impl Usage {
    /// That of two processes that have ended: the sum of their CPU time, and the higher peak.
    pub fn and(self, other: Self) -> Self {
        Self { cpu: self.cpu.saturating_add(other.cpu), memory: self.memory.max(other.memory) }
    }
}

pub struct Process {
    pub identity: Identity,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    pub has_exited: bool,
    pub is_suspended: bool,
    /// It is a daemon or a keeper, which is no part of the tree that it was started in.
    pub is_independent: bool,
}

/// The process `pid`, its parent, and so on.
pub fn lineage(pid: i32) -> impl Iterator<Item = Process> {
    let is_parent = |child: &Process, it: &Process| it.identity.started <= child.identity.started;
    std::iter::successors(os::describe(pid), move |child| {
        os::describe(child.parent).filter(|it| child.parent > 1 && is_parent(child, it))
    })
}

/// Differs each time that the machine starts.
pub fn boot() -> &'static str {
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

    /// This reaper and all below it, except what independent processes started. `None` if the system cannot list
    /// them, or they keep changing.
    fn with_descendants(self) -> Option<Vec<Process>> {
        let (mut found, mut seen) = (vec![self.alive()?], HashSet::new());
        // One that exits meanwhile leaves its children to the reaper, whose list is therefore read again.
        for _ in 0..4 {
            let mut unread = os::children(self.pid)?;
            unread.retain(|pid| !seen.contains(pid));
            if unread.is_empty() {
                return Some(found);
            }
            while let Some(pid) = unread.pop() {
                if let Some(process) = seen.insert(pid).then(|| os::describe(pid)).flatten() {
                    if !process.is_independent {
                        unread.extend(os::children(pid).into_iter().flatten());
                    }
                    found.push(process);
                }
            }
        }
        None
    }

    /// A descriptor that becomes readable when this process exits, or `None` if it has.
    pub fn watch_exit(self) -> io::Result<Option<OwnedFd>> {
        let watch = os::watch_exit(self.pid);
        // Checked after opening, so that the descriptor is known to be this process's.
        self.alive().map_or(Ok(None), |_| watch)
    }

    pub fn signal(self, signal: i32) {
        if let (Some(pid), Some(signal)) = (Pid::from_raw(self.pid), Signal::from_named_raw(signal))
            && self.alive().is_some()
        {
            rustix::process::kill_process(pid, signal).ok();
        }
    }
}

/// What makes a process a member of a tree. So does being the child of a member.
#[derive(Default)]
pub struct Evidence {
    /// Its children are members, although it is not.
    pub reaper: Option<Identity>,
    /// These are members, and so is all of such a one's session while any member is in it.
    pub leaders: Vec<Identity>,
    /// `VARIABLE=value`, in its environment.
    pub marker: Option<String>,
    /// Its standard output or error, as `/proc` names it. This finds a server that has overwritten its environment.
    pub outputs: Vec<PathBuf>,
}

impl Evidence {
    /// The processes that could be members. Where those are all below the reaper, no others are read.
    fn candidates(&self) -> Vec<Process> {
        let reaper = self.reaper.filter(|_| self.marker.is_none() && self.outputs.is_empty());
        reaper
            .and_then(Identity::with_descendants)
            .unwrap_or_else(|| os::pids().filter_map(os::describe).collect())
    }

    fn marks(&self, process: &Process) -> bool {
        let pid = process.identity.pid;
        let has_marker = |marker: &String| {
            os::environment(pid).split(|&byte| byte == 0).any(|entry| entry == marker.as_bytes())
        };
        let is_output =
            |fd| fs::read_link(format!("/proc/{pid}/fd/{fd}")).is_ok_and(|it| self.outputs.contains(&it));
        self.reaper.is_none_or(|reaper| process.identity.started >= reaper.started)
            && (self.marker.as_ref().is_some_and(has_marker)
                || !self.outputs.is_empty() && (is_output(1) || is_output(2)))
    }
}

pub struct Tree {
    evidence: Evidence,
    /// Everything ever found, so that a process is still known after its parent has gone.
    known: HashSet<Identity>,
    members: Vec<Process>,
}

impl Tree {
    pub fn find(evidence: Evidence) -> Self {
        let known = evidence.leaders.iter().copied().collect();
        let mut tree = Self { evidence, known, members: Vec::new() };
        tree.scan();
        tree
    }

    pub fn pids(&self) -> Vec<i32> {
        self.members.iter().map(|member| member.identity.pid).collect()
    }

    /// The members' CPU time so far, and their present memory.
    pub fn usage(&self) -> Usage {
        let each = self.pids().into_iter().filter_map(os::usage);
        each.fold(Usage::default(), |sum, it| Usage { cpu: sum.cpu + it.cpu, memory: sum.memory + it.memory })
    }

    fn scan(&mut self) {
        let (own, evidence) = (std::process::id() as i32, &self.evidence);
        let all = evidence.candidates();
        let reaper = evidence.reaper.filter(|&reaper| all.iter().any(|it| it.identity == reaper));
        let candidates = all.into_iter().filter(|it| it.identity.pid != own && !it.is_independent);
        let (mut members, mut others): (Vec<_>, Vec<_>) = candidates.partition(|it| {
            self.known.contains(&it.identity)
                || reaper.is_some_and(|reaper| reaper.pid == it.parent)
                || evidence.marks(it)
        });
        loop {
            let pids: HashSet<i32> = members.iter().map(|member| member.identity.pid).collect();
            let sessions: HashSet<i32> =
                members.iter().map(|member| member.session).filter(|&session| self.is_led(session)).collect();
            members.extend(
                others.extract_if(.., |it| pids.contains(&it.parent) || sessions.contains(&it.session)),
            );
            if members.len() == pids.len() {
                break;
            }
        }
        self.known.extend(members.iter().map(|member| member.identity));
        members.retain(|member| !member.has_exited);
        self.members = members;
    }

    /// Whether a session or group was begun by one of the leaders.
    fn is_led(&self, id: i32) -> bool {
        self.evidence.leaders.iter().any(|leader| leader.pid == id)
    }

    fn signal(&self, signal: i32) {
        // A leader's group is signalled as one, so that a child forked at this very moment is not missed.
        let alive = self.members.iter().filter_map(|member| member.identity.alive());
        let (grouped, single): (Vec<_>, Vec<_>) = alive.partition(|member| self.is_led(member.group));
        for group in HashSet::<i32>::from_iter(grouped.iter().map(|member| member.group)) {
            if let (Some(group), Some(signal)) = (Pid::from_raw(group), Signal::from_named_raw(signal)) {
                rustix::process::kill_process_group(group, signal).ok();
            }
        }
        single.iter().for_each(|member| member.identity.signal(signal));
    }

    /// Sends `signal`, to be followed by SIGKILL if anything is left after `grace`.
    pub fn stop(self, signal: Option<i32>, grace: Span) -> Stopping {
        if let Some(signal) = signal {
            self.signal(signal);
            // A suspended process cannot act on the first signal.
            self.signal(libc::SIGCONT);
        }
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

    /// Leaves no more than `grace` of the grace period.
    pub fn shorten(&mut self, grace: Span) {
        self.kill_at = self.kill_at.min(grace.deadline());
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
            // Where the system will not watch it, all that is left is to look again.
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

    /// Returns when it is done or stuck.
    pub fn wait(&mut self) {
        while !self.is_done() && !self.is_stuck() {
            poll::wait(&mut [self.interest()], self.deadline()).ok();
        }
    }

    pub fn pids(&self) -> Vec<i32> {
        self.tree.pids()
    }
}
