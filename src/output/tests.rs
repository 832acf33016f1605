//! The log format, over random output and random damage.

use std::fs;
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::{Limit, Log, Logs, Piece, TextCursor, Writer};
use crate::contract::log::Stream;

type Writes = Vec<(Stream, Vec<u8>)>;

const CAP: u64 = 16 << 10;

/// Opens the log afresh, with nothing of it in memory.
fn open(directory: &TempDir) -> Arc<Log> {
    Logs::new(directory.path().to_owned(), Arc::default()).open("log")
}

fn append(log: &Arc<Log>, bytes: u64, writes: &Writes) {
    let mut writer = Writer::open(log.directory.clone(), log.end(), Limit { bytes, is_disk_full: false });
    for (stream, bytes) in writes {
        writer.append(*stream, bytes, |_| panic!("it was not stored"));
        assert_eq!(writer.trim(u64::MAX), None);
    }
}

/// As a series of keepers would store them, every other one dying in the middle of a frame.
fn stored(writes: &Writes) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (number, some) in writes.chunks(3).enumerate() {
        append(&open(&directory), u64::MAX, &some.to_vec());
        let log = open(&directory);
        if let Some(last) = log.contents.lock().segments.back().filter(|_| number % 2 == 1) {
            let path = last.path(&log.directory);
            fs::write(&path, [fs::read(&path).unwrap(), vec![1, 0]].concat()).unwrap();
        }
    }
    directory
}

#[test]
fn a_new_writer_goes_on_in_the_last_file() {
    let directory = tempfile::tempdir().unwrap();
    (0..3).for_each(|_| append(&open(&directory), CAP, &vec![(Stream::Stdout, b"ready\n".to_vec())]));
    assert_eq!(
        (open(&directory).end(), fs::read_dir(directory.path().join("log")).unwrap().count()),
        (18, 1)
    );
}

/// Each byte with its stream, or `None` where it is not kept.
fn read(log: &Arc<Log>, from: u64) -> Vec<Option<(Stream, u8)>> {
    let mut reader = log.read_from(from);
    let bytes = |piece| match piece {
        Piece::Chunk(chunk) => chunk.bytes.iter().map(|&byte| Some((chunk.stream, byte))).collect(),
        Piece::Gap(length) => vec![None; length as usize],
    };
    std::iter::from_fn(|| reader.next_before(log.end())).flat_map(bytes).collect()
}

fn flat(writes: &Writes) -> Vec<Option<(Stream, u8)>> {
    writes.iter().flat_map(|(stream, bytes)| bytes.iter().map(|&byte| Some((*stream, byte)))).collect()
}

fn writes(longest: usize) -> impl Strategy<Value = Writes> {
    // These are the bytes of a few characters, so that whole, cut and invalid ones all occur.
    let byte = prop::sample::select("a\n\0é€😀".as_bytes());
    vec((prop::sample::select(Stream::ALL), vec(byte, 1..longest)), 1..12)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn it_reads_back_from_any_position(writes in writes(40), from: Index) {
        let (directory, all) = (stored(&writes), flat(&writes));
        let from = from.index(all.len() + 1);
        prop_assert_eq!(read(&open(&directory), from as u64), &all[from..]);
    }

    #[test]
    fn a_cap_keeps_the_newest_and_shows_the_rest_as_a_gap(writes in writes(2000)) {
        let (directory, all) = (tempfile::tempdir().unwrap(), flat(&writes));
        append(&open(&directory), CAP, &writes);
        let log = open(&directory);
        let found = read(&log, 0);
        let dropped = found.iter().take_while(|byte| byte.is_none()).count();
        prop_assert!(log.disk_bytes() <= CAP && dropped < all.len());
        prop_assert!(found[dropped..] == all[dropped..]);
    }

    #[test]
    fn pages_add_up_to_each_streams_text(writes in writes(12), items in 1..4usize, bytes in 1..20usize) {
        let directory = stored(&writes);
        let (log, mut cursor, mut found) = (open(&directory), [0; 3], Vec::new());
        while cursor[0] < log.end() {
            let mut page = log.read_text(TextCursor::from_numbers(cursor), log.end(), items, bytes, false);
            prop_assert!(page.items.len() <= items && page.next.position > cursor[0]);
            if page.next.position == log.end() {
                page.finish();
            }
            cursor = page.next.to_numbers();
            found.extend(page.items);
        }
        for &stream in Stream::ALL {
            let printed: Vec<u8> = writes.iter().filter(|it| it.0 == stream).flat_map(|it| it.1.clone()).collect();
            let text: String = found.iter().filter(|it| it.stream == stream).map(|it| it.text.as_str()).collect();
            prop_assert_eq!(text, String::from_utf8_lossy(&printed));
        }
    }

    #[test]
    fn the_tail_starts_where_its_lines_do(writes in writes(12), lines in 0..12usize) {
        let directory = stored(&writes);
        let all: Vec<u8> = writes.into_iter().flat_map(|(_, bytes)| bytes).collect();
        let tail: usize = all.split_inclusive(|&byte| byte == b'\n').rev().take(lines).map(<[u8]>::len).sum();
        prop_assert_eq!(open(&directory).start_of_tail(lines), (all.len() - tail) as u64);
    }

    #[test]
    fn a_torn_segment_loses_output_but_invents_none(writes in writes(40), more in writes(40), which: Index, at: Index) {
        let directory = stored(&writes);
        damage(&directory, which, |bytes| bytes.truncate(at.index(bytes.len())));
        let log = open(&directory);
        let (found, end) = (read(&log, 0), log.end());
        prop_assert!(found.iter().zip(flat(&writes)).all(|(found, written)| found.is_none() || *found == written));
        append(&log, u64::MAX, &more);
        prop_assert_eq!(read(&open(&directory), end), flat(&more));
    }

    #[test]
    fn any_damage_can_be_read_past(writes in writes(40), which: Index, changes in vec(any::<(Index, u8)>(), 1..6)) {
        let directory = stored(&writes);
        damage(&directory, which, |bytes| changes.iter().for_each(|(at, byte)| *at.get_mut(bytes) = *byte));
        let log = open(&directory);
        prop_assert_eq!(read(&log, 0).len() as u64, log.end());
        prop_assert!(log.start_of_tail(3) <= log.end());
        _ = log.latest_line();
    }
}

fn damage(directory: &TempDir, which: Index, change: impl FnOnce(&mut Vec<u8>)) {
    let mut paths: Vec<_> =
        fs::read_dir(directory.path().join("log")).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    let mut bytes = fs::read(which.get(&paths)).unwrap();
    change(&mut bytes);
    fs::write(which.get(&paths), bytes).unwrap();
}
