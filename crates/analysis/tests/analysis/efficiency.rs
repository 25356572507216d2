//! FLOPs, bytes and peaks, and the bandwidth of collectives.

use gpureel_analysis::{EfficiencyRow, Summary};
use gpureel_format::event::{Call, Kernel, Range, RangeKind, Role};
use gpureel_format::fact::{Device, Rank};
use gpureel_format::{DeviceId, Time};

use crate::script::{Script, US, between};

/// `inputs` are its shapes, types and settings. It lasts 10 µs.
fn operator(script: &mut Script, name: &str, inputs: [&str; 3], at: u64) {
    let name = script.text(name);
    let [detail, types, settings] = inputs.map(|text| script.text(text));
    let range =
        Range { name, detail, types, settings, thread: 1, kind: RangeKind::Operator, ..Range::default() };
    script.event(Range { start: Time(at * US), duration: 10 * US, ..range });
}

/// The row of one call, whose kernel takes a millisecond.
fn rated_on(gpu: &str, kernel: &str, name: &str, inputs: [&str; 3]) -> Option<EfficiencyRow> {
    let mut script = Script::new();
    let gpu = script.text(gpu);
    script.fact(Device { id: DeviceId(1), name: gpu, ..Device::default() });
    operator(&mut script, name, inputs, 0);
    let call =
        script.call("launch", Role::Launch, (1, 2), Call { launches: 1, stream: 1, ..Call::default() });
    let kernel = script.kernel(kernel, call, 1, (20, 1020));
    script.event(Kernel { device: DeviceId(1), ..kernel });
    script.summary().by_efficiency.pop()
}

fn rated(name: &str, inputs: [&str; 3]) -> Option<EfficiencyRow> {
    rated_on("", "kernel", name, inputs)
}

const MATRICES: [&str; 3] = ["[[1000, 2000], [2000, 4000]]", r#"["f32", "f32"]"#, ""];

#[test]
fn a_product_is_held_against_the_peak_of_its_gpu_and_type() {
    let row = rated_on("NVIDIA H100 80GB HBM3", "sgemm", "aten::mm", MATRICES).unwrap();
    assert_eq!([row.flops_per_second, row.bytes_per_second], [Some(16e12), Some(56e9)]);
    assert_eq!([row.peak_flops_per_second, row.peak_bytes_per_second], [Some(67e12), Some(3.35e12)]);
    let peak = |gpu, kernel| rated_on(gpu, kernel, "aten::mm", MATRICES).unwrap().peak_flops_per_second;
    assert_eq!(peak("NVIDIA H100 PCIe", "sm90_xmma_gemm_f32f32_tf32f32"), Some(378e12));
    assert_eq!(
        [peak("NVIDIA GH200 480GB", "sgemm"), peak("NVIDIA H100 80GB HBM3 MIG 1g.10gb", "sgemm")],
        [None; 2]
    );
}

#[test]
fn causal_attention_has_half_the_flops_and_its_backward_pass_two_and_a_half_times() {
    let flops = |name: &str, shapes, settings| {
        rated(&format!("aten::_scaled_dot_product_{name}"), [shapes, "", settings]).and_then(|row| row.flops)
    };
    let forward = "[[2, 8, 100, 64], [2, 2, 100, 64], [2, 2, 100, 64]]";
    let whole = 4.0 * 2.0 * 8.0 * 100.0 * 100.0 * 64.0;
    assert_eq!(flops("flash_attention", forward, r#"{"4":false}"#), Some(whole));
    assert_eq!(flops("cudnn_attention", forward, r#"{"4":true,"6":true}"#), Some(whole / 2.0));
    let backward = "[[2, 8, 100, 64], [2, 8, 100, 64], [2, 2, 100, 64], [2, 2, 100, 64]]";
    assert_eq!(flops("flash_attention_backward", backward, r#"{"11":false}"#), Some(whole * 2.5));
    // A figure that could be twice too high is not given.
    assert_eq!(flops("flash_attention", forward, ""), None);
}

#[test]
fn elementwise_work_reads_its_inputs_and_writes_their_broadcast() {
    let bytes = |name, shapes, types| rated(name, [shapes, types, ""]).and_then(|row| row.bytes);
    assert_eq!(bytes("aten::add", "[[8, 1], [16], []]", r#"["bf16", "f32", ""]"#), Some(16.0 + 64.0 + 512.0));
    assert_eq!(bytes("aten::copy_", "[[100], [100], []]", r#"["bf16", "f32", ""]"#), Some(600.0));
    assert_eq!(bytes("aten::fill_", "[[100], []]", r#"["f32", ""]"#), Some(400.0));
    for nonsense in ["[[]]", "[[-1], [2]]", "{", "[[[1]], 3]"] {
        assert_eq!([bytes("aten::add", nonsense, "[]"), bytes("aten::mm", nonsense, "[]")], [None; 2]);
    }
}

#[test]
fn a_call_has_the_time_of_all_its_work_and_counts_once() {
    let mut script = Script::new();
    for at in [0, 100] {
        operator(&mut script, "aten::mm", MATRICES, at);
        script.range("aten::copy_|[[4], [4]]", RangeKind::Operator, (at + 1, at + 3));
        script.launch("copy", at + 1, 1, (at + 20, at + 25));
        script.launch("gemm", at + 5, 1, (at + 25, at + 45));
    }
    let reel = script.finish();
    let rows = Summary::of(&reel).unwrap().by_efficiency;
    assert_eq!(Vec::from_iter(rows.iter().map(|row| (row.calls, row.total_ns))), [(2, 50 * US)]);
    let rows = Summary::within(&reel, &between(0, 122)).unwrap().by_efficiency;
    assert_eq!((rows[0].calls, rows[0].total_ns), (1, 25 * US));
}

#[test]
fn a_collective_has_the_bus_bandwidth_of_its_group() {
    let mut script = Script::new();
    script.fact(Rank { process: script.process, rank: 0, world_size: 8 });
    let stated = r#"{"collective":"_reduce_scatter_base","dtype":"bf16","input":2000000,"output":500000,"ranks":4,"group":"tp"}"#;
    let ranges = [
        ("record_param_comms", ["", "", stated]),
        ("nccl:all_reduce", ["[[1000000]]", r#"["f32"]"#, ""]),
        ("nccl:_all_gather_base", ["[[125000]]", r#"["f32"]"#, ""]),
    ];
    for (at, (name, inputs)) in (0..).step_by(2000).zip(ranges) {
        operator(&mut script, name, inputs, at);
        script.launch("ncclDevKernel", at + 1, 1, (at + 20, at + 1020));
    }
    script.launch("ncclDevKernel", 8000, 1, (8020, 9020));
    let summary = script.summary();
    let rows = summary
        .by_collective
        .iter()
        .map(|it| (&*it.name, it.bytes, it.ranks_assumed, it.bus_bytes_per_second));
    let size = Some(4_000_000);
    let expected = [
        ("reduce_scatter", size, false, Some(3e9)),
        ("all_reduce", size, true, Some(7e9)),
        ("all_gather", size, true, Some(3.5e9)),
    ];
    assert_eq!(Vec::from_iter(rows), expected);
    assert_eq!(summary.communication_time_ns, 4000 * US);
}
