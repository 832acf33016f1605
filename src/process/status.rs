//! The status file, `processes/NAME.status`: a [`Header`], then a line of JSON at each change of a [`Record`].
//!
//! A command is noted before it starts, so one that the file lacks never ran. The file is not synced, and so is
//! believed only until the machine restarts.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::protocol::VERSION;
use super::record::Record;
use crate::contract::json;
use crate::contract::page::fingerprint;
use crate::platform::files;
use crate::platform::home::Home;
use crate::platform::tree::{self, Identity};

const SUFFIX: &str = ".status";

pub fn path(home: &Home, name: &str) -> PathBuf {
    home.processes().join(format!("{name}{SUFFIX}"))
}

/// The names that have a status file.
pub fn names(home: &Home) -> impl Iterator<Item = String> + use<> {
    files::entries(&home.processes())
        .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(SUFFIX)?.to_owned()))
}

/// Stays the same when `directory` is moved, but not when it is copied.
pub fn place_of(directory: &Path) -> u32 {
    let identify = |it: fs::Metadata| fingerprint([it.dev(), it.ino()].map(u64::to_le_bytes).as_flattened());
    directory.metadata().map_or(0, identify) as u32
}

/// A symbolic link, and where it points if it was made here since the machine started.
pub fn epoch(home: &Home) -> (PathBuf, PathBuf) {
    let directory = home.processes();
    (directory.join(".epoch"), format!("{} {:x}", tree::boot(), place_of(&directory)).into())
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    version: u32,
    boot: String,
    place: u32,
    pub keeper: Identity,
    pub marker: Option<String>,
}

pub enum Found {
    Nothing,
    /// It is from before the machine restarted, or from another data directory. Its processes are not to be had.
    Stale,
    /// It could not be kept up to date, or a later release wrote it.
    Unreadable,
    Status(Header, Vec<Record>),
}

pub fn read(home: &Home, name: &str) -> Found {
    let parse = |text: String| {
        let mut lines = text.lines();
        let header: Header = json::parse(lines.next()?.as_bytes()).ok()?;
        if header.boot != tree::boot() || header.place != place_of(&home.processes()) {
            return Some(Found::Stale);
        }
        let mut records = Vec::new();
        for line in lines {
            json::parse::<Record>(line.as_bytes()).ok()?.file_in(&mut records);
        }
        (header.version == VERSION).then_some(Found::Status(header, records))
    };
    let path = path(home, name);
    // Asked first, since it needs no descriptor.
    match path.try_exists() {
        Ok(false) => Found::Nothing,
        _ => fs::read_to_string(path).ok().and_then(parse).unwrap_or(Found::Unreadable),
    }
}

/// A keeper's own status file.
pub struct StatusFile {
    file: File,
    is_whole: bool,
}

impl StatusFile {
    /// Replaces any earlier file. It succeeds on a full disk, where the file stays empty.
    pub fn create(
        home: &Home,
        name: &str,
        keeper: Identity,
        marker: Option<String>,
        records: &[Record],
    ) -> io::Result<Self> {
        let mut status =
            Self { file: files::private().truncate(true).open(path(home, name))?, is_whole: true };
        let (boot, place) = (tree::boot().to_owned(), place_of(&home.processes()));
        let header = line(&Header { version: VERSION, boot, place, keeper, marker });
        status.write(&Vec::from_iter([header].into_iter().chain(records.iter().map(line))).concat());
        Ok(status)
    }

    pub fn append(&mut self, record: &Record) {
        self.write(&line(record));
    }

    fn write(&mut self, lines: &str) {
        // A file that lacked a line would say that a command never ran.
        if self.is_whole && self.file.write_all(lines.as_bytes()).is_err() {
            self.is_whole = false;
            self.file.set_len(0).ok();
        }
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }
}

fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default() + "\n"
}
