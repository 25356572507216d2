//! Most tests run on every stack that is installed, and pass with only one. These show which stack they went without.

use gpureel_test_needs::needs;
use gpureel_test_support::Stack;

#[needs(system_rocm)]
#[test]
fn the_tests_run_on_the_systems_rocm() {
    assert!(Stack::all().iter().any(|stack| stack.libraries.starts_with("/usr")));
}

#[needs(rocm_7_2)]
#[test]
fn the_tests_run_on_rocm_7_2() {
    assert!(Stack::all().iter().any(|stack| stack.name == "7.2"));
}
