//! What a row of the command table holds.

use super::args::{Args, Param, Place, Values, args, flag, switch};
use super::session::{Reply, Session};
use crate::contract::shape::Shape;
use crate::contract::{Error, OperationId, OsText, Result, Span, id};

pub struct Command {
    /// One word, or two for a member of a family: `run`, `op list`.
    pub name: &'static str,
    /// One line, without a full stop.
    pub summary: &'static str,
    /// Paragraphs, separated by blank lines.
    pub about: &'static str,
    /// Command lines, each with what it does.
    pub examples: &'static [(&'static str, &'static str)],
    pub effect: Effect,
    /// What `data` holds under `--json`.
    #[cfg_attr(not(test), expect(dead_code, reason = "the tests that write schemas/ read it"))]
    pub data: Shape,
    /// `&Run(function)`. The type of the function's arguments declares the command's parameters.
    pub run: &'static dyn Handler,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It makes no operation.
    Reads,
    /// It is one operation.
    Mutates,
    /// It is one operation, which gets the caller's input. Without `--json`, its command's status is passed on.
    RunsCommand,
    /// It makes no operation, and passes on the status of another's command.
    Attaches,
}

impl Effect {
    pub fn mutates(self) -> bool {
        matches!(self, Self::Mutates | Self::RunsCommand)
    }

    pub fn passes_on_status(self) -> bool {
        matches!(self, Self::RunsCommand | Self::Attaches)
    }
}

/// A handler together with its parsed arguments.
pub type Action = Box<dyn FnOnce(&Session) -> Result<Reply>>;

/// A [`Run`], whatever the type of its arguments.
pub trait Handler: Sync {
    fn params(&self) -> Vec<Param>;
    fn bind(&self, values: &Values) -> Result<Action>;
}

pub struct Run<A>(pub fn(&Session, A) -> Result<Reply>);

impl<A: Args + 'static> Handler for Run<A> {
    fn params(&self) -> Vec<Param> {
        A::params()
    }

    fn bind(&self, values: &Values) -> Result<Action> {
        let (run, args) = (self.0, A::parse(values)?);
        Ok(Box::new(move |session| run(session, args)))
    }
}

impl Command {
    /// Its own parameters, then those that it shares with every command of its effect.
    pub fn params(&self) -> Vec<Param> {
        let identity = if self.effect.mutates() { Identity::params() } else { Vec::new() };
        [self.run.params(), identity, Global::params()].concat()
    }

    /// Its operands, in order.
    pub fn operands(&self) -> impl Iterator<Item = Param> + use<> {
        self.run.params().into_iter().filter(|param| param.place != Place::Flag)
    }

    /// Checks `values` against what the command takes.
    pub fn parse(&'static self, values: Values) -> Result<(Invocation, Action)> {
        if let Some(param) = values.first_of(Identity::params()).filter(|_| !self.effect.mutates()) {
            let message = format!("`{}` makes no operation, so it takes no {}", self.name, param.spelling());
            return Err(Error::invalid(message).argument(param.name));
        }
        values.check_counts(&self.params(), || self.synopsis())?;
        let (action, identity) = (self.run.bind(&values)?, Identity::parse(&values)?);
        identity.key.as_deref().map(id::check_key).transpose()?;
        Ok((Invocation { command: self, global: Global::parse(&values)?, identity, values }, action))
    }

    /// `coyard op show [OPTIONS] OP`
    pub fn synopsis(&self) -> String {
        let shown = self.run.params().into_iter().filter(|it| it.place != Place::Flag || it.is_required);
        let words = shown.map(|param| {
            let more = if param.repeats { "..." } else { "" };
            let word = match param.place {
                Place::Flag => format!("{} {}", param.spelling(), param.placeholder),
                Place::Operand => format!("{}{more}", param.placeholder),
                Place::Rest => format!("-- {}{more}", param.placeholder),
            };
            if param.is_required { format!(" {word}") } else { format!(" [{word}]") }
        });
        format!("coyard {} [OPTIONS]{}", self.name, words.collect::<String>())
    }
}

/// A command, and the arguments that are not its handler's own.
pub struct Invocation {
    pub command: &'static Command,
    pub global: Global,
    pub identity: Identity,
    pub values: Values,
}

args! {
    pub struct Global {
        project: Option<OsText> = flag("PATH", "Take exactly this directory as the project, not the one around you"),
        json: bool = switch("Print one line of JSON: success on stdout, failure on stderr"),
        help: bool = switch("Show help").short('h'),
    }

    /// What makes a mutation safe to repeat.
    pub struct Identity {
        key: Option<String> = flag("KEY", "Do this once per key, 8 to 128 characters; a repeat gets the first outcome"),
        operation_id: Option<OperationId> =
            flag("ID", "Choose the operation's ID, co-<ULID>, which also serves as its key"),
    }

    /// For a command that waits for its operation.
    pub struct Waiting {
        detach: bool = switch("Print the operation's ID and return at once").short('d'),
        wait: Option<Span> = WAIT,
    }

    pub struct Paging {
        after: Option<String> = flag("CURSOR", "Go on from the end of an earlier page"),
        limit: Option<usize> = flag("N", "Show at most N items, up to 1000"),
    }
}

impl Identity {
    pub fn is_given(&self) -> bool {
        self.key.is_some() || self.operation_id.is_some()
    }
}

pub const WAIT: Param = flag("DURATION", "Stop waiting after this long (exit 7); the work goes on");
pub const ALL_PROJECTS: Param = switch("Cover every project, not just this one").short('A');
