//! `send`, `inbox` and `inbox ack`.

use std::io;

use super::{WAIT_FOR_ITEMS, await_page};
use crate::commands::args::{args, operand};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Paging, Run};
use crate::console::screen::Style;
use crate::console::{say, views};
use crate::contract::agent::{
    Acknowledge, Acknowledged, LARGEST_MESSAGE, Message, ReadInbox, SendMessage, Sent,
};
use crate::contract::request::{Door, Receipt};
use crate::contract::shape::Shape;
use crate::contract::{Error, Page, Result, Span};
use crate::platform::files;

pub const COMMANDS: &[Command] = &[
    Command {
        name: "send",
        summary: "Leave a message for an agent or for the operator",
        about: "It stays in the recipient's inbox until the recipient acknowledges it. It can take up to 1 MiB; a TEXT \
                of - is read from standard input.",
        examples: &[
            ("coyard send ada 'Leave the session cookie as it is'", "Tell an agent something"),
            ("coyard send operator - < review.md", "Send a file's text"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Sent>>(),
        run: &Run(send),
    },
    Command {
        name: "inbox",
        summary: "List your unacknowledged messages, oldest first",
        about: "Reading acknowledges nothing: messages are shown again until `inbox ack` is given the page's cursor, so \
                a reader that dies loses none.",
        examples: &[("coyard inbox --wait 10m", "Show what there is, or wait for the next message")],
        effect: Effect::Reads,
        data: Shape::of::<Page<Message>>(),
        run: &Run(inbox),
    },
    Command {
        name: "inbox ack",
        summary: "Acknowledge your messages, up to the end of a page",
        about: "Messages that came after that page stay in the inbox. An older cursor changes nothing.",
        examples: &[("coyard inbox ack c5d1f09a37be2.3", "Be done with the messages that `inbox` showed")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Acknowledged>>(),
        run: &Run(acknowledge),
    },
];

args! {
    struct SendArgs {
        to: String = operand("TO", "An agent's name, or `operator`"),
        text: String = operand("TEXT", "The message"),
    }

    struct InboxArgs {
        paging: Paging,
        wait: Option<Span> = WAIT_FOR_ITEMS,
    }

    struct AckArgs {
        cursor: String = operand("CURSOR", "The next_cursor of a page of your inbox"),
    }
}

fn send(session: &Session, SendArgs { to, text }: SendArgs) -> Result<Reply> {
    let text = if text == "-" && session.door == Door::Cli { read_message()? } else { text };
    session.record(&SendMessage { to, text }, |screen, sent| screen.line(format!("sent to {}", sent.to)))
}

fn read_message() -> Result<String> {
    let fault = |why: &dyn std::fmt::Display| {
        Error::invalid(format!("cannot read the message from standard input: {why}")).argument("text")
    };
    let bytes = files::read_bounded(io::stdin(), LARGEST_MESSAGE as u64).map_err(|cause| fault(&cause))?;
    String::from_utf8(files::plain_lines(&bytes)).map_err(|_| fault(&"it is not UTF-8"))
}

fn inbox(session: &Session, args: InboxArgs) -> Result<Reply> {
    let (project, Paging { after, limit }) = (session.project()?, args.paging);
    let page = await_page(session, args.wait, |wait| ReadInbox {
        project: Some(project.clone()),
        after: after.clone(),
        limit,
        wait,
    })?;
    session.reply(&page, |screen| {
        for message in &page.items {
            screen.spans([
                Style::Bold.on(&message.from),
                Style::Dim.on(format!("  {}", views::ago(message.sent_at))),
            ]);
            screen.paragraph("  ", &message.text);
        }
        if !page.items.is_empty() {
            screen
                .line(Style::Dim.on(format!("To acknowledge these: coyard inbox ack {}", page.next_cursor)));
        } else {
            say("no unread messages");
        }
        views::more(screen, &page);
    })
}

fn acknowledge(session: &Session, AckArgs { cursor }: AckArgs) -> Result<Reply> {
    session.record(&Acknowledge { cursor }, |screen, Acknowledged { acknowledged, unread }| {
        screen.line(format!(
            "acknowledged {}; {unread} unread",
            views::count(acknowledged as usize, "message")
        ));
    })
}
