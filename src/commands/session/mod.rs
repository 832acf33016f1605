//! What a command's handler works with: its arguments, the daemon, and the two ways of replying.

mod follow;
mod interrupt;
mod printer;
mod readers;
mod relay;
mod terminal;

use std::cell::{Cell, OnceCell};
use std::path::PathBuf;
use std::time::Instant;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use self::follow::TerminalArgs;
pub use self::printer::FramePrinter;
use super::agents::mcp::McpOptions;
use super::args::Values;
use super::table::{Command, Effect, Global, Identity, Invocation, Waiting};
use crate::client::{Client, Mutation};
use crate::console::say;
use crate::console::screen::Screen;
use crate::contract::error::Retry;
use crate::contract::operation::ListOperations;
use crate::contract::request::{Door, Receipt, Submission};
use crate::contract::{
    Context, Error, Operation, OperationId, OsText, Query, Request, Result, Span, envelope, fields,
};
use crate::platform::{attributes, home};

/// The longest that a tool call waits, which is below what MCP clients allow.
const LONGEST_TOOL_WAIT: Span = Span::seconds(25);

/// What is left to print on standard output, and how to exit.
#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub status: u8,
}

/// Serves the command table as MCP tools. `main` supplies it, so that neither the table nor the CLI imports `mcp`.
pub type McpServer = fn(McpOptions) -> Result<()>;

pub struct Session {
    pub command: &'static Command,
    pub global: Global,
    pub identity: Identity,
    /// Only for messages that name what was typed.
    pub(super) values: Values,
    pub(super) mcp: Option<McpServer>,
    pub door: Door,
    pub json: bool,
    /// Allocated before anything is sent, and replaced if the request turns out to be a replay.
    pub(super) operation_id: Cell<Option<OperationId>>,
    was_interrupted: Cell<bool>,
    client: OnceCell<Client>,
}

impl Session {
    pub fn for_cli(invocation: Invocation, mcp: McpServer) -> Self {
        Self { mcp: Some(mcp), ..Self::new(invocation, Door::Cli) }
    }

    pub fn new(Invocation { command, global, identity, values }: Invocation, door: Door) -> Self {
        let operation_id =
            command.effect.mutates().then(|| identity.operation_id.unwrap_or_else(OperationId::generate));
        Self {
            command,
            json: door == Door::Mcp || global.json,
            global,
            identity,
            values,
            mcp: None,
            door,
            operation_id: operation_id.into(),
            was_interrupted: false.into(),
            client: OnceCell::new(),
        }
    }

    /// `None` for a command that only reads.
    pub fn operation_id(&self) -> Option<OperationId> {
        self.operation_id.get()
    }

    /// Ctrl-C was pressed while it waited.
    pub fn was_interrupted(&self) -> bool {
        self.was_interrupted.get()
    }

    pub fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = self.new_client()?;
        Ok(self.client.get_or_init(|| client))
    }

    /// Under `--json`, standard error holds an envelope or nothing.
    pub fn new_client(&self) -> Result<Client> {
        let client = Client::new(self.door)?;
        Ok(if self.json {
            client
        } else {
            client.reporting_stalls(|why| say(format_args!("waiting for {why}")))
        })
    }

    pub fn cwd(&self) -> Result<PathBuf> {
        std::env::current_dir().cannot("find the working directory")
    }

    pub fn project(&self) -> Result<OsText> {
        match &self.global.project {
            Some(path) if path.bytes().is_empty() => {
                Err(Error::invalid("--project is empty").argument("project"))
            }
            Some(path) => {
                Ok(home::canonical(&std::path::absolute(path.path()).cannot("find the project")?).into())
            }
            None => Ok(home::project_of(&self.cwd()?).into()),
        }
    }

    /// The project, or `None` for all of them.
    pub fn scope(&self, all_projects: bool) -> Result<Option<OsText>> {
        let project = (!all_projects).then(|| self.project()).transpose()?;
        // Or a mistyped one would pass for a project in which all is well. A deleted one still has its history.
        if let Some(missing) =
            project.as_ref().filter(|it| self.global.project.is_some() && !it.path().is_dir())
        {
            let history =
                ListOperations { project: project.clone(), limit: Some(1), ..ListOperations::default() };
            if self.query(&history)?.items.is_empty() {
                return Err(Error::not_found(format!("there is no directory {missing}")).argument("project"));
            }
        }
        Ok(project)
    }

    pub fn query<Q: Query>(&self, query: &Q) -> Result<Q::Data> {
        self.client()?.query(query)
    }

    /// When to stop waiting, given `--wait`.
    pub fn deadline(&self, wait: Option<Span>) -> Instant {
        let wait = wait.unwrap_or(Span::FOREVER);
        if self.door == Door::Mcp { wait.min(LONGEST_TOOL_WAIT) } else { wait }.deadline()
    }

    pub fn mutation<R: Request>(&self, request: &R) -> Result<Mutation> {
        self.mutation_of(R::KIND, fields::to_fields(request))
    }

    fn mutation_of(&self, kind: &str, request: Map<String, Value>) -> Result<Mutation> {
        let id = self.operation_id().unwrap_or_else(OperationId::generate);
        let submission = Submission {
            kind: kind.to_owned(),
            project: self.project()?,
            request,
            env: Some(std::env::vars_os().collect()),
            umask: Some(attributes::umask()),
            limits: Some(attributes::limits()),
            operation_id: Some(id),
            terminal: None,
            expected: Vec::new(),
        };
        Ok(Mutation { submission, key: self.identity.key.clone().unwrap_or_else(|| id.to_string()) })
    }

    /// Submits without waiting, which is all that a record operation needs.
    pub fn submit<R: Request>(&self, request: &R) -> Result<Receipt> {
        self.submit_within(request, None)
    }

    pub fn submit_within<R: Request>(&self, request: &R, deadline: Option<Instant>) -> Result<Receipt> {
        self.send(&self.mutation(request)?, deadline)
    }

    fn send(&self, mutation: &Mutation, deadline: Option<Instant>) -> Result<Receipt> {
        Ok(self.answered_with(self.client()?.submit(mutation, deadline)?))
    }

    fn answered_with(&self, receipt: Receipt) -> Receipt {
        self.operation_id.set(Some(receipt.operation_id()));
        receipt
    }

    /// Submits a record operation, and replies with its result.
    pub fn record<R: Request>(
        &self,
        request: &R,
        draw: impl FnOnce(&mut Screen, R::Result),
    ) -> Result<Reply> {
        self.reply_with_result(&self.submit(request)?, draw)
    }

    /// Submits work and, unless `--detach` was given, stays with it: its output is shown and Ctrl-C cancels it.
    /// Any end but success is an error. `draw` shows a person the result.
    pub fn perform<R: Request>(
        &self,
        request: &R,
        waiting: Waiting,
        draw: impl FnOnce(&mut Screen, R::Result),
    ) -> Result<Reply> {
        self.perform_then(request, waiting, TerminalArgs::NONE, |receipt| {
            self.reply_with_result(receipt, draw)
        })
    }

    /// Like [`Self::perform`], for work that can have a terminal or whose result depends on the operation.
    pub fn perform_then<R: Request>(
        &self,
        request: &R,
        waiting: Waiting,
        terminal: TerminalArgs,
        reply: impl FnOnce(&Receipt) -> Result<Reply>,
    ) -> Result<Reply> {
        if waiting.detach {
            return self.reply_detached(&self.submit_detached(request, terminal)?);
        }
        let receipt = self.follow(self.mutation(request)?, terminal, waiting.wait)?;
        self.check_status(&receipt.operation, receipt.output_tail.as_ref())?;
        // Whoever reads a command's output must not take a part of it for all.
        if receipt.dropped_bytes > 0 && self.command.effect == Effect::RunsCommand {
            let message = format!(
                "{} succeeded and has not run again, but its output is no longer kept in full",
                receipt.operation.named()
            );
            return Err(Error::not_found(message)
                .with("dropped_bytes", receipt.dropped_bytes)
                .with("state", receipt.operation.state));
        }
        reply(&receipt)
    }

    fn reply_detached(&self, receipt: &Receipt) -> Result<Reply> {
        self.reply(receipt, |screen| {
            let due_at = receipt.operation.due_at.filter(|_| receipt.operation.started_at.is_none());
            due_at
                .inspect(|&time| say(format_args!("due at {:.19}", crate::console::views::local_time(time))));
            if receipt.replayed {
                say(format_args!("already accepted, and now {}", receipt.operation.state));
            } else if screen.is_terminal() {
                say(format_args!("detached; follow it with `{}`", follow_command(&receipt.operation)));
            }
            screen.line(receipt.operation_id().to_string());
        })
    }

    /// Fails unless the operation has succeeded. A tool call whose time is up is no failure: it is asked again.
    pub fn check_status(&self, operation: &Operation, output_tail: Option<&String>) -> Result<()> {
        if self.door == Door::Mcp && !operation.state.is_terminal() {
            return Ok(());
        }
        operation.verdict().map_err(|error| error.with("output_tail", output_tail))
    }

    pub fn reply_with_result<T: DeserializeOwned>(
        &self,
        receipt: &Receipt,
        draw: impl FnOnce(&mut Screen, T),
    ) -> Result<Reply> {
        self.reply(receipt, |screen| {
            // Work that is still going on has no result to show.
            if let Ok(result) = fields::from_json(receipt.result.as_ref().unwrap_or(&Default::default())) {
                draw(screen, result);
            }
        })
    }

    /// `data` in an envelope under `--json`, and otherwise what `draw` makes of it.
    pub fn reply(&self, data: &impl Serialize, draw: impl FnOnce(&mut Screen)) -> Result<Reply> {
        if self.json {
            return Ok(Reply { text: envelope::success(self.operation_id(), data), status: 0 });
        }
        let mut screen = Screen::for_stdout();
        draw(&mut screen);
        Ok(Reply { text: screen.into_text(), status: 0 })
    }

    /// Sends a query and replies with its answer.
    pub fn show<Q: Query>(&self, query: &Q, draw: impl FnOnce(&mut Screen, &Q::Data)) -> Result<Reply> {
        let data = self.query(query)?;
        self.reply(&data, |screen| draw(screen, &data))
    }
}

/// A mutation's error, which is one with an `operation_id`, always says how to go on.
pub fn failure_envelope(operation_id: Option<OperationId>, error: Error) -> String {
    let advice = error.details.operation.as_ref().map_or(Retry::SameId, Operation::advice);
    envelope::failure(operation_id, if operation_id.is_some() { error.advise(advice) } else { error })
}

/// The command line that picks up a detached operation.
pub fn follow_command(operation: &Operation) -> String {
    format!("coyard {} {}", if operation.has_terminal { "attach" } else { "logs -f" }, operation.id.short())
}
