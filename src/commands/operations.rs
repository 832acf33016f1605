//! `op list`, `op show`, `op cancel` and `op retry`.

use super::wait;
use crate::commands::args::{Param, args, flag, operand, switch};
use crate::commands::session::{Reply, Session, TerminalArgs};
use crate::commands::table::{ALL_PROJECTS, Command, Effect, Paging, Run, Waiting};
use crate::console::views;
use crate::contract::command::Batched;
use crate::contract::control::{Cancel, Cancelled, RetryBatch, RetryOperation};
use crate::contract::operation::{ListOperations, ShowOperation, Shown};
use crate::contract::request::{Nothing, Receipt};
use crate::contract::shape::Shape;
use crate::contract::{Error, Operation, Page, Result, Span, State, fields};

pub const OPERATION: Param = operand("OP", "An operation's ID, or a unique ending of it");
/// For reading, where `last` is safe.
pub const ANY_OPERATION: Param = OPERATION.help("An operation's ID, a unique ending of it, or `last`");
pub const ALL: Param = switch("Every operation that is queued or running").short('a');

/// What `op retry` gives for one operation, and for a label.
#[derive(serde::Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum OneOrBatch {
    One(Receipt<Nothing>),
    Batch(Receipt<Batched>),
}

pub const COMMANDS: &[Command] = &[
    Command {
        name: "op list",
        summary: "List operations, newest first",
        about: "",
        examples: &[
            ("coyard op list", "This project's latest operations"),
            ("coyard op list --state failed --all-projects", "What failed, anywhere"),
            ("coyard op list --label sweep --state failed --unmended", "What still fails after retries"),
        ],
        effect: Effect::Reads,
        data: Shape::of::<Page<Operation>>(),
        run: &Run(list),
    },
    Command {
        name: "op show",
        summary: "Show one operation's record",
        about: "",
        examples: &[("coyard op show last", "The project's latest operation")],
        effect: Effect::Reads,
        data: Shape::of::<Shown>(),
        run: &Run(show),
    },
    Command {
        name: "op cancel",
        summary: "Cancel queued or running operations",
        about: "A running command and all that it started get SIGTERM, and SIGKILL after the grace period. This returns \
                as soon as the request is on disk; the project's next operation starts when the processes are gone. \
                Cancelling an operation that has ended changes nothing.",
        examples: &[
            ("coyard op cancel Q69G5FAV", "Cancel one, by the ending of its ID"),
            ("coyard op cancel --state queued", "Empty the queue, and let what is running finish"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Cancelled>>(),
        run: &Run(cancel),
    },
    Command {
        name: "op retry",
        summary: "Make another attempt at an operation that did not succeed",
        about: "The new attempt has the original request, plan and environment, and does not repeat finished steps. If \
                another attempt is already under way or has succeeded, you get that one, so two retries at once \
                run once.\n\n\
                With --label it prints the new attempts' IDs and returns at once, unless --wait is given.",
        examples: &[
            ("coyard op retry Q69G5FAV", "Try a failed command again"),
            ("coyard op retry --label sweep", "Try each failure of a batch again"),
            (
                "coyard op retry --rerun Q69G5FAV",
                "Repeat one that a crash interrupted, having checked that it is safe",
            ),
        ],
        effect: Effect::RunsCommand,
        data: Shape::of::<OneOrBatch>(),
        run: &Run(retry),
    },
];

args! {
    pub struct Filters {
        state: Vec<State> =
            flag("STATE", "Only queued, running, succeeded, failed, cancelled or partially_succeeded ones; may be repeated").short('s'),
        label: Option<String> = flag("TEXT", "Only those with this label").short('l'),
        all_projects: bool = ALL_PROJECTS,
    }

    struct ListArgs {
        filters: Filters,
        unmended: bool = switch("Leave out those that a later attempt has mended"),
        paging: Paging,
    }

    struct ShowArgs {
        operation: String = ANY_OPERATION,
    }

    struct CancelArgs {
        operation: Vec<String> = OPERATION,
        all: bool = ALL,
        kill: bool = switch("Send SIGKILL at once"),
        wait: Option<Span> = flag("DURATION", "Wait up to this long for them to end"),
        filters: Filters,
    }

    pub struct RetryArgs {
        operation: Option<String> = OPERATION.exclusive(),
        label: Option<String> = flag("TEXT", "Retry each failure with this label, as a batch").short('l').exclusive(),
        rerun: bool = switch("Repeat interrupted work even though its effect is unknown"),
        current_env: bool = switch("Use your present environment; the original is erased after a day"),
        no_input: bool = switch("Run without the input or descriptors that the original was given"),
        waiting: Waiting,
        terminal: TerminalArgs,
    }
}

impl Filters {
    pub fn into_query(self, session: &Session) -> Result<ListOperations> {
        let Self { state, label, all_projects } = self;
        Ok(ListOperations {
            project: session.scope(all_projects)?,
            state,
            label,
            ..ListOperations::default()
        })
    }

    /// Operations are chosen either by name or by filters, and never both.
    pub fn check_choice(&self, named: &[String], all: bool) -> Result<()> {
        if named.is_empty() != (all || !self.state.is_empty() || self.label.is_some()) {
            let message = "say which operations: either by ID, or with --all, --state or --label";
            return Err(Error::invalid(message).argument("operation"));
        }
        Ok(())
    }
}

/// The query for the operation that `reference` names. Only `last` depends on the project.
pub fn lookup(session: &Session, reference: String, all_projects: bool) -> Result<ShowOperation> {
    if reference.is_empty() {
        return Err(Error::invalid("the operation's ID is empty").argument("operation"));
    }
    let project = if reference.eq_ignore_ascii_case("last") { session.scope(all_projects)? } else { None };
    Ok(ShowOperation { id: reference, project, wait: None })
}

fn list(session: &Session, ListArgs { filters, unmended, paging }: ListArgs) -> Result<Reply> {
    let query =
        ListOperations { unmended, after: paging.after, limit: paging.limit, ..filters.into_query(session)? };
    session.show(&query, |screen, page| {
        if page.items.is_empty() && screen.is_terminal() {
            screen.line("No operations here. `coyard run -- COMMAND` makes one.");
        }
        views::operations(screen, &page.items, query.project.is_none());
        views::more(screen, page);
    })
}

fn show(session: &Session, args: ShowArgs) -> Result<Reply> {
    let query = lookup(session, args.operation, false)?;
    session.show(&query, |screen, shown| views::operation(screen, &shown.operation))
}

fn cancel(session: &Session, args: CancelArgs) -> Result<Reply> {
    args.filters.check_choice(&args.operation, args.all)?;
    let (mut operation_ids, Filters { state, label, all_projects }) = (args.operation, args.filters);
    let request = Cancel {
        operation_id: if operation_ids.len() == 1 { operation_ids.pop() } else { None },
        operation_ids,
        all: args.all,
        state,
        label,
        all_projects,
        kill: args.kill,
    };
    let receipt = session.submit(&request)?;
    let mut result: Cancelled = fields::from_json(receipt.result.as_ref().unwrap_or(&Default::default()))?;
    if args.wait.is_some() {
        wait::await_ends(session, &result.stopping, args.wait)?;
        result.cancelled.append(&mut result.stopping);
    }
    session.reply(&receipt, |screen| {
        let groups = [
            ("cancelled", result.cancelled),
            ("stopping", result.stopping),
            ("already ended:", result.already_ended),
        ];
        if groups.iter().all(|(_, ids)| ids.is_empty()) {
            screen.line("nothing to cancel");
        }
        for (what, ids) in groups {
            match ids[..] {
                [] => {}
                [only] => screen.line(format!("{what} {only}")),
                _ => screen.line(format!("{what} {}", views::count(ids.len(), "operation"))),
            }
        }
    })
}

fn retry(session: &Session, args: RetryArgs) -> Result<Reply> {
    let RetryArgs { operation, label, rerun, current_env, no_input, waiting, terminal } = args;
    if let Some(label) = label {
        return super::run::submit_batch(
            session,
            &RetryBatch { label, rerun, current_env, no_input },
            waiting,
        );
    }
    let missing = || Error::invalid("say which operation: by its ID, or with --label").argument("operation");
    let operation = operation.ok_or_else(missing)?;
    let request = RetryOperation { operation_id: operation, rerun, current_env, no_input };
    session
        .perform_then(&request, waiting, terminal, |receipt| super::tasks::reply_to_retry(session, receipt))
}
