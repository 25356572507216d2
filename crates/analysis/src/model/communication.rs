//! Which kernels are communication between GPUs. Every analysis goes by this one table.

use crate::names;

/// Names more of them: parts of their names, with commas between them.
const VARIABLE: &str = "GPUREEL_COMMUNICATION_KERNELS";

/// Parts of the names, in lower case. They fit both mangled and demangled names. A bare `all_reduce`
/// is not among them, since kernels that reduce within a block have such names as well.
const KNOWN: [&str; 17] = [
    "nccl",
    "rccl",
    // MSCCL and MSCCL++
    "msccl",
    "nvshmem",
    "rocshmem",
    // DeepEP's namespace, demangled and mangled
    "deep_ep::",
    "7deep_ep",
    // The custom all-reduces of vLLM, SGLang and AITER
    "cross_device_reduce",
    "quickreduce",
    // PyTorch's symmetric memory
    "multimem_all_",
    "one_shot_all_reduce",
    "two_shot_all_reduce",
    // TensorRT-LLM and FlashInfer
    "allreduce_fusion",
    "oneshotallreduce",
    "twoshotallreduce",
    // Transformer Engine's overlapped collectives
    "userbuffers_fp16_sum",
    "kuserbuffers_",
];

/// Kernels of those libraries that stay on their own GPU.
const LOCAL: [&str; 1] = ["get_dispatch_layout"];

/// The known kernels, and those that the user has added.
pub(crate) struct CommunicationKernels {
    added: Vec<String>,
}

impl CommunicationKernels {
    pub fn from_environment() -> CommunicationKernels {
        let list = std::env::var(VARIABLE).unwrap_or_default().to_ascii_lowercase();
        let parts = list.split(',').map(str::trim).filter(|part| !part.is_empty());
        CommunicationKernels { added: parts.map(String::from).collect() }
    }

    /// `name` may be mangled. The user's parts are also looked for in the name that reports show.
    pub fn contains(&self, name: &str) -> bool {
        let lower = name.to_ascii_lowercase();
        if has_any(&lower, &KNOWN) && !has_any(&lower, &LOCAL) {
            return true;
        }
        !self.added.is_empty()
            && (has_any(&lower, &self.added)
                || has_any(&names::demangle(name).to_ascii_lowercase(), &self.added))
    }
}

fn has_any(name: &str, parts: &[impl AsRef<str>]) -> bool {
    parts.iter().any(|part| name.contains(part.as_ref()))
}
