//! XLA's NVTX ranges become operators.

use gpureel_test_needs::needs;
use serde_json::json;

use crate::recording::Recording;
use crate::{cc, folder, nvtx_headers};

#[needs(nvidia_packages)]
#[test]
fn a_thunk_is_an_operator_with_jaxs_name_and_line() {
    let folder = folder();
    let program = cc("xla.c", folder.path().join("xla"), &[&nvtx_headers()]);
    let thunk = |subcommand| {
        let sql = "SELECT name, kind, module, stack FROM ranges ORDER BY start_ns";
        Recording::of(subcommand, &program, &[]).query(sql).remove(1)
    };
    let name = "jit(step)/jvp(f)/dot_general";
    let stack = "f (/model.py:12)\n<module> (/train.py:30)";
    assert_eq!(
        thunk("capture"),
        json!({"name": name, "kind": "operator", "module": "jit_step", "stack": stack})
    );
    assert_eq!(thunk("trace"), json!({"name": name, "kind": "operator", "module": null, "stack": null}));
    assert_eq!(
        thunk("trace --without operators")["name"],
        "Thunk:#name=jvp(f)/dot_general,hlo_op=custom-call.1#"
    );
    let operators =
        Recording::of("trace", &program, &[]).query("SELECT name FROM operators ORDER BY start_ns");
    assert_eq!(operators, [json!({"name": name}), json!({"name": "jit(step)/command_buffer_1"})]);
}
