//! The one table of kernels that gpureel treats specially because of their names.

/// How the names of the kernels that ROCm's runtime launches for itself start.
pub const ROCM_RUNTIME_PREFIX: &str = "__amd_rocclr_";

/// A class of kernels that is recognised by name. One kernel can be in several classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpecialKernel {
    /// A collective of NCCL or RCCL. A capture with one cannot be replayed, unless the job has a single rank.
    Collective,
    /// It only spins until the host writes to a buffer. XLA's autotuner holds up a stream with one.
    WaitsForHost,
    /// It communicates between GPUs, in any library. The analyses count its time as communication.
    Communication,
    /// It only copies memory. The analyses count its time as copying.
    Copy,
    /// ROCm's runtime launches it to carry out a copy or a memset.
    RocmRuntime,
    /// It may write `-inf` on purpose, as an attention mask does, so a search does not blame it for that.
    WritesMask,
    /// `torch.compile` has generated it. PyTorch calls it as an operator of the same name.
    Inductor,
    /// Its integer atomics and its reads of a clock only hand out tiles or find the last block, and change no result.
    OnlySchedules,
}

impl SpecialKernel {
    /// Whether a kernel of this name is in the class. The name may be mangled.
    pub fn matches(self, name: impl AsRef<[u8]>) -> bool {
        self.matches_text(&String::from_utf8_lossy(name.as_ref()))
    }

    fn matches_text(self, name: &str) -> bool {
        match self {
            SpecialKernel::Collective => {
                contains_any(name, &["ncclDevKernel", "ncclKernel", "rccl_main_kernel", "mscclKernel"])
            }
            SpecialKernel::WaitsForHost => {
                name.contains("15stream_executor") && name.contains("11DelayKernel")
            }
            SpecialKernel::Communication => {
                let name = name.to_ascii_lowercase();
                contains_any(&name, COMMUNICATION) && !contains_any(&name, NOT_COMMUNICATION)
            }
            SpecialKernel::Copy => {
                name.starts_with("MEMORY_COPY_") || name.starts_with("__amd_rocclr_copyBuffer")
            }
            SpecialKernel::RocmRuntime => name.starts_with(ROCM_RUNTIME_PREFIX),
            SpecialKernel::Inductor => name.strip_prefix("triton_").is_some_and(|rest| {
                ["poi_", "red_", "per_", "tem_", "for_", "spl_", "unk_"]
                    .iter()
                    .any(|kind| rest.starts_with(kind))
            }),
            SpecialKernel::OnlySchedules => contains_any(name, ONLY_SCHEDULING),
            SpecialKernel::WritesMask => contains_any(
                &name.to_ascii_lowercase().replace("prefill", ""),
                &["fill", "mask", "where", "triu", "tril"],
            ),
        }
    }
}

/// Parts of names, in lower case. They fit both mangled and demangled names. A bare `all_reduce`
/// is not among them, since kernels that reduce within a block have such names as well.
const COMMUNICATION: &[&str] = &[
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

/// Parts of mangled names: the matrix products and convolutions of cuBLAS, cuDNN, CUTLASS and Tensile, and PyTorch's reductions.
const ONLY_SCHEDULING: &[&str] =
    &["xmma", "nvjet", "cutlass", "cublas", "cudnn", "gemmk1", "Cijk_", "2at6native13reduce_kernel"];

/// Kernels of the communication libraries that stay on their own GPU.
const NOT_COMMUNICATION: &[&str] = &["get_dispatch_layout"];

fn contains_any(name: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| name.contains(part))
}
