//! `logs`.

use super::operations::{self, ANY_OPERATION};
use crate::cli::attach::Narrator;
use crate::cli::session::{Reply, Session};
use crate::cli::table::{Command, Effect, PAGING, Param, Value};
use crate::cli::{print, say, views};
use crate::contract::log::{LogPage, ReadLog};
use crate::contract::operation::ShowOperation;
use crate::contract::shape::Shape;
use crate::contract::stream::{Format, Frame, Notice, Watch};
use crate::contract::{Query, Result, Span};

pub const FOLLOW: Param = Param::switch("follow", "Keep printing what is new").short('f');

pub const COMMANDS: &[Command] = &[Command {
    name: "logs",
    summary: "Print an operation's output",
    about: "Its standard output and error go to yours, byte for byte. With --json they come as pages of text, and \
            --follow prints one line for each page. Following ends when the operation does, and exits 0 whatever its \
            outcome: `coyard op wait` gives that.",
    params: &[
        &[
            Param {
                help: "An operation's ID or a unique ending of it; by default, the project's latest",
                ..ANY_OPERATION
            },
            FOLLOW,
            Param::flag("tail", Value::Number, "N", "Start N lines from the end").short('n'),
        ],
        PAGING,
    ],
    examples: &[
        ("coyard logs", "All that the project's latest operation printed"),
        ("coyard logs --follow --tail 20 Q69G5FAV", "The last 20 lines, then the rest as it comes"),
    ],
    effect: Effect::Reads,
    data: Shape::of::<LogPage>(),
    run,
}];

fn run(session: &Session) -> Result<Reply> {
    let args = &session.args;
    let reference = args.text("operation").unwrap_or_else(|| "last".to_owned());
    let lookup = operations::lookup(session, reference)?;
    if session.json || args.has("after") || args.has("limit") {
        // Resolved once, since `last` could come to mean another.
        let id = session.query(&lookup)?.operation.id.to_string();
        let (tail, limit) = (args.number("tail"), args.number("limit"));
        return pages(session, |after, wait| ReadLog {
            id: id.clone(),
            after,
            tail,
            limit,
            wait,
            ..ReadLog::default()
        });
    }
    let ShowOperation { id, project, .. } = lookup;
    let mut narrator = Narrator::new(session);
    let (format, tail, follows) = (Some(Format::Frames), args.number("tail"), args.has("follow"));
    let watch = Watch { id, project, format, tail, explain: narrator.is_live, ..Watch::default() };
    let mut show = |frame| match frame {
        Frame::Notice(Notice::Step(_) | Notice::Waiting(_)) if !follows => Ok(()),
        frame => narrator.show(frame),
    };
    session.client()?.follow(watch, follows.then(|| Span::FOREVER.deadline()), &mut show)?;
    Ok(Reply::default())
}

/// Prints the page that `query` gives for a cursor and a wait, and with `--follow` every later one.
fn pages<Q: Query<Data = LogPage>>(
    session: &Session,
    query: impl Fn(Option<String>, Option<Span>) -> Q,
) -> Result<Reply> {
    let mut page = session.query(&query(session.args.text("after"), None))?;
    loop {
        let mut reply = session.reply(&page, |_| {})?;
        if !session.json {
            (page.dropped_bytes > 0).then(|| say(views::dropped(page.dropped_bytes)));
            reply.text = page.items.iter().map(|item| item.text.as_str()).collect();
        }
        if !session.args.has("follow") || page.eof {
            (page.has_more && !session.json)
                .then(|| say(format_args!("there is more: add --after {}", page.next_cursor)));
            return Ok(reply);
        }
        print(reply.text)?;
        page = session.query(&query(Some(page.next_cursor), Some(Span::FOREVER)))?;
    }
}
