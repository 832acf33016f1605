//! The router of the Unix socket, which only this user's processes can reach.

use std::sync::Arc;

use tiny_http::Method;

use super::api_routes::{self, json_body};
use super::browser::Loopback;
use super::events;
use super::exchange::{self, Exchange, Handled, Reply};
use super::request::Request;
use crate::api::Api;
use crate::contract::browser::{Invite, Subscribe};
use crate::contract::daemon::StopDaemon;
use crate::contract::request::{API_ROOT, Actor, DOOR_HEADER, Door};
use crate::contract::{Result, envelope};
use crate::embedded;

pub struct Router {
    pub api: Arc<Api>,
    pub loopback: Arc<Loopback>,
}

impl Router {
    fn identify(&self, request: &Request) -> Result<Actor> {
        let door = request.header(DOOR_HEADER).and_then(|door| door.parse().ok());
        let door = door.filter(|door| matches!(door, Door::Cli | Door::Mcp)).unwrap_or(Door::Http);
        // Any other scheme is taken as a bad token, so that it cannot pass for the operator.
        let token = request.header("Authorization").map(|credentials| match credentials.split_once(' ') {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("Bearer") => token.trim(),
            _ => "",
        });
        self.api.identify(token, door)
    }
}

impl exchange::Router for Router {
    fn challenge(&self) -> &'static str {
        r#"Bearer realm="coyard", error="invalid_token""#
    }

    fn route(&self, exchange: &mut Exchange) -> Result<Handled> {
        if exchange.request.is_mutation() {
            return Ok(api_routes::mutate(&self.api, exchange, |exchange, _| {
                self.identify(&exchange.request)
            }));
        }
        let request = &exchange.request;
        let actor = self.identify(request)?;
        if request.path() == Subscribe::PATH {
            return events::serve(&self.api, exchange, None);
        }
        if let Some(path @ (StopDaemon::PATH | Invite::PATH)) = request.path().strip_prefix(API_ROOT) {
            if request.method != Method::Post {
                return Ok(Reply::wrong_method(request, "POST").into());
            }
            let reply = if path == Invite::PATH {
                envelope::success(None, &self.loopback.invite(&actor, json_body(&request.body)?)?)
            } else {
                envelope::success(None, &self.api.stop(&exchange.caller(actor), json_body(&request.body)?)?)
            };
            return Ok(Reply::json(200, reply).into());
        }
        match request.path().strip_prefix("/schemas/") {
            Some(_) if !matches!(request.method, Method::Get | Method::Head) => {
                Ok(Reply::wrong_method(request, "GET").into())
            }
            Some("") => {
                let names = embedded::SCHEMAS.names();
                Ok(Reply::json(200, envelope::success(None, &serde_json::json!({ "items": names }))).into())
            }
            Some(name) => {
                let schema =
                    embedded::SCHEMAS.find(name).ok_or_else(|| api_routes::no_such_route(exchange))?;
                Ok(Reply::json(200, schema).into())
            }
            None => api_routes::query(&self.api, exchange, actor),
        }
    }
}
