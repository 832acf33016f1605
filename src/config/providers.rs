//! The programs that `spawn` and `launch` run as agents.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Provider {
    /// For `spawn`. `{prompt}` stands for the prompt.
    pub command: Option<Vec<String>>,
    /// For `launch`.
    pub interactive: Option<Vec<String>>,
}
