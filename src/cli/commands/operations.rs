//! `op list`, `op show`, `op cancel` and `op retry`.

use super::wait;
use crate::cli::session::{Reply, Session};
use crate::cli::table::{ALL_PROJECTS, Command, Effect, PAGING, Param, Value, WAITING};
use crate::cli::views;
use crate::contract::control::{Cancel, Cancelled, RetryOperation};
use crate::contract::operation::{ListOperations, ShowOperation, Shown};
use crate::contract::request::{Nothing, Receipt};
use crate::contract::shape::Shape;
use crate::contract::{Error, Operation, Page, Result, fields};

pub const FILTERS: &[Param] = &[
    Param::flag(
        "state",
        Value::Text,
        "STATE",
        "Only queued, running, succeeded, failed, cancelled or partially_succeeded ones; may be repeated",
    )
    .short('s')
    .repeated(),
    Param::flag("label", Value::Text, "TEXT", "Only those with this label").short('l'),
    ALL_PROJECTS,
];

pub const OPERATION: Param =
    Param::operand("operation", Value::Text, "OP", "An operation's ID, or a unique ending of it");
/// For reading, where `last` is safe.
pub const ANY_OPERATION: Param =
    Param { help: "An operation's ID, a unique ending of it, or `last`", ..OPERATION };
pub const ALL: Param = Param::switch("all", "Every operation that is queued or running").short('a');

pub const COMMANDS: &[Command] = &[
    Command {
        name: "op list",
        summary: "List operations, newest first",
        about: "",
        params: &[FILTERS, PAGING],
        examples: &[
            ("coyard op list", "This project's latest operations"),
            ("coyard op list --state failed --all-projects", "What failed, anywhere"),
        ],
        effect: Effect::Reads,
        data: Shape::of::<Page<Operation>>(),
        run: list,
    },
    Command {
        name: "op show",
        summary: "Show one operation's record",
        about: "",
        params: &[&[ANY_OPERATION.required()]],
        examples: &[("coyard op show last", "The project's latest operation")],
        effect: Effect::Reads,
        data: Shape::of::<Shown>(),
        run: show,
    },
    Command {
        name: "op cancel",
        summary: "Cancel queued or running operations",
        about: "A running command and all that it started get SIGTERM, and SIGKILL after the grace period. This returns \
                as soon as the request is on disk; the project's next operation starts when the processes are gone. \
                Cancelling an operation that has ended changes nothing.",
        params: &[
            &[
                OPERATION.repeated(),
                ALL,
                Param::switch("kill", "Send SIGKILL at once"),
                Param::flag("wait", Value::Duration, "DURATION", "Wait up to this long for them to end"),
            ],
            FILTERS,
        ],
        examples: &[
            ("coyard op cancel Q69G5FAV", "Cancel one, by the ending of its ID"),
            ("coyard op cancel --state queued", "Empty the queue, and let what is running finish"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Cancelled>>(),
        run: cancel,
    },
    Command {
        name: "op retry",
        summary: "Make another attempt at an operation that did not succeed",
        about: "The new attempt has the original request, plan and environment, and does not repeat finished steps. If \
                another attempt is already under way or has succeeded, you get that one, so two retries at once \
                run once.",
        params: &[
            &[
                OPERATION.required(),
                Param::switch("rerun", "Repeat interrupted work even though its effect is unknown"),
                Param::switch(
                    "current_env",
                    "Use your present environment; the original is erased after a day",
                ),
                Param::switch("no_input", "Run with empty input although the original was given some"),
            ],
            WAITING,
        ],
        examples: &[
            ("coyard op retry Q69G5FAV", "Try a failed command again"),
            (
                "coyard op retry --rerun Q69G5FAV",
                "Repeat one that a crash interrupted, having checked that it is safe",
            ),
        ],
        effect: Effect::StandsIn,
        data: Shape::of::<Receipt<Nothing>>(),
        run: retry,
    },
];

pub fn filters(session: &Session) -> Result<ListOperations> {
    let (state, label) = (session.args.parsed_list("state")?, session.args.text("label"));
    Ok(ListOperations { project: session.scope()?, state, label, ..ListOperations::default() })
}

/// The operations named as operands. It is empty if they are chosen by filters instead, and never both.
pub fn named(session: &Session) -> Result<Vec<String>> {
    let named = session.args.texts("operation");
    if named.is_empty() != ["all", "state", "label"].iter().any(|filter| session.args.has(filter)) {
        let message = "say which operations: either by ID, or with --all, --state or --label";
        return Err(Error::invalid(message).argument("operation"));
    }
    Ok(named)
}

/// The query for the operation that `reference` names. Only `last` depends on the project.
pub fn lookup(session: &Session, reference: String) -> Result<ShowOperation> {
    if reference.is_empty() {
        return Err(Error::invalid("the operation's ID is empty").argument("operation"));
    }
    let project = if reference.eq_ignore_ascii_case("last") { session.scope()? } else { None };
    Ok(ShowOperation { id: reference, project, wait: None })
}

fn list(session: &Session) -> Result<Reply> {
    let query = ListOperations {
        after: session.args.text("after"),
        limit: session.args.number("limit"),
        ..filters(session)?
    };
    session.show(&query, |screen, page| {
        if page.items.is_empty() && screen.is_terminal() {
            screen.line("No operations here. `coyard run -- COMMAND` makes one.");
        }
        views::operations(screen, &page.items, query.project.is_none());
        views::more(screen, page);
    })
}

fn show(session: &Session) -> Result<Reply> {
    let query = lookup(session, session.args.text("operation").unwrap_or_default())?;
    session.show(&query, |screen, shown| views::operation(screen, &shown.operation))
}

fn cancel(session: &Session) -> Result<Reply> {
    let (args, mut operation_ids) = (&session.args, named(session)?);
    let request = Cancel {
        operation_id: if operation_ids.len() == 1 { operation_ids.pop() } else { None },
        operation_ids,
        all: args.has("all"),
        state: args.parsed_list("state")?,
        label: args.text("label"),
        all_projects: args.has("all_projects"),
        kill: args.has("kill"),
    };
    let receipt = session.submit(&request)?;
    let mut result: Cancelled = fields::from_json(receipt.result.as_ref().unwrap_or(&Default::default()))?;
    if args.has("wait") {
        wait::await_ends(session, &result.stopping)?;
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

fn retry(session: &Session) -> Result<Reply> {
    let args = &session.args;
    let request = RetryOperation {
        operation_id: args.text("operation").unwrap_or_default(),
        rerun: args.has("rerun"),
        current_env: args.has("current_env"),
        no_input: args.has("no_input"),
    };
    session.perform_then(&request, |receipt| super::tasks::reply_to_retry(session, receipt))
}
