//! The output of one service, or of several merged by when it was printed.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::logs::{PAGE_BYTES, first_position};
use crate::api::{Answer, Api, Caller, project};
use crate::bus::Topic;
use crate::contract::log::{LogItem, LogPage, ReadLog};
use crate::contract::page::{self, Cursors};
use crate::contract::service::ReadServiceLog;
use crate::contract::{Error, OsText, Result};
use crate::output::{Chunk, Log, Piece, Reader, TextCursor};
use crate::store::services::service_key;

impl Answer for ReadServiceLog {
    fn answer(self, api: &Api, caller: &Caller) -> Result<LogPage> {
        let project = project(&self.project)?;
        let Self {
            service,
            services,
            after,
            offset,
            tail,
            tail_bytes,
            since,
            timestamps,
            limit,
            max_bytes,
            wait,
            ..
        } = self;
        let query = ReadLog {
            after,
            offset,
            tail,
            tail_bytes,
            since,
            timestamps,
            limit,
            max_bytes,
            wait,
            ..ReadLog::default()
        };
        let named = Vec::from_iter(service.iter().chain(&services).cloned());
        api.host.services.check_known(&project, &named)?;
        match service {
            Some(name) if services.is_empty() => {
                api.log_page(caller, &service_key(&project, &name), &query, Topic::Closing, || Ok(None))
            }
            _ => Merge::answer(api, caller, &project, &named, &query),
        }
    }
}

/// One service's log, and how far it has been read.
struct Source {
    name: String,
    log: Arc<Log>,
    cursor: TextCursor,
    reader: Reader,
    /// Read, and not yet on a page.
    next: Option<Chunk>,
}

impl Source {
    /// Reads ahead, but not past `end`. Returns how much it found to be no longer kept.
    fn read_ahead(&mut self, end: u64) -> u64 {
        let mut dropped = 0;
        while self.next.is_none() {
            match self.reader.next_before(end) {
                Some(Piece::Chunk(chunk)) => self.next = Some(chunk),
                Some(Piece::Gap(bytes)) => {
                    (dropped, self.cursor) = (dropped + bytes, TextCursor::at(self.reader.position()))
                }
                None => break,
            }
        }
        dropped
    }
}

/// Its cursor is a part that names the project, then a part for each service.
struct Merge {
    cursors: Cursors,
    /// By the number of the service's record.
    sources: BTreeMap<u64, Source>,
    most_items: usize,
    most_bytes: usize,
    with_times: bool,
}

impl Merge {
    /// Without any `names`, it reads all of the project's services.
    fn answer(
        api: &Api,
        caller: &Caller,
        project: &OsText,
        names: &[String],
        query: &ReadLog,
    ) -> Result<LogPage> {
        if query.offset.is_some() {
            return Err(Error::invalid("`offset` is a position in one `service`'s output").argument("offset"));
        }
        let mut merge = Self {
            cursors: Cursors::new("logs --services", project.bytes()),
            sources: BTreeMap::new(),
            most_items: page::limit(query.limit.or(Some(page::MAX_ITEMS)))?,
            most_bytes: query.max_bytes.unwrap_or(PAGE_BYTES).clamp(4, PAGE_BYTES),
            with_times: query.timestamps,
        };
        let given = query.after.as_deref().map(|cursor| merge.decode(cursor)).transpose()?;
        let start = |number: u64, log: &Arc<Log>| match &given {
            Some(given) if let Some(cursor) = given.get(&number) => cursor.clone(),
            Some(_) => TextCursor::default(),
            None => TextCursor::at(first_position(log, query)),
        };
        let read = || {
            // A service may start for the first time while the caller waits.
            let records = api.host.store.read(|db| db.services(project))?.into_iter();
            for record in records.filter(|it| names.is_empty() || names.contains(&it.instance.name)) {
                merge.sources.entry(record.number).or_insert_with(|| {
                    let log = api.host.logs.open(record.instance.key());
                    let cursor = start(record.number, &log);
                    let reader = log.read_from(cursor.position).follow(&caller.waiter.waker, false);
                    Source { name: record.instance.name, log, cursor, reader, next: None }
                });
            }
            Ok(merge.page())
        };
        api.read_until(caller, Topic::Everything, query.wait, read, |page| {
            page.end_offset > page.start_offset || page.dropped_bytes > 0
        })
    }

    fn decode(&self, cursor: &str) -> Result<BTreeMap<u64, TextCursor>> {
        let mut parts = cursor.split('_');
        let [] = self.cursors.decode(parts.next().unwrap_or_default())?;
        let position = |[number, numbers @ ..]: [u64; 4]| (number, TextCursor::from_numbers(numbers));
        parts.map(|part| self.cursors.decode(part).map(position)).collect()
    }

    fn encode(&self) -> String {
        let parts = self.sources.iter().map(|(&number, source)| {
            let [position, stdout, stderr] = source.cursor.to_numbers();
            format!("_{}", self.cursors.encode(&[number, position, stdout, stderr]))
        });
        self.cursors.encode(&[]) + &parts.collect::<String>()
    }

    fn page(&mut self) -> LogPage {
        let mut sources = Vec::from_iter(self.sources.values_mut().map(|source| (source.log.end(), source)));
        let (mut items, mut taken, mut dropped_bytes) = (Vec::<LogItem>::new(), 0, 0);
        while taken < self.most_bytes {
            dropped_bytes += sources.iter_mut().map(|(end, source)| source.read_ahead(*end)).sum::<u64>();
            let ready = sources.iter_mut().filter_map(|(_, it)| Some((it.next.as_ref()?.printed_at, it)));
            let Some((_, source)) = ready.min_by_key(|&(printed_at, _)| printed_at) else { break };
            let Some(mut chunk) = source.next.take() else { break };
            let (stream, service) = (chunk.stream, Some(source.name.clone()));
            let printed_at = self.with_times.then_some(chunk.printed_at);
            if items
                .last()
                .is_none_or(|it| (it.stream, &it.service, it.printed_at) != (stream, &service, printed_at))
            {
                if items.len() == self.most_items {
                    break;
                }
                items.push(LogItem { stream, text: String::new(), service, printed_at });
            }
            chunk.bytes.truncate(self.most_bytes - taken);
            taken += chunk.bytes.len();
            let text = source.cursor.decode(stream, &chunk.bytes);
            source.cursor.position = chunk.end();
            items.last_mut().into_iter().for_each(|last| last.text += &text);
        }
        items.retain(|item| !item.text.is_empty());
        let size = sources.iter().map(|(end, _)| end).sum();
        let end_offset = sources.iter().map(|(end, source)| source.cursor.position.min(*end)).sum::<u64>();
        LogPage {
            items,
            next_cursor: self.encode(),
            has_more: end_offset < size,
            eof: false,
            dropped_bytes,
            start_offset: end_offset - taken as u64,
            end_offset,
            size,
        }
    }
}
