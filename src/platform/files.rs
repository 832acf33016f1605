//! Private files, atomic replacement, and noticing when a directory loses an entry.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{Access, FallocateFlags};

use super::os;

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options that open a file for reading and writing, and create it for this user alone.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

/// What a directory holds. One that cannot be read holds nothing.
pub fn entries(directory: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}

/// The disk space of `path` and all below it. Links are not followed, and what cannot be read counts as empty.
pub fn disk_usage(path: &Path) -> u64 {
    let (mut bytes, mut unvisited) = (0, vec![path.to_owned()]);
    while let Some(path) = unvisited.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        bytes += found.blocks() * 512;
        if found.is_dir() {
            unvisited.extend(entries(&path).map(|entry| entry.path()));
        }
    }
    bytes
}

/// Whether this user has the permission, which a directory can give too.
pub fn is_executable(path: &Path) -> bool {
    rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")))?.sync_all()
}

/// Gives `path` these contents durably, all or nothing.
pub fn replace(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let draft = path.with_file_name(format!(".coyard-{}", ulid::Ulid::generate()));
    let write = || {
        let mut file = private().create_new(true).mode(mode).open(&draft)?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        sync_parent(path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Reads a file that users write. One over `limit` bytes is refused without being read.
pub fn read_bounded(file: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let message = format!("it is larger than the limit of {} MiB", limit >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// Which file a path leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileId(u64, u64);

impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|found| Self(found.dev(), found.ino()))
    }
}

/// Becomes readable when a directory is moved or deleted, or loses an entry.
pub struct RemovalWatch(File);

impl RemovalWatch {
    pub fn new(directory: &Path) -> io::Result<Self> {
        os::watch_removals(directory).map(|watch| Self(watch.into()))
    }

    /// Forgets what has happened so far.
    pub fn reset(&self) {
        os::reset_watch(&self.0);
    }
}

impl AsFd for RemovalWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Text as a Unix editor would have saved it: no byte-order mark, and LF for CRLF.
pub fn plain_lines(text: &[u8]) -> Vec<u8> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let ends_a_line = |index: usize| text[index] == b'\r' && text.get(index + 1) == Some(&b'\n');
    (0..text.len()).filter(|&index| !ends_a_line(index)).map(|index| text[index]).collect()
}

/// Lengthens `file`, with disk space that is really its own.
pub fn allocate(file: &File, length: u64) -> io::Result<()> {
    Ok(rustix::fs::fallocate(file, FallocateFlags::empty(), 0, length)?)
}
