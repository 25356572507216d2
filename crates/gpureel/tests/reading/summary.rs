use gpureel_format::fact::Mode;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::file::{File, assert_has, gpureel, stdout};
use crate::sample::{self, ADD, GEMM};

const ADD_IN_FULL: &str = "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, \
    std::array<char*, 3> >(int, at::native::CUDAFunctor_add<float>, std::array<char*, 3>)";

#[test]
fn overlapping_work_is_summed_as_kernel_time_and_counted_once_as_busy_time() {
    let summary = sample::trace().json("summary");
    assert_has(
        &summary,
        json!({
            "kernels": 5, "memcpys": 3, "memsets": 1, "lost_events": 0, "complete": true, "simulated": false,
            "kernel_time_ns": (20 + 20 + 12 + 4 + 14) * 1000, "memcpy_time_ns": 24_000, "memset_time_ns": 2000,
            "busy_ns": (4 + 32 + 12 + 4 + 20) * 1000, "span_ns": 100_000, "idle_ns": 28_000,
        }),
    );
    let gpus = &summary["by_device"];
    assert_has(
        &gpus[0],
        json!({"device": 0, "kernels": 4, "busy_ns": 60_000, "span_ns": 90_000, "idle_ns": 30_000}),
    );
    assert_has(
        &gpus[1],
        json!({"device": 1, "kernels": 1, "busy_ns": 26_000, "span_ns": 89_000, "idle_ns": 63_000}),
    );
}

#[test]
fn json_has_every_kernel_in_full_and_the_longest_first() {
    assert_eq!(
        sample::trace().json("summary --top 1")["by_kernel"],
        json!([
            {"name": ADD_IN_FULL, "mangled_name": ADD, "calls": 4,
             "total_ns": 50_000, "mean_ns": 12_500, "min_ns": 4000, "max_ns": 20_000},
            {"name": GEMM, "mangled_name": GEMM, "calls": 1,
             "total_ns": 20_000, "mean_ns": 20_000, "min_ns": 20_000, "max_ns": 20_000},
        ])
    );
}

#[test]
fn an_error_is_a_failure_and_not_ready_is_not() {
    let summary = sample::trace().json("summary");
    let calls = &summary["by_call"];
    assert_has(&calls[0], json!({"name": "cuLaunchKernel", "calls": 4, "total_ns": 1500, "failures": 0}));
    assert_has(&calls[1], json!({"name": "cuEventQuery", "role": "poll", "failures": 0}));
    assert_has(&calls[2], json!({"name": "cuMemAlloc", "calls": 2, "failures": 1}));
    assert_eq!(summary["failed_calls"], 1);
}

#[test]
fn copies_are_grouped_with_their_bandwidth() {
    let summary = sample::trace().json("summary");
    let copies = &summary["by_memcpy"];
    assert_has(
        &copies[0],
        json!({"direction": "device_to_host", "to": "pageable", "bytes_per_second": 5_000_000_000u64}),
    );
    assert_has(&copies[1], json!({"direction": "peer_to_peer", "bytes": 2_000_000}));
    assert_has(
        &copies[2],
        json!({"direction": "host_to_device", "from": "pinned", "bytes_per_second": 25_000_000_000u64}),
    );
    assert_has(&summary["by_memset"][0], json!({"memory": "device", "bytes": 1 << 20, "total_ns": 2000}));
}

#[test]
fn layout() {
    insta::assert_snapshot!(sample::trace().text("summary --all"));
}

#[test]
fn first_screen_without_steps() {
    insta::assert_snapshot!(sample::trace().text("summary"));
}

#[test]
fn narrow_layout_accounts_for_hidden_rows_and_keeps_failures() {
    let file = sample::trace();
    insta::assert_snapshot!(stdout(gpureel("summary --top 1", &file.path).env("COLUMNS", "80")));
}

#[test]
fn tables_fit_the_width_unless_full_names_are_asked_for() {
    let file = sample::trace();
    for width in [72, 80, 100, 133] {
        for words in ["summary", "summary --all"] {
            let text = stdout(gpureel(words, &file.path).env("COLUMNS", width.to_string()));
            assert!(text.lines().all(|line| line.width() <= width), "at {width}:\n{text}");
        }
    }
    assert!(stdout(gpureel("summary --full-names", &file.path).env("COLUMNS", "80")).contains(ADD_IN_FULL));
}

#[test]
fn a_file_without_work_says_so() {
    let file = File::of(sample::empty(Mode::Trace));
    assert_eq!(file.text("summary"), "No kernel, copy or fill is in this file.\n");
    assert_has(&file.json("summary"), json!({"kernels": 0, "busy_ns": 0, "span_ns": 0, "by_kernel": []}));
    assert_has(&file.json("summary"), json!({"steps": null, "by_step": []}));
}
