//! Beside other tools of HSA's, which also play newer runtimes and a partitioned card.

use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::current_rocm::build_library;
use crate::harness::{Gpu, Run, gpureel};
use crate::recording::{Recording, column};

/// Stands for gpureel's own library among the parts of `programs/other_tool.c`. It is otherwise loaded last.
const OURS: &str = "gpureel";

/// Captures a case with some tools, which HSA loads in this order.
fn capture_beside(gpu: Gpu, parts: &[&str], case: &str, variables: &[(&str, &str)]) -> Recording {
    let folder = tempfile::tempdir().unwrap();
    let tool = |&part: &&str| match part {
        OURS => Run::of(&mut gpureel("library")).stdout.trim_end().to_owned(),
        _ => build_library("other_tool.c", &folder.path().join(part), &[format!("-DPART={part}").as_ref()]),
    };
    let tools = Vec::from_iter(parts.iter().map(tool)).join(" ");
    gpu.record_current("capture", case, &[&[("HSA_TOOLS_LIB", tools.as_str())], variables].concat()).passes()
}

fn packets_seen_by_other_tool(capture: &Recording) -> usize {
    capture.run.stderr.matches("the other tool saw a packet").count()
}

#[needs(rocm)]
#[test]
fn a_program_that_clears_the_list_of_tools_is_recorded_or_has_losses() {
    for gpu in Gpu::of_each_stack() {
        let capture = gpu.record_current("capture", "no_tools_variable", &[]).passes();
        if gpu.has_rocm_6() {
            capture.has(&capture.replays_as("identical"), json!({"launches": 1}));
        } else {
            // ROCr 5.2 has no other way to find a tool.
            capture.has(&capture.json("info"), json!({"lost_events": 1, "replayable": false}));
        }
    }
}

#[needs(rocm)]
#[test]
fn a_launch_whose_packet_is_not_seen_is_lost_and_marks_the_capture() {
    for gpu in Gpu::of_each_stack() {
        let capture =
            capture_beside(gpu, &["keeps_queue_create", OURS, "restores_queue_create"], "one_launch", &[]);
        capture.has(&capture.json("info"), json!({"kernels": 0, "lost_events": 1, "replayable": false}));
    }
}

#[needs(rocm)]
#[test]
fn a_profiler_that_came_first_still_sees_every_packet() {
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.has_rocm_6()) {
        for part in ["watches_queues", "intercepts_queues"] {
            let capture = capture_beside(gpu, &[part], "full_queue 100 6", &[("ROC_AQL_QUEUE_SIZE", "256")]);
            assert!(packets_seen_by_other_tool(&capture) >= 600, "{part}: {capture}");
            capture.has(&capture.whole(), json!({"kernels": 600}));
            assert!(
                capture.events("kernel").iter().all(|kernel| kernel["duration_ns"] != 0),
                "{part}: {capture}"
            );

            capture_beside(gpu, &[part], "cooperative", &[]).replays_as("identical");
        }
    }
}

#[needs(rocm)]
#[test]
fn a_queue_that_is_made_from_a_description_is_intercepted() {
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.has_rocm_6()) {
        let capture = capture_beside(gpu, &["lengthens_table", OURS, "describes_queues"], "one_launch", &[]);
        capture.has(&capture.replays_as("identical"), json!({"launches": 1}));
        assert!(capture.run.stderr.contains("priority 2\nmask of 32 bits: ff\n"), "{capture}");

        let parts = ["lengthens_table_and_watches_queues", OURS, "describes_queues"];
        let capture = capture_beside(gpu, &parts, "one_launch", &[]);
        capture.has(&capture.replays_as("identical"), json!({"launches": 1}));
        assert!(packets_seen_by_other_tool(&capture) > 0, "{capture}");
    }
}

#[needs(rocm)]
#[test]
fn each_partition_of_a_card_is_a_gpu_of_its_own() {
    for gpu in Gpu::of_each_stack() {
        for (visible, devices) in [("0,1,2", json!([0, 1, 2])), ("2", json!([2])), ("2,0", json!([2, 0]))] {
            let variables = [("HIP_VISIBLE_DEVICES", visible)];
            let capture = capture_beside(gpu.times(3), &["partitions"], "each_gpu", &variables);
            assert_eq!(capture.whole()["devices"].as_array().map(Vec::len), Some(3), "{capture}");
            let on = |events: Vec<Value>| column(&events, "device");
            assert_eq!(on(capture.events("kernel")), devices, "{capture}");
            assert_eq!(on(capture.calls("hipMalloc")), devices, "{capture}");
            capture.replays_as("identical");
        }
    }
}
