//! One command step: its `done_if`, its command and its retries, without repeating what an earlier attempt did.

use crate::platform::stdio::Descriptors;
use std::time::{Duration, Instant};

use super::arguments;
use super::execution::{Context, Scope};
use super::plan::CommandStep;
use crate::config::project::environment::directory;
use crate::config::project::values::Script;
use crate::contract::operation::StepState;
use crate::contract::{Context as _, Failure, FailureCode, Span};
use crate::executor::run::Command;
use crate::executor::{Halt, Run};
use crate::hooks;
use crate::process::CommandId;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Exited {
    pub id: CommandId,
    pub outcome: Result<(), Halt>,
    pub exit_code: Option<i32>,
}

/// A halt, with the exit status of the command that caused it.
#[derive(Clone)]
pub(super) struct Stopped {
    pub halt: Halt,
    pub exit_code: Option<i32>,
}

impl From<Halt> for Stopped {
    fn from(halt: Halt) -> Self {
        Self { halt, exit_code: None }
    }
}

pub(super) struct Attempt<'a> {
    pub step: &'a CommandStep,
    phase: Phase,
    retries: u32,
    pause: Duration,
    exit_code: Option<i32>,
}

#[derive(Clone, Copy)]
enum Phase {
    New,
    /// Its `done_if` is running.
    Checking(CommandId),
    Running(CommandId),
    Paused(Instant),
    Done,
}

impl<'a> Attempt<'a> {
    pub fn new(step: &'a CommandStep) -> Self {
        Self { step, phase: Phase::New, retries: step.retries, pause: FIRST_PAUSE, exit_code: None }
    }

    pub fn command(&self) -> Option<CommandId> {
        if let Phase::Checking(id) | Phase::Running(id) = self.phase { Some(id) } else { None }
    }

    pub fn paused_until(&self) -> Option<Instant> {
        if let Phase::Paused(until) = self.phase { Some(until) } else { None }
    }

    /// `None` until the step has ended.
    pub fn advance(
        &mut self,
        run: &mut Run,
        context: &Context,
        scope: &Scope,
        exited: Option<&Exited>,
    ) -> Option<Result<(), Stopped>> {
        let name = format!("{}{}", context.site.prefix, self.step.name);
        let step = Step { declared: self.step, name: &name, context, scope };
        let exited = exited.filter(|exited| Some(exited.id) == self.command());
        self.exit_code = exited.map_or(self.exit_code, |exited| exited.exit_code);
        let next = match (self.phase, exited) {
            (Phase::New, _) => step.begin(run),
            (Phase::Checking(_), Some(exited)) => step.after_check(run, exited),
            (Phase::Running(_), Some(exited)) => self.after_command(run, &step, exited),
            (Phase::Paused(until), _) if Instant::now() >= until || run.can_rejoin(&name) => step.start(run),
            (Phase::Paused(_), _) => run.check().map(|()| self.phase),
            (phase, _) => Ok(phase),
        };
        match next {
            Ok(Phase::Done) => Some(Ok(())),
            Ok(phase) => {
                self.phase = phase;
                None
            }
            Err(halt) => {
                let halt = reword(halt, |message| format!("step `{name}`: {message}"));
                Some(Err(Stopped { halt, exit_code: self.exit_code }))
            }
        }
    }

    fn after_command(&mut self, run: &mut Run, step: &Step, exited: &Exited) -> Result<Phase, Halt> {
        let outcome = run.end_step(step.name, step.explain(exited, &step.declared.run));
        hooks::point("action.after_step");
        if self.retries == 0 || !exited.has_failed_by_itself() {
            return outcome.map(|()| Phase::Done);
        }
        let pause = self.pause;
        (self.retries, self.pause) = (self.retries - 1, (pause * 2).min(LONGEST_PAUSE));
        run.say(format_args!("[{}] trying again in {}", step.name, Span(pause)));
        Ok(Phase::Paused(Instant::now() + pause))
    }
}

impl Exited {
    /// A shell reports a child that was killed as 128 plus the signal.
    fn has_failed_by_itself(&self) -> bool {
        matches!(&self.outcome, Err(Halt::Failed(failure)) if failure.code == FailureCode::ExitNonzero)
            && !matches!(self.exit_code, Some(129..=159))
    }
}

/// A step, with where it runs.
struct Step<'a> {
    declared: &'a CommandStep,
    name: &'a str,
    context: &'a Context<'a>,
    scope: &'a Scope,
}

impl Step<'_> {
    fn begin(&self, run: &mut Run) -> Result<Phase, Halt> {
        match (self.context.earlier.get(self.name), &self.declared.done_if) {
            (Some(StepState::Succeeded | StepState::Skipped), _) => {
                self.skip(run, "an earlier attempt did it")
            }
            (Some(_), Some(done_if)) => {
                self.spawn(run, done_if, &format!("{} done_if", self.name), false).map(Phase::Checking)
            }
            _ => self.start(run),
        }
    }

    fn skip(&self, run: &Run, why: &str) -> Result<Phase, Halt> {
        run.mark(self.name, StepState::Skipped, Some(why))?;
        Ok(Phase::Done)
    }

    fn after_check(&self, run: &mut Run, exited: &Exited) -> Result<Phase, Halt> {
        match self.explain(exited, self.declared.done_if.as_ref().unwrap_or(&self.declared.run)) {
            Ok(()) => self.skip(run, "its `done_if` says that it is done"),
            // 126 and 127 are the shell's for a check that could not run, which is no evidence either way.
            Err(_) if exited.has_failed_by_itself() && !matches!(exited.exit_code, Some(126 | 127)) => {
                self.start(run)
            }
            Err(halt) => Err(reword(halt, |why| {
                format!("its `done_if` gave no answer, so it was not repeated: {why}")
            })),
        }
    }

    fn start(&self, run: &mut Run) -> Result<Phase, Halt> {
        hooks::point("action.before_step");
        run.begin_step(self.name)?;
        match self.spawn(run, &self.declared.run, self.name, true) {
            Ok(id) => Ok(Phase::Running(id)),
            Err(halt) => run.end_step(self.name, Err(halt)),
        }
    }

    fn spawn(&self, run: &mut Run, script: &Script, key: &str, is_main: bool) -> Result<CommandId, Halt> {
        let Self { declared, context, scope, .. } = self;
        let (cwd, mut env) = (directory(context.site.directory, declared.cwd.as_ref()), scope.env.clone());
        env.set("PWD", &cwd);
        declared.env.apply(&mut env)?;
        crate::isolation::confine(&mut env, context.site.directory)?;
        let argv = arguments::argv(script, is_main && context.is_one_command, context.args);
        // Commands that run side by side could not share it.
        let input = context.input.as_ref().filter(|_| is_main && scope.label.is_none());
        let stdin = input.map(Descriptors::try_clone).transpose().cannot("pass on standard input")?;
        let timeout = declared.timeout.into_iter().chain(scope.timeout.map(|it| Span::until(it.at))).min();
        let (prefix, key) = (scope.label.as_deref(), Some(key));
        run.start(&mut Command { env: Some(&env), timeout, stdin, prefix, key, ..Command::new(&argv, &cwd) })
    }

    /// The outcome of `script`, in the terms in which users wrote it.
    fn explain(&self, exited: &Exited, script: &Script) -> Result<(), Halt> {
        exited.outcome.clone().map_err(|halt| {
            match (halt.failure().map(|it| it.code), self.scope.timeout, script) {
                (Some(FailureCode::TimedOut), Some(timeout), _) if self.scope.is_late() => {
                    timeout.halt("its action")
                }
                (.., Script::Shell(_)) => reword(halt, |why| why.trim_start_matches("sh ").to_owned()),
                _ => halt,
            }
        })
    }
}

fn reword(halt: Halt, change: impl FnOnce(&str) -> String) -> Halt {
    match halt {
        Halt::Failed(Failure { code, message }) => Halt::failed(code, change(&message)),
        other => other,
    }
}
