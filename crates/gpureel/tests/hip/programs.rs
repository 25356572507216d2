//! The programs that are recorded.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpureel_test_support::{root, to_hip};

use crate::harness::Gpu;
use crate::recording::Recording;

/// Those of `tests/gpu/programs` that need nothing of NVIDIA's.
const PORTABLE: &str = "
    async_check big_parameters children cooperative device_assert device_reset function_pointer graph_allocation graph_capture
    graph_host_node graph_update held_stream host_callback killed late_calls managed_memory many_async_copies mapped_memory
    missing_wait nan_origins no_check noisy_output overwritten_check parts pinned_source pitched_copies registered_memory reused_memory
    staged_copies stream_order stream_values struct_output suspects threaded_window threads two_streams two_versions unmarked_bugs variable_pointer varying_results window";

impl Gpu {
    /// Builds `programs/known.hip`.
    pub fn known(self, flags: &[&str]) -> PathBuf {
        self.stack.compile(include_str!("programs/known.hip"), self.architecture, flags)
    }

    /// Builds `programs/troubled.hip`.
    pub fn troubled(self) -> PathBuf {
        self.stack.compile(include_str!("programs/troubled.hip"), self.architecture, &[])
    }

    pub fn module(self) -> String {
        // ROCm 6 refuses a ragged grid for a kernel that was built without this.
        let flags: &[&str] = if self.has_rocm_6() { &["-fno-offload-uniform-block"] } else { &[] };
        let path = self.stack.code_object(include_str!("programs/module.hip"), self.architecture, flags);
        path.to_str().unwrap().into()
    }

    pub fn cases(self) -> PathBuf {
        self.stack.workload("cases", self.architecture, &[])
    }

    /// Captures one of the portable programs.
    pub fn capture(self, flags: &str, name: &str, arguments: &[&str]) -> Recording {
        self.record_as(format!("capture {flags}").trim_end(), &self.portable(), name, arguments)
    }

    /// Builds all the portable programs as one, which runs the one that its file is named after.
    pub fn portable(self) -> PathBuf {
        let read = |name: &str| fs::read_to_string(root().join("tests/gpu/programs").join(name)).unwrap();
        let mut source = read("support.h").replace("#pragma once", "#include <cstring>");
        let mut choices = String::new();
        for name in PORTABLE.split_whitespace() {
            let text = read(&format!("{name}.cu")).replace("#include \"support.h\"", "");
            // HIP 7.2 keeps a buffer pinned until the next wait, and without HMM cannot unpin one that is pinned twice.
            let text =
                text.replace("cudaPitchedPtr cube;", "OK(cudaDeviceSynchronize()); cudaPitchedPtr cube;");
            let (includes, body): (Vec<_>, Vec<_>) =
                text.lines().partition(|line| line.starts_with("#include"));
            // Each ends with its `main`, which alone may leave out its `return`.
            let includes = includes.join("\n");
            let body = body.join("\n");
            let body = body.strip_suffix('}').unwrap();
            writeln!(source, "{includes}\nnamespace {name} {{\n{body}return 0; }} }}").unwrap();
            let arguments = if body.contains("main()") { "" } else { "argc, argv" };
            writeln!(choices, "if (!strcmp(basename(*argv), {name:?})) return {name}::main({arguments});")
                .unwrap();
        }
        writeln!(source, "int main(int argc, char **argv) {{ {choices} return 2; }}").unwrap();
        self.stack.compile(&to_hip(&source), self.architecture, &[])
    }
}

/// Builds `programs/host.c` and the library that it links to.
pub fn host_without_hip(folder: &Path) -> PathBuf {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hip/programs");
    let wrapper = folder.join("libwrapper.so");
    let host = folder.join("host");
    let cc = |source: &str, output: &Path, flags: &[&str]| {
        let mut command = Command::new("cc");
        command.arg(sources.join(source)).arg("-o").arg(output).args(flags).arg("-ldl");
        assert!(command.status().unwrap().success());
    };
    cc("wrapper.c", &wrapper, &["-shared", "-fPIC"]);
    cc("host.c", &host, &["-Wl,--no-as-needed", wrapper.to_str().unwrap()]);
    host
}
