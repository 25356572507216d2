//! GPU code: AMD's code objects, the containers that they come in and their instructions, and NVIDIA's cubins.

// These are private to crates that do nothing without a GPU's runtime.
#[path = "../../../crates/runner/src/bundles.rs"]
mod bundles;
#[path = "../../../crates/vendors/cuda/src/hooks/cubin.rs"]
mod cubin;
#[path = "../../../crates/vendors/rocm/src/hooks/metadata.rs"]
mod metadata;

use gpureel_amd_isa::{Architecture, KernelDescriptor, Undecodable, decode};
use gpureel_format::op::Op;
use gpureel_format::{ProcessId, Reel};
use gpureel_test_support::Stack;
use object::{Object, ObjectSection};

const SOURCE: &str = r#"
    #include <hip/hip_runtime.h>
    __device__ float table[4];
    __device__ __noinline__ float twice(float x) { return 2 * x + table[1]; }
    extern "C" __global__ void scale(float *x, short n, double *sum) {
      __shared__ float tile[64];
      for (int i = threadIdx.x; i < n; i += 64) tile[i % 64] = twice(x[i]);
      __syncthreads();
      x[threadIdx.x] = tile[63 - threadIdx.x], atomicAdd(sum, 1.0);
    }
    int main() {}"#;

/// An ELF file of any of these kinds.
pub fn run(input: &[u8]) -> bool {
    let kernels = metadata::kernels(input).unwrap_or_default();
    let symbols = cubin::Symbols::of(input);
    let ends = kernels.values().flat_map(|kernel| &kernel.parameters).map(|parameter| parameter.range().end);
    std::hint::black_box((ends.max(), metadata::code_from_descriptor(input)));
    let targets = bundles::targets(input).unwrap_or_default();
    kernels.len() + symbols.kernels + targets.len() > 0
}

fn read(path: std::path::PathBuf) -> Vec<u8> {
    std::fs::read(path).expect("what was compiled can be read")
}

fn code_objects() -> impl Iterator<Item = Vec<u8>> {
    Stack::pairs().map(|(stack, architecture)| read(stack.code_object(SOURCE, architecture, &[])))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::from_iter(code_objects());
    seeds.extend(Stack::all().iter().map(|stack| read(stack.compile(SOURCE, "gfx90a", &["-s"]))));
    for reel in crate::recordings().into_iter().filter_map(|bytes| Reel::from_bytes(bytes).ok()) {
        let mut ops = reel.ops(ProcessId(1));
        while let Ok(Some(op)) = ops.read() {
            let Op::LoadModule(module) = op else { continue };
            seeds.extend(reel.payload(module.image).ok().filter(|image| image.starts_with(b"\x7fELF")));
        }
    }
    seeds
}

/// Instructions, for every architecture. Their first 64 bytes are a descriptor too.
pub fn run_decoder(input: &[u8]) -> bool {
    let mut decoded = 0;
    for architecture in Architecture::ALL {
        if let Some(descriptor) =
            input.first_chunk().map(|bytes| KernelDescriptor::parse(architecture, bytes))
        {
            let registers = descriptor.user_sgprs().count() + descriptor.system_sgprs().count();
            std::hint::black_box((
                descriptor.entry_offset(),
                descriptor.mode(),
                descriptor.work_item_axes(),
                registers,
            ));
        }
        let mut rest = input;
        loop {
            let (text, bytes) = match decode(architecture, rest).inspect(|_| decoded += 1) {
                Ok((instruction, bytes)) => (instruction.to_string(), bytes),
                Err(error @ Undecodable::Unknown { bytes, .. }) => (error.to_string(), bytes),
                Err(Undecodable::Truncated) => break,
            };
            assert!(!text.is_empty() && [4, 8].contains(&bytes));
            rest = &rest[bytes..];
        }
    }
    decoded > 0
}

pub fn decoder_seeds() -> Vec<Vec<u8>> {
    let text = |image: Vec<u8>| {
        Some(object::File::parse(&*image).ok()?.section_by_name(".text")?.data().ok()?.to_vec())
    };
    let code = Vec::from_iter(code_objects().filter_map(text).chain([vec![0xf2, 0x04, 0x02, 0x02]]));
    code.iter().flat_map(|code| code.chunks(64)).map(Vec::from).collect()
}
