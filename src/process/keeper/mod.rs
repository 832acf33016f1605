//! The keeper program: one thread, and one loop that sleeps in `poll`.
//!
//! Its working directory is the data directory, which may be moved while it runs. Its standard input is its connection
//! to the daemon that started it.

mod caller;
mod callers;
mod job;
mod output;
mod stopping;
mod terminal;

use std::fs;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;

use self::caller::Caller;
use self::job::Job;
use super::protocol::{Event, Hello, Launch, Purpose, Request, Stop, VERSION};
use crate::contract::Environment;
use crate::platform::channel::{Connection, Outbox};
use crate::platform::home::Home;
use crate::platform::poll::{self, Interest};
use crate::platform::tree::Identity;
use crate::platform::{endpoint, process};

/// The grace period when the keeper itself is sent SIGTERM.
const TERMINATION_GRACE: Duration = Duration::from_secs(10);

/// Whether this process was started to be a keeper.
pub fn is_invoked() -> bool {
    std::env::args_os().next().is_some_and(|name| name == process::KEEPER_NAME)
}

pub fn main() -> io::Result<()> {
    let is_reaper = process::become_keeper()?;
    let identity = Identity::of(std::process::id() as i32).ok_or(io::ErrorKind::NotFound)?;
    let context = Context { home: Home::at(Path::new(".")), identity, is_reaper };
    let address = context.home.keepers().join(identity.pid.to_string());
    let mut server = Server {
        listener: endpoint::bind_at(&address)?,
        on_child: watch_signal(libc::SIGCHLD)?,
        on_termination: watch_signal(libc::SIGTERM)?,
        daemon: None,
        visitors: Vec::new(),
        dismissed: Vec::new(),
        outbox: Outbox::default(),
        job: None,
        context,
    };
    server.greet(Connection::new(io::stdin().as_fd().try_clone_to_owned()?.into())?);
    rustix::stdio::dup2_stdin(io::stdout())?;
    server.run();
    fs::remove_file(address)
}

/// What stays the same from one job to the next.
#[derive(Clone)]
struct Context {
    home: Home,
    identity: Identity,
    /// It inherits its tree's orphans.
    is_reaper: bool,
}

struct Server {
    context: Context,
    listener: UnixListener,
    on_child: UnixStream,
    on_termination: UnixStream,
    daemon: Option<Connection>,
    /// Connections that have yet to say what they are for.
    visitors: Vec<Connection>,
    /// The callers of a job that is over, until they have been sent the rest of its output.
    dismissed: Vec<Caller>,
    outbox: Outbox,
    /// `None` in a spare.
    job: Option<Job>,
}

impl Server {
    fn run(&mut self) {
        loop {
            self.job.iter_mut().for_each(|job| job.advance(&mut self.outbox));
            self.dismissed.retain_mut(|caller| !caller.flush());
            if self.daemon.as_ref().is_some_and(|daemon| daemon.send(&mut self.outbox).is_err()) {
                self.hear_daemon_out();
            } else if self.daemon.is_none()
                && self.dismissed.is_empty()
                && self.job.as_ref().is_none_or(Job::is_over)
            {
                return;
            } else {
                // Progress is held back while other events are unsent.
                self.job.iter_mut().for_each(|job| job.output.advance(&mut self.outbox));
                self.sleep_and_serve();
            }
        }
    }

    fn sleep_and_serve(&mut self) {
        let unsent = self.daemon.as_ref().filter(|_| !self.outbox.is_empty());
        let mut interests = vec![
            Interest::readable(&self.on_child),
            Interest::readable(&self.on_termination),
            Interest::readable(&self.listener),
            Interest::maybe_readable(self.daemon.as_ref()),
        ];
        let first_pipe = interests.len();
        interests.extend(self.job.iter().flat_map(|job| job.pipe_interests(&self.outbox)));
        let pipes = first_pipe..interests.len();
        interests.extend(unsent.map(Interest::writable));
        interests.extend(self.visitors.iter().map(Interest::readable));
        interests.extend(self.job.iter().flat_map(|job| job.interests(&self.outbox)));
        interests.extend(self.dismissed.iter().filter_map(Caller::interest));
        poll::wait(&mut interests, self.job.as_ref().and_then(Job::deadline)).ok();
        let ready = Vec::from_iter(interests.iter().map(Interest::is_ready));

        self.job.iter_mut().for_each(|job| job.output.copy(&ready[pipes.clone()], &mut self.outbox));
        if ready[0] {
            _ = self.on_child.read(&mut [0; 64]);
        }
        if ready[1] && self.on_termination.read(&mut [0; 64]).is_ok() {
            self.terminate();
        }
        if ready[2] {
            self.visitors.extend(self.listener.accept().and_then(|(stream, _)| Connection::new(stream)));
        }
        if ready[3] {
            self.serve_daemon();
        }
        self.serve_visitors();
    }

    /// Stops the tree, whose commands are then recorded as killed, or else leaves at once.
    fn terminate(&mut self) {
        match &mut self.job {
            Some(job) if !job.is_over() => job.stop(Stop::terminate(TERMINATION_GRACE), None),
            _ => self.leave_daemon(),
        }
    }

    fn serve_daemon(&mut self) {
        let is_open = self.daemon.as_mut().is_some_and(Connection::receive);
        while let Some((request, bytes)) = self.daemon.as_mut().and_then(Connection::take) {
            self.serve(request, bytes);
        }
        if !is_open {
            self.leave_daemon();
        }
    }

    /// Carries out all that a daemon which has gone had sent, so that the next one is told of it.
    fn hear_daemon_out(&mut self) {
        while self.daemon.as_ref().is_some_and(poll::is_readable) {
            self.serve_daemon();
        }
        self.leave_daemon();
    }

    fn leave_daemon(&mut self) {
        if self.daemon.take().is_some() {
            self.outbox = Outbox::default();
            match &mut self.job {
                Some(job) if job.purpose == Purpose::Check => job.stop(Stop::KILL, None),
                Some(job) => job.output.lose_daemon(),
                None => {}
            }
        }
    }

    fn serve_visitors(&mut self) {
        for mut visitor in std::mem::take(&mut self.visitors) {
            match (visitor.receive(), visitor.take()) {
                (true, None) => self.visitors.push(visitor),
                (true, Some((Request::Adopt, _))) => {
                    self.hear_daemon_out();
                    self.greet(visitor);
                }
                _ => {}
            }
        }
    }

    fn greet(&mut self, daemon: Connection) {
        (self.daemon, self.outbox) = (Some(daemon), Outbox::connected());
        let job = self.job.as_mut().filter(|job| job.purpose != Purpose::Check);
        let (version, identity) = (VERSION, self.context.identity);
        let (name, records, tree) = job
            .as_ref()
            .map(|job| (Some(job.name.clone()), job.records.clone(), job.tree))
            .unwrap_or_default();
        self.outbox.push(&Event::Hello(Hello { version, identity, name, records, tree }), &[]);
        job.into_iter().for_each(|job| job.meet_daemon());
    }

    fn serve(&mut self, request: Request, bytes: Bytes) {
        let outbox = &mut self.outbox;
        let mut take_descriptors =
            |count| self.daemon.as_mut().map(|it| it.take_descriptors(count)).unwrap_or_default();
        let is_answered = request.is_answered();
        match (request, &mut self.job) {
            (Request::Assign(assign), None) => self.job = Some(Job::new(self.context.clone(), assign)),
            (Request::Start { id, launch, numbers }, Some(job)) => {
                let descriptors = take_descriptors(numbers.len());
                let launch = Launch { env: Environment::unpack(&bytes).unwrap_or_default(), ..*launch };
                job.start(id, launch, numbers.into_iter().zip(descriptors).collect(), outbox);
            }
            (Request::Attach { name }, job) => {
                if let (Some(channel), Some(job)) =
                    (take_descriptors(1).pop(), job.as_mut().filter(|it| it.name == name))
                {
                    job.callers.add(channel, &mut job.output, outbox);
                }
            }
            (Request::Stop(stop), Some(job)) => job.stop(stop, Some(super::Cause::Stopped)),
            (Request::Print { stream, ends_open_lines }, Some(job)) => {
                job.output.print(stream, &bytes, ends_open_lines, outbox);
            }
            (Request::Limit(limit), Some(job)) => job.output.set_limit(limit),
            (Request::Release(position), Some(job)) => job.output.release(position),
            (Request::Unassign, job) => {
                if let Some(mut job) = job.take() {
                    self.dismissed.extend(job.callers.dismiss(&mut job.output, outbox));
                    job.output.report(outbox);
                }
            }
            _ => {}
        }
        if is_answered {
            self.job.iter_mut().for_each(|job| job.report(outbox));
            outbox.push(&Event::Done, &[]);
        }
    }
}

/// A socket that becomes readable when `signal` arrives.
fn watch_signal(signal: i32) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(signal, writer)?;
    Ok(reader)
}
