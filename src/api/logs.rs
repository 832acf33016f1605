//! Output as pages of text.

use std::sync::Arc;

use super::{Answer, Api, Caller};
use crate::bus::{Topic, Update};
use crate::contract::log::{LogPage, ReadLog};
use crate::contract::page::{self, Cursors};
use crate::contract::{Operation, Result};
use crate::output::{Log, TextCursor};

pub const PAGE_BYTES: usize = 256 << 10;
const TAIL_BYTES: usize = 4 << 10;

impl Api {
    pub(super) fn output_tail(&self, operation: &Operation) -> Option<String> {
        (operation.state.is_terminal() && !operation.record).then(|| match operation.output_bytes {
            0 => String::new(),
            _ => self.host.stored_log(operation.id).map(|log| log.last_text(TAIL_BYTES)).unwrap_or_default(),
        })
    }

    /// One page of the log called `name`. `final_size` says how much was printed, once no more ever will be; it is
    /// asked again after each event on `topic`.
    pub fn log_page(
        &self,
        caller: &Caller,
        name: &str,
        query: &ReadLog,
        topic: Topic,
        final_size: impl Fn() -> Result<Option<u64>>,
    ) -> Result<LogPage> {
        let log = self.host.stored_log(name)?;
        let cursors = Cursors::new("logs", log.name());
        let start = starting_point(&log, &cursors, query)?;
        let items = page::limit(query.limit.or(Some(page::MAX_ITEMS)))?;
        let bytes = query.max_bytes.unwrap_or(PAGE_BYTES).clamp(4, PAGE_BYTES);
        let _follower = log.read_from(0).follow(&caller.waiter.waker, false);
        let read = || {
            let final_size = final_size()?;
            let size = log.end().max(final_size.unwrap_or(0));
            let mut page = log.read_text(start.clone(), size, items, bytes, query.timestamps);
            let has_more = page.next.position < size;
            let eof = final_size.is_some() && !has_more;
            if eof {
                page.finish();
            }
            Ok(LogPage {
                next_cursor: cursors.encode(&page.next.to_numbers()),
                items: page.items,
                has_more,
                eof,
                dropped_bytes: page.dropped,
                start_offset: page.start,
                end_offset: page.next.position,
                size,
            })
        };
        self.read_until(caller, topic, query.wait, read, |page| page.eof || page.end_offset > start.position)
    }
}

fn starting_point(log: &Arc<Log>, cursors: &Cursors, query: &ReadLog) -> Result<TextCursor> {
    Ok(match *query {
        ReadLog { after: Some(ref cursor), .. } => TextCursor::from_numbers(cursors.decode(cursor)?),
        ReadLog { offset: Some(offset), .. } => TextCursor::at(offset),
        _ => TextCursor::at(first_position(log, query)),
    })
}

/// Where `tail`, `tail_bytes` and `since` say to start.
pub(super) fn first_position(log: &Arc<Log>, query: &ReadLog) -> u64 {
    let tail = query.tail.map(|lines| log.start_of_tail(lines));
    let tail = tail.or(query.tail_bytes.map(|bytes| log.end().saturating_sub(bytes)));
    tail.max(query.since.map(|time| log.start_of_time(time))).unwrap_or(0)
}

impl Answer for ReadLog {
    fn answer(self, api: &Api, caller: &Caller) -> Result<LogPage> {
        let id = api.find(&self.id, self.project.clone())?;
        let nested = api.begin_wait(caller, id, self.wait)?;
        api.log_page(caller, &id.to_string(), &self, Topic::Operation(id), || {
            let operation = api.look_at(id, Update::None, nested.as_ref())?;
            Ok(operation.state.is_terminal().then_some(operation.output_bytes))
        })
    }
}
