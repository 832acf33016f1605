//! A log as pages of text, which never split a character.

use std::sync::Arc;

use super::{Log, Piece};
use crate::contract::Timestamp;
use crate::contract::log::{LogItem, Stream};

/// A position, and for each stream the start of a character whose end has not been read yet.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TextCursor {
    pub position: u64,
    unfinished: [Vec<u8>; 2],
    /// The position was chosen blindly, so it may be inside a character.
    is_blind: bool,
}

impl TextCursor {
    pub fn at(position: u64) -> Self {
        Self { position, is_blind: position > 0, ..Self::default() }
    }

    pub fn to_numbers(&self) -> [u64; 3] {
        let pack = |bytes: &Vec<u8>| bytes.iter().fold(0, |packed, &byte| packed << 8 | u64::from(byte));
        [self.position, pack(&self.unfinished[0]), pack(&self.unfinished[1])]
    }

    pub fn from_numbers([position, stdout, stderr]: [u64; 3]) -> Self {
        let unpack = |packed: u64| packed.to_be_bytes().into_iter().filter(|&byte| byte != 0).collect();
        Self { position, unfinished: [unpack(stdout), unpack(stderr)], is_blind: false }
    }

    /// The text of the whole characters in `bytes`. The start of a last, cut one is kept for the next call.
    pub fn decode(&mut self, stream: Stream, mut bytes: &[u8]) -> String {
        if std::mem::take(&mut self.is_blind) {
            bytes = &bytes[bytes.iter().take(3).take_while(|&&byte| byte & 0xC0 == 0x80).count()..];
        }
        let unfinished = &mut self.unfinished[stream as usize];
        let mut bytes = [unfinished, bytes].concat();
        let is_cut = |start: &usize| {
            str::from_utf8(&bytes[*start..])
                .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
        };
        let whole = (bytes.len().saturating_sub(3)..bytes.len()).find(is_cut).unwrap_or(bytes.len());
        *unfinished = bytes.split_off(whole);
        String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }
}

#[derive(Debug, Default)]
pub struct TextPage {
    pub items: Vec<LogItem>,
    pub start: u64,
    pub dropped: u64,
    pub next: TextCursor,
}

impl TextPage {
    fn add(&mut self, stream: Stream, printed_at: Option<Timestamp>, text: String) {
        match self.items.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if (last.stream, last.printed_at) == (stream, printed_at) => last.text += &text,
            _ => self.items.push(LogItem { stream, text, service: None, printed_at }),
        }
    }

    /// Adds what is left of characters that will never be finished.
    pub fn finish(&mut self) {
        for (stream, bytes) in
            [Stream::Stdout, Stream::Stderr].into_iter().zip(std::mem::take(&mut self.next.unfinished))
        {
            self.add(
                stream,
                self.items.last().and_then(|last| last.printed_at),
                String::from_utf8_lossy(&bytes).into_owned(),
            );
        }
    }

    pub fn into_text(self) -> String {
        self.items.into_iter().map(|item| item.text).collect()
    }
}

impl Log {
    /// Reads on from `cursor`, but not past `until`: at most `items` items and `bytes` bytes, with no gap inside.
    pub fn read_text(
        self: &Arc<Self>,
        cursor: TextCursor,
        until: u64,
        items: usize,
        bytes: usize,
        with_times: bool,
    ) -> TextPage {
        let mut reader = self.read_from(cursor.position);
        let mut page = TextPage { start: cursor.position, next: cursor, ..TextPage::default() };
        loop {
            let has_begun = page.next.position > page.start;
            let full_at = page.start.saturating_add(bytes as u64).min(until);
            match reader.next_before(full_at) {
                Some(Piece::Gap(_)) if !has_begun => {
                    reader = self.read_from(page.start);
                    reader.next_before(until);
                    page.dropped += reader.position() - page.start;
                    (page.start, page.next) = (reader.position(), TextCursor::at(reader.position()));
                }
                Some(Piece::Chunk(chunk)) => {
                    let origin = (chunk.stream, with_times.then_some(chunk.printed_at));
                    let continues =
                        page.items.last().is_some_and(|last| (last.stream, last.printed_at) == origin);
                    if page.items.len() >= items && !continues {
                        return page;
                    }
                    let text = page.next.decode(chunk.stream, &chunk.bytes);
                    page.add(chunk.stream, origin.1, text);
                    page.next.position = chunk.end();
                }
                Some(Piece::Gap(_)) | None => return page,
            }
        }
    }

    /// Both streams' last `bytes` bytes, as text.
    pub fn last_text(self: &Arc<Self>, bytes: usize) -> String {
        self.last_text_of(0..self.end(), bytes)
    }

    /// The last `bytes` bytes of `range`, as text.
    pub fn last_text_of(self: &Arc<Self>, range: std::ops::Range<u64>, bytes: usize) -> String {
        let start = TextCursor::at(range.start.max(range.end.saturating_sub(bytes as u64)));
        self.read_text(start, range.end, usize::MAX, bytes, false).into_text()
    }

    /// The position of the first output that was printed at `time` or later.
    pub fn start_of_time(self: &Arc<Self>, time: Timestamp) -> u64 {
        let (mut low, mut high) = (0, self.end());
        while low < high {
            let middle = low.midpoint(high);
            let mut reader = self.read_from(middle);
            match reader.next_before(high) {
                Some(Piece::Chunk(chunk)) if chunk.printed_at >= time => high = middle,
                _ => low = reader.position().max(middle + 1),
            }
        }
        low
    }

    /// The last line that holds anything. After `\r`, that is its latest frame.
    pub fn latest_line(self: &Arc<Self>) -> Option<String> {
        self.last_text(1024).rsplit(['\n', '\r']).find(|line| !line.trim().is_empty()).map(str::to_owned)
    }
}
