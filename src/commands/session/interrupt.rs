//! Ctrl-C while attached: the first cancels the operation, the second kills it, and a third only leaves.

use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use crate::client::{Client, Mutation};
use crate::console::say;
use crate::contract::control::Cancel;
use crate::contract::request::{Door, Submission};
use crate::contract::{Context, OperationId, OsText, Request, Result, fields};
use crate::platform::interrupt::Listener;
use crate::platform::threads;

pub struct Interrupts {
    listener: Arc<Listener>,
    canceller: Arc<Canceller>,
}

struct Canceller {
    project: OsText,
    is_silent: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    presses: u32,
    /// Known once the daemon has answered.
    operation: Option<OperationId>,
    is_over: bool,
    cancels: Vec<JoinHandle<()>>,
}

impl Interrupts {
    pub fn catch(mutation: &Mutation, is_silent: bool) -> Result<Self> {
        let project = mutation.submission.project.clone();
        let canceller = Arc::new(Canceller { project, is_silent, state: Mutex::default() });
        let shared = Arc::clone(&canceller);
        let listener =
            Listener::start(move || shared.update(|state| state.presses += 1)).cannot("handle Ctrl-C")?;
        Ok(Self { listener, canceller })
    }

    /// Ignores Ctrl-C from now on, and says whether it was pressed.
    pub fn finish(self, has_ended: bool) -> bool {
        let state = &self.canceller.state;
        state.lock().is_over = has_ended;
        self.listener.handle_pending();
        // In a pipeline Ctrl-C also ends the reader, and so this call, which must not leave before it has cancelled.
        if !has_ended {
            let cancels = std::mem::take(&mut state.lock().cancels);
            cancels.into_iter().for_each(|cancel| drop(cancel.join()));
        }
        state.lock().is_over = true;
        self.was_pressed()
    }

    pub fn was_pressed(&self) -> bool {
        self.listener.handle_pending();
        self.canceller.state.lock().presses > 0
    }

    pub fn set_operation(&self, id: OperationId) {
        self.canceller.update(|state| state.operation = Some(id));
    }
}

impl Canceller {
    fn update(self: &Arc<Self>, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        match *state {
            State { is_over: true, .. } => {}
            State { presses: 3.., .. } => drop(signal_hook::low_level::emulate_default_handler(libc::SIGINT)),
            State { presses: presses @ 1.., operation: Some(id), .. } => {
                // On a thread of its own, so that a daemon that does not answer cannot swallow the next press.
                let this = Arc::clone(self);
                state.cancels.extend(threads::spawn("cancel", move || this.cancel(id, presses > 1)));
            }
            State { presses: 1, operation: None, .. } if !self.is_silent => {
                say("cancelling once the daemon answers; press Ctrl-C twice more to leave without that")
            }
            _ => {}
        }
    }

    fn cancel(&self, id: OperationId, kill: bool) {
        let report = |message: &str| (!self.is_silent).then(|| say(message));
        report(if kill { "killing it" } else { "cancelling; press Ctrl-C again to kill it" });
        let request =
            fields::to_fields(&Cancel { operation_id: Some(id.to_string()), kill, ..Cancel::default() });
        let (kind, project) = (Cancel::KIND.to_owned(), self.project.clone());
        let submission = Submission {
            kind,
            project,
            request,
            env: None,
            umask: None,
            limits: None,
            operation_id: None,
            expected: Vec::new(),
        };
        let mutation = Mutation { submission, key: OperationId::generate().to_string(), input: None };
        if let Err(error) = Client::new(Door::Cli).and_then(|client| client.submit(&mutation, None)) {
            report(&format!("cannot cancel {id}: {}", error.without_advice()));
        }
    }
}
