//! Stopping services, each after those that need it.

use std::sync::Arc;

use super::handle::{Handle, Order};
use super::supervisor::mark_stopped;
use crate::contract::operation::StepState;
use crate::contract::service::ServiceState;
use crate::executor::Host;
use crate::platform::poll::Waker;
use crate::store::services::Instance;

/// Call [`Self::advance`] each time that the waker is woken.
pub struct Descent<'a> {
    host: &'a Host,
    waker: &'a Arc<Waker>,
    /// Each with whether it is to stop. The others still pass on the order between those that are.
    waiting: Vec<(Instance, bool)>,
    stopping: Vec<Arc<Handle>>,
    /// Those with a process that has outlasted SIGKILL.
    pub stuck: Vec<String>,
}

impl<'a> Descent<'a> {
    pub fn new(host: &'a Host, waker: &'a Arc<Waker>, waiting: Vec<(Instance, bool)>) -> Self {
        Self { host, waker, waiting, stopping: Vec::new(), stuck: Vec::new() }
    }

    /// Starts to stop no more of them. True if that spares any.
    pub fn abandon(&mut self) -> bool {
        std::mem::take(&mut self.waiting).iter().any(|&(_, stops)| stops)
    }

    pub fn hurry(&self) {
        self.stopping.iter().for_each(|handle| handle.give(Order::Kill));
    }

    /// Does all that can be done now, and tells of each service's progress. True once nothing is left.
    pub fn advance(&mut self, mut tell: impl FnMut(&str, StepState)) -> bool {
        loop {
            self.stopping.retain(|handle| {
                let (name, report) = (&handle.instance.name, handle.report());
                if report.is_over {
                    // It may have ended by itself just before the order.
                    if report.status.state != ServiceState::Stopped {
                        mark_stopped(self.host, &handle.instance, None);
                    }
                    tell(name, StepState::Succeeded);
                } else if report.is_stuck {
                    self.stuck.push(name.clone());
                    tell(name, StepState::Failed);
                }
                !report.is_over && !report.is_stuck
            });
            let Some(next) = self.next() else { return self.stopping.is_empty() };
            let (instance, stops) = self.waiting.remove(next);
            match self.host.services.handle(&instance) {
                _ if !stops => {}
                None => mark_stopped(self.host, &instance, None),
                Some(handle) => {
                    handle.watch(self.waker);
                    handle.give(Order::Stop);
                    tell(&instance.name, StepState::Running);
                    self.stopping.push(handle);
                }
            }
        }
    }

    fn next(&self) -> Option<usize> {
        let others = self.waiting.iter().map(|(it, _)| it).chain(self.stopping.iter().map(|it| &it.instance));
        let is_needed = |it: &Instance| {
            others
                .clone()
                .any(|other| other.definition.needs.contains(&it.name) && other.project == it.project)
        };
        // Services started from different versions of the file can need each other.
        let is_deadlock = self.stopping.is_empty() && !self.waiting.is_empty();
        self.waiting.iter().position(|(it, _)| !is_needed(it)).or(is_deadlock.then_some(0))
    }
}
