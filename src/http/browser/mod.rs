//! The browser's listener on 127.0.0.1, which the first `coyard ui` opens.
//!
//! Sign-ins outlive a crash or a restart, so that open pages carry on: the next daemon finds them, as digests, beside
//! the port. A deliberate stop ends them all.

mod router;
mod sign_ins;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use parking_lot::Mutex;

use self::router::Router;
use self::sign_ins::{Clock, SignIns};
use super::listener::{InFlight, Listener};
use crate::api::{Api, browser};
use crate::contract::browser::{Invitation, Invite};
use crate::contract::request::Actor;
use crate::contract::{Code, Context, Error, Result};
use crate::log;
use crate::platform::home::Home;

const CONNECTIONS: usize = 128;

/// For a stop that finds no daemon. The port is kept, so that open pages find the next one.
pub fn sign_out_browsers(home: &Home) {
    SignIns::load(home.sign_ins(), Clock::steady()).sign_out_all();
}

pub struct Loopback {
    api: Arc<Api>,
    in_flight: Arc<InFlight>,
    sign_ins: Arc<SignIns>,
    open: Mutex<Option<(u16, Listener)>>,
}

impl Loopback {
    /// Listens only if a browser is still signed in.
    pub fn resume(api: Arc<Api>, in_flight: Arc<InFlight>) -> Self {
        let sign_ins = Arc::new(SignIns::load(api.host.home.sign_ins(), Clock::steady()));
        let (port, wanted) = (sign_ins.port(), api.host.settings.current().ui_port);
        let loopback = Self { api, in_flight, sign_ins, open: None.into() };
        if loopback.sign_ins.has_sessions() && wanted.is_none_or(|wanted| wanted == port || wanted == 0) {
            let resumed = loopback.listen(port).inspect_err(|cause| {
                log!("cannot listen on port {port} again, so browsers are signed out: {cause}");
                loopback.sign_ins.sign_out_all();
            });
            *loopback.open.lock() = resumed.ok();
        }
        loopback
    }

    pub fn invite(&self, actor: &Actor, invite: Invite) -> Result<Invitation> {
        let invite = browser::check_invite(actor, invite)?;
        let port = self.open()?;
        let (token, expires_at) = self.sign_ins.invite(invite)?;
        Ok(Invitation { url: format!("http://127.0.0.1:{port}/#token={token}"), token, expires_at })
    }

    fn open(&self) -> Result<u16> {
        let wanted = self.api.host.settings.refresh()?.ui_port.filter(|&port| port != 0);
        let mut open = self.open.lock();
        self.api.host.store.bus.closed().map_or(Ok(()), |stop| Err(stop.refusal()))?;
        if let Some(&(port, _)) =
            open.as_ref().filter(|(port, _)| wanted.is_none_or(|wanted| wanted == *port))
        {
            return Ok(port);
        }
        let (port, listener) = match wanted {
            Some(port) => self.listen(port).map_err(|cause| {
                let message =
                    format!("cannot listen on 127.0.0.1:{port}, the `ui_port` of the settings: {cause}");
                Error::new(Code::Unavailable, message)
            })?,
            None => {
                self.listen(self.sign_ins.port()).or_else(|_| self.listen(0)).cannot("listen on 127.0.0.1")?
            }
        };
        open.replace((port, listener)).inspect(|(_, former)| former.close());
        Ok(port)
    }

    fn listen(&self, port: u16) -> io::Result<(u16, Listener)> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let port = socket.local_addr()?.port();
        self.sign_ins.move_to(port);
        let router = Router::new(Arc::clone(&self.api), Arc::clone(&self.sign_ins), port);
        Ok((port, Listener::start(socket, Arc::new(router), CONNECTIONS, &self.in_flight)?))
    }

    pub fn close(&self) {
        self.open.lock().take().inspect(|(_, listener)| listener.close());
        if self.api.lifecycle.wanted().is_some_and(|stop| !stop.restart) {
            self.sign_ins.sign_out_all();
        }
    }
}
