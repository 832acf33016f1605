//! Ctrl-C, unless a command on a terminal takes it: the first cancels the operation, the second kills it, and a third only leaves.

use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use crate::client::{Client, Mutation};
use crate::console::say;
use crate::contract::control::Cancel;
use crate::contract::request::{Door, Submission};
use crate::contract::{OperationId, OsText, Request, fields};

use crate::platform::threads;

pub struct Canceller {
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

impl Canceller {
    pub fn new(mutation: &Mutation, is_silent: bool) -> Arc<Self> {
        Arc::new(Self { project: mutation.submission.project.clone(), is_silent, state: Mutex::default() })
    }

    /// False if the caller is to leave without waiting any longer.
    pub fn press(self: &Arc<Self>) -> bool {
        self.update(|state| state.presses += 1);
        self.state.lock().presses < 3
    }

    pub fn set_operation(self: &Arc<Self>, id: OperationId) {
        self.update(|state| state.operation = Some(id));
    }

    pub fn was_pressed(&self) -> bool {
        self.state.lock().presses > 0
    }

    /// The operation has ended, so a press no longer cancels anything.
    pub fn disarm(&self) {
        self.state.lock().is_over = true;
    }

    /// In a pipeline Ctrl-C also ends the reader, and so this call, which must not leave before it has cancelled.
    pub fn await_cancellations(&self) {
        let cancels = std::mem::take(&mut self.state.lock().cancels);
        cancels.into_iter().for_each(|cancel| drop(cancel.join()));
    }

    fn update(self: &Arc<Self>, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        match *state {
            State { is_over: true, .. } | State { presses: 3.., .. } => {}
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
            terminal: None,
            expected: Vec::new(),
        };
        let mutation = Mutation { submission, key: OperationId::generate().to_string() };
        if let Err(error) = Client::new(Door::Cli).and_then(|client| client.submit(&mutation, None)) {
            report(&format!("cannot cancel {id}: {}", error.without_advice()));
        }
    }
}
