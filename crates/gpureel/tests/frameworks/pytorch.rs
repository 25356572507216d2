//! Real PyTorch, on the CPU. Its own profiler, and what it says of its own tensors, are the oracles.

use std::fs;
use std::path::PathBuf;

use gpureel_format::Element;
use gpureel_test_needs::needs;
use gpureel_test_support::{OLDER_PYTORCH, PYTORCH, pytorch, root};
use serde_json::{Value, json};

use crate::harness::{Gpu, Run, limited};
use crate::recording::{Recording, column, number, text};
use crate::{assert_has, folder, source};

const EVERYTHING: &str = "trace --cpu --with all";

/// One installation of PyTorch.
struct PyTorch(PathBuf);

impl PyTorch {
    fn record(&self, subcommand: &str, case: &str) -> Recording {
        let script = source("cases.py");
        let arguments = Vec::from_iter([script.to_str().unwrap()].into_iter().chain(case.split(' ')));
        let recording = Recording::of(subcommand, &self.0, &arguments);
        recording.has(&recording.json("info"), json!({"complete": true, "lost_events": 0}));
        recording
    }

    fn run_alone(&self, case: &str) -> String {
        let run = Run::of(limited(&self.0).arg(source("cases.py")).args(case.split(' ')));
        assert!(run.status.success(), "{run}");
        run.stdout
    }
}

/// The place of the line that ends in a comment, as a stack spells it.
fn line(comment: &str) -> String {
    format!("cases.py:{}", line_number(comment))
}

fn line_number(comment: &str) -> usize {
    let script = fs::read_to_string(source("cases.py")).unwrap();
    script.lines().position(|line| line.ends_with(&format!("# {comment}"))).unwrap() + 1
}

/// Each case is a test of the usual version, and one in the soak of the older.
macro_rules! of_each_version {
    ($($case:ident,)*) => {$(
        mod $case {
            use super::*;

            #[needs(pytorch)]
            #[test]
            fn usual() {
                super::$case(&PyTorch(pytorch(PYTORCH)));
            }

            #[test]
            #[ignore = "the soak installs the older PyTorch"]
            fn older() {
                super::$case(&PyTorch(pytorch(OLDER_PYTORCH)));
            }
        }
    )*};
}

of_each_version! {
    training_is_recorded_as_its_own_profiler_records_it,
    each_tensor_has_its_type_shape_strides_and_maker,
    a_leak_and_a_lack_of_memory_are_placed,
    compilation_is_not_upset,
    settings_and_flops_are_those_that_pytorch_gives,
    threads_and_forks_are_followed,
    a_module_at_a_reused_address_has_its_own_name,
}

fn training_is_recorded_as_its_own_profiler_records_it(pytorch: &PyTorch) {
    let folder = folder();
    let profile = folder.path().join("profile.json");
    let losses = pytorch.run_alone(&format!("training {}", profile.display()));
    let ours = pytorch.record(EVERYTHING, "training").prints(&losses);
    let mut trace: Value = serde_json::from_slice(&fs::read(&profile).unwrap()).unwrap();
    let mut events: Vec<Value> = serde_json::from_value(trace["traceEvents"].take()).unwrap();
    events.retain(|event| event["ts"].is_number());
    let start_and_length =
        |event: &Value| (event["ts"].as_f64(), event["dur"].as_f64().map(|length| -length));
    events.sort_by(|a, b| start_and_length(a).partial_cmp(&start_and_length(b)).unwrap());
    let imported = Recording { run: Run::of(&mut limited("true")), file: profile, folder };

    operators_match(&ours, &events);
    backward_operators_lead_to_forward_ones(&ours);
    memory_matches(&ours, &events, &imported);
}

fn settings_and_flops_are_those_that_pytorch_gives(pytorch: &PyTorch) {
    let folder = folder();
    let profile = folder.path().join("profile.json");
    let ours = pytorch.record("trace --cpu --with shapes", &format!("flops {}", profile.display()));
    let counted: Value = serde_json::from_str(&ours.run.stdout).unwrap();

    // Each counted operator is given a kernel, as it would have on a GPU.
    let mut trace: Value = serde_json::from_slice(&fs::read(&profile).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array_mut().unwrap();
    let operators = events
        .clone()
        .into_iter()
        .filter(|event| counted.get(event["name"].as_str().unwrap_or("")).is_some());
    for (id, operator) in (1..).zip(operators) {
        let start = operator["ts"].as_f64().unwrap() + 0.1;
        let args = json!({"correlation": id, "device": 0, "stream": 7});
        let event = |category, name| json!({"ph": "X", "cat": category, "name": name, "pid": operator["pid"], "tid": operator["tid"], "ts": start, "dur": 0.1, "args": args});
        events.extend([event("cuda_runtime", "cudaLaunchKernel"), event("kernel", "kernel")]);
    }
    fs::write(&profile, trace.to_string()).unwrap();
    let imported = Recording { run: Run::of(&mut limited("true")), file: profile, folder };

    let sql = format!(
        "SELECT it.name, it.settings FROM ranges AS it {MEASURED} WHERE it.settings NOT NULL ORDER BY it.start_ns"
    );
    let settings = ours.query(&sql);
    assert!(
        settings.len() >= 4 && settings == imported.query(&sql),
        "{settings:?}\n{:?}",
        imported.query(&sql)
    );
    let rows = imported.json("summary")["by_efficiency"].take();
    assert_eq!(counted.as_object().unwrap().len(), 3);
    for (name, flops) in counted.as_object().unwrap() {
        let own = rows.as_array().unwrap().iter().filter(|row| row["name"] == **name);
        assert_eq!(
            own.map(|row| row["flops"].as_f64().unwrap() * number(&row["calls"]) as f64).sum::<f64>(),
            number(flops) as f64,
            "{name}: {rows}"
        );
    }
}

const MEASURED: &str =
    "JOIN ranges AS m ON m.name = 'measured' AND it.start_ns BETWEEN m.start_ns AND m.end_ns";

fn operators_match(ours: &Recording, events: &[Value]) {
    let expected =
        events.iter().filter(|event| event["cat"] == "cpu_op" || event["cat"] == "user_annotation");
    let expected = Vec::from_iter(expected);
    let found = ours.query(&format!("SELECT it.* FROM ranges AS it {MEASURED} ORDER BY it.start_ns"));
    assert!(expected.len() > 5000 && expected.len() == found.len(), "{} and {}", expected.len(), found.len());
    let parse = |list: &Value| list.as_str().map_or(json!([]), |list| serde_json::from_str(list).unwrap());
    let our_names =
        [("float", "f32"), ("c10::BFloat16", "bf16"), ("long int", "i64"), ("c10::Float8_e4m3fn", "f8e4m3")];

    for (theirs, ours) in expected.into_iter().zip(&found) {
        let kind = if theirs["cat"] == "cpu_op" { "operator" } else { "nested" };
        assert_eq!((&theirs["name"], kind), (&ours["name"], text(&ours["kind"])));
        let arguments = &theirs["args"];
        if kind == "operator" {
            assert_eq!(arguments.get("Input Dims").unwrap_or(&json!([])), &parse(&ours["detail"]), "{ours}");
            for (place, name) in arguments["Input type"].as_array().into_iter().flatten().enumerate() {
                let known = our_names.iter().find(|(their_name, _)| name == their_name);
                assert!(
                    known.is_none_or(|(_, label)| parse(&ours["types"])[place] == *label),
                    "{theirs} {ours}"
                );
            }
        }
    }
    assert!(found.iter().any(|range| range["name"] == "Optimizer.step#AdamW.step"));
}

fn backward_operators_lead_to_forward_ones(ours: &Recording) {
    let distinct = |columns: &str, condition: &str| {
        ours.query(&format!("SELECT DISTINCT {columns} FROM operators WHERE {condition} ORDER BY 1, 2"))
    };
    let sigmoids = distinct("module, forward, stack", "name = 'aten::sigmoid_backward'");
    assert_eq!(column(&sigmoids, "module"), json!(["layers.0", "layers.1"]));
    for operator in &sigmoids {
        assert_eq!(operator["forward"], "aten::sigmoid");
        assert_has(text(&operator["stack"]).lines().next().unwrap(), &[&line("sigmoid")]);
    }
    let products = distinct("module, forward", "name = 'AddmmBackward0' AND module NOT LIKE '%attention'");
    let expected = ["head", "layers.0.mlp.0", "layers.0.mlp.2", "layers.1.mlp.0", "layers.1.mlp.2"];
    assert_eq!(column(&products, "module"), json!(expected));
    assert!(products.iter().all(|operator| operator["forward"] == "aten::addmm"), "{products:?}");

    // A backward function of the program's own lies on top of its forward's stack.
    let clamps = distinct("forward, stack", "name = 'aten::clamp'");
    let frames = Vec::from_iter(text(&clamps[0]["stack"]).lines().filter(|frame| frame.contains("cases.py")));
    assert_eq!(clamps[0]["forward"], "Double");
    assert!(frames[0].contains(&line("own backward")) && frames[1].contains(&line("sigmoid")), "{frames:?}");
    // What a checkpoint computes again is in its own module, and a module that is in no model has its class.
    let modules = |name: &str| column(&distinct("module, name", &format!("name = '{name}'")), "module");
    assert_eq!(modules("aten::gelu"), json!(["layers.0.mlp.1", "layers.1.mlp.1"]));
    assert_eq!([modules("aten::tanh"), modules("aten::tanh_backward")], [json!(["Tanh"]), json!(["Tanh"])]);

    let unmatched = "SELECT b.name FROM operators AS b WHERE b.name LIKE '%Backward0' AND NOT EXISTS \
                     (SELECT 1 FROM operators AS f WHERE f.sequence = b.sequence AND f.name = b.forward)";
    assert_eq!(ours.query(unmatched), [] as [Value; 0]);
}

fn memory_matches(ours: &Recording, events: &[Value], imported: &Recording) {
    let changes = events.iter().filter(|event| event["name"] == "[memory]").map(|event| &event["args"]);
    let (mut sizes, mut allocated, mut peak) = (Vec::new(), 0, 0);
    for change in changes.map(|change| change["Bytes"].as_i64().unwrap()) {
        sizes.extend((change > 0).then_some(change));
        allocated += change;
        peak = peak.max(allocated);
    }
    let found = ours.query(&format!("SELECT it.bytes FROM tensors AS it {MEASURED} ORDER BY it.start_ns"));
    assert_eq!(column(&found, "bytes"), json!(sizes));

    let [memory, theirs] =
        [ours, imported].map(|it| it.json("summary --range measured")["tensor_memory"][0].take());
    assert!(number(&memory["typed_bytes"]) * 100 >= number(&memory["total_bytes"]) * 95, "{memory}");
    // On the CPU, `index_select` resizes its output in a way that is not seen. That must not pass for scratch memory.
    let untyped = ours.query(&format!("SELECT it.* FROM tensors AS it {MEASURED} WHERE it.dtype IS NULL"));
    assert_eq!(column(&untyped, "operator"), json!(["aten::index_select"; 6].to_vec()));
    let untyped_bytes: u64 = untyped.iter().map(|tensor| number(&tensor["bytes"])).sum();
    assert_eq!(number(&memory["total_bytes"]) - number(&memory["typed_bytes"]), untyped_bytes);
    assert_eq!(theirs["peak"]["allocated_bytes"], peak);
    // The profiler knows nothing of what was allocated before it started.
    let earlier = ours.query(
        "SELECT total(t.bytes) AS bytes FROM tensors AS t, ranges AS m WHERE m.name = 'measured' \
                              AND t.start_ns < m.start_ns AND coalesce(t.end_ns > m.end_ns, 1)",
    );
    assert_eq!(
        number(&memory["peak"]["allocated_bytes"]) as f64,
        peak as f64 + earlier[0]["bytes"].as_f64().unwrap()
    );
    let largest = |memory: &Value| {
        let holders = memory["peak"]["by_operator"].as_array().unwrap().iter().take(4);
        Vec::from_iter(holders.map(|it| json!([it["operator"], it["forward"], it["tensors"], it["bytes"]])))
    };
    assert_eq!(largest(&memory), largest(&theirs));
    assert_eq!([&memory["growth"], &theirs["growth"]], [&json!([]); 2]);
    assert_has(&imported.words("summary --by tensor"), &["Made by", "Linear_", "cases.py:"]);
}

fn each_tensor_has_its_type_shape_strides_and_maker(pytorch: &PyTorch) {
    let recording = pytorch.record(EVERYTHING, "tensors");
    let types = json!({
        "torch.float32": "f32", "torch.float8_e5m2": "f8e5m2", "torch.bfloat16": "bf16", "torch.int64": "i64",
        "torch.bool": "bool", "torch.complex64": "c64",
    });
    let live = recording.query(
        "SELECT t.* FROM tensors AS t JOIN ranges AS r ON r.name = 'all are live' \
         WHERE t.start_ns < r.start_ns AND t.end_ns > r.end_ns",
    );
    let made: Value = serde_json::from_str(&recording.run.stdout).unwrap();
    assert_eq!(made.as_object().unwrap().len(), 8);
    for (maker, described) in made.as_object().unwrap() {
        let tensor = live.iter().find(|tensor| tensor["address"] == described[0]).unwrap();
        let list =
            |key: &str| tensor[key].as_str().map_or(Value::Null, |it| serde_json::from_str(it).unwrap());
        assert_eq!(
            [&tensor["operator"], &tensor["dtype"], &list("shape"), &list("strides")],
            [&json!(maker), &types[text(&described[1])], &described[2], &described[3]]
        );
    }
    let largest = recording.words("summary --by tensor --top 0");
    assert_has(&largest, &[&format!("f32[6, 9], the output of aten::mm at {}", line("product"))]);
}

fn a_leak_and_a_lack_of_memory_are_placed(pytorch: &PyTorch) {
    let recording = pytorch.record(EVERYTHING, "leak");
    let memory = recording.json("summary")["tensor_memory"][0].take();
    assert_eq!(memory["growth"].as_array().unwrap().len(), 1, "{}", memory["growth"]);
    let leak = json!({"operator": "aten::full", "line": line_number("leak"), "function": "leak"});
    recording.has(&memory["growth"][0], leak.clone());

    let failure = &memory["out_of_memory"][0];
    let request = json!({"dtype": "f16", "shape": [1 << 25, 1 << 25], "line": line_number("too large")});
    recording.has(&failure["request"], request);
    recording.has(&failure["held"]["by_site"][0], leak);
    recording.has(&failure["held"]["by_site"][0], json!({"tensors": 8, "bytes": 800_000}));
    assert_has(
        &recording.words("summary"),
        &["Memory ran out on the host", "Memory keeps growing", &line("leak")],
    );
}

fn compilation_is_not_upset(pytorch: &PyTorch) {
    let recording = pytorch.record(EVERYTHING, "compiled").prints(&pytorch.run_alone("compiled"));
    let nodes = recording
        .query("SELECT forward, module, stack FROM operators WHERE name = 'CompiledFunctionBackward'");
    assert_eq!(column(&nodes, "forward"), json!(["CompiledFunction"; 3].to_vec()));
    assert_eq!(nodes[2]["module"], "Sequential");
    assert_has(text(&nodes[2]["stack"]), &[&line("compiled")]);
}

fn threads_and_forks_are_followed(pytorch: &PyTorch) {
    let recording = pytorch.record(EVERYTHING, "threads");
    let found = recording.query(
        "SELECT name, kind, thread = pid AS is_main FROM ranges \
         WHERE name IN ('handed over', 'aten::cos', 'CosBackward0', 'aten::sinh') ORDER BY start_ns",
    );
    let expected =
        [("handed over", "mark", 1), ("aten::cos", "operator", 0), ("CosBackward0", "operator", 0)];
    assert_eq!(
        found,
        expected.map(|(name, kind, is_main)| json!({"name": name, "kind": kind, "is_main": is_main}))
    );
}

fn a_module_at_a_reused_address_has_its_own_name(pytorch: &PyTorch) {
    let recording = pytorch.record(EVERYTHING, "models").prints("True\n");
    let found = recording.query(
        "SELECT DISTINCT name || ' ' || detail || ' ' || module AS line FROM ranges \
         WHERE name IN ('aten::tanh', 'aten::sigmoid') ORDER BY 1",
    );
    let expected = [
        "aten::sigmoid [[1]] Sequential.0",
        "aten::sigmoid [[2]] Sigmoid",
        "aten::tanh [[1]] 0",
        "aten::tanh [[1]] Sequential.0",
        "aten::tanh [[2]] Tanh",
    ];
    assert_eq!(column(&found, "line"), json!(expected));
}

#[needs(pytorch)]
#[test]
fn every_byte_of_each_fp8_type_is_read_as_pytorch_reads_it() {
    use Element::*;
    let values: [Vec<String>; 5] = serde_json::from_str(&PyTorch(pytorch(PYTORCH)).run_alone("fp8")).unwrap();
    let every_byte = Vec::from_iter(0..=255);
    for (element, expected) in [F8e4m3, F8e5m2, F8e4m3fnuz, F8e5m2fnuz, F8e8m0].into_iter().zip(values) {
        let expected = expected.iter().map(|value| format!("{:?}", value.parse::<f64>().unwrap()));
        let found = element.values(&every_byte).map(|value| format!("{value:?}"));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "{element}");
    }
}

/// Records a case that is given a library with kernels for the simulated GPU.
fn record_on_a_gpu(subcommand: &str, case: &str) -> Recording {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let steps = fs::read_to_string(root().join("examples/embedding/steps.cu")).unwrap();
    let examples = format!("-I{}", root().join("examples").display());
    let library = gpu.stack.compile(&steps, gpu.architecture, &["-shared", "-fPIC", &examples]);
    let subcommand = format!("{subcommand} --sim={}", gpu.architecture);
    PyTorch(pytorch(PYTORCH)).record(&subcommand, &format!("{case} {}", library.display()))
}

#[needs(pytorch, rocm)]
#[test]
fn operators_that_do_no_work_are_passed_over_for_us_alone() {
    let profiled = record_on_a_gpu("trace --without all", "views").run.stdout;
    assert_has(&profiled, &["'aten::to'", "'aten::as_strided'", "evaluate_function: TBackward0"]);
    let ours = record_on_a_gpu("trace --with all", "views").prints(&profiled);

    let conversions = ours.query("SELECT DISTINCT name FROM operators WHERE name LIKE 'aten::%to%'");
    assert_eq!(column(&conversions, "name"), json!(["aten::_to_copy"]));
    let steps = ours
        .query("SELECT forward, stack FROM operators WHERE name LIKE 'autograd%Backward0' ORDER BY start_ns");
    assert_eq!(column(&steps, "forward"), json!(["aten::sum", "aten::_to_copy", "aten::select", "aten::t"]));
    steps.iter().for_each(|step| assert_has(text(&step["stack"]), &[&line("views")]));
}

#[needs(pytorch, rocm)]
#[test]
fn only_operators_that_use_the_gpu_are_kept_with_the_details_that_are_asked_for() {
    let record = |subcommand| record_on_a_gpu(subcommand, "on_a_gpu");
    let ranges = |recording: &Recording| {
        let rows = recording.query("SELECT name, detail, module, forward FROM ranges ORDER BY start_ns");
        Value::from_iter(rows.iter().map(|it| json!([it["name"], it["detail"], it["module"], it["forward"]])))
    };
    let step = "autograd::engine::evaluate_function: StepBackward";

    let trace = record("trace");
    let expected = json!([
        ["training", null, null, null],
        ["Step", null, null, null],
        [step, null, null, "Step"],
        ["StepBackward", null, null, "Step"],
    ]);
    assert_eq!(ranges(&trace), expected);
    assert_has(&trace.words("summary --all"), &["Range", " training ", "Operator", " StepBackward "]);
    assert_eq!(ranges(&record("capture --without all")), json!([]));

    let capture = record("capture");
    assert_eq!(ranges(&capture)[1], json!(["Step", "[[2, 3]]", "1", null]));
    let summary = capture.json("summary");
    capture.has(&summary["by_module"][0], json!({"name": "1", "calls": 4}));
    assert!(number(&summary["by_module"][0]["backward_ns"]) < number(&summary["by_module"][0]["total_ns"]));
    assert_eq!(column(summary["by_operator"].as_array().unwrap(), "dtype"), json!(["f32", "f32"]));
    let found = capture.json("find nan --sim");
    let expected = json!({"launch": 3, "operator": "StepBackward", "forward": "Step", "module": "1", "ranges": ["training"]});
    capture.has(&found, expected);
    assert!(
        found["stack"].as_array().unwrap().iter().any(|frame| frame["line"] == line_number("step")),
        "{found}"
    );
}
