//! `trace --host-only`

use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::Gpu;
use crate::recording::column;

#[needs(rocm)]
#[test]
fn it_has_the_calls_of_a_whole_trace_and_nothing_of_the_device() {
    for gpu in Gpu::of_each_stack() {
        for (program, name, arguments) in
            [(gpu.known(&[]), "known", &["calls"][..]), (gpu.portable(), "graph_capture", &[])]
        {
            let [whole, host] = ["trace", "trace --host-only"]
                .map(|subcommand| gpu.record_as(subcommand, &program, name, arguments));
            let launches = whole.whole()["launches"].take();
            let host = host.prints(&whole.run.stdout);
            for key in ["name", "result", "launch", "launches", "kernel", "bytes"] {
                assert_eq!(column(&host.calls("hip"), key), column(&whole.calls("hip"), key), "{key}");
            }
            assert!(host.events("kernel,memcpy,memset,barrier").is_empty(), "{host}");
            let expected =
                json!({"host_only": true, "complete": true, "lost_events": 0, "launches": launches});
            host.has(&host.json("summary"), expected);
            host.has(&host.json("info"), json!({"unfinished": []}));
            whole.has(&whole.json("summary"), json!({"host_only": false}));
            assert!(host.run.stderr.contains(&format!("{launches} launches, and no device times")), "{host}");
            assert!(host.then("summary").stdout.contains("LEFT OUT: kernels, copies and fills"));
        }
    }
}
