//! Searching a log that is too large for a browser to hold.

use std::ops::Range;
use std::sync::Arc;

use memchr::{memchr, memmem, memrchr};

use crate::api::{Answer, Api, Caller, project};
use crate::contract::browser::{FoundLine, SearchLog, Searched};
use crate::contract::escapes::Escapes;
use crate::contract::{Error, Result};
use crate::output::{Log, Piece};
use crate::store::services::service_key;

const MAX_TEXT: usize = 1000;
/// How far either side of a match its line may extend.
const LINE_CONTEXT: usize = 2048;
const BLOCK: u64 = 1 << 20;
/// Blocks overlap, so that the match and the line around it are whole in one of them.
const OVERLAP: u64 = 8192;
const BLOCKS_PER_REQUEST: usize = 16;

impl Answer for SearchLog {
    fn answer(self, api: &Api, _: &Caller) -> Result<Searched> {
        if !(1..=MAX_TEXT).contains(&self.text.len()) || self.text.contains('\n') {
            return Err(Error::invalid("`text` must be one line of 1 to 1,000 bytes").argument("text"));
        }
        let name = match (self.operation_id, self.project, self.service) {
            (Some(reference), project, None) => api.find(&reference, project)?.to_string(),
            (None, Some(path), Some(service)) => {
                let project = project(&path)?;
                api.host.services.check_known(&project, std::slice::from_ref(&service))?;
                service_key(&project, &service)
            }
            _ => {
                let message = "say whose output to search: `operation_id`, or `project` and `service`";
                return Err(Error::invalid(message).argument("operation_id"));
            }
        };
        Ok(search(
            &api.host.stored_log(name)?,
            self.text.to_ascii_lowercase().as_bytes(),
            self.offset,
            self.backward,
        ))
    }
}

fn search(log: &Arc<Log>, text: &[u8], offset: Option<u64>, backward: bool) -> Searched {
    let (first, end) = (first_kept(log), log.end());
    let mut from = offset.unwrap_or(if backward { end } else { 0 }).max(first).min(end);
    for _ in 0..BLOCKS_PER_REQUEST {
        let block = if backward {
            from.saturating_sub(BLOCK).max(first)..from
        } else {
            from..(from + BLOCK).min(end)
        };
        let around = block.start.saturating_sub(OVERLAP).max(first)..(block.end + OVERLAP).min(end);
        let within = (block.start - around.start) as usize..(block.end - around.start) as usize;
        if let Some(line) = line_with(&read(log, around.clone()), within, text, backward) {
            let [start_offset, end_offset] = [line.start, line.end].map(|index| around.start + index as u64);
            return Searched { line: Some(FoundLine { start_offset, end_offset }), next_offset: None };
        }
        from = if backward { block.start } else { block.end };
        if from == if backward { first } else { end } {
            return Searched::default();
        }
    }
    Searched { line: None, next_offset: Some(from) }
}

fn first_kept(log: &Arc<Log>) -> u64 {
    if let Some(Piece::Gap(bytes)) = log.read_from(0).next_before(log.end()) { bytes } else { 0 }
}

/// Output that is no longer kept reads as empty lines.
fn read(log: &Arc<Log>, range: Range<u64>) -> Vec<u8> {
    let (mut reader, mut bytes) = (log.read_from(range.start), Vec::new());
    while let Some(piece) = reader.next_before(range.end) {
        match piece {
            Piece::Chunk(chunk) => bytes.extend_from_slice(&chunk.bytes),
            Piece::Gap(length) => bytes.resize(bytes.len() + length as usize, b'\n'),
        }
    }
    bytes
}

/// The line of the first, or last, match that starts `within` that part of `output`.
fn line_with(output: &[u8], within: Range<usize>, text: &[u8], last: bool) -> Option<Range<usize>> {
    let (plain, shifts) = plain(output);
    let unshifted = |index: usize| {
        let earlier = shifts.partition_point(|&(from, _)| from <= index).checked_sub(1);
        index + earlier.map_or(0, |earlier| shifts[earlier].1)
    };
    let mut matches = memmem::find_iter(&plain, text).map(unshifted).filter(|start| within.contains(start));
    let found = if last { matches.last() } else { matches.next() }?;
    let (earliest, latest) = (found.saturating_sub(LINE_CONTEXT), (found + LINE_CONTEXT).min(output.len()));
    let start = memrchr(b'\n', &output[earliest..found]).map_or(earliest, |index| earliest + index + 1);
    Some(start..memchr(b'\n', &output[found..latest]).map_or(latest, |index| found + index + 1))
}

/// `output` in lower case and without its control sequences, and from each index of that, how much has been left out.
fn plain(output: &[u8]) -> (Vec<u8>, Vec<(usize, usize)>) {
    let (mut plain, mut shifts, mut rest) = (Vec::with_capacity(output.len()), Vec::new(), output);
    while let Some(start) = memchr(0x1b, rest) {
        plain.extend_from_slice(&rest[..start]);
        rest = &rest[start + Escapes::length_at_start(&rest[start..])..];
        shifts.push((plain.len(), output.len() - rest.len() - plain.len()));
    }
    plain.extend_from_slice(rest);
    plain.make_ascii_lowercase();
    (plain, shifts)
}
