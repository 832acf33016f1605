//! Which pipes lead to which, through the processes between them.

use std::fs::{self, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use rustix::fs::OFlags;

use super::os;
use super::stdio::{Descriptors, inspect};

/// A pipe, the same from both its ends.
#[derive(Clone, Copy, PartialEq)]
pub struct PipeId(u64, u64);

impl PipeId {
    fn from(found: Metadata) -> Option<Self> {
        found.file_type().is_fifo().then(|| Self(found.dev(), found.ino()))
    }

    /// The standard output of another process. Where there is no `/proc`, it is not to be had.
    pub(super) fn written_by(pid: i32) -> Option<Self> {
        Self::from(fs::metadata(format!("/proc/{pid}/fd/1")).ok()?)
    }
}

/// The pipes that a command reads and writes.
#[derive(Clone, Default)]
pub struct Pipes {
    pub inputs: Vec<PipeId>,
    pub outputs: Vec<PipeId>,
}

impl Pipes {
    /// A pipe that it has both ends of, as that of make's job server, is not one that it writes to others by.
    pub fn among(descriptors: &Descriptors) -> Self {
        let mut pipes = Self::default();
        for (_, fd) in descriptors.borrow() {
            let is_output =
                rustix::fs::fcntl_getfl(fd).is_ok_and(|it| it & OFlags::ACCMODE == OFlags::WRONLY);
            let side = if is_output { &mut pipes.outputs } else { &mut pipes.inputs };
            side.extend(inspect(fd).and_then(PipeId::from));
        }
        pipes.outputs.retain(|pipe| !pipes.inputs.contains(pipe));
        pipes
    }

    pub fn add(&mut self, more: &Self) {
        self.inputs.extend(&more.inputs);
        self.outputs.extend(&more.outputs);
    }

    pub fn could_feed(&self, reader: &Self) -> bool {
        !self.outputs.is_empty() && !reader.inputs.is_empty()
    }
}

/// For each process whose standard output is a pipe, the inode of each pipe that it reads with the inode of that one.
pub struct Filters(Vec<(u64, u64)>);

impl Filters {
    /// It looks at every process.
    pub fn find() -> Self {
        // Following the link could hang on someone's network file system.
        let inode = |path: &std::path::Path| -> Option<u64> {
            fs::read_link(path).ok()?.to_str()?.strip_prefix("pipe:[")?.strip_suffix(']')?.parse().ok()
        };
        let mut found = Vec::new();
        for pid in os::pids() {
            let directory = std::path::PathBuf::from(format!("/proc/{pid}/fd"));
            let Some(output) = inode(&directory.join("1")) else { continue };
            // A shell reads `$(...)` on some other descriptor than its standard input.
            let inputs = super::files::entries(&directory)
                .filter(|link| link.metadata().is_ok_and(|it| it.mode() & 0o400 != 0));
            found.extend(inputs.filter_map(|link| Some((inode(&link.path())?, output))));
        }
        Self(found)
    }

    /// Whether what `writer` writes reaches `reader`, directly or through these.
    pub fn connect(&self, writer: &Pipes, reader: &Pipes) -> bool {
        writer.outputs.iter().any(|&PipeId(device, first)| {
            let (mut filters, mut reached) = (self.0.clone(), vec![first]);
            while let Some(next) = filters.iter().position(|(input, _)| reached.contains(input)) {
                reached.push(filters.swap_remove(next).1);
            }
            reached.into_iter().any(|inode| reader.inputs.contains(&PipeId(device, inode)))
        })
    }
}
