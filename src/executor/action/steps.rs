//! Running an action's steps: in order, or side by side in nested actions.
//!
//! One thread drives them all. It advances each running action as far as it can go, and then sleeps until a command
//! exits or a pause ends.

use std::slice;
use std::time::Instant;

use super::attempt::{Attempt, Exited, Stopped};
use super::execution::{Context, Scope};
use super::plan::{PlannedStep, Sequence};
use crate::contract::Failure;
use crate::executor::run::Timeout;
use crate::executor::{Halt, Run};
use crate::process::CommandId;

type Outcome = Result<(), Stopped>;

pub(super) fn run_all(
    run: &mut Run,
    context: &Context,
    sequence: &Sequence,
    scope: Scope,
) -> Result<(), Halt> {
    let (mut root, mut exited) = (Branch::new(sequence, scope)?, None);
    loop {
        if let Some(outcome) = root.advance(run, context, exited.as_ref()) {
            return outcome.map_err(|Stopped { halt, exit_code }| {
                run.set_exit_code(exit_code);
                halt
            });
        }
        let attempts = root.attempts();
        let ids: Vec<CommandId> = attempts.iter().filter_map(|attempt| attempt.command()).collect();
        let until: Option<Instant> = attempts.iter().filter_map(|attempt| attempt.paused_until()).min();
        exited = match until {
            // If the pause is cut short, the attempt finds out why.
            Some(until) if ids.is_empty() => run.pause(until).ok().and(None),
            _ => run.wait_any(&ids, until).map(|(id, outcome)| Exited {
                id,
                outcome,
                exit_code: run.exit_code(),
            }),
        };
    }
}

/// One action that is running.
struct Branch<'a> {
    scope: Scope,
    upcoming: slice::Iter<'a, PlannedStep>,
    current: Option<Current<'a>>,
    /// The failures of steps with `continue_on_error`.
    tolerated: Vec<Failure>,
}

enum Current<'a> {
    Command(Attempt<'a>),
    /// Each with its outcome, once it has one.
    Actions {
        branches: Vec<(Branch<'a>, Option<Outcome>)>,
        continue_on_error: bool,
    },
}

impl<'a> Branch<'a> {
    fn new(sequence: &'a Sequence, mut scope: Scope) -> Result<Self, Halt> {
        sequence.env.apply(&mut scope.env)?;
        Ok(Self { scope, upcoming: sequence.steps.iter(), current: None, tolerated: Vec::new() })
    }

    /// Starts all that can start, given the command that has just exited. `None` until the action has ended.
    fn advance(&mut self, run: &mut Run, context: &Context, exited: Option<&Exited>) -> Option<Outcome> {
        loop {
            let (outcomes, continue_on_error) = match &mut self.current {
                Some(Current::Command(attempt)) => (
                    vec![attempt.advance(run, context, &self.scope, exited)?],
                    attempt.step.continue_on_error,
                ),
                // A failure does not stop the actions beside it, so that one run reports them all.
                Some(Current::Actions { branches, continue_on_error }) => {
                    for (branch, outcome) in branches.iter_mut().filter(|(_, outcome)| outcome.is_none()) {
                        *outcome = branch.advance(run, context, exited);
                    }
                    (
                        branches.iter().map(|(_, outcome)| outcome.clone()).collect::<Option<_>>()?,
                        *continue_on_error,
                    )
                }
                None => (Vec::new(), false),
            };
            let may_go_on =
                continue_on_error && !run.has_leftovers() && run.check().is_ok() && !self.scope.is_late();
            if let Err(stopped) = self.tolerate(outcomes, may_go_on) {
                return Some(Err(stopped));
            }
            match self.upcoming.next().map(|step| self.begin(step)) {
                Some(Ok(current)) => self.current = Some(current),
                Some(Err(halt)) => return Some(Err(halt.into())),
                None => {
                    return Some(combine(&self.tolerated).map_or(Ok(()), |it| Err(Halt::Partial(it).into())));
                }
            }
        }
    }

    fn begin(&self, step: &'a PlannedStep) -> Result<Current<'a>, Halt> {
        let (actions, env, continue_on_error) = match step {
            PlannedStep::Command(step) => return Ok(Current::Command(Attempt::new(step))),
            PlannedStep::Actions { actions, env, continue_on_error } => (actions, env, *continue_on_error),
        };
        let width = actions.iter().map(|action| action.name.chars().count()).max().unwrap_or(0);
        let branch = |action: &'a Sequence| {
            let mut scope = self.scope.clone();
            env.apply(&mut scope.env)?;
            scope.label = (actions.len() > 1).then(|| format!("{:width$} | ", action.name)).or(scope.label);
            scope.timeout =
                scope.timeout.into_iter().chain(action.timeout.map(Timeout::start)).min_by_key(|it| it.at);
            Ok((Self::new(action, scope)?, None))
        };
        Ok(Current::Actions {
            branches: actions.iter().map(branch).collect::<Result<_, Halt>>()?,
            continue_on_error,
        })
    }

    /// Fails unless the action goes on after these outcomes of one step. The first failure gives the exit status.
    fn tolerate(&mut self, outcomes: Vec<Outcome>, continue_on_error: bool) -> Outcome {
        let (mut failures, mut exit_codes) = (Vec::new(), Vec::new());
        for stopped in outcomes.into_iter().filter_map(Result::err) {
            match stopped.halt {
                Halt::Partial(failure) => self.tolerated.push(failure),
                Halt::Failed(failure) if continue_on_error => self.tolerated.push(failure),
                Halt::Failed(failure) => {
                    failures.push(failure);
                    exit_codes.push(stopped.exit_code);
                }
                Halt::Cancelled => return Err(stopped),
            }
        }
        let exit_code = exit_codes.first().copied().flatten();
        combine(&failures).map_or(Ok(()), |failure| Err(Stopped { halt: Halt::Failed(failure), exit_code }))
    }

    /// The commands that are under way.
    fn attempts(&self) -> Vec<&Attempt<'a>> {
        match &self.current {
            Some(Current::Command(attempt)) => vec![attempt],
            Some(Current::Actions { branches, .. }) => branches
                .iter()
                .filter(|(_, outcome)| outcome.is_none())
                .flat_map(|(it, _)| it.attempts())
                .collect(),
            None => Vec::new(),
        }
    }
}

/// One failure with the first one's code and every message.
fn combine(failures: &[Failure]) -> Option<Failure> {
    let message = Vec::from_iter(failures.iter().map(|failure| failure.message.as_str())).join("; ");
    Some(Failure { code: failures.first()?.code, message })
}
