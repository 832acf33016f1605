//! `logs`.

use std::collections::BTreeMap;
use std::io;

use super::operations::{self, ANY_OPERATION};

use crate::commands::args::{Param, args, flag, switch};
use crate::commands::session::{FramePrinter, Reply, Session};
use crate::commands::table::{Command, Effect, Paging, Run};
use crate::console::screen::{Screen, Style};
use crate::console::{output_error, print, say, views};
use crate::contract::agent::FindTranscript;
use crate::contract::log::{LogItem, LogPage, ReadLog, Stream};
use crate::contract::operation::ShowOperation;
use crate::contract::request::Door;
use crate::contract::service::{ListServices, ReadServiceLog, Service};
use crate::contract::shape::Shape;
use crate::contract::stream::{Format, Frame, Notice, Watch};
use crate::contract::{Code, Error, Query, Result, Span};
use crate::platform::stdio;

pub const FOLLOW: Param = switch("Keep printing what is new").short('f');

/// A tool's result takes room in a model's context.
const TOOL_PAGE_BYTES: usize = 16 << 10;

pub const COMMANDS: &[Command] = &[Command {
    name: "logs",
    summary: "Print the output of an operation, a service or an agent",
    about: "An operation's standard output and error go to yours, byte for byte. With --json they come as pages of \
            text, and --follow prints one line for each page. Following ends when the operation does, and exits 0 \
            whatever its outcome: `coyard op wait` gives that.\n\n\
            A service's output is always read as text, and following it goes on until you stop it. With --services, \
            --tail counts the lines of each.",
    examples: &[
        ("coyard logs", "All that the project's latest operation printed"),
        ("coyard logs --follow --tail 20 Q69G5FAV", "The last 20 lines, then the rest as it comes"),
        ("coyard logs --services --follow", "Watch the whole stack"),
    ],
    effect: Effect::Reads,
    data: Shape::of::<LogPage>(),
    run: &Run(run),
}];

args! {
    struct LogsArgs {
        operation: Option<String> =
            ANY_OPERATION.help("An operation's ID or a unique ending of it; by default, the project's latest").exclusive(),
        service: Option<String> = flag("SERVICE", "This service's output, through its restarts").short('s').exclusive(),
        services: bool = switch("All of the project's services, interleaved under their names").exclusive(),
        assignment: Option<String> = flag("ASSIGNMENT", "The transcript of the agent last spawned for it").exclusive(),
        follow: bool = FOLLOW,
        tail: Option<usize> = flag("N", "Start N lines from the end").short('n'),
        paging: Paging,
    }
}

fn run(session: &Session, args: LogsArgs) -> Result<Reply> {
    let (tail, limit) = (args.tail, args.paging.limit);
    let max_bytes = (session.door == Door::Mcp).then_some(TOOL_PAGE_BYTES);
    if args.service.is_some() || args.services {
        let (project, service) = (session.project()?, args.service.clone());
        let query = ReadServiceLog { project, service, tail, limit, max_bytes, ..ReadServiceLog::default() };
        return pages(session, &args, |after, wait| ReadServiceLog { after, wait, ..query.clone() });
    }
    let reference = match args.assignment.clone() {
        Some(id) => {
            let transcript = session.query(&FindTranscript { id, project: Some(session.project()?) })?;
            for earlier in transcript.earlier.iter().filter(|_| !session.json) {
                say(format_args!(
                    "for an earlier turn at this assignment, see `coyard logs {}`",
                    earlier.short()
                ));
            }
            transcript.operation_id.to_string()
        }
        None => args.operation.clone().unwrap_or_else(|| "last".to_owned()),
    };
    operation(session, &args, reference, max_bytes)
        .map_err(|error| point_to_service(session, args.operation, error))
}

/// Explains an operand that names no operation, but one of the project's services.
fn point_to_service(session: &Session, operand: Option<String>, error: Error) -> Error {
    let is_unknown = matches!(error.code, Code::InvalidArgument | Code::NotFound);
    let is_service = |name: &String| services(session).iter().any(|service| service.name == *name);
    match operand.filter(|name| is_unknown && is_service(name)) {
        Some(name) => Error::invalid(format!("`{name}` is a service; use `coyard logs --service {name}`"))
            .argument("operation"),
        None => error,
    }
}

/// Empty if they cannot be listed, since only hints and alignment depend on them.
fn services(session: &Session) -> Vec<Service> {
    let list = |project| ListServices { project: Some(project), limit: Some(1000), after: None };
    let listed = session.project().and_then(|project| session.query(&list(project)));
    listed.map(|listed| listed.page.items).unwrap_or_default()
}

fn operation(
    session: &Session,
    args: &LogsArgs,
    reference: String,
    max_bytes: Option<usize>,
) -> Result<Reply> {
    let (tail, limit) = (args.tail, args.paging.limit);
    let lookup = operations::lookup(session, reference, false)?;
    if !is_paged(session, args) {
        return stream(session, args, lookup);
    }
    // Resolved once, since `last` could come to mean another.
    let id = session.query(&lookup)?.operation.id.to_string();
    let query = ReadLog { id, tail, limit, max_bytes, ..ReadLog::default() };
    pages(session, args, |after, wait| ReadLog { after, wait, ..query.clone() })
}

fn is_paged(session: &Session, args: &LogsArgs) -> bool {
    session.json || args.paging.after.is_some() || args.paging.limit.is_some()
}

fn stream(
    session: &Session,
    args: &LogsArgs,
    ShowOperation { id, project, .. }: ShowOperation,
) -> Result<Reply> {
    let mut printer = FramePrinter::new(session);
    let (format, tail, follows) = (Some(Format::Frames), args.tail, args.follow);
    let watch = Watch { id, project, format, tail, explain: printer.is_live, ..Watch::default() };
    let mut show = |frame| match frame {
        Frame::Notice(Notice::Step(_) | Notice::Waiting(_)) if !follows => Ok(()),
        frame => printer.show(frame),
    };
    session.client()?.follow(watch, follows.then(|| Span::FOREVER.deadline()), &mut show)?;
    Ok(Reply::default())
}

/// Prints the pages that `query` gives for a cursor and a wait: one if that was asked for, with `--follow` all that
/// ever come, and otherwise those up to what had been printed at the start.
fn pages<Q: Query<Data = LogPage>>(
    session: &Session,
    args: &LogsArgs,
    query: impl Fn(Option<String>, Option<Span>) -> Q,
) -> Result<Reply> {
    let mut page = session.query(&query(args.paging.after.clone(), None))?;
    let (follows, size, mut printer) = (args.follow, page.size, Printer::new(session, args));
    loop {
        let is_last =
            page.eof || !follows && (is_paged(session, args) || !page.has_more || page.end_offset >= size);
        let reply = session.reply(&page, |_| {})?;
        if !session.json {
            (page.dropped_bytes > 0).then(|| say(views::dropped(page.dropped_bytes)));
            page.items.iter().try_for_each(|item| printer.print(item))?;
        }
        if is_last {
            printer.end_line()?;
            (page.has_more && is_paged(session, args) && !session.json)
                .then(|| say(format_args!("there is more: add --after {}", page.next_cursor)));
            return Ok(reply);
        }
        print(reply.text)?;
        page = session.query(&query(Some(page.next_cursor), follows.then_some(Span::FOREVER)))?;
    }
}

/// Puts output on its own stream, or where services are interleaved, on standard output after their names.
#[derive(Default)]
struct Printer {
    name_width: usize,
    prefixes: BTreeMap<String, String>,
    /// Whose line has been begun and not ended.
    open_line: Option<(String, Stream)>,
}

impl Printer {
    fn new(session: &Session, args: &LogsArgs) -> Self {
        let mut printer = Self::default();
        if args.services && !session.json {
            printer.name_width =
                services(session).iter().map(|service| service.name.len()).max().unwrap_or(0);
        }
        printer
    }

    fn print(&mut self, item: &LogItem) -> Result<()> {
        let Some(service) = &item.service else {
            return match item.stream {
                Stream::Stdout => print(&item.text),
                Stream::Stderr => stdio::write_all(&io::stderr(), item.text.as_bytes()).map_err(output_error),
            };
        };
        let speaker = (service.clone(), item.stream);
        if self.open_line.as_ref() != Some(&speaker) {
            self.end_line()?;
        }
        let (prefix, continues) = (self.prefix(service), self.open_line.is_some());
        let lines = item.text.split_inclusive('\n').enumerate();
        let pieces =
            lines.flat_map(|(index, line)| [if index == 0 && continues { "" } else { &prefix }, line]);
        self.open_line = (!item.text.ends_with('\n')).then_some(speaker);
        print(pieces.collect::<String>())
    }

    fn end_line(&mut self) -> Result<()> {
        self.open_line.take().map_or(Ok(()), |_| print("\n"))
    }

    fn prefix(&mut self, service: &str) -> String {
        const STYLES: [Style; 4] = [Style::Busy, Style::Good, Style::Warn, Style::Bold];
        let (style, width) = (STYLES[self.prefixes.len() % STYLES.len()], self.name_width);
        let paint = || {
            let mut screen = Screen::for_stdout();
            screen.line(style.on(format!("{service:width$} |")));
            screen.into_text().replace('\n', " ")
        };
        self.prefixes.entry(service.to_owned()).or_insert_with(paint).clone()
    }
}
