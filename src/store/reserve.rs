//! A file whose only purpose is to be deleted when the disk fills, so that work can still be cancelled and finished.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::platform::files;

const BYTES: usize = 1 << 20;

pub struct Reserve {
    path: PathBuf,
    is_spent: Arc<AtomicBool>,
}

impl Reserve {
    pub fn new(path: PathBuf) -> Self {
        let is_whole = fs::metadata(&path).is_ok_and(|found| found.len() == BYTES as u64);
        Self { path, is_spent: Arc::new((!is_whole).into()) }
    }

    pub fn is_spent(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.is_spent)
    }

    pub fn is_intact(&self) -> bool {
        !self.is_spent.load(Ordering::SeqCst)
    }

    /// Frees the space. False if there was none to free.
    pub fn spend(&self) -> bool {
        self.is_spent.store(true, Ordering::SeqCst);
        fs::remove_file(&self.path).is_ok()
    }

    /// Sets the space aside again if it is spent and the disk has room.
    pub fn refill(&self) {
        let fill = || -> io::Result<()> {
            // Random, because some file systems compress.
            let mut block = [0; BYTES / 16];
            let mut file = files::private().truncate(true).open(&self.path)?;
            (0..16).try_for_each(|_| {
                getrandom::fill(&mut block).map_err(|error| io::Error::other(error.to_string()))?;
                file.write_all(&block)
            })
        };
        if !self.is_intact() {
            match fill() {
                Ok(()) => self.is_spent.store(false, Ordering::SeqCst),
                Err(_) => drop(self.spend()),
            }
        }
    }
}
