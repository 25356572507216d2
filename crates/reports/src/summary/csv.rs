//! One of a summary's tables as CSV. Its columns are the keys of the JSON.

use gpureel_analysis::Summary;
use serde_json::{Value, to_value};

use super::By;
use crate::cell::Cell;
use crate::csv::{self, Quoting};

const TIMING: &str = "calls total_ns mean_ns min_ns max_ns";
const ACTIVITY: &str = "kernels memcpys memsets span_ns busy_ns idle_ns compute_ns exposed_communication_ns \
                        exposed_copy_ns communication_ns";
const STEP_TIME: &str =
    "start_ns duration_ns compute_ns exposed_communication_ns exposed_copy_ns idle_ns work";
const STREAM: &str = "empty_ns waiting_ns queued_ns launch_latency/mean_ns queue_delay/mean_ns max_queue_depth \
                      mean_queue_depth";

/// What holds each peak, each row with its process and device.
fn holders_of_peaks(summary: &Summary) -> serde_json::Result<Value> {
    let mut rows = Vec::new();
    for memory in &summary.tensor_memory {
        for holder in &memory.peak.by_site {
            let mut row = to_value(holder)?;
            let owner = [
                ("process", Some(memory.process)),
                ("pid", memory.pid),
                ("rank", memory.rank),
                ("device", memory.device),
            ];
            for (key, value) in owner {
                row[key] = value.into();
            }
            rows.push(row);
        }
    }
    Ok(rows.into())
}

/// One table, with every row.
pub fn csv(summary: &Summary, by: By) -> serde_json::Result<String> {
    let (rows, keys) = match by {
        By::Step => (
            to_value(&summary.by_step),
            ["process pid rank device step name", STEP_TIME, "host_ns warmup slow"],
        ),
        By::Kernel => (to_value(&summary.by_kernel), ["name", TIMING, "mangled_name"]),
        By::Copy => (to_value(&summary.by_memcpy), ["direction from to", TIMING, "bytes bytes_per_second"]),
        By::Call => (to_value(&summary.by_call), ["name role", TIMING, "failures"]),
        By::Range => (
            to_value(&summary.by_range),
            ["name kind", "occurrences host_ns", "work gpu_ns self_gpu_ns gpu_span_ns"],
        ),
        By::Operator => (to_value(&summary.by_operator), ["name shapes", TIMING, "dtype"]),
        By::Efficiency => (
            to_value(&summary.by_efficiency),
            [
                "name family shapes dtype calls total_ns",
                "flops bytes flops_per_second bytes_per_second",
                "peak_flops_per_second peak_bytes_per_second",
            ],
        ),
        By::Collective => (
            to_value(&summary.by_collective),
            [
                "name dtype bytes group ranks ranks_assumed",
                "calls total_ns",
                "bytes_per_second bus_bytes_per_second",
            ],
        ),
        By::Module => (to_value(&summary.by_module), ["name", TIMING, "backward_ns"]),
        By::Tensor => (
            holders_of_peaks(summary),
            ["process pid rank device", "name operator forward module file line function", "tensors bytes"],
        ),
        By::Line => (to_value(&summary.by_line), ["file line function", TIMING, "name"]),
        By::Stream => (to_value(&summary.by_stream), ["process pid rank device stream", ACTIVITY, STREAM]),
        By::Device => (
            to_value(&summary.by_device),
            ["device name simulated", ACTIVITY, "max_concurrency mean_concurrency"],
        ),
        By::Process => {
            (to_value(&summary.by_process), ["process pid rank", ACTIVITY, "call_time_ns wait_time_ns"])
        }
        By::Counter => (
            to_value(&summary.by_counter),
            ["kernel name", "launches", "total mean min max by_instrumentation"],
        ),
        By::Gap => {
            (to_value(&summary.by_gap), ["cause file line function range name", TIMING, "longest_at_ns"])
        }
    };
    let keys = Vec::from_iter(keys.iter().flat_map(|keys| keys.split_whitespace()));

    let headings = keys.iter().map(|key| Cell::text(&key.replace('/', "_")));
    let mut table = csv::line(headings, Quoting::WhereNeeded);
    for row in rows?.as_array().into_iter().flatten() {
        let cells = keys.iter().map(|key| Cell::of(row.pointer(&format!("/{key}")).unwrap_or(&Value::Null)));
        table += &csv::line(cells, Quoting::WhereNeeded);
    }
    Ok(table)
}
