//! Cooperative launches on ROCm 5, whose HIP can make one only of a kernel that the program has linked in.
//!
//! The kernel's module is loaded a second time, by the calls with which a program's start-up code registers its own. That
//! twin has variables of its own, so they are copied to it before each launch, and back after.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ops::Range;

use gpureel_format::op::Launch;
use gpureel_replay::{Backend, Ordinal};

use super::{Owned, Result, Rocm, on, refused};
use crate::api::{Dimensions, Raw, checked, output};

const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const BUNDLE_HEADER_BYTES: usize = 4096;
const WRAPPER_MAGIC: u32 = u32::from_be_bytes(*b"HIPF");

/// What it takes to make a twin of each module.
#[derive(Default)]
pub struct Twins {
    /// By HIP's handles.
    modules: HashMap<Raw, Module>,
    functions: HashMap<Raw, Function>,
}

struct Module {
    code: &'static [u8],
    variables: Vec<Variable>,
    /// HIP's handle of the twin, once there is one.
    twin: Option<Raw>,
}

struct Variable {
    name: CString,
    range: Range<u64>,
    /// The address on the host by which HIP knows the twin's.
    stub: Option<usize>,
}

struct Function {
    module: Raw,
    name: CString,
    /// The address on the host by which HIP knows the twin's.
    stub: Option<usize>,
}

#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    bundle: *const u8,
    unused: usize,
}

impl Twins {
    pub fn add_module(&mut self, module: Raw, code: &'static [u8]) {
        self.modules.insert(module, Module { code, variables: Vec::new(), twin: None });
    }

    pub fn add_function(&mut self, function: Raw, module: Raw, name: CString) {
        self.functions.insert(function, Function { module, name, stub: None });
    }

    pub fn add_variable(&mut self, module: Raw, name: CString, range: Range<u64>) {
        if let Some(module) = self.modules.get_mut(&module) {
            module.variables.push(Variable { name, range, stub: None });
        }
    }
}

/// The stub of a twin's variable, and the addresses of the original.
type TwinVariable = (usize, Range<u64>);

/// An address that nothing else has.
fn new_stub() -> usize {
    Box::into_raw(Box::new(0u64)) as usize
}

/// Puts a code object in the container that a compiler links into a program, for each of some architectures.
fn bundle(code: &[u8], architectures: &[&str]) -> Vec<u8> {
    if code.starts_with(BUNDLE_MAGIC) {
        return code.to_vec();
    }
    let mut bundle = [BUNDLE_MAGIC, &(architectures.len() as u64).to_le_bytes()].concat();
    for architecture in architectures {
        let target = format!("hipv4-amdgcn-amd-amdhsa--{architecture}");
        for number in [BUNDLE_HEADER_BYTES, code.len(), target.len()] {
            bundle.extend((number as u64).to_le_bytes());
        }
        bundle.extend(target.bytes());
    }
    bundle.resize(BUNDLE_HEADER_BYTES, 0);
    bundle.extend(code);
    bundle
}

impl Rocm {
    /// Launches the twin of a module's function.
    pub(super) fn launch_twin(
        &mut self,
        stream: &Owned,
        function: Raw,
        launch: &Launch<'_>,
        parameters: *mut *mut c_void,
    ) -> Result {
        let &Owned(raw_stream, gpu) = stream;
        let (stub, variables) = self.register_twin(function)?;
        let mut pairs = Vec::new();
        for (variable_stub, range) in variables {
            pairs.push((on!(self, gpu, hipGetSymbolAddress(_, variable_stub as u64))?, range));
        }
        for (twin, range) in &pairs {
            self.copy(stream, *twin, range.start, range.end - range.start)?;
        }
        let (grid, block) = (Dimensions(launch.grid), Dimensions(launch.block));
        on!(
            self,
            gpu,
            hipLaunchCooperativeKernel(stub, grid, block, parameters, launch.shared_bytes, raw_stream)
        )?;
        for (twin, range) in &pairs {
            self.copy(stream, range.start, *twin, range.end - range.start)?;
        }
        Ok(())
    }

    /// Gives the stub of a function's twin, and the twin's variables.
    fn register_twin(&mut self, function: Raw) -> Result<(usize, Vec<TwinVariable>)> {
        let hip = &self.hip;
        let Twins { modules, functions } = &mut self.twins;
        let unknown = || refused("a cooperative launch is of a kernel that was not loaded");
        let function = functions.get_mut(&function).ok_or_else(unknown)?;
        let module = modules.get_mut(&function.module).ok_or_else(unknown)?;

        let twin = *module.twin.get_or_insert_with(|| {
            // HIP wants code for every GPU that it sees, and loads it only where it is used.
            let mut architectures = Vec::from_iter(self.gpus.iter().map(|gpu| gpu.architecture.as_str()));
            architectures.sort_unstable();
            architectures.dedup();
            let bundle = bundle(module.code, &architectures).leak().as_ptr();
            let wrapper =
                Box::into_raw(Box::new(Wrapper { magic: WRAPPER_MAGIC, version: 1, bundle, unused: 0 }));
            // SAFETY: the wrapper and its bundle are laid out as a compiler's are, and are never freed.
            unsafe { hip.__hipRegisterFatBinary(wrapper.cast()) }
        });
        let stub = *function.stub.get_or_insert_with(|| {
            let stub = new_stub();
            let name = function.name.as_ptr();
            // SAFETY: HIP copies the name, and never reads through the stub. It ignores the null pointers.
            unsafe { hip.__hipRegisterFunction(twin, stub, name, name, -1, 0, 0, 0, 0, 0) };
            stub
        });
        let register = |variable: &mut Variable| {
            let Variable { name, range, stub } = variable;
            let stub = *stub.get_or_insert_with(|| {
                let stub = new_stub();
                let name = name.as_ptr();
                // SAFETY: HIP copies the name, and never reads through the stub.
                unsafe { hip.__hipRegisterVar(twin, stub, name, name, 0, range.end - range.start, 0, 0) };
                stub
            });
            (stub, range.clone())
        };
        Ok((stub, module.variables.iter_mut().map(register).collect()))
    }
}
