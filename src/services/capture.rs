//! Copying a service's output from its FIFOs to its log, and noticing the text that says that it is ready.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::files::Files;
use crate::contract::escapes::Escapes;
use crate::contract::log::Stream;
use crate::hooks;
use crate::output::{Log, Piece, Writer};
use crate::platform::poll::Interest;
use crate::platform::service::open_fifo;
use crate::platform::stdio;

/// How much a service can print on each stream while no daemon reads it, where the system allows as much.
const PIPE_BYTES: usize = 256 << 10;

pub struct Capture {
    pub log: Writer,
    fifos: Vec<(Stream, File)>,
    search: Option<TextSearch>,
    /// Standard error, where coyard's own lines go, has one that is not ended.
    is_mid_line: bool,
}

struct TextSearch {
    text: Vec<u8>,
    /// The end of each stream so far, without colours, since the text may come in pieces.
    tails: [(Escapes, Vec<u8>); 2],
    has_seen: bool,
}

impl TextSearch {
    fn feed(&mut self, stream: Stream, bytes: &[u8]) {
        let (escapes, tail) = &mut self.tails[stream as usize];
        escapes.copy_text(bytes, tail);
        self.has_seen |= memchr::memmem::find(tail, &self.text).is_some();
        tail.drain(..tail.len().saturating_sub(self.text.len()));
    }
}

impl Capture {
    pub fn new(log: Writer) -> Self {
        Self { log, fifos: Vec::new(), search: None, is_mid_line: false }
    }

    pub fn connect(&mut self, files: &Files) -> io::Result<()> {
        for (stream, path) in files.fifos.iter().skip(self.fifos.len()) {
            let fifo = open_fifo(path, false)?;
            stdio::widen(&fifo, PIPE_BYTES);
            self.fifos.push((*stream, fifo));
        }
        Ok(())
    }

    /// Watches for `text` from now on, in place of any other.
    pub fn look_for(&mut self, text: Option<&String>) {
        self.search = text.map(|text| TextSearch {
            text: Escapes::strip(text),
            tails: Default::default(),
            has_seen: false,
        });
    }

    /// Also looks through what `log` has held since `offset`.
    pub fn look_back(&mut self, log: &Arc<Log>, offset: u64) {
        let (mut reader, end) = (log.read_from(offset), log.end());
        while let Some(search) = self.search.as_mut().filter(|search| !search.has_seen)
            && let Some(piece) = reader.next_before(end)
        {
            if let Piece::Chunk(chunk) = piece {
                search.feed(chunk.stream, &chunk.bytes);
            }
        }
    }

    pub fn has_seen(&self) -> bool {
        self.search.as_ref().is_some_and(|search| search.has_seen)
    }

    pub fn interests(&self) -> [Interest<'_>; 2] {
        [0, 1].map(|index| Interest::maybe_readable(self.fifos.get(index).map(|(_, fifo)| fifo)))
    }

    /// Copies all that is waiting now.
    pub fn drain(&mut self) {
        for (stream, fifo) in &self.fifos {
            let mut left = stdio::unread_bytes(fifo);
            while left > 0 {
                // A crash must not take the ready text with it, so that stays in the FIFO until it is in the log.
                let mut bytes = Vec::with_capacity(left);
                let has_peeked = self.search.is_some() && stdio::peek_into(fifo, &mut bytes).is_ok();
                if !has_peeked && stdio::read_into(fifo, &mut bytes).is_err() || bytes.is_empty() {
                    break;
                }
                hooks::point("service.before_log");
                self.search.iter_mut().for_each(|search| search.feed(*stream, &bytes));
                if *stream == Stream::Stderr {
                    self.is_mid_line = !bytes.ends_with(b"\n");
                }
                let count = bytes.len();
                self.log.append(*stream, bytes.into());
                if has_peeked {
                    stdio::read_into(fifo, &mut Vec::with_capacity(count)).ok();
                }
                left = left.saturating_sub(count);
            }
        }
    }

    /// Adds a line of coyard's own.
    pub fn say(&mut self, line: impl std::fmt::Display) {
        let ending = if std::mem::take(&mut self.is_mid_line) { "\n" } else { "" };
        self.log.append(Stream::Stderr, format!("{ending}coyard: {line}\n").into());
    }
}
