//! Requests that run commands.

use serde::{Deserialize, Serialize};

use super::request::Nothing;
use super::{OperationId, OsText, Request, Span, is_default};

/// Declares a request that, after its own fields, takes the scheduling options of `coyard run`.
///
/// The options are repeated in each struct because serde cannot refuse unknown fields beside a flattened one.
macro_rules! scheduled_request {
    ($(#[$meta:meta])* $name:ident { $($fields:tt)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($fields)*
            #[serde(default, skip_serializing_if = "is_default")]
            pub label: Option<String>,
            /// Operations that must succeed first.
            #[serde(default, skip_serializing_if = "is_default")]
            pub after: Vec<String>,
            /// It is in no queue before this time.
            #[serde(default, skip_serializing_if = "is_default")]
            pub at: Option<$crate::contract::due::Due>,
            /// How long it may run.
            #[serde(default, skip_serializing_if = "is_default")]
            pub timeout: Option<Span>,
            /// Refuse it, recording nothing, unless it can start at once.
            #[serde(default, skip_serializing_if = "is_default")]
            pub if_idle: bool,
            /// Named gates to hold.
            #[serde(default, skip_serializing_if = "is_default")]
            pub gates: Vec<String>,
            /// It does not change its project, so it holds only its named gates.
            #[serde(default, skip_serializing_if = "is_default")]
            pub parallel: bool,
        }

        impl $name {
            pub fn schedule(&self) -> $crate::contract::command::Schedule {
                $crate::contract::command::Schedule {
                    label: self.label.clone(),
                    after: self.after.clone(),
                    at: self.at,
                    timeout: self.timeout,
                    if_idle: self.if_idle,
                    gates: self.gates.clone(),
                    parallel: self.parallel,
                }
            }
        }
    };
}
pub(crate) use scheduled_request;

/// When an operation may run. The default is in its project's queue, with no other condition.
#[derive(Debug, Clone, Default)]
pub struct Schedule {
    pub label: Option<String>,
    pub after: Vec<String>,
    pub at: Option<super::due::Due>,
    pub timeout: Option<Span>,
    pub if_idle: bool,
    pub gates: Vec<String>,
    pub parallel: bool,
}

/// Builds a [`scheduled_request`] from its own fields and a [`Schedule`].
macro_rules! scheduled {
    ($name:ident { $($field:ident: $value:expr),* $(,)? }, $schedule:expr) => {{
        let $crate::contract::command::Schedule { label, after, at, timeout, if_idle, gates, parallel } = $schedule;
        $name { $($field: $value,)* label, after, at, timeout, if_idle, gates, parallel }
    }};
}
pub(crate) use scheduled;

scheduled_request! {
    /// Runs one command, with no shell.
    RunCommand {
        pub argv: Vec<OsText>,
        /// An absolute path. Without it, the project's root.
        #[serde(default, skip_serializing_if = "is_default")]
        pub cwd: Option<OsText>,
    }
}

impl Request for RunCommand {
    const KIND: &str = "command.run";
    type Result = Nothing;
}

scheduled_request! {
    /// Accepts many shell commands, all or none, each as a `command.run` with these options.
    RunBatch {
        pub commands: Vec<OsText>,
        /// An absolute path. Without it, the project's root.
        #[serde(default, skip_serializing_if = "is_default")]
        pub cwd: Option<OsText>,
    }
}

impl Request for RunBatch {
    const KIND: &str = "command.batch";
    type Result = Batched;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Batched {
    /// In the order of the commands.
    pub operation_ids: Vec<OperationId>,
}
