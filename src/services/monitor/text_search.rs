//! Searching a service's output for the text of an `output` check.

use std::sync::Arc;

use crate::contract::escapes::Escapes;
use crate::output::{Log, Piece, Reader};
use crate::platform::poll::Waker;

pub struct TextSearch {
    reader: Reader,
    text: Vec<u8>,
    /// The end of each stream so far, without colours, since the text may come in pieces.
    tails: [(Escapes, Vec<u8>); 2],
}

impl TextSearch {
    /// Searches from position `start` on.
    pub fn new(log: &Arc<Log>, start: u64, text: &str) -> Self {
        Self { reader: log.read_from(start), text: Escapes::strip(text), tails: Default::default() }
    }

    /// Wakes `waker` when there is more to search.
    pub fn follow(self, waker: &Arc<Waker>) -> Self {
        Self { reader: self.reader.follow(waker, false), ..self }
    }

    /// Fails, saying why, unless the text has been printed since the last call.
    pub fn check(&mut self) -> Result<(), String> {
        let (end, mut is_found) = (self.reader.log_end(), false);
        while let Some(piece) = self.reader.next_before(end) {
            let Piece::Chunk(chunk) = piece else { continue };
            let (escapes, tail) = &mut self.tails[chunk.stream as usize];
            escapes.copy_text(&chunk.bytes, tail);
            is_found |= memchr::memmem::find(tail, &self.text).is_some();
            tail.drain(..tail.len().saturating_sub(self.text.len().saturating_sub(1)));
        }
        is_found.ok_or_else(|| format!("it has not printed {:?}", String::from_utf8_lossy(&self.text)))
    }
}
