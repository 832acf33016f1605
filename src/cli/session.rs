//! What a command's handler works with: its arguments, the daemon, and the two ways of replying.

use std::cell::{Cell, OnceCell};
use std::path::PathBuf;
use std::time::Instant;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::args::Args;
use super::screen::Screen;
use super::{attach, say};
use crate::client::{Client, Mutation};
use crate::contract::operation::ListOperations;
use crate::contract::request::{Door, Receipt, Submission};
use crate::contract::{Context, Error, OperationId, OsText, Query, Request, Result, Span, envelope, fields};
use crate::platform::{attributes, home, stdio};

/// The longest that a tool call waits, which is below what MCP clients allow.
const LONGEST_TOOL_WAIT: Span = Span::seconds(25);

/// What is left to print on standard output, and how to exit.
#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub status: u8,
}

pub struct Session {
    pub args: Args,
    pub door: Door,
    pub json: bool,
    /// Allocated before anything is sent, and replaced if the request turns out to be a replay.
    pub(super) operation_id: Cell<Option<OperationId>>,
    pub(super) was_interrupted: Cell<bool>,
    client: OnceCell<Client>,
}

impl Session {
    pub fn new(args: Args, door: Door) -> Self {
        let given = args.parsed("operation_id").ok().flatten();
        let operation_id =
            args.command.effect.mutates().then(|| given.unwrap_or_else(OperationId::generate)).into();
        let json = door == Door::Mcp || args.has("json");
        Self { args, door, json, operation_id, was_interrupted: false.into(), client: OnceCell::new() }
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
        let client = Client::new(self.door)?;
        Ok(self.client.get_or_init(|| client))
    }

    pub fn cwd(&self) -> Result<PathBuf> {
        std::env::current_dir().cannot("find the working directory")
    }

    pub fn project(&self) -> Result<OsText> {
        match self.args.bytes("project").pop() {
            Some(path) if path.bytes().is_empty() => {
                Err(Error::invalid("--project is empty").argument("project"))
            }
            Some(path) => {
                Ok(home::canonical(&std::path::absolute(path.path()).cannot("find the project")?).into())
            }
            None => Ok(home::project_of(&self.cwd()?).into()),
        }
    }

    /// The project, unless `--all-projects` was given.
    pub fn scope(&self) -> Result<Option<OsText>> {
        let project = (!self.args.has("all_projects")).then(|| self.project()).transpose()?;
        // Or a mistyped one would pass for a project in which all is well. A deleted one still has its history.
        if let Some(missing) = project.as_ref().filter(|it| self.args.has("project") && !it.path().is_dir()) {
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

    /// When to stop waiting: after `--wait`, or else `default`.
    pub fn deadline(&self, default: Span) -> Instant {
        let wait = self.args.duration("wait").unwrap_or(default);
        if self.door == Door::Mcp { wait.min(LONGEST_TOOL_WAIT) } else { wait }.deadline()
    }

    pub fn mutation<R: Request>(&self, request: &R) -> Result<Mutation> {
        self.mutation_of(R::KIND, fields::to_fields(request))
    }

    fn mutation_of(
        &self,
        kind: &str,
        request: serde_json::Map<String, serde_json::Value>,
    ) -> Result<Mutation> {
        let id = self.operation_id().unwrap_or_else(OperationId::generate);
        let submission = Submission {
            kind: kind.to_owned(),
            project: self.project()?,
            request,
            env: Some(std::env::vars_os().map(|(name, value)| (OsText(name), OsText(value))).collect()),
            umask: Some(attributes::umask()),
            limits: Some(attributes::limits()),
            operation_id: Some(id),
        };
        Ok(Mutation { submission, key: self.args.text("key").unwrap_or_else(|| id.to_string()), input: None })
    }

    /// Submits without waiting, which is all that a record operation needs.
    pub fn submit<R: Request>(&self, request: &R) -> Result<Receipt> {
        self.submit_within(request, None)
    }

    pub fn submit_within<R: Request>(&self, request: &R, deadline: Option<Instant>) -> Result<Receipt> {
        self.send(&self.mutation(request)?, deadline)
    }

    fn send(&self, mutation: &Mutation, deadline: Option<Instant>) -> Result<Receipt> {
        let receipt = self.client()?.submit(mutation, deadline)?;
        self.operation_id.set(Some(receipt.operation.id));
        Ok(receipt)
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
        draw: impl FnOnce(&mut Screen, R::Result),
    ) -> Result<Reply> {
        self.perform_then(request, |receipt| self.reply_with_result(receipt, draw))
    }

    /// Like [`Self::perform`], where how to show the result depends on the operation.
    pub fn perform_then<R: Request>(
        &self,
        request: &R,
        reply: impl FnOnce(&Receipt) -> Result<Reply>,
    ) -> Result<Reply> {
        let (receipt, is_detached) = (self.see_through(self.mutation(request)?)?, self.args.has("detach"));
        if is_detached { self.reply_detached(&receipt) } else { reply(&receipt) }
    }

    fn reply_detached(&self, receipt: &Receipt) -> Result<Reply> {
        self.reply(receipt, |screen| {
            if receipt.replayed {
                say(format_args!("already accepted, and now {}", receipt.operation.state));
            } else if screen.is_terminal() {
                say(format_args!(
                    "detached; follow it with `coyard logs -f {}`",
                    receipt.operation.id.short()
                ));
            }
            screen.line(receipt.operation.id.to_string());
        })
    }

    fn see_through(&self, mut mutation: Mutation) -> Result<Receipt> {
        if self.args.has("detach") {
            return self.send(&mutation, None);
        }
        let lends = self.door == Door::Cli && self.args.command.effect == super::table::Effect::StandsIn;
        mutation.input = Some(stdio::stdin()).filter(|&stdin| lends && stdio::is_input(stdin));
        let receipt = attach::attach(self, &mutation)?;
        self.check_status(&receipt.operation, receipt.output_tail.as_ref())?;
        Ok(receipt)
    }

    /// Fails unless the operation has succeeded. A tool call whose time is up is no failure: it is asked again.
    pub fn check_status(
        &self,
        operation: &crate::contract::Operation,
        output_tail: Option<&String>,
    ) -> Result<()> {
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
