//! Small traces of the PyTorch profiler's whose answers are planted. Times are in microseconds.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::folder::Folder;

#[derive(Default)]
pub struct Planted {
    events: Vec<Value>,
    rank: Option<(u32, u32)>,
}

impl Planted {
    /// Runs each of these kernels, for its duration, `times` times over.
    pub fn repeating(kernels: &[(&str, u64)], times: u64) -> Planted {
        let mut trace = Planted::default();
        let mut now = 1000;
        for &(name, duration) in (0..times).flat_map(|_| kernels) {
            trace.launch(1, now - 5, name, now, duration);
            now += duration;
        }
        trace
    }

    pub fn of_rank(self, rank: u32, world_size: u32) -> Planted {
        Planted { rank: Some((rank, world_size)), ..self }
    }

    /// A call by a thread, and its kernel.
    pub fn launch(&mut self, thread: u32, called: u64, name: &str, start: u64, duration: u64) {
        let id = self.events.len() + 1;
        self.events.push(
            json!({"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 9, "tid": thread,
            "ts": called, "dur": 1, "args": {"correlation": id}}),
        );
        self.events
            .push(json!({"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": thread, "ts": start,
            "dur": duration, "args": {"device": 0, "stream": thread, "correlation": id}}));
    }

    pub fn range(&mut self, thread: u32, category: &str, name: &str, start: u64, duration: u64) {
        self.events
            .push(json!({"ph": "X", "cat": category, "name": name, "pid": 9, "tid": thread, "ts": start, "dur": duration}));
    }

    pub fn json(&self) -> String {
        let mut trace = json!({"schemaVersion": 1, "traceEvents": self.events});
        if let Some((rank, world_size)) = self.rank {
            trace["distributedInfo"] = json!({"rank": rank, "world_size": world_size});
        }
        trace.to_string()
    }
}

/// A capture from a real GPU.
pub fn capture() -> Vec<u8> {
    std::fs::read(gpureel_test_support::root().join("testdata/h200/chase.reel")).unwrap()
}

pub fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

impl Folder {
    /// Checks a command's exit status, and that it says these words on stderr. Gives its stdout.
    #[track_caller]
    pub fn exits(&self, words: &str, status: i32, said: &str) -> String {
        let output = self.run(words);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(status) && message.contains(said), "{words}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs gpureel after a command of the shell's, such as `umask` or `ulimit`.
    #[track_caller]
    pub fn text_after(&self, setting: &str, words: &str) -> String {
        let script = format!("{setting} && exec \"$0\" {words}");
        crate::folder::stdout(
            self.command("sh").args(["-c", &script, env!("CARGO_BIN_EXE_gpureel")]).output().unwrap(),
        )
    }
}
