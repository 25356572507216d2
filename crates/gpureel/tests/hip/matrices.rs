//! Programs that use matrix instructions.

use std::path::PathBuf;

use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::Gpu;

impl Gpu {
    /// Builds `programs/matrix.hip`.
    pub fn matrix_product(self) -> PathBuf {
        self.stack.compile(include_str!("programs/matrix.hip"), self.architecture, &[])
    }
}

#[needs(rocm)]
#[test]
fn a_product_by_matrix_instructions_is_right_and_replays() {
    for gpu in Gpu::all().filter(|gpu| gpu.architecture != "gfx90a" || gpu.has_rocm_6()) {
        let capture = gpu.record("capture", &gpu.matrix_product(), &[]).passes();
        capture.replays_as("identical");
        let report = capture.json("memtrace --sim");
        capture.has(&report, json!({"verdict": "identical"}));
        capture.has(&report["by_launch"][0]["instructions"], json!({"matrix": 16}));
    }
}
