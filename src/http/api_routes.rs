//! The routes under `/api/v1` that every listener has, for a caller whom its router has identified.

use std::io;

use serde::de::DeserializeOwned;
use tiny_http::Method;

use super::exchange::{Exchange, Handled, Reply, Streaming};
use crate::api::attaching::Lent;
use crate::api::follow::{Following, Sink};
use crate::api::mutation::Mutation;
use crate::api::{self, Api, Caller};
use crate::contract::request::{API_ROOT, Actor, KEY_HEADER, Submission};
use crate::contract::stream::{self, Format, Frame, Notice, SubmitOptions, Watch};
use crate::contract::text::clip;
use crate::contract::{Error, OperationId, Result, envelope, fields};

/// Reads a JSON object. An empty body is an empty one.
pub fn json_body<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    match serde_json::from_slice(if body.is_empty() { b"{}" } else { body }) {
        Ok(serde_json::Value::Object(object)) => fields::from_json(&object),
        Ok(_) => Err(Error::invalid("the request's body must be a JSON object")),
        Err(cause) => Err(Error::invalid(format!("the request's body is not JSON: {cause}"))),
    }
}

pub fn no_such_route(exchange: &Exchange) -> Error {
    Error::not_found(format!("there is no route {}", clip(exchange.request.path(), 200)))
}

/// Answers anything but a mutation.
pub fn query(api: &Api, exchange: &mut Exchange, actor: Actor) -> Result<Handled> {
    let target =
        exchange.request.target.strip_prefix(API_ROOT).ok_or_else(|| no_such_route(exchange))?.to_owned();
    if !matches!(exchange.request.method, Method::Get | Method::Head) {
        let path = target.split('?').next().unwrap_or_default();
        let mut patterns = api::routes().map(|route| route.path).chain([Watch::PATH]);
        patterns
            .find_map(|pattern| fields::captures(pattern, path))
            .ok_or_else(|| no_such_route(exchange))?;
        let allowed = if path == Submission::PATH { "GET, POST" } else { "GET" };
        return Ok(Reply::wrong_method(&exchange.request, allowed).into());
    }
    if exchange.request.has_parameter("wait") {
        exchange.check_may_wait()?;
    }
    if let Some(watch) = fields::from_target::<Watch>(Watch::PATH, &target).transpose()? {
        let lent = Lent::new(std::mem::take(&mut exchange.socket.received), watch.lent.clone())?;
        let format = watch.format.unwrap_or(Format::Raw);
        let following = api.follow(&exchange.caller(actor.clone()), watch, lent)?;
        return Ok(relay(api, exchange, actor, following, format, 200));
    }
    let caller = exchange.caller(actor);
    let answer = api::routes().find_map(|route| (route.answer)(api, &caller, &target));
    Ok(Reply::json(200, answer.ok_or_else(|| no_such_route(exchange))??).into())
}

/// Answers `POST /operations`. `admit` identifies the caller, and may refuse or complete the submission.
pub fn mutate(
    api: &Api,
    exchange: &mut Exchange,
    admit: impl FnOnce(&Exchange, &mut Submission) -> Result<Actor>,
) -> Handled {
    let submission = json_body::<Submission>(&exchange.request.body);
    let mut id =
        submission.as_ref().ok().and_then(|it| it.operation_id).unwrap_or_else(OperationId::generate);
    let submit = || {
        let mut submission = submission?;
        let actor = admit(exchange, &mut submission)?;
        let target = &exchange.request.target[API_ROOT.len()..];
        let SubmitOptions { wait, format, explain, joined, lent } =
            fields::from_target(Submission::PATH, target).transpose()?.unwrap_or_default();
        if wait.is_some() && !api::is_essential(&submission) {
            exchange.check_may_wait()?;
        }
        let missing =
            || Error::invalid(format!("a mutation needs an {KEY_HEADER} header")).argument(KEY_HEADER);
        let key = exchange.request.header(KEY_HEADER).ok_or_else(missing)?.to_owned();
        let Lent { input, channel } = Lent::new(std::mem::take(&mut exchange.socket.received), lent)?;
        let mutation = Mutation { id, key, submission, input, joined, wait };
        let caller = exchange.caller(actor.clone());
        let status = |replayed| if replayed { 200 } else { 202 };
        if let Some(format) = format {
            let following = api.submit_and_follow(&caller, mutation, channel, format, explain)?;
            let status = status(following.admitted.replayed);
            return Ok(relay(api, exchange, actor, following, format, status));
        }
        let admitted = api.submit(&caller, mutation)?;
        id = admitted.id;
        let receipt = api.await_receipt(&caller, &admitted, wait)?;
        Ok(Reply::json(status(admitted.replayed), envelope::success(Some(receipt.operation_id()), &receipt))
            .into())
    };
    submit().unwrap_or_else(|error| Reply::mutation_error(exchange.router, id, error).into())
}

fn relay(
    api: &Api,
    exchange: &mut Exchange,
    actor: Actor,
    following: Following,
    format: Format,
    status: u16,
) -> Handled {
    // The reader may be a pager, which can stop reading for any time.
    exchange.socket.write_timeout = None;
    let content_type = if format == Format::Raw { "application/octet-stream" } else { stream::CONTENT_TYPE };
    let reply = Reply { status, ..Reply::new(content_type, &[][..]) }.with("Cache-Control", "no-store");
    let send = |caller: &Caller| {
        let mut body = Body { out: exchange.stream(&reply)?, format, is_truncated: false };
        if exchange.request.method == Method::Head {
            return Ok(());
        }
        following.stream(api, caller, &mut body)?;
        // Raw output cannot say that it is incomplete, except by lacking its last chunk.
        if body.is_truncated { body.out.flush() } else { body.out.finish() }
    };
    send(&exchange.caller(actor)).ok();
    Handled::Streamed
}

struct Body<'a> {
    out: Streaming<'a>,
    format: Format,
    is_truncated: bool,
}

impl Sink for Body<'_> {
    fn send(&mut self, frame: Frame) -> io::Result<()> {
        match (self.format, frame) {
            (Format::Raw, Frame::Output(_, bytes)) => self.out.write(&bytes),
            (Format::Raw, Frame::Notice(notice)) => {
                self.is_truncated = matches!(notice, Notice::Refused(_));
                Ok(())
            }
            (_, frame) => {
                let (head, body) = frame.encode();
                self.out.write(&head).and_then(|()| self.out.write(&body))
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
