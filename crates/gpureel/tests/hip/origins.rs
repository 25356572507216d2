//! Going back from a value to its origin: the chains of `find nan`, `find fault` and `why`.

use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::harness::Gpu;
use crate::recording::{Recording, number, text};

fn capture(way: &str) -> Recording {
    Gpu::of_each_stack().last().unwrap().capture("--stacks", "nan_origins", &[way])
}

/// Each link's launch, or its kind if it is no launch.
fn chain(report: &Value) -> Value {
    let name = |link: &Value| link[if link["launch"].is_null() { "kind" } else { "launch" }].clone();
    report["chain"].as_array().unwrap().iter().map(name).collect()
}

#[needs(rocm)]
#[test]
fn a_nan_leads_back_to_the_overflow_that_it_was_made_from() {
    let capture = capture("overflow").prints("");
    let found = capture.finds("nan", Some(4));
    assert_eq!(chain(&found), json!([5, 4, 3, 2]));
    assert_eq!(found["chain"][3]["what"], "turns a finite f16 into inf");
    assert_eq!(found["symptom"], "nan in f32 reached the host after launch 5");
    capture.has(&found["buffers"][0], json!({"offset": 1023 * 4}));
    capture.has(&capture.finds("nan --inf", Some(2)), json!({"element": "f16"}));
}

#[needs(rocm)]
#[test]
fn a_nan_in_the_data_is_blamed_on_its_upload_and_not_on_its_reader() {
    let capture = capture("upload").prints("");
    let run = capture.then("find nan --sim --json");
    let found: Value = serde_json::from_str(&run.stdout).unwrap();
    assert!(run.status.code() == Some(1) && found["launch"].is_null(), "{run}");
    assert_eq!(chain(&found), json!([2, "upload"]));
    assert!(found["chain"][1]["stack"].to_string().contains("nan_origins::main"), "{found}");
    let said = capture.then("find nan --sim").stdout;
    assert!(
        said.starts_with("found: nan in f32 reached the host after launch 2, and no launch made it"),
        "{said}"
    );
}

#[needs(rocm)]
#[test]
fn a_nan_that_went_nowhere_is_a_remark_and_all_names_its_maker() {
    let capture = capture("discarded").prints("");
    let found = capture.finds("nan", None);
    assert!(
        text(&found["remarks"][0]).starts_with("launch 2 made NaNs") && found["others"] == json!([]),
        "{found}"
    );
    assert_eq!(capture.finds("nan --all", None)["others"][0]["launch"], 2);
}

#[needs(rocm)]
#[test]
fn an_integer_is_no_nan_and_a_prefill_is_no_mask() {
    let integers = capture("integers").prints("");
    integers.has(&integers.finds("nan", None), json!({"remarks": [], "chain": []}));
    let prefill = capture("prefill").prints("");
    prefill.finds("nan", None);
    assert_eq!(prefill.finds("nan --inf", Some(2))["what"], "turns a finite f32 into -inf");
}

#[needs(rocm)]
#[test]
fn a_fault_leads_back_to_the_writer_of_its_index() {
    let found = capture("index").finds("fault", Some(4));
    assert_eq!(found["chain"][0]["launch"], 2);
    assert!(
        text(&found["chain"][0]["what"]).ends_with(&format!("i64 from 0 to {}", (1u64 << 38) + 5)),
        "{found}"
    );
}

#[needs(rocm)]
#[test]
fn why_follows_the_chosen_input_back_to_where_it_began() {
    let overflow = capture("overflow").prints("");
    let latest = overflow.json("why --sim --launch 5");
    assert_eq!(chain(&latest).as_array().unwrap()[..4], [4, 3, 2, 1]);
    assert_eq!(chain(&overflow.json("why --sim --launch 5 --argument 1")), json!(["fill"]));
    let narrowed = number(&latest["chain"][2]["address"]) + 2;
    assert_eq!(
        overflow.json(&format!("why --sim --launch 5 --address {narrowed:#x}"))["chain"][0]["launch"],
        2
    );
    overflow.refuses("why --sim --launch 6", 2, "its launches are 1..5");
    overflow.refuses("why --sim --launch 5 --argument 3", 2, "argument 3");

    let upload = capture("upload").prints("");
    assert_eq!(chain(&upload.json("why --sim --launch 2")), json!(["upload"]));
    assert_eq!(upload.json("why --sim --launch 2 --argument 2")["chain"][0]["launch"], 1);
}

#[needs(rocm)]
#[test]
fn the_work_of_a_search_grows_as_the_allocations_do() {
    let work_items = |allocations| -> u64 {
        let capture =
            Gpu::of_each_stack().last().unwrap().capture("", "nan_origins", &["allocations", allocations]);
        let log = capture
            .then("find nan --sim")
            .prints("none: no NaN was seen to reach the host, or to be in a tensor at the end\n")
            .log;
        let grids = log
            .split("grid=")
            .skip(1)
            .map(|rest| rest.split(|it: char| !it.is_ascii_digit()).next().unwrap());
        grids.map(|items| items.parse::<u64>().unwrap()).sum()
    };
    let (few, many) = (work_items("20"), work_items("200"));
    assert!(many > 2 * few && many < 15 * few, "{few} and {many}");
}

#[needs(rocm)]
#[test]
fn the_viewer_takes_what_a_search_prints() {
    for (way, search, launch) in [("overflow", "nan", 4), ("index", "fault", 4)] {
        let capture = capture(way);
        let finding = capture.folder.path().join("finding.json");
        std::fs::write(&finding, capture.finds(search, Some(launch)).to_string()).unwrap();
        let run = capture.then(&format!("report -o - --finding {}", finding.display()));
        assert!(run.status.success() && run.stdout.starts_with("<!doctype html>"), "{}", run.stderr);
    }
}
