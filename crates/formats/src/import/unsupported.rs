//! Formats that are recognised and not read. Each is refused by its name, with what to do instead.

use std::path::Path;

use foldhash::HashMap;

pub const ASCEND: &str =
    "it is a profile of Huawei's Ascend NPUs, whose device records gpureel does not read";
const LEGACY_AUTOGRAD: &str = "it is from PyTorch's legacy autograd profiler, which times operators and not \
                                   kernels; record with torch.profiler";
const TENSORFLOW_1: &str =
    "it is a TensorFlow 1 timeline, which gpureel does not read; record an .xplane.pb with tf.profiler";
pub const ONNX_RUNTIME: &str = "it is a profile of ONNX Runtime, whose device records gpureel does not read; record \
                                with `gpureel trace`";
const TPU: &str = "it is an XLA profile of TPUs, whose device records gpureel does not read";
const NSIGHT_COMPUTE: &str = "it is from Nsight Compute, which measures kernels one at a time and has no timeline; \
                              record with `gpureel trace` or Nsight Systems";

/// Why a file that begins with these bytes cannot be read, if they show it.
pub fn by_head(path: &Path, head: &[u8]) -> Option<String> {
    let contains = |part: &str| memchr::memmem::find(head, part.as_bytes()).is_some();
    let is_binary_named = |endings: &[&str]| {
        head.contains(&0)
            && path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known))
    };
    let why = if head.starts_with(b"NVIDIA Tegra Profiler Report") || is_binary_named(&["nsys-rep", "qdrep"])
    {
        return Some(format!(
            "it is a report of Nsight Systems, which only Nsight Systems can read; convert it with \
             `nsys export --type sqlite {}`, and name the .sqlite file",
            path.display()
        ));
    } else if head.starts_with(b"version https://git-lfs") {
        "it is a Git LFS pointer, and not the trace itself; fetch that with `git lfs pull`"
    } else if head.starts_with(b"NVR\0") || is_binary_named(&["ncu-rep", "nsight-cuprof-report"]) {
        NSIGHT_COMPUTE
    } else if is_binary_named(&["qdstrm"]) {
        "it is a raw stream of Nsight Systems; make it a report with `nsys import`, and export that to SQLite"
    } else if is_binary_named(&["pftrace", "perfetto-trace"]) {
        "it is a Perfetto trace, which gpureel writes and does not read; have the profiler write JSON or SQLite"
    } else if head.starts_with(b"<?xml") && contains("<session ") {
        "it is a session of NVIDIA's Visual Profiler, which holds settings and no events; name the database that \
         `nvprof -o` writes"
    } else {
        return None;
    };
    Some(why.into())
}

/// Why a text file with this line has no events, if the line shows it.
pub fn by_line(line: &[u8]) -> Option<&'static str> {
    let has_all =
        |parts: &[&str]| parts.iter().all(|part| memchr::memmem::find(line, part.as_bytes()).is_some());
    if line.starts_with(b"==PROF==") || has_all(&["Kernel Name", "Process ID", "Context"]) {
        Some(NSIGHT_COMPUTE)
    } else if has_all(&["Task Type", "Task ID"]) || has_all(&["Accelerator Core", "Start Time"]) {
        Some(ASCEND)
    } else if has_all(&["Time (%)", "Total Time"]) || has_all(&["Time(%)", "Total Time"]) {
        Some(
            "it holds the totals of Nsight Systems, and no events; name its SQLite export or its cuda_gpu_trace CSV",
        )
    } else if has_all(&["Time(%)", "Calls", "Avg"]) || has_all(&["Invocations", "Metric Name"]) {
        Some("it holds nvprof's totals, and no events; name the database that `nvprof -o` writes")
    } else if has_all(&["Start", "Duration", "GrdX"]) || has_all(&["Start", "Duration", "Grid Size"]) {
        Some(
            "it is a GPU trace of Nsight Systems or nvprof that is not CSV, or that lacks one of the columns Start, \
              Duration, Device, Strm and Name",
        )
    } else if has_all(&["\"traceEvents\""]) || has_all(&["\"rocprofiler-sdk-tool\""]) {
        Some("it is a JSON trace that is malformed, or has other text in front of it")
    } else {
        None
    }
}

/// Why a Chrome trace that has a process of this name cannot be read, if the name shows it.
pub fn by_process_name(name: &[u8]) -> Option<&'static str> {
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    if name.contains("ascend hardware") {
        Some(ASCEND)
    } else if name == "cuda functions" {
        Some(LEGACY_AUTOGRAD)
    } else if name.contains("gpu:") && (name.ends_with(" compute") || name.contains("/stream:")) {
        Some(TENSORFLOW_1)
    } else if name == "gpu activity" || name.starts_with("gap gpu") {
        Some("it is the output of rocm-timeline-generator; name the text trace that it was made from")
    } else if name.contains("/device:tpu:") {
        Some(TPU)
    } else {
        None
    }
}

/// A Chrome trace's `pid` and `tid`, as they are written.
type Track = (Box<[u8]>, Box<[u8]>);

/// The spans of a Chrome trace that are of no category that we know. Names may come after events, so only the whole
/// file tells whether they are a device's.
#[derive(Default)]
pub struct UnknownSpans {
    /// The first span's category, on each track.
    categories: HashMap<Track, Box<[u8]>>,
    /// A process's name is under an empty `tid`.
    names: HashMap<Track, Box<[u8]>>,
}

impl UnknownSpans {
    const MAX_TRACKS: usize = 1 << 16;
    const MAX_NAME_BYTES: usize = 256;

    pub fn add_name(&mut self, pid: &[u8], tid: &[u8], name: &[u8]) {
        if self.names.len() < Self::MAX_TRACKS {
            self.names.insert((Self::clipped(pid), Self::clipped(tid)), Self::clipped(name));
        }
    }

    pub fn add_span(&mut self, pid: &[u8], tid: &[u8], category: &[u8]) {
        if self.categories.len() < Self::MAX_TRACKS {
            let track = (Self::clipped(pid), Self::clipped(tid));
            let known = self.categories.entry(track).or_insert_with(|| Self::clipped(category));
            if **known != *category && names_a_device(category) {
                *known = Self::clipped(category);
            }
        }
    }

    /// A label or a category that shows some of the spans to be device work.
    pub fn sign_of_a_device(&self) -> Option<String> {
        let labels = self.categories.iter().flat_map(|(track, category)| {
            let process = (track.0.clone(), Box::default());
            [self.names.get(&process), self.names.get(track), Some(&track.0), Some(&track.1), Some(category)]
        });
        let sign = labels.flatten().filter(|label| names_a_device(label)).min()?;
        Some(String::from_utf8_lossy(sign).into_owned())
    }

    fn clipped(text: &[u8]) -> Box<[u8]> {
        text[..text.len().min(Self::MAX_NAME_BYTES)].into()
    }
}

fn names_a_device(label: &[u8]) -> bool {
    const WORDS: [&str; 15] = [
        "gpu",
        "npu",
        "tpu",
        "hpu",
        "xpu",
        "mlu",
        "mtia",
        "cuda",
        "hip",
        "device",
        "stream",
        "kernel",
        "kernels",
        "memcpy",
        "accelerator",
    ];
    let mut words = label.split(|byte| !byte.is_ascii_alphabetic());
    words.any(|word| WORDS.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes())))
}
