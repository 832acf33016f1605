//! Bootstrap tokens and the sessions that they are exchanged for. Only digests of the secrets are kept.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha1::{Digest as _, Sha1};

use crate::contract::browser::{Invite, SignedIn};
use crate::contract::{Code, Error, Result, Timestamp};
use crate::log;
use crate::platform::files;

const TOKEN_LIFETIME: Duration = Duration::from_mins(1);
pub const SESSION_LIFETIME: Duration = Duration::from_hours(8);
/// Of tokens, and of sessions. One more ends the oldest.
const MAX_KEPT: usize = 64;

pub struct Clock(Box<dyn FnMut() -> Timestamp + Send>);

impl Clock {
    /// The time of day, which counts a laptop's sleep, except that it never steps back.
    pub fn steady() -> Self {
        let mut last = (Timestamp::now(), Instant::now());
        Self(Box::new(move || {
            last = (Timestamp::now().max(last.0.after(last.1.elapsed())), Instant::now());
            last.0
        }))
    }
}

/// Comparing digests also keeps the time that a comparison takes from saying anything about the secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Digest([u8; 20]);

impl Digest {
    fn of(secret: &str) -> Self {
        // SHA-1's weakness is collisions, which are no help in finding a random secret.
        Self(Sha1::digest(secret).into())
    }
}

fn secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|cause| Error::internal(format!("cannot make a secret: {cause}")))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

struct Token {
    digest: Digest,
    expires_at: Timestamp,
    invite: Invite,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    cookie: Digest,
    csrf_token: Digest,
    expires_at: Timestamp,
    /// What `coyard ui` had. It is never written down, so a session from an earlier daemon has none.
    #[serde(skip)]
    pub invite: Option<Arc<Invite>>,
}

impl Session {
    pub fn has_csrf_token(&self, token: &str) -> bool {
        self.csrf_token == Digest::of(token)
    }
}

/// What the next daemon finds.
#[derive(Default, Serialize, Deserialize)]
struct Saved {
    port: u16,
    sessions: Vec<Session>,
}

struct State {
    clock: Clock,
    tokens: Vec<Token>,
    saved: Saved,
}

pub struct SignIns {
    file: PathBuf,
    state: Mutex<State>,
}

impl SignIns {
    pub fn load(file: PathBuf, clock: Clock) -> Self {
        let saved = std::fs::read(&file).ok().and_then(|json| crate::contract::json::parse(&json).ok());
        Self { file, state: State { clock, tokens: Vec::new(), saved: saved.unwrap_or_default() }.into() }
    }

    /// Runs `body` on all that has not expired.
    fn current<T>(&self, body: impl FnOnce(&mut State, Timestamp) -> T) -> T {
        let mut state = self.state.lock();
        let now = (state.clock.0)();
        state.tokens.retain(|token| now < token.expires_at);
        state.saved.sessions.retain(|session| now < session.expires_at);
        body(&mut state, now)
    }

    /// A full disk must not lock people out of the page from which they can cancel what fills it.
    fn save(&self, saved: &Saved) {
        if let Err(cause) = files::replace(&self.file, &serde_json::to_vec(saved).unwrap_or_default(), 0o600)
        {
            log!("cannot save the browsers' sign-ins, so they end with this daemon: {cause}");
            std::fs::remove_file(&self.file).ok();
        }
    }

    /// The port last used, or 0.
    pub fn port(&self) -> u16 {
        self.state.lock().saved.port
    }

    /// A session belongs to the port that it began on.
    pub fn move_to(&self, port: u16) {
        let saved = &mut self.state.lock().saved;
        if saved.port != port {
            *saved = Saved { port, sessions: Vec::new() };
            self.save(saved);
        }
    }

    pub fn has_sessions(&self) -> bool {
        self.current(|state, _| !state.saved.sessions.is_empty())
    }

    pub fn sign_out_all(&self) {
        let saved = &mut self.state.lock().saved;
        if !std::mem::take(&mut saved.sessions).is_empty() {
            self.save(saved);
        }
    }

    /// A new bootstrap token, and when it expires.
    pub fn invite(&self, invite: Invite) -> Result<(String, Timestamp)> {
        let token = secret()?;
        Ok(self.current(|state, now| {
            let expires_at = now.after(TOKEN_LIFETIME);
            push_bounded(&mut state.tokens, Token { digest: Digest::of(&token), expires_at, invite });
            (token, expires_at)
        }))
    }

    /// Exchanges a bootstrap token for a session. Returns its cookie's value too.
    pub fn sign_in(&self, token: &str) -> Result<(String, SignedIn)> {
        let (digest, cookie, csrf_token) = (Digest::of(token), secret()?, secret()?);
        self.current(|state, now| {
            let index = state.tokens.iter().position(|token| token.digest == digest);
            let index = index.ok_or_else(|| signed_out("that link has been used already, or has expired"))?;
            let (invite, expires_at) = (state.tokens.remove(index).invite, now.after(SESSION_LIFETIME));
            let project = invite.project.clone();
            let session = Session {
                cookie: Digest::of(&cookie),
                csrf_token: Digest::of(&csrf_token),
                expires_at,
                invite: Some(invite.into()),
            };
            push_bounded(&mut state.saved.sessions, session);
            self.save(&state.saved);
            Ok((cookie, SignedIn { csrf_token, expires_at, project }))
        })
    }

    /// The session that has this cookie, and how long it has left.
    pub fn session(&self, cookie: &str) -> Option<(Session, Duration)> {
        let digest = Digest::of(cookie);
        self.current(|state, now| {
            let session = state.saved.sessions.iter().find(|session| session.cookie == digest)?;
            Some((session.clone(), session.expires_at.since(now)))
        })
    }
}

fn push_bounded<T>(kept: &mut Vec<T>, newest: T) {
    kept.drain(..kept.len().saturating_sub(MAX_KEPT - 1));
    kept.push(newest);
}

pub fn signed_out(why: &str) -> Error {
    Error::new(Code::Unauthenticated, format!("{why}: run `coyard ui` to sign in"))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Fixture {
        directory: tempfile::TempDir,
        now: Arc<Mutex<Timestamp>>,
    }

    impl Fixture {
        fn new() -> Self {
            Self { directory: tempfile::tempdir().unwrap(), now: Arc::default() }
        }

        fn load(&self) -> SignIns {
            let now = Arc::clone(&self.now);
            SignIns::load(self.directory.path().join("browser.json"), Clock(Box::new(move || *now.lock())))
        }

        fn pass(&self, time: Duration) {
            let mut now = self.now.lock();
            *now = now.after(time);
        }
    }

    const MOMENT: Duration = Duration::from_micros(1);

    #[test]
    fn a_token_is_good_once_and_for_one_minute() {
        let fixture = Fixture::new();
        let sign_ins = fixture.load();
        let [prompt, late] = [(); 2].map(|()| sign_ins.invite(Invite::default()).unwrap().0);
        fixture.pass(Duration::from_secs(60) - MOMENT);
        assert!(sign_ins.sign_in(&prompt).is_ok());
        assert_eq!(sign_ins.sign_in(&prompt).unwrap_err().code, Code::Unauthenticated);
        fixture.pass(MOMENT);
        assert_eq!(sign_ins.sign_in(&late).unwrap_err().code, Code::Unauthenticated);
    }

    #[test]
    fn a_session_lasts_eight_hours_whichever_daemon_is_asked() {
        let fixture = Fixture::new();
        let first = fixture.load();
        let (cookie, signed_in) = first.sign_in(&first.invite(Invite::default()).unwrap().0).unwrap();
        fixture.pass(Duration::from_secs(8 * 3600) - MOMENT);
        let second = fixture.load();
        for (sign_ins, has_environment) in [(&first, true), (&second, false)] {
            let (session, left) = sign_ins.session(&cookie).unwrap();
            assert!(session.has_csrf_token(&signed_in.csrf_token) && !session.has_csrf_token(&cookie));
            assert_eq!((left, session.invite.is_some()), (MOMENT, has_environment));
        }
        fixture.pass(MOMENT);
        assert!(first.session(&cookie).is_none() && second.session(&cookie).is_none());
    }

    #[test]
    fn one_token_too_many_ends_the_oldest() {
        let fixture = Fixture::new();
        let sign_ins = fixture.load();
        let tokens: Vec<_> = (0..=MAX_KEPT).map(|_| sign_ins.invite(Invite::default()).unwrap().0).collect();
        assert!(sign_ins.sign_in(&tokens[0]).is_err() && sign_ins.sign_in(&tokens[1]).is_ok());
    }
}
