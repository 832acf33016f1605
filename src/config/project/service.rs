//! `[services.NAME]`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::values::{Port, Script, Signal};
use super::variables::Variables;
use crate::contract::text::variable_name;
use crate::contract::{Span, words};
use crate::platform::home::canonical;

pub const PORT_PREFIX: &str = "COYARD_PORT";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub description: Option<String>,
    /// It must stay in the foreground.
    pub run: Script,
    /// Where it runs, from the project's root.
    pub cwd: Option<String>,
    #[serde(default)]
    pub env: Variables,
    pub port: Option<Port>,
    /// Services that must be ready before it starts. "../api:web" is one of another project.
    #[serde(default)]
    pub needs: Vec<String>,
    #[serde(default)]
    pub ready: Ready,
    pub health: Option<Health>,
    #[serde(default)]
    pub restart: RestartPolicy,
    /// It is ready when it exits with status 0, as a migration does.
    #[serde(default)]
    pub oneshot: bool,
    /// A command that stops it, run in place of `stop_signal`.
    pub stop: Option<Script>,
    /// By default, SIGTERM.
    #[serde(default)]
    pub stop_signal: Signal,
    /// How long it has between that command or signal and SIGKILL. By default, 30s with `stop`, and otherwise
    /// the `cancel_grace` setting.
    pub stop_timeout: Option<Span>,
    /// With `false`, it gets pipes and no input in place of a terminal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terminal: Option<bool>,
}

/// How to tell that a service is ready: at most one of `port`, `http`, `command` and `output`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    expecting = r#"a table such as { port = true } or { output = "Ready" }"#
)]
pub struct Ready {
    /// Its port accepts a connection on 127.0.0.1 or ::1.
    pub port: bool,
    /// A GET of this path on its port is answered with a status below 400.
    pub http: Option<String>,
    /// This command succeeds.
    pub command: Option<Script>,
    /// It prints this text, in whatever colours.
    pub output: Option<String>,
    /// How long it may take. By default, 60s, and no limit for a one-shot.
    pub timeout: Option<Span>,
}

/// How to tell that a running service still works: one of `port`, `http`, `command` and `output`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = r#"a table such as { http = "/health", every = "10s" }"#)]
pub struct Health {
    /// Its port accepts a connection on 127.0.0.1 or ::1.
    pub port: bool,
    /// A GET of this path on its port is answered with a status below 400.
    pub http: Option<String>,
    /// This command succeeds.
    pub command: Option<Script>,
    /// It has printed this text since the last check.
    pub output: Option<String>,
    /// The pause between checks. By default, 10s.
    pub every: Option<Span>,
    /// How long one check may take. By default, 10s.
    pub timeout: Option<Span>,
}

words! {
    /// When a service that ends by itself or is unhealthy is started again.
    #[derive(Default)]
    RestartPolicy {
        #[default]
        Never = "never",
        OnFailure = "on-failure",
        Always = "always",
    }
}

/// A service of another project, written `../api:web`.
#[derive(Clone, Copy)]
pub struct ExternalService<'a> {
    /// All of it as written.
    pub text: &'a str,
    pub path: &'a str,
    pub name: &'a str,
}

impl<'a> ExternalService<'a> {
    /// `None` unless `text` starts with a path, which no service's name does.
    pub fn parse(text: &'a str) -> Option<Self> {
        let last_part = text.rfind('/').or(text.starts_with('.').then_some(0))?;
        let colon = last_part + text[last_part..].find(':')?;
        Some(Self { text, path: &text[..colon], name: &text[colon + 1..] })
    }

    /// Its project, given the one that needs it.
    pub fn root(&self, from: &Path) -> PathBuf {
        canonical(&from.join(self.path))
    }

    /// For `../api:web`, `COYARD_PORT_API_WEB`.
    pub fn port_variable(&self) -> String {
        match Path::new(self.path).file_name() {
            Some(directory) => port_variable(&format!("{}_{}", directory.display(), self.name)),
            None => port_variable(self.name),
        }
    }
}

pub fn port_variable(service: &str) -> String {
    variable_name(PORT_PREFIX, service)
}

impl Service {
    pub fn has_terminal(&self) -> bool {
        self.terminal.unwrap_or(true)
    }

    pub fn new(run: Script) -> Self {
        Self {
            description: None,
            run,
            cwd: None,
            env: Variables::default(),
            port: None,
            needs: Vec::new(),
            ready: Ready::default(),
            health: None,
            restart: RestartPolicy::default(),
            oneshot: false,
            stop: None,
            stop_signal: Signal::default(),
            stop_timeout: None,
            terminal: None,
        }
    }

    pub fn local_needs(&self) -> impl Iterator<Item = &String> {
        self.needs.iter().filter(|need| ExternalService::parse(need).is_none())
    }

    pub fn external_needs(&self) -> impl Iterator<Item = ExternalService<'_>> {
        self.needs.iter().filter_map(|need| ExternalService::parse(need))
    }

    /// Whether nothing tells when it is ready.
    pub fn is_unchecked(&self) -> bool {
        self.ready.checks().is_empty() && !self.oneshot
    }

    /// Whether the two differ in more than their descriptions.
    pub fn differs_from(&self, other: &Self) -> bool {
        Self { description: other.description.clone(), ..self.clone() } != *other
    }
}

/// One way to tell that a service works.
#[derive(Clone, Copy)]
pub enum Check<'a> {
    Port,
    Http(&'a str),
    Command(&'a Script),
    Output(&'a str),
}

/// Gives a table the method that lists its checks, of which a valid one has at most one.
macro_rules! checks {
    ($($table:ty),+) => {$(
        impl $table {
            pub fn checks(&self) -> Vec<Check<'_>> {
                let (port, http) = (self.port.then_some(Check::Port), self.http.as_deref().map(Check::Http));
                let (command, output) =
                    (self.command.as_ref().map(Check::Command), self.output.as_deref().map(Check::Output));
                [port, http, command, output].into_iter().flatten().collect()
            }
        }
    )+};
}

checks!(Ready, Health);
