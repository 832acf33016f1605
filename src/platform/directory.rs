//! Knowing a directory again after it has been renamed or moved on its file system.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fmt, io};

use super::os;

/// Its inode, and its birth time, since inodes are used again. A device's number does not last through a reboot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DirectoryId {
    inode: u64,
    born: u128,
}

impl DirectoryId {
    /// `None` if there is no directory there, or its file system keeps no lasting identity.
    pub fn of(path: &Path) -> Option<Self> {
        let found = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_dir)?;
        let born = found.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos();
        (born > 0 && os::keeps_identity(path)).then_some(Self { inode: found.ino(), born })
    }
}

impl fmt::Display for DirectoryId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}", self.inode, self.born)
    }
}

impl std::str::FromStr for DirectoryId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (inode, born) = text.split_once('@').unwrap_or_default();
        Ok(Self { inode: inode.parse()?, born: born.parse()? })
    }
}

/// A directory that is held open, so that it can be found wherever it goes.
pub struct OpenDirectory(File);

impl OpenDirectory {
    pub fn new(path: &Path) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    /// `None` once it has been deleted.
    pub fn path(&self) -> Option<PathBuf> {
        os::path_of(&self.0).ok().filter(|_| self.0.metadata().is_ok_and(|found| found.nlink() > 0))
    }
}
