//! The parsers of cursors, query strings and durations, over random input.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::log::ReadLog;
use super::operation::ListOperations;
use super::page::Cursors;
use super::text::{clip, suggestion};
use super::{Environment, OperationId, OsText, Query, Span, State, Timestamp, fields, id, to_json};

fn os_text() -> impl Strategy<Value = OsText> {
    prop_oneof![vec(1..=255u8, 1..20).prop_map(OsText::from_bytes), "[^\0]{1,20}".prop_map(OsText::from)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_cursor_reads_back_only_for_its_own_command_and_subject(subject in ".{0,30}", numbers: [u64; 3]) {
        let cursor = Cursors::new("logs", &subject).encode(&numbers);
        prop_assert_eq!(Cursors::new("logs", &subject).decode(&cursor), Ok(numbers));
        prop_assert!(Cursors::new("logs", &subject).decode::<1>(&cursor).is_err());
        prop_assert!(Cursors::new("audit", &subject).decode::<3>(&cursor).is_err());
        prop_assert!(Cursors::new("logs", subject + "x").decode::<3>(&cursor).is_err());
    }

    #[test]
    fn a_damaged_cursor_is_refused(numbers: [u64; 3], at: Index, cut in 0..3usize, put in "[0-9a-fA-F.+é-]{0,2}") {
        let cursors = Cursors::new("logs", "subject");
        let sound = cursors.encode(&numbers);
        let (mut damaged, at) = (sound.clone(), at.index(sound.len()));
        damaged.replace_range(at..sound.len().min(at + cut), &put);
        prop_assert_eq!(cursors.decode::<3>(&damaged).is_ok(), damaged == sound);
    }

    #[test]
    fn a_query_survives_its_query_string(
        project in os_text(),
        label in ".{1,20}",
        state in vec(prop::sample::select(State::ALL), 0..3),
        limit: Option<usize>,
        work_only: bool,
    ) {
        let query = ListOperations { project: Some(project), label: Some(label), state, limit, work_only, unmended: !work_only, after: None, wait: None };
        let target = fields::to_target(ListOperations::PATH, &query);
        let read = fields::from_target::<ListOperations>(ListOperations::PATH, &target).unwrap().unwrap();
        prop_assert_eq!(to_json(&read), to_json(&query));
    }

    #[test]
    fn a_bad_query_string_names_its_field(
        query in "((id|after|offset|tail|wait|limit|project|é)(=[%0-9a-f+,.eé-]{0,25})?&){0,4}"
    ) {
        let read = fields::from_target::<ReadLog>(ReadLog::PATH, &format!("/operations/x/logs?{query}")).unwrap();
        prop_assert!(read.err().is_none_or(|error| query.contains(error.details.other["argument"].as_str().unwrap())));
    }

    #[test]
    fn any_bytes_survive_json(name in os_text(), value in os_text()) {
        prop_assume!(!name.bytes().contains(&b'='));
        let env = Environment::from_iter([(name, value)]);
        prop_assert_eq!(serde_json::from_value::<Environment>(to_json(&env)).unwrap(), env);
    }

    #[test]
    fn any_duration_reads_back_and_makes_a_deadline(seconds: u64, shift in 0..64u32, nanos in 0..1_000_000_000u32) {
        let span = Span(Duration::new(seconds >> shift, nanos));
        prop_assert_eq!(span.to_string().parse(), Ok(span));
        prop_assert!(Span::until(span.deadline()) <= span);
    }

    /// 0.1.0 read and wrote durations with humantime.
    #[test]
    fn durations_read_and_print_as_in_the_first_release(
        text in "( ?[0-9]{1,4}([.][0-9]{1,2})? ?(ns|nanos|µs|usec|ms|millis|s|secs|m|minute|h|hrs|d|days|wk|M|months|yr) ?){1,4}"
    ) {
        if let Ok(duration) = humantime::parse_duration(&text) {
            prop_assert_eq!(text.parse(), Ok(Span(duration)));
            prop_assert_eq!(Span(duration).to_string(), humantime::format_duration(duration).to_string());
        }
    }

    #[test]
    fn no_typed_text_panics(text in ".{0,40}|[0-9.e+-]{0,22}(ns|ms|s|h|y|inf|nan)?|[cC][oO]-.{26}", time: i64) {
        _ = (text.parse::<Span>().map(Span::deadline), text.parse::<OperationId>(), text.parse::<Timestamp>());
        _ = (id::ending("co", "an operation", &text), id::check_key(&text), suggestion(&text, ["status", ""]));
        prop_assert!(clip(&text, 10).chars().count() <= 10);
        prop_assert!(Timestamp(time).to_string().parse::<Timestamp>().is_ok());
    }
}
