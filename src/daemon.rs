//! The order in which the daemon starts and stops.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::stdio::{dup2_stderr, dup2_stdout};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use crate::api::Api;
use crate::api::lifecycle::Lifecycle;
use crate::config::settings::{Settings, SettingsFile};
use crate::contract::daemon::{StopDaemon, Summary};
use crate::contract::{Context, Error, OperationId, Result, VERSION, envelope};
use crate::engine::{Engine, Scheduler};
use crate::executor::Host;
pub use crate::executor::survivors::Survivors;
use crate::http::Server;
use crate::log;
use crate::platform::confinement::Confinement;
use crate::platform::files::{self, FileId, RemovalWatch};
use crate::platform::home::{self, Home};
use crate::platform::poll::{self, Interest, Waker};
use crate::platform::socket::Socket;
use crate::platform::tree::Identity;
use crate::platform::{background, endpoint, manager, stdio, threads};
use crate::process::Keepers;
use crate::store::Store;

/// Makes the daemon exit and leave its work to the next one.
const HANDOVER_SIGNAL: i32 = libc::SIGUSR2;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Foreground,
    Detached,
    /// It only stops what a daemon that crashed left running.
    StopAtOnce,
}

/// Runs the daemon in the foreground until it is stopped.
pub fn serve(home: &Home) -> Result<()> {
    let running = || Error::conflict(format!("a daemon is already running for {}", home.root().display()));
    let daemon = Daemon::start(home, Mode::Foreground)?.ok_or_else(running)?;
    manager::announce_ready();
    daemon.run();
    Ok(())
}

/// Runs the daemon in the background, unless one is running. Its starter reads one envelope from its standard output
/// to learn whether a daemon is ready.
pub fn serve_detached(home: &Home) -> Result<()> {
    background::detach().cannot("detach the daemon")?;
    let started = open_log(home).and_then(|()| Daemon::start(home, Mode::Detached));
    let report = match &started {
        Ok(_) => envelope::success(None, &true),
        Err(error) => envelope::failure(None, error.clone()),
    };
    stdio::write_all(&io::stdout(), report.as_bytes()).ok();
    dup2_stdout(io::stderr()).map_err(io::Error::from).cannot("close the daemon's standard output")?;
    started?.map(Daemon::run);
    Ok(())
}

/// Finishes the stop that a daemon which died never made. If another has taken over meanwhile, this does nothing.
pub fn stop_after_crash(home: &Home) -> Result<Vec<Summary>> {
    let mut cancelled = Vec::new();
    if !home.was_stopped() && !Survivors::find(home).has_no_leads() {
        // A successor stops services in order and by their own signals, and starts nothing. With invalid settings or a
        // damaged database there can be none.
        let stderr = io::stderr().as_fd().try_clone_to_owned().cannot("keep standard error")?;
        let successor = open_log(home).and_then(|()| Daemon::start(home, Mode::StopAtOnce));
        cancelled.extend(successor.into_iter().flatten().flat_map(Daemon::run));
        dup2_stderr(stderr).ok();
    }
    let lock = files::private().open(home.lock()).cannot("lock the data directory")?;
    if lock.try_lock().is_ok() {
        write_lock_file(&lock, Home::STOPPED);
        crate::http::sign_out_browsers(home);
        Survivors::find(home)
            .stop(home, Settings::read(home::settings_file().as_deref()).unwrap_or_default().cancel_grace);
    }
    Ok(cancelled)
}

fn open_log(home: &Home) -> Result<()> {
    home.create()?;
    let path = home.daemon_log();
    if path.metadata().is_ok_and(|found| found.len() > 1 << 20) {
        fs::rename(&path, path.with_extension("log.old")).ok();
    }
    // A full disk must not keep the daemon from starting, so without a log it stays silent.
    files::private().append(true).open(&path).and_then(|log| Ok(dup2_stderr(log)?)).ok();
    Ok(())
}

struct Daemon {
    api: Arc<Api>,
    engine: Arc<Engine>,
    server: Server,
    writer: JoinHandle<()>,
    lock: File,
    /// Woken by a request to stop, and by each operation that ends after one.
    waker: Arc<Waker>,
    signals: SignalDelivery<UnixStream, SignalOnly>,
    removals: Option<RemovalWatch>,
    /// The lock, the database and the socket, as they were at the start.
    own_files: [Option<FileId>; 3],
}

impl Daemon {
    /// `None` if another daemon is serving.
    fn start(home: &Home, mode: Mode) -> Result<Option<Self>> {
        background::normalize();
        home.create()?;
        let lock_file = |path: std::path::PathBuf| {
            let locked = files::private().open(&path).and_then(|file| file.lock().map(|()| file));
            locked.cannot(format_args!("lock {}", path.display()))
        };
        // While this is held no other daemon is starting, so one that holds the lock and does not answer is
        // stopping, and can be waited for.
        let _starting = lock_file(home.start_lock())?;
        match endpoint::connect(home) {
            Ok(stream) => {
                let may_replace = mode != Mode::StopAtOnce && Confinement::could_be_lifted(home);
                if !(may_replace && request_handover(stream)) {
                    return Ok(None);
                }
            }
            Err(cause) if endpoint::is_absent(&cause) => {}
            Err(cause) => return Err(Error::io("look for a running daemon", &cause)),
        }
        let lock = lock_file(home.lock())?;
        write_lock_file(&lock, &format!("{:<10}\n", std::process::id()));

        // One that was started on purpose is restricted on purpose.
        if mode == Mode::Detached { Confinement::current() } else { Confinement::default() }.record(home);

        let settings = SettingsFile::open(home::settings_file())?;
        std::env::set_current_dir("/").cannot("leave the working directory")?;
        let signals = watch_signals().cannot("handle signals")?;
        let removals = RemovalWatch::new(home.root())
            .inspect_err(|cause| log!("cannot watch the data directory: {cause}"));
        let (store, writer) = Store::open(home)?;
        let keepers = Keepers::adopt(home).cannot("adopt the last daemon's keepers")?;
        let waker = Waker::new().cannot("start the daemon")?;
        let engine = Engine::new(Host::new(home.clone(), store, keepers, settings), Arc::clone(&waker));
        let scheduler = Scheduler::new(Arc::clone(&engine));
        let writer = threads::spawn("writer", move || scheduler.run(writer)).cannot("start the writer")?;
        // Bound before anything can start, since what starts may call back.
        let socket = endpoint::bind(home).cannot(format_args!("listen on {}", home.socket().display()))?;
        let own_files = own_files(home);
        let lifecycle = Lifecycle::new(Arc::clone(&waker));
        if mode == Mode::StopAtOnce {
            // A drain starts nothing, and leaves interrupted operations to recovery.
            engine.begin_stop(StopDaemon { drain: true, restart: false });
            lifecycle.request(StopDaemon::default());
        }
        crate::notify::start(&engine.host)?;
        engine.host.services.adopt(mode == Mode::StopAtOnce)?;
        engine.recover()?;
        engine.host.keepers.prepare_spare();
        crate::fleet::start(Arc::clone(&engine))?;
        let api = Api::new(Arc::clone(&engine), lifecycle);
        let server = Server::start(socket, Arc::clone(&api))?;
        log!(
            "coyard {VERSION} is listening on {} as process {}",
            home.socket().display(),
            std::process::id()
        );
        Ok(Some(Self {
            api,
            engine,
            server,
            writer,
            lock,
            waker,
            signals,
            removals: removals.ok(),
            own_files,
        }))
    }

    /// Returns the operations that its stop cancelled.
    fn run(mut self) -> Vec<Summary> {
        let (stop, stopped) = self.run_until_idle();
        let cancelled = self.api.cancelled_among(&stopped);
        let Self { api, server, writer, lock, own_files: [.., socket], .. } = self;
        let (host, timeout) = (&api.host, Duration::from_secs(2));
        host.services.shut_down(stop.restart);
        host.keepers.detach();
        if !stop.restart {
            write_lock_file(&lock, Home::STOPPED);
        }
        // The name goes first, so that a waiter who is told of a restart does not come straight back here.
        if FileId::of(&host.home.socket()) == socket {
            fs::remove_file(host.home.socket()).ok();
        }
        host.store.bus.close(stop);
        server.finish_replies(api.lifecycle.askers(), timeout);
        server.close();
        host.store.close();
        writer.join().ok();
        log!("stopped");
        drop(lock);
        api.lifecycle.announce_stopped(cancelled.clone());
        server.finish_replies(0, timeout);
        cancelled
    }

    /// Sleeps until asked to stop, then until no operation is running.
    fn run_until_idle(&mut self) -> (StopDaemon, Vec<OperationId>) {
        let lifecycle = &self.api.lifecycle;
        let (mut stopping, mut stopped) = (None, Vec::new());
        loop {
            if let Some(stop) = lifecycle.wanted() {
                if stopping.replace(stop) != Some(stop) {
                    stopped.extend(self.engine.begin_stop(stop));
                }
                if self.engine.is_idle() {
                    return (stop, stopped);
                }
            }
            let removals = Interest::maybe_readable(self.removals.as_ref());
            let mut interests =
                [Interest::readable(&*self.waker), Interest::readable(self.signals.get_read()), removals];
            poll::wait(&mut interests, None).ok();
            self.waker.clear();

            if interests[2].is_ready() {
                self.removals.iter().for_each(RemovalWatch::reset);
                self.check_own_files();
            }
            for signal in self.signals.pending() {
                match signal {
                    // Combined with a drain that ends in a stop, it would cancel what is running.
                    HANDOVER_SIGNAL if lifecycle.wanted().is_some_and(|stop| !stop.restart) => {}
                    _ => lifecycle.request(StopDaemon { drain: false, restart: signal == HANDOVER_SIGNAL }),
                }
            }
        }
    }

    /// Once its files are gone another daemon could start, so this one must not go on.
    fn check_own_files(&self) {
        let now = own_files(&self.api.host.home);
        if now != self.own_files {
            log!("a file in the data directory has been deleted or replaced");
            // With only the socket gone nothing is lost, and the next caller starts a successor.
            let is_only_socket = now[..2] == self.own_files[..2];
            self.api.lifecycle.request(StopDaemon { drain: is_only_socket, restart: is_only_socket });
        }
    }
}

fn own_files(home: &Home) -> [Option<FileId>; 3] {
    [home.lock(), home.database(), home.socket()].map(|path| FileId::of(&path))
}

/// Overwrites in place, which works on a full disk.
fn write_lock_file(lock: &File, text: &str) {
    lock.write_all_at(text.as_bytes(), 0).and_then(|()| lock.set_len(text.len() as u64)).ok();
}

fn watch_signals() -> io::Result<SignalDelivery<UnixStream, SignalOnly>> {
    let (reader, writer) = UnixStream::pair()?;
    SignalDelivery::with_pipe(
        reader,
        writer,
        SignalOnly,
        [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, HANDOVER_SIGNAL],
    )
}

/// Asks the daemon at the other end of `stream` to hand over, unless this one could not start in its place.
fn request_handover(stream: UnixStream) -> bool {
    let daemon = Socket::unix(stream).ok().and_then(|socket| Identity::of(socket.peer_pid()?));
    let daemon = daemon.filter(|_| Settings::read(home::settings_file().as_deref()).is_ok());
    daemon.inspect(|daemon| daemon.signal(HANDOVER_SIGNAL)).is_some()
}
