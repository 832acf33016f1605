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
use crate::contract::{Code, Error, Query, Result, Span, Timestamp};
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
            A service's two streams both go to standard output, and following them goes on until you stop it. With \
            several services, --tail counts the lines of each. A service's output, and any with --since or \
            --timestamps, is read as text.",
    examples: &[
        ("coyard logs", "All that the project's latest operation printed"),
        ("coyard logs --follow --tail 20 Q69G5FAV", "The last 20 lines, then the rest as it comes"),
        ("coyard logs --services --follow", "Watch the whole stack"),
        (
            "coyard logs --service web --service cache --since 10m --timestamps",
            "What two services printed lately, and when",
        ),
    ],
    effect: Effect::Reads,
    data: Shape::of::<LogPage>(),
    run: &Run(run),
}];

args! {
    struct LogsArgs {
        operation: Option<String> =
            ANY_OPERATION.help("An operation's ID or a unique ending of it; by default, the project's latest").exclusive(),
        service: Vec<String> = flag("SERVICE", "This service's output, through its restarts; may be repeated").short('s').exclusive(),
        services: bool = switch("All of the project's services, interleaved under their names").exclusive(),
        assignment: Option<String> = flag("ASSIGNMENT", "The transcript of the agent last spawned for it").exclusive(),
        follow: bool = FOLLOW,
        tail: Option<usize> = flag("N", "Start N lines from the end").short('n'),
        since: Option<Span> = flag("DURATION", "Start this long ago"),
        timestamps: bool = switch("Put the local time before each line").short('t'),
        paging: Paging,
    }
}

fn run(session: &Session, args: LogsArgs) -> Result<Reply> {
    let (tail, limit, timestamps) = (args.tail, args.paging.limit, args.timestamps);
    let since = args.since.map(|ago| Timestamp::now().before(ago.0));
    let max_bytes = (session.door == Door::Mcp).then_some(TOOL_PAGE_BYTES);
    if !args.service.is_empty() || args.services {
        let (project, mut named) = (session.project()?, args.service.clone());
        let service = if named.len() == 1 { named.pop() } else { None };
        let all = if args.services && !session.json { services(session) } else { Vec::new() };
        let widths = named.iter().chain(all.iter().map(|it| &it.name)).map(String::len);
        let printer = Printer::for_services(widths.max().unwrap_or(0));
        let query = ReadServiceLog {
            project,
            service,
            services: named,
            tail,
            since,
            timestamps,
            limit,
            max_bytes,
            ..Default::default()
        };
        return pages(session, &args, printer, |after, wait| ReadServiceLog { after, wait, ..query.clone() });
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
    operation(
        session,
        &args,
        ReadLog { id: reference, tail, since, timestamps, limit, max_bytes, ..Default::default() },
    )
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
pub fn services(session: &Session) -> Vec<Service> {
    let list = |project| ListServices { project: Some(project), limit: Some(1000), after: None };
    let listed = session.project().and_then(|project| session.query(&list(project)));
    listed.map(|listed| listed.page.items).unwrap_or_default()
}

fn operation(session: &Session, args: &LogsArgs, query: ReadLog) -> Result<Reply> {
    let lookup = operations::lookup(session, query.id.clone(), false)?;
    if !is_paged(session, args) && query.since.is_none() && !query.timestamps {
        return stream(session, args, lookup);
    }
    // Resolved once, since `last` could come to mean another.
    let query = ReadLog { id: session.query(&lookup)?.operation.id.to_string(), ..query };
    pages(session, args, Printer::default(), |after, wait| ReadLog { after, wait, ..query.clone() })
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
    mut printer: Printer,
    query: impl Fn(Option<String>, Option<Span>) -> Q,
) -> Result<Reply> {
    let mut page = session.query(&query(args.paging.after.clone(), None))?;
    let (follows, size) = (args.follow, page.size);
    loop {
        let is_last =
            page.eof || !follows && (is_paged(session, args) || !page.has_more || page.end_offset >= size);
        let reply = session.reply(&page, |_| {})?;
        if !session.json {
            printer.print_page(&page)?;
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

/// Prints pages of output. Where lines have names or times before them, no line holds two services' or streams' text.
#[derive(Default)]
pub struct Printer {
    /// Standard error goes to standard output too.
    joins_streams: bool,
    name_width: usize,
    names: BTreeMap<String, String>,
    /// Whose line has been begun and not ended.
    open_line: Option<(Option<String>, Stream)>,
}

impl Printer {
    pub fn for_services(name_width: usize) -> Self {
        Self { joins_streams: true, name_width, ..Self::default() }
    }

    pub fn print_page(&mut self, page: &LogPage) -> Result<()> {
        (page.dropped_bytes > 0).then(|| say(views::dropped(page.dropped_bytes)));
        page.items.iter().try_for_each(|item| self.print(item))
    }

    fn print(&mut self, item: &LogItem) -> Result<()> {
        let time = item.printed_at.map(|time| paint(Style::Dim, views::local_time(time)));
        let prefix: String = time.into_iter().chain(item.service.as_ref().map(|it| self.name(it))).collect();
        if prefix.is_empty() {
            return self.write(item.stream, &item.text);
        }
        let origin = (item.service.clone(), item.stream);
        if self.open_line.as_ref() != Some(&origin) {
            self.end_line()?;
        }
        let (lines, continues) = (item.text.split_inclusive('\n').enumerate(), self.open_line.is_some());
        let pieces =
            lines.flat_map(|(index, line)| [if index == 0 && continues { "" } else { &prefix }, line]);
        self.open_line = (!item.text.ends_with('\n')).then_some(origin);
        self.write(item.stream, &pieces.collect::<String>())
    }

    fn write(&self, stream: Stream, text: &str) -> Result<()> {
        match stream {
            Stream::Stderr if !self.joins_streams => {
                stdio::write_all(&io::stderr(), text.as_bytes()).map_err(output_error)
            }
            _ => print(text),
        }
    }

    pub fn end_line(&mut self) -> Result<()> {
        self.open_line.take().map_or(Ok(()), |(_, stream)| self.write(stream, "\n"))
    }

    fn name(&mut self, service: &str) -> String {
        const STYLES: [Style; 4] = [Style::Busy, Style::Good, Style::Warn, Style::Bold];
        let (style, width) = (STYLES[self.names.len() % STYLES.len()], self.name_width);
        self.names
            .entry(service.to_owned())
            .or_insert_with(|| paint(style, format!("{service:width$} |")))
            .clone()
    }
}

/// `text` in `style`, and a space.
fn paint(style: Style, text: String) -> String {
    let mut screen = Screen::for_stdout();
    screen.line(style.on(text));
    screen.into_text().replace('\n', " ")
}
