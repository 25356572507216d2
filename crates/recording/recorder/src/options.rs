//! The options of a recording. The command line, the stand-ins and the libraries all fill in this one type.

use gpureel_ring::{Details, Settings};
use serde::{Deserialize, Serialize};

const USUAL_RING_BYTES: usize = 4 << 20;

/// What a recording holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Timing alone, and none of the program's data.
    #[default]
    Trace,
    /// Timing, and the code and data that a replay needs.
    Capture,
}

/// Something that can be recorded of PyTorch or XLA, or of another allocator above the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Detail {
    /// The names of operators, and PyTorch's own ranges.
    Operators,
    /// The shapes and types of operators' inputs.
    Shapes,
    /// The module and the Python stack of each operator and tensor.
    Modules,
    /// Each block that an allocator gives out, with its type, shape and life.
    Tensors,
}

impl Detail {
    /// Each one, with the name by which the command and Python know it.
    pub const NAMED: &[(&str, Detail)] = &[
        ("operators", Detail::Operators),
        ("shapes", Detail::Shapes),
        ("modules", Detail::Modules),
        ("tensors", Detail::Tensors),
    ];
}

/// How to record.
// The `gpureel` crate exports this. The hidden fields are the command's, and no part of that crate's API.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RecordOptions {
    /// What to record.
    pub mode: Mode,
    /// Whether the file may exist already.
    pub overwrite: bool,
    /// Whether to record where each launch, copy, allocation and wait was made.
    pub stacks: bool,
    /// For a capture, whether to keep what each copy to the host brought, and not just its hash.
    pub keep_outputs: bool,
    /// What to record of a framework. By default a capture has all, and a trace has operators, and with `stacks` modules.
    pub details: Option<Vec<Detail>>,
    /// For a capture, the size at which recording stops. It always stops short of filling the disk.
    pub max_bytes: Option<u64>,
    /// Whether to record PyTorch's operators and tensors on the CPU as well.
    #[doc(hidden)]
    pub cpu: bool,
    /// For a capture, whether to leave new device memory alone: neither store what it holds, nor zero it.
    #[doc(hidden)]
    pub no_zero: bool,
    /// For a capture, whether to store the results of kernels that can vary.
    #[doc(hidden)]
    pub exact: bool,
    /// Patterns of more kernels whose results an exact capture stores.
    #[doc(hidden)]
    pub exact_kernels: Vec<String>,
    /// For a capture, whether to leave out the program's data.
    #[doc(hidden)]
    pub no_data: bool,
    /// Whether to record calls to HSA as well as to HIP.
    #[doc(hidden)]
    pub hsa: bool,
    /// Whether to record ioctls on AMD's kernel driver.
    #[doc(hidden)]
    pub kfd: bool,
    /// Whether to record calls' arguments.
    #[doc(hidden)]
    pub arguments: bool,
    /// Whether to leave the GPUs' work untimed.
    #[doc(hidden)]
    pub host_only: bool,
    /// Whether the program is a replay of part of a run.
    #[doc(hidden)]
    pub windowed: bool,
    /// How much of the past to keep, if not all.
    #[doc(hidden)]
    pub last_ns: Option<u64>,
    /// Patterns of the only calls to keep, unless there are none.
    #[doc(hidden)]
    pub keep_calls: Vec<String>,
    /// Patterns of calls to drop.
    #[doc(hidden)]
    pub drop_calls: Vec<String>,
    /// The size of each thread's ring, a power of two.
    #[doc(hidden)]
    pub ring_bytes: usize,
}

impl Default for RecordOptions {
    fn default() -> RecordOptions {
        RecordOptions {
            mode: Mode::Trace,
            overwrite: false,
            stacks: false,
            keep_outputs: false,
            details: None,
            max_bytes: None,
            cpu: false,
            no_zero: false,
            exact: false,
            exact_kernels: Vec::new(),
            no_data: false,
            hsa: false,
            kfd: false,
            arguments: false,
            host_only: false,
            windowed: false,
            last_ns: None,
            keep_calls: Vec::new(),
            drop_calls: Vec::new(),
            ring_bytes: USUAL_RING_BYTES,
        }
    }
}

impl RecordOptions {
    pub(crate) fn is_capture(&self) -> bool {
        self.mode == Mode::Capture
    }

    pub(crate) fn knows_new_memory(&self) -> bool {
        self.is_capture() && !self.no_zero
    }

    /// The details that it names, or else the usual ones.
    #[doc(hidden)]
    pub fn chosen_details(&self) -> Vec<Detail> {
        match (&self.details, self.mode) {
            (Some(named), _) => named.clone(),
            (None, Mode::Capture) => Detail::NAMED.iter().map(|&(_, detail)| detail).collect(),
            // A call in a backward pass has no Python in its own stack, and takes its line from its operator's.
            (None, Mode::Trace) if self.stacks => vec![Detail::Operators, Detail::Modules],
            (None, Mode::Trace) => vec![Detail::Operators],
        }
    }

    pub(crate) fn wanted_details(&self) -> Details {
        let details = self.chosen_details();
        let operators = details.contains(&Detail::Operators);
        Details {
            operators,
            shapes: operators && details.contains(&Detail::Shapes),
            modules: details.contains(&Detail::Modules),
            tensors: details.contains(&Detail::Tensors),
            cpu: self.cpu,
        }
    }

    /// The part that the injected library reads from shared memory. `origin` is the recording's time zero.
    pub(crate) fn settings(&self, origin: u64) -> Settings {
        Settings {
            capture: self.is_capture(),
            zero: self.knows_new_memory(),
            keep_outputs: self.is_capture() && self.keep_outputs,
            exact: self.is_capture() && self.exact,
            no_data: self.no_data,
            hsa: self.hsa,
            kfd: self.kfd,
            arguments: self.arguments,
            stacks: self.stacks,
            host_only: self.host_only,
            details: self.wanted_details(),
            origin,
            ring_bytes: self.ring_bytes,
        }
    }
}
