//! All of a daemon's keepers: those that it adopts, those that it starts, and the spares.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use parking_lot::Mutex;

use super::channels::Channels;
use super::link::{self, Link};
use super::protocol::Request;
use super::status::{self, Found};
use crate::platform::channel::Inbox;
use crate::platform::home::Home;
use crate::platform::process::{KEEPER_NAME, running_program};
use crate::platform::socket::Socket;
use crate::platform::tree::{self, Evidence, Identity, Tree, Usage};
use crate::platform::{endpoint, files, threads};
use crate::{hooks, log};

/// How long keepers have to introduce themselves.
const GREETING_TIME: Duration = Duration::from_secs(20);

pub struct Keepers {
    pub(super) home: Home,
    /// The last daemon ran since the machine started, and used keepers. So whatever it started has a status file.
    has_whole_history: bool,
    links: Mutex<Links>,
    /// Held while a keeper is assigned, so that it gets no channel before its assignment.
    pub(super) channels: Mutex<Channels>,
}

#[derive(Default)]
struct Links {
    /// Every keeper that is connected, by its PID.
    all: HashMap<i32, Arc<Link>>,
    spares: Vec<Arc<Link>>,
    is_preparing_spare: bool,
    successors: usize,
    /// Those with a tree that no one has open, by name.
    unclaimed: HashMap<String, Arc<Link>>,
    is_detached: bool,
}

impl Keepers {
    /// Connects to every keeper that an earlier daemon left. The caller holds the daemon's lock.
    pub fn adopt(home: &Home) -> io::Result<Arc<Self>> {
        [home.processes(), home.keepers()].iter().try_for_each(|it| files::create_private_dir(it))?;
        let (link, target) = status::epoch(home);
        let has_whole_history = fs::read_link(link).is_ok_and(|found| found == target);
        let keepers = Arc::new(Self {
            home: home.clone(),
            has_whole_history,
            links: Mutex::default(),
            channels: Mutex::default(),
        });
        let deadline = Instant::now() + GREETING_TIME;
        for socket in files::entries(&home.keepers()).map(|entry| entry.path()) {
            keepers.adopt_one(&socket, deadline.max(Instant::now() + Duration::from_secs(1)))?;
        }
        Ok(keepers)
    }

    fn adopt_one(self: &Arc<Self>, path: &Path, deadline: Instant) -> io::Result<()> {
        let socket = match endpoint::connect_at(path) {
            Err(error) if endpoint::is_absent(&error) => {
                fs::remove_file(path).ok();
                return Ok(());
            }
            connected => Socket::unix(connected?)?,
        };
        let peer = socket.peer_pid().and_then(Identity::of);
        link::send(&socket, &Request::Adopt, &[], &[]).ok();
        match Link::greet(socket, true, deadline) {
            Ok((link, inbox)) => {
                let name = link.state.lock().name.clone();
                match name {
                    Some(name) => {
                        self.serve(&link, inbox, None)?;
                        self.links.lock().unclaimed.insert(name, link);
                    }
                    None => link.close(),
                }
            }
            // Its tree was empty, and it had begun to exit.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            // It might otherwise still start a command that it was sent, which nothing would know of.
            Err(error) if matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::Unsupported) => {
                log!("the keeper at {} cannot be adopted, and is killed: {error}", path.display());
                peer.inspect(|peer| peer.signal(libc::SIGKILL));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Whether all that was started under `name`, if anything, is still kept or has left its status.
    pub fn is_accounted_for(&self, name: &str) -> bool {
        self.links.lock().unclaimed.contains_key(name)
            || match status::read(&self.home, name) {
                Found::Nothing => self.has_whole_history,
                Found::Stale | Found::Unreadable => false,
                Found::Status(_, records) => records.iter().all(|record| record.exit.is_some()),
            }
    }

    /// Tells the next daemon that a missing status file means that nothing was started. Call it once no operation of
    /// which that may be untrue is still recorded as running.
    pub fn begin_epoch(&self) {
        if !self.has_whole_history {
            let (link, target) = status::epoch(&self.home);
            fs::remove_file(&link).ok();
            std::os::unix::fs::symlink(target, link).ok();
        }
    }

    /// Starts a keeper before one is needed, unless there is a spare or one on its way.
    pub fn prepare_spare(self: &Arc<Self>) {
        let keepers = Arc::clone(self);
        let prepare = move || {
            keepers.start().map(|link| keepers.put_back(link)).ok();
            keepers.links.lock().is_preparing_spare = false;
        };
        let mut links = self.links.lock();
        if links.spares.is_empty() && !links.is_preparing_spare {
            links.is_preparing_spare = threads::spawn("spare", prepare).is_ok();
        }
    }

    pub(super) fn claim(&self, name: &str) -> Option<Arc<Link>> {
        self.links.lock().unclaimed.remove(name)
    }

    pub(super) fn set_aside(&self, name: &str, link: Arc<Link>) {
        let mut state = link.state.lock();
        (state.log, state.owner) = (None, None);
        drop(state);
        self.links.lock().unclaimed.insert(name.to_owned(), link);
    }

    pub(super) fn take(self: &Arc<Self>) -> io::Result<Arc<Link>> {
        let spare = self.links.lock().spares.pop();
        spare.map_or_else(|| self.start(), Ok)
    }

    /// Keeps a spare for the successor of each running operation, and one more.
    pub fn expect_successors(&self, running: usize) {
        let mut links = self.links.lock();
        links.successors = running;
        links.trim_spares();
    }

    pub(super) fn put_back(&self, link: Arc<Link>) {
        let mut links = self.links.lock();
        if links.all.contains_key(&link.identity.pid) {
            links.spares.push(link);
        }
        links.trim_spares();
    }

    fn start(self: &Arc<Self>) -> io::Result<Arc<Link>> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut child = Command::new(running_program()?)
            .arg0(KEEPER_NAME)
            .env_clear()
            .envs(std::env::var_os(hooks::VARIABLE).map(|directory| (hooks::VARIABLE, directory)))
            .current_dir(self.home.root())
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let greeted =
            Socket::unix(ours).and_then(|it| Link::greet(it, false, Instant::now() + GREETING_TIME));
        let (link, inbox) = greeted.inspect_err(|_| drop(child.kill().and_then(|()| child.wait())))?;
        self.serve(&link, inbox, Some(child))?;
        Ok(link)
    }

    /// Gives a link its thread, which in the end reaps the keeper if that is this daemon's child.
    fn serve(self: &Arc<Self>, link: &Arc<Link>, inbox: Inbox, child: Option<Child>) -> io::Result<()> {
        let (keepers, own, pid) = (Arc::clone(self), Arc::clone(link), link.identity.pid);
        self.links.lock().all.insert(pid, Arc::clone(link));
        let read = move || {
            own.read(inbox);
            keepers.links.lock().remove(pid);
            drop(own);
            if child.is_some_and(|mut child| child.wait().is_ok_and(|status| !status.success())) {
                fs::remove_file(keepers.home.keepers().join(pid.to_string())).ok();
            }
        };
        threads::spawn("keeper", read).map(drop).inspect_err(|_| self.links.lock().remove(pid))
    }

    /// The name of the tree that holds the process `pid`.
    pub fn owner_of(&self, pid: i32) -> Option<String> {
        let assigned = self.assigned();
        let owner = |ancestor: tree::Process| {
            // Where keepers do not inherit orphans, a session is all that is left to go by.
            let leads = |link: &Link| {
                let records = &link.state.lock().records;
                let mut running = records.iter().filter(|record| record.exit.is_none());
                running.any(|record| record.leader.is_some_and(|leader| leader.pid == ancestor.session))
            };
            assigned.iter().find(|(_, link)| {
                link.identity == ancestor.identity || link.identity.pid == ancestor.session || leads(link)
            })
        };
        assigned.first()?;
        tree::lineage(pid).find_map(owner).map(|(name, _)| name.clone())
    }

    pub(super) fn link_of(&self, name: &str) -> Option<Arc<Link>> {
        self.assigned().into_iter().find(|(it, _)| it == name).map(|(_, link)| link)
    }

    fn assigned(&self) -> Vec<(String, Arc<Link>)> {
        let links = Vec::from_iter(self.links.lock().all.values().cloned());
        links
            .into_iter()
            .filter_map(|link| Some((link.state.lock().name.clone()?, Arc::clone(&link))))
            .collect()
    }

    /// The CPU time so far, and the present memory, of the live processes of the tree called `name`.
    pub fn usage(&self, name: &str) -> Option<Usage> {
        let link = self.link_of(name)?;
        Some(Tree::find(Evidence { reaper: Some(link.identity), ..Evidence::default() }).usage())
    }

    /// Leaves every keeper to the next daemon. Those with nothing to keep exit.
    pub fn detach(&self) {
        let mut links = self.links.lock();
        links.is_detached = true;
        links.all.values().for_each(|link| link.close());
    }

    pub fn is_detached(&self) -> bool {
        self.links.lock().is_detached
    }
}

impl Links {
    fn remove(&mut self, pid: i32) {
        self.all.remove(&pid);
        self.spares.retain(|spare| spare.identity.pid != pid);
    }

    fn trim_spares(&mut self) {
        let surplus = self.spares.len().saturating_sub(self.successors + 1);
        self.spares.drain(..surplus).for_each(|spare| spare.close());
    }
}
