//! One tool call: its arguments become a command's, and that command's envelope becomes its result.

use std::ffi::OsString;

use serde_json::{Map, Value as Json, json};

use super::brief;
use super::catalogue::{Grant, TOOLS};
use super::tools::{Offer, is_required, param_name, tool_name};
use crate::commands::args::{Args, Kind, Param, Values};
use crate::commands::operations::{self, RetryArgs};
use crate::commands::session::{Session, failure_envelope};
use crate::commands::table::Command;
use crate::contract::agent::Prime;
use crate::contract::project::RunAction;
use crate::contract::request::Door;
use crate::contract::text::{clip, suggestion};
use crate::contract::{Error, OperationId, OsText, Result, fields};
use crate::git::Checkout;
use crate::platform::threads;

/// What a tool assumes unless it is given one of these parameters, so that its result is small.
const DEFAULTS: &[(&str, &str, &str, &[&str])] = &[
    ("logs", "tail", "100", &["tail", "after"]),
    ("op list", "limit", "10", &["limit"]),
    ("task list", "limit", "20", &["limit"]),
    ("inbox", "limit", "20", &["limit"]),
];

/// The argument, which every tool takes, that asks for the whole envelope.
const FULL: &str = "full";

/// The result of `tools/call`. Its text and its structured content are the same envelope.
pub fn call(offer: &Offer, command: &'static Command, arguments: &Map<String, Json>) -> Json {
    let refuse = |error| failure_envelope(command.effect.mutates().then(OperationId::generate), error);
    let run = || {
        let values = to_values(offer, command, arguments)?;
        let (invocation, action) = command.parse(values.clone())?;
        let session = Session::new(invocation, Door::Mcp);
        let reply = check_reach(offer, &session, &values).and_then(|()| action(&session));
        Ok(reply.map_or_else(|error| failure_envelope(session.operation_id(), error), |reply| reply.text))
    };
    let text = threads::contain(|| run().unwrap_or_else(refuse))
        .unwrap_or_else(|panic| refuse(Error::internal(format!("the tool panicked: {panic}"))));
    let mut envelope: Json = serde_json::from_str(&text).unwrap_or_default();
    if !offer.0.is_full && arguments.get(FULL) != Some(&Json::Bool(true)) && command.name != "op show" {
        match (command.name, envelope.get_mut("data")) {
            ("inbox", Some(page)) => brief::shorten_messages(page),
            ("task show" | "assignment show", Some(page)) => brief::abridge_document(page),
            _ => {}
        }
        brief::abridge(&mut envelope);
    }
    json!({
        "content": [{ "type": "text", "text": envelope.to_string() }],
        "isError": envelope.get("data").is_none(),
        "structuredContent": envelope,
    })
}

fn to_values(offer: &Offer, command: &'static Command, arguments: &Map<String, Json>) -> Result<Values> {
    let params: Vec<_> = offer.params(command).collect();
    let mut values = Values::default();
    for (name, given) in arguments.iter().filter(|(name, given)| *name != FULL && !given.is_null()) {
        let Some(param) = params.iter().find(|param| param_name(param) == name) else {
            let names: Vec<_> = params.iter().map(param_name).collect();
            let (tool, hint) = (tool_name(command), suggestion(name, names.iter().copied()));
            let message =
                format!("`{tool}` takes no {:?}, only [{}]{hint}", clip(name, 64), names.join(", "));
            return Err(Error::invalid(message).argument(&clip(name, 64)));
        };
        let items =
            given.as_array().filter(|_| param.repeats).map_or(std::slice::from_ref(given), Vec::as_slice);
        for item in items {
            to_word(param, item)?.into_iter().for_each(|word| values.push(param, word));
        }
    }
    let has = |values: &Values, name: &str| params.iter().any(|it| it.name == name && values.has(it));
    if let Some(param) = params.iter().find(|param| is_required(param) && !values.has(param)) {
        return Err(
            Error::invalid(format!("`{}` is required", param_name(param))).argument(param_name(param))
        );
    }
    let unset =
        DEFAULTS.iter().filter(|it| it.0 == command.name && !it.3.iter().any(|name| has(&values, name)));
    let mut assumed: Vec<_> = unset.map(|&(_, name, value, _)| (name, OsString::from(value))).collect();
    assumed.extend((!has(&values, "project")).then(|| ("project", offer.0.project.0.clone())));
    for (name, value) in assumed {
        if let Some(param) = command.params().iter().find(|param| param.name == name) {
            values.push(param, value);
        }
    }
    Ok(values)
}

/// The word that would be typed for `item`. A switch that is off has none.
fn to_word(param: &Param, item: &Json) -> Result<Option<OsString>> {
    let expected = match (param.kind, item) {
        (Kind::Switch, Json::Bool(is_on)) => return Ok(is_on.then(OsString::new)),
        (Kind::Switch, _) => "true or false",
        (Kind::Number | Kind::Duration, Json::Number(number)) => {
            return Ok(Some(number.to_string().into()));
        }
        (_, Json::String(text)) => return Ok(Some(text.into())),
        (Kind::Number, _) => "a whole number",
        _ if param.repeats => "an array of strings",
        _ => "a string",
    };
    Err(Error::invalid(format!("`{}` must be {expected}", param_name(param))).argument(param_name(param)))
}

/// Refuses the indirect ways to a command that this server does not offer.
fn check_reach(offer: &Offer, session: &Session, values: &Values) -> Result<()> {
    if offer.0.allows_run {
        return Ok(());
    }
    check_project(offer, session)?;
    if session.command.name == "op retry" {
        // A label could stand for any kind of operation.
        let Some(reference) = RetryArgs::parse(values)?.operation else {
            return Err(Error::invalid("this tool retries one operation, by its `operation_id`")
                .argument("operation_id"));
        };
        let lookup = operations::lookup(session, reference, false)?;
        let operation = session.query(&lookup)?.operation;
        // A kind that no tool submits, and an action with arguments, may hold a command line.
        let tool = TOOLS.iter().find(|tool| tool.kind == Some(&operation.kind));
        let has_arguments =
            fields::from_json::<RunAction>(&operation.request).is_ok_and(|it| !it.args.is_empty());
        let grant = tool.filter(|_| !has_arguments).map_or(Grant::Run, |tool| tool.grant);
        if let Some(flag) = offer.missing_flag(grant) {
            return Err(Error::denied(format!("only `coyard mcp {flag}` can retry {}", operation.named())));
        }
    }
    Ok(())
}

/// Any directory can be given a coyard.toml, so only the worktrees of this server's own tasks may stand in for it.
fn check_project(offer: &Offer, session: &Session) -> Result<()> {
    let project = session.project()?;
    if project == offer.0.project {
        return Ok(());
    }
    let repository =
        |it: &OsText| session.query(&Prime { project: Some(it.clone()) }).map(|found| found.project);
    let is_made_by_coyard = Checkout::holding(project.path()).is_some_and(|it| it.made_for().is_some());
    if is_made_by_coyard && repository(&project)? == repository(&offer.0.project)? {
        return Ok(());
    }
    let message = format!("{project} is neither this server's project nor the directory of one of its tasks");
    Err(Error::denied(message).argument("directory"))
}
