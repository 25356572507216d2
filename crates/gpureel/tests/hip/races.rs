//! `find race`.

use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::harness::Gpu;
use crate::recording::Recording;

fn capture(program: &str, arguments: &[&str]) -> Recording {
    Gpu::of_each_stack().last().unwrap().capture("", program, arguments)
}

/// The kind and the launch of the one whose result changes, and of the writer.
fn pair(found: &Value) -> Value {
    found["chain"].as_array().unwrap().iter().map(|link| json!([link["kind"], link["launch"]])).collect()
}

#[needs(rocm)]
#[test]
fn a_missing_wait_names_the_reader_and_the_writer() {
    let found = capture("missing_wait", &[]).finds("race", Some(2));
    assert_eq!(pair(&found), json!([["launch", 2], ["launch", 1]]));
    assert_eq!(found["address"], found["arguments"][1]["buffers"][0]["address"]);

    let found = capture("two_streams", &["overwrite"]).finds("race", Some(4));
    assert_eq!(pair(&found), json!([["launch", 4], ["launch", 5]]));
    let found = capture("two_streams", &["copy"]).finds("race", Some(4));
    assert_eq!(pair(&found), json!([["download", null], ["launch", 4]]));
}

#[needs(rocm)]
#[test]
fn streams_that_wait_or_keep_to_their_own_parts_do_not_race() {
    capture("missing_wait", &["waits"]).finds("race", None);
    capture("stream_order", &[]).finds("race", None);
    capture("two_streams", &["halves"]).finds("race", None);
    capture("varying_results", &["plain"]).finds("race", None);
    capture("two_streams", &["overwrite"]).finds("race --launch ..4", None);
}
