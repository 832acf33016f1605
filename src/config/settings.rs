//! The user's settings, read again whenever their file changes.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde::Deserialize;

use super::project::values::Script;
use super::providers::Provider;
use super::source::Source;
use crate::contract::text::{check_name, suggestion};
use crate::contract::{Result, Span, json_schema};

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// How many operations run at once; more wait their turn, but a project with none running may start one. By default, 64.
    pub max_running: NonZeroUsize,
    /// How long a cancelled command has between SIGTERM and SIGKILL. By default, 5s.
    pub cancel_grace: Span,
    /// How much of its newest output each operation or service keeps, up to a quarter of `max_output_total`. By default, 256MiB.
    pub max_output: Size,
    /// How much output is kept in all. By default, 2GiB.
    pub max_output_total: Size,
    /// Named gates with more than one slot: a number of slots, or their names.
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Slots>"))]
    pub gates: BTreeMap<GateName, Slots>,
    /// Agent programs for every project, beside the built-in ones.
    pub providers: BTreeMap<String, Provider>,
    /// The browser UI's port on 127.0.0.1. By default, the one last used if it is free, and otherwise any.
    pub ui_port: Option<u16>,
    /// A command to run when work that no one is waiting for ends, a service fails or a task needs attention. It gets
    /// the event as JSON on standard input, and one line in $COYARD_SUMMARY.
    pub notify: Option<Script>,
    /// Where the worktrees of tasks go, from each repository's root, such as "..". By default, in the data directory.
    pub worktrees: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_running: NonZeroUsize::MIN.saturating_add(63),
            cancel_grace: Span::seconds(5),
            max_output: Size(256 << 20),
            max_output_total: Size(2 << 30),
            gates: BTreeMap::new(),
            providers: BTreeMap::new(),
            ui_port: None,
            notify: None,
            worktrees: None,
        }
    }
}

impl Settings {
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let source = path.map(Source::read).transpose()?.flatten();
        source.map_or_else(|| Ok(Self::default()), |source| source.parse())
    }

    /// Refuses a gate that is not declared, but is spelled nearly like one that is.
    pub fn check_gate(&self, gate: &str) -> Result<()> {
        let hint = suggestion(gate, self.gates.keys().map(|name| name.0.as_str()));
        if hint.is_empty() || self.gates.contains_key(&GateName(gate.to_ascii_lowercase())) {
            return Ok(());
        }
        let message = format!("the settings declare no gate {gate:?}{hint} If not, add it under [gates]");
        Err(crate::contract::Error::invalid(message).argument("gate"))
    }

    /// The most output that one project or service keeps while others need the space.
    pub fn output_share(&self) -> u64 {
        self.max_output_total.0 / 4
    }

    /// The disk space for one log that is being written, and for all of those, which leaves a share for ended work.
    pub fn live_output_caps(&self) -> (u64, u64) {
        (self.max_output.0.min(self.output_share()), self.max_output_total.0 - self.output_share())
    }

    /// The names of a gate's slots. A gate that the settings leave out has one.
    pub fn slots(&self, gate: &str) -> &[String] {
        static ONE: LazyLock<[String; 1]> = LazyLock::new(|| ["0".to_owned()]);
        self.gates.get(&GateName(gate.to_owned())).map_or(&*ONE, |slots| &slots.0)
    }
}

/// In lower case, since `gpu` and `GPU` would share one variable.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct GateName(pub String);

impl TryFrom<String> for GateName {
    type Error = crate::contract::Error;

    fn try_from(name: String) -> Result<Self> {
        check_name("a gate", &name).map_err(|error| error.argument("gate"))?;
        Ok(Self(name.to_ascii_lowercase()))
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Slots(pub Vec<String>);

impl TryFrom<toml::Value> for Slots {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let name = |slot: &toml::Value| match slot {
            toml::Value::Integer(number) => Some(number.to_string()),
            other => other.as_str().filter(|name| !name.contains('\0')).map(str::to_owned),
        };
        let names: Option<Vec<String>> = match value {
            toml::Value::Integer(count @ ..=1024) => Some((0..count).map(|slot| slot.to_string()).collect()),
            toml::Value::Array(slots) => slots.iter().map(name).collect(),
            _ => None,
        };
        let are_distinct = |names: &Vec<String>| names.iter().collect::<BTreeSet<_>>().len() == names.len();
        let usable = names.filter(|names| (1..=1024).contains(&names.len())).filter(are_distinct);
        usable
            .map(Self)
            .ok_or(r#"a gate takes 1 to 1024 slots: a number, or distinct names such as ["0", "1"]"#)
    }
}

json_schema!(Slots, {
    "oneOf": [
        { "type": "integer", "minimum": 1, "maximum": 1024 },
        { "type": "array", "items": { "type": ["string", "integer"] }, "minItems": 1, "uniqueItems": true },
    ],
});

/// A number of bytes, written as a number or as `64KiB`, `256MiB` or `2GB`.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Size(pub u64);

impl TryFrom<toml::Value> for Size {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let with_unit = |text: &str| {
            let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
            let unit: u64 = match unit.trim().to_ascii_lowercase().as_str() {
                "" | "b" => 1,
                "kb" => 1_000,
                "mb" => 1_000_000,
                "gb" => 1_000_000_000,
                "k" | "kib" => 1 << 10,
                "m" | "mib" => 1 << 20,
                "g" | "gib" => 1 << 30,
                _ => return None,
            };
            count.parse::<u64>().ok()?.checked_mul(unit)
        };
        let bytes =
            value.as_integer().and_then(|count| count.try_into().ok()).or_else(|| with_unit(value.as_str()?));
        let usable = bytes.filter(|&bytes| bytes >= 64 << 10);
        usable.map(Self).ok_or(r#"expected a size of at least 64KiB, such as "256MiB""#)
    }
}

json_schema!(Size, { "type": ["integer", "string"], "description": "Bytes, or a size such as 256MiB." });

/// Tells one version of a file from the next.
type Stamp = Option<(u64, u64, i64, i64)>;

pub struct SettingsFile {
    path: Option<PathBuf>,
    latest: Mutex<(Stamp, Arc<Settings>)>,
}

impl SettingsFile {
    pub fn open(path: Option<PathBuf>) -> Result<Self> {
        let file = Self { path, latest: Mutex::default() };
        file.refresh()?;
        Ok(file)
    }

    /// The settings as their file now has them.
    pub fn refresh(&self) -> Result<Arc<Settings>> {
        let found = self.path.as_ref().and_then(|path| path.metadata().ok());
        let stamp = found.map(|found| (found.ino(), found.len(), found.ctime(), found.ctime_nsec()));
        let mut latest = self.latest.lock();
        if latest.0 != stamp {
            *latest = (stamp, Arc::new(Settings::read(self.path.as_deref())?));
        }
        Ok(Arc::clone(&latest.1))
    }

    /// The settings as they last were valid.
    pub fn current(&self) -> Arc<Settings> {
        Arc::clone(&self.latest.lock().1)
    }
}
