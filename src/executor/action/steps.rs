//! Running an action's steps: in order, with their retries, and without repeating what an earlier attempt did.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use super::plan::{CommandStep as Step, PlannedStep, Sequence};
use super::{ActionPlan, NEEDS_PREFIX, arguments};
use crate::config::project::environment::directory;
use crate::config::project::values::Script;
use crate::contract::operation::StepState;
use crate::contract::{Context, Environment, Failure, FailureCode, OperationId, OsText, Result, Span};
use crate::executor::run::Command;
use crate::executor::services;
use crate::executor::{Halt, Run};
use crate::hooks;
use crate::platform::stdio::Descriptors;
use crate::services::{Mode, ports};
use crate::store::Db;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Where an action runs.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// Stands for the project's root.
    pub directory: &'a Path,
    /// Whose ports it sees.
    pub project: &'a OsText,
    /// Goes before the name of each step.
    pub prefix: &'a str,
}

pub type History = HashMap<String, StepState>;

/// The latest state of each step in the chain of attempts that ends with `attempt`.
pub fn earlier_steps(db: &Db, mut attempt: Option<OperationId>) -> Result<History> {
    let mut states = History::new();
    while let Some(id) = attempt {
        let operation = db.operation(id)?;
        for step in operation.steps {
            states.entry(step.name).or_insert(step.state);
        }
        attempt = operation.retry_of;
    }
    Ok(states)
}

impl ActionPlan {
    /// Runs every step, as part of any operation. The services that it needs are stopped afterwards, or the next run
    /// there would find them serving older code.
    pub fn run(&self, run: &mut Run, site: Site) -> Result<(), Halt> {
        let outcome = self.execute(run, site, &[], History::new());
        let stop = |needs: &crate::services::Plan| {
            services::stop(run, site.project, |it| needs.services.contains_key(it))
        };
        outcome.and(self.needs.as_ref().map_or(Ok(()), stop))
    }

    /// Runs the steps that earlier attempts at this operation left undone.
    pub(super) fn resume(&self, run: &mut Run, args: &[OsText]) -> Result<(), Halt> {
        let (project, previous) = (&run.operation().project, run.operation().retry_of);
        let earlier =
            previous.map(|_| run.host().store.read(|db| earlier_steps(db, previous))).transpose()?;
        self.execute(
            run,
            Site { directory: project.path(), project, prefix: "" },
            args,
            earlier.unwrap_or_default(),
        )
    }

    fn execute(&self, run: &mut Run, site: Site, args: &[OsText], earlier: History) -> Result<(), Halt> {
        if let Some(needs) = &self.needs {
            let prefix = format!("{}{NEEDS_PREFIX}", site.prefix);
            services::start(run, site.project, needs, Mode::Update, &prefix).map_err(|halt| match halt {
                Halt::Partial(failure) => Halt::Failed(failure),
                other => other,
            })?;
        }
        let ports = ports::reserve_variables(&run.host().store, site.project, &self.project)?;
        let env = self.project.apply(run.env(), &ports)?;
        let is_one_command = self.sequence.commands().len() == 1;
        Execution { is_one_command, site, args, earlier, input: run.take_input() }.run_all(
            run,
            &self.sequence,
            env,
        )
    }
}

struct Execution<'a> {
    is_one_command: bool,
    site: Site<'a>,
    args: &'a [OsText],
    earlier: History,
    /// Shared by the steps, as by the commands of a script.
    input: Option<Descriptors>,
}

impl Execution<'_> {
    fn run_all(&self, run: &mut Run, sequence: &Sequence, mut env: Environment) -> Result<(), Halt> {
        sequence.env.apply(&mut env)?;
        run.within(sequence.timeout, |run| self.run_steps(run, &sequence.steps, &env))
    }

    fn run_steps(&self, run: &mut Run, steps: &[PlannedStep], env: &Environment) -> Result<(), Halt> {
        let mut tolerated = Vec::new();
        for step in steps {
            let (outcome, continues) = match step {
                PlannedStep::Command(step) => {
                    let outcome = self.run_step(run, step, env).map_err(|halt| match halt {
                        Halt::Failed(Failure { code, message }) => {
                            Halt::failed(code, format!("step `{}`: {message}", self.name(step)))
                        }
                        other => other,
                    });
                    (outcome, step.continue_on_error)
                }
                PlannedStep::Actions { actions, env: own, continue_on_error } => {
                    let mut env = env.clone();
                    own.apply(&mut env)?;
                    (actions.iter().try_for_each(|it| self.run_all(run, it, env.clone())), *continue_on_error)
                }
            };
            match outcome {
                Err(Halt::Partial(failure)) => tolerated.push(failure),
                Err(Halt::Failed(failure)) if continues && !run.has_leftovers() && run.check().is_ok() => {
                    tolerated.push(failure)
                }
                other => other?,
            }
        }
        let Some(code) = tolerated.first().map(|failure| failure.code) else { return Ok(()) };
        // No one command's status stands for a partial success.
        run.set_exit_code(None);
        let message = Vec::from_iter(tolerated.into_iter().map(|failure| failure.message)).join("; ");
        Err(Halt::Partial(Failure { code, message }))
    }

    fn name(&self, step: &Step) -> String {
        format!("{}{}", self.site.prefix, step.name)
    }

    fn run_step(&self, run: &mut Run, step: &Step, env: &Environment) -> Result<(), Halt> {
        let name = self.name(step);
        if let Some(reason) = self.reason_to_skip(run, step, env)? {
            return Ok(run.mark(&name, StepState::Skipped, Some(reason))?);
        }
        let (mut retries, mut pause) = (step.retries, FIRST_PAUSE);
        loop {
            hooks::point("action.before_step");
            let outcome = run.step(&name, |run| {
                let input = self.input.as_ref().map(Descriptors::try_clone).transpose();
                let argv = arguments::argv(&step.run, self.is_one_command, self.args);
                self.command(run, step, env, &argv, input.cannot("pass on standard input")?)
                    .map_err(|halt| without_shell_name(halt, &step.run))
            });
            hooks::point("action.after_step");
            match &outcome {
                Err(Halt::Failed(failure)) if has_exited(run, failure) && retries > 0 => {}
                _ => return outcome,
            }
            run.say(format_args!("[{name}] trying again in {}", Span(pause)));
            run.pause(Instant::now() + pause)?;
            (retries, pause) = (retries - 1, (pause * 2).min(LONGEST_PAUSE));
        }
    }

    fn reason_to_skip(
        &self,
        run: &mut Run,
        step: &Step,
        env: &Environment,
    ) -> Result<Option<&'static str>, Halt> {
        let done_if = match (self.earlier.get(&step.name), &step.done_if) {
            (Some(StepState::Succeeded | StepState::Skipped), _) => {
                return Ok(Some("an earlier attempt did it"));
            }
            (Some(_), Some(done_if)) => done_if,
            _ => return Ok(None),
        };
        match self.command(run, step, env, &arguments::argv(done_if, false, self.args), None) {
            Ok(()) => Ok(Some("its `done_if` says that it is done")),
            // 126 and 127 are the shell's for a check that could not run, which is no evidence either way.
            Err(Halt::Failed(failure))
                if has_exited(run, &failure) && !matches!(run.exit_code(), Some(126 | 127)) =>
            {
                Ok(None)
            }
            Err(halt) => Err(match without_shell_name(halt, done_if) {
                Halt::Failed(Failure { code, message }) => Halt::failed(
                    code,
                    format!("its `done_if` gave no answer, so it was not repeated: {message}"),
                ),
                other => other,
            }),
        }
    }

    fn command(
        &self,
        run: &mut Run,
        step: &Step,
        env: &Environment,
        argv: &[OsText],
        stdin: Option<Descriptors>,
    ) -> Result<(), Halt> {
        let (cwd, mut env) = (directory(self.site.directory, step.cwd.as_ref()), env.clone());
        env.set("PWD", &cwd);
        step.env.apply(&mut env)?;
        crate::isolation::confine(&mut env, self.site.directory)?;
        let name = self.name(step);
        run.command(Command {
            env: Some(&env),
            timeout: step.timeout,
            stdin,
            key: Some(&name),
            ..Command::new(argv, &cwd)
        })
    }
}

/// Whether the latest command failed by itself. A shell reports a child that was killed as 128 plus the signal.
fn has_exited(run: &Run, failure: &Failure) -> bool {
    failure.code == FailureCode::ExitNonzero && !matches!(run.exit_code(), Some(129..=159))
}

/// Users did not write the `sh` that runs their script, so a failure does not name it.
fn without_shell_name(mut halt: Halt, script: &Script) -> Halt {
    if let (Halt::Failed(failure), Script::Shell(_)) = (&mut halt, script)
        && let Some(rest) = failure.message.strip_prefix("sh ")
    {
        failure.message = rest.to_owned();
    }
    halt
}
