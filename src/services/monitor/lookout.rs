//! Noticing the text that says that a service is ready.

use std::sync::Arc;

use crate::contract::escapes::Escapes;
use crate::output::{Log, Piece, Reader};
use crate::platform::poll::Waker;

pub struct Lookout {
    reader: Reader,
    text: Vec<u8>,
    /// The end of each stream so far, without colours, since the text may come in pieces.
    tails: [(Escapes, Vec<u8>); 2],
}

impl Lookout {
    /// Looks for `text` from position `start` on. `waker` is woken when there is more to look through.
    pub fn new(log: &Arc<Log>, start: u64, text: &str, waker: &Arc<Waker>) -> Self {
        let reader = log.read_from(start).follow(waker, false);
        Self { reader, text: Escapes::strip(text), tails: Default::default() }
    }

    /// Whether the text has been printed since the last call.
    pub fn finds(&mut self) -> bool {
        let end = self.reader.log_end();
        while let Some(piece) = self.reader.next_before(end) {
            let Piece::Chunk(chunk) = piece else { continue };
            let (escapes, tail) = &mut self.tails[chunk.stream as usize];
            escapes.copy_text(&chunk.bytes, tail);
            if memchr::memmem::find(tail, &self.text).is_some() {
                return true;
            }
            tail.drain(..tail.len().saturating_sub(self.text.len()));
        }
        false
    }
}
