//! Every kind of request, over random fields.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};

use super::kinds;

fn value() -> impl Strategy<Value = Value> {
    let words = ["", "x", "90m", "worker", "squash", "queued", "ca-01ARZ3NDEKTSV4RRFFQ69G5FAV"];
    let others =
        vec![json!(null), json!(true), json!(false), json!(0), json!(-7), json!(u64::MAX), json!({})];
    let scalar = prop_oneof![select(words.to_vec()).prop_map(Value::from), select(others)];
    prop_oneof![scalar.clone(), prop::collection::vec(scalar, 0..3).prop_map(Value::from)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// A repeated key is compared in this form, so normalising twice must change nothing.
    #[test]
    fn a_request_has_one_normal_form_or_names_its_bad_field(given in prop::collection::vec((any::<Index>(), value()), 0..4)) {
        for kind in kinds() {
            let schema = (kind.request_and_reply.0.schema)(&mut Default::default()).to_value();
            let names = Vec::from_iter(schema["properties"].as_object().into_iter().flat_map(Map::keys));
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let mut fields = Map::from_iter(required.map(|name| (name.to_owned(), json!("x"))));
            if !names.is_empty() {
                fields.extend(given.iter().map(|(index, value)| (names[index.index(names.len())].clone(), value.clone())));
            }
            match (kind.normalize)(&fields) {
                Ok(normal) => prop_assert_eq!((kind.normalize)(&normal), Ok(normal)),
                Err(error) => prop_assert!(fields.keys().any(|name| error.message.contains(name)), "{}", error),
            }
            fields.insert("_unknown".to_owned(), Value::Null);
            prop_assert!((kind.normalize)(&fields).is_err(), "{} takes unknown fields", kind.name);
        }
    }
}
