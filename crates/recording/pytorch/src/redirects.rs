//! The functions of PyTorch's whose calls are redirected to see its allocator.
//!
//! Those in C++ can throw. Each of their stand-ins shows us the arguments and then jumps to the real function, so no frame of
//! ours is ever unwound.

use std::arch::naked_asm;
use std::ffi::{CStr, c_int};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use gpureel_format::DeviceId;
use gpureel_session::Totals;
use gpureel_session::linkage::{self, Loaded, as_function};

use crate::allocator::{Block, Order, Request};
use crate::layout::{self, KeySet, slice};
use crate::{Follower, hook};

/// The libraries whose calls are redirected.
const LIBRARIES: [&CStr; 6] = [
    c"libc10.so",
    c"libc10_cuda.so",
    c"libc10_hip.so",
    c"libtorch_cpu.so",
    c"libtorch_cuda.so",
    c"libtorch_hip.so",
];

/// A call's integer arguments, as a stand-in leaves them on the stack.
#[repr(C)]
struct Arguments {
    in_registers: [u64; 6],
    _padding_and_return_address: [u64; 2],
    /// Past the call's own, these are words of its caller's frame.
    on_stack: [std::mem::MaybeUninit<u64>; 2],
}

struct Redirect {
    symbol: &'static CStr,
    stand_in: *const (),
    /// Where the real function is, once that is known.
    real: &'static AtomicUsize,
}

/// A redirect whose stand-in shows the arguments to `$observer`.
macro_rules! observed {
    ($symbol:literal, $observer:ident) => {{
        static REAL: AtomicUsize = AtomicUsize::new(0);
        extern "C" fn observe(arguments: &Arguments) {
            // SAFETY: these are the arguments of the function that the observer is written for.
            hook(|follower| unsafe { follower.$observer(arguments) });
        }
        #[unsafe(naked)]
        unsafe extern "C" fn stand_in() {
            naked_asm!(
                "push rax", "push r9", "push r8", "push rcx", "push rdx", "push rsi", "push rdi",
                "mov rdi, rsp",
                "call {observe}",
                "pop rdi", "pop rsi", "pop rdx", "pop rcx", "pop r8", "pop r9", "pop rax",
                "jmp [rip + {real}]",
                observe = sym observe,
                real = sym REAL,
            )
        }
        Redirect { symbol: $symbol, stand_in: stand_in as *const (), real: &REAL }
    }};
}

static MALLOC_ASYNC: AtomicUsize = AtomicUsize::new(0);
static FREE_ASYNC: AtomicUsize = AtomicUsize::new(0);
static GET_DEVICE: AtomicUsize = AtomicUsize::new(0);
static IS_PROFILING: AtomicUsize = AtomicUsize::new(0);

/// Redirects the calls of each of PyTorch's libraries that is loaded. It does nothing to those that it has redirected already.
pub fn install(with_cpu: bool) {
    let mut redirects = vec![
        observed!(c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", on_report),
        observed!(c"_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", on_out_of_memory),
        observed!(
            c"_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeESt8optionalINS1_12MemoryFormatEE",
            on_empty
        ),
        observed!(
            c"_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE",
            on_empty_strided
        ),
        observed!(c"_ZN2at4cuda22getChosenWorkspaceSizeEv", on_workspace_size),
        observed!(c"_ZN2at4cuda26getCUDABlasLtWorkspaceSizeEv", on_workspace_size),
        // With this backend, PyTorch reports nothing.
        Redirect { symbol: c"cudaMallocAsync", stand_in: malloc_async as *const (), real: &MALLOC_ASYNC },
        Redirect { symbol: c"cudaFreeAsync", stand_in: free_async as *const (), real: &FREE_ASYNC },
    ];
    if with_cpu {
        redirects.push(observed!(
            c"_ZN2at6native16resize_impl_cpu_EPN3c1010TensorImplENS1_8ArrayRefIlEENS1_16OptionalArrayRefIlEEb",
            on_resize_on_cpu
        ));
    }

    let loaded = Vec::from_iter(LIBRARIES.into_iter().filter_map(|name| Loaded::hold(name.into())));
    let in_libraries = |symbol| loaded.iter().find_map(|library| library.symbol(symbol));
    GET_DEVICE.store(in_libraries(c"cudaGetDevice").unwrap_or(0), Release);
    redirect(&redirects, &LIBRARIES, in_libraries);
    if with_cpu {
        // The CPU's allocator reports only to a profiler. Nothing else in its library asks whether there is one.
        let symbol = c"_ZN3c1022memoryProfilingEnabledEv";
        let always = Redirect { symbol, stand_in: is_profiling as *const (), real: &IS_PROFILING };
        redirect(&[always], &[c"libc10.so"], in_libraries);
    }
}

fn redirect(
    redirects: &[Redirect],
    libraries: &[&CStr],
    in_libraries: impl Fn(&'static CStr) -> Option<usize>,
) {
    // As the loader would bind an entry that it has not bound yet.
    let bind = |redirect: &Redirect| {
        linkage::global_symbol(redirect.symbol).or_else(|| in_libraries(redirect.symbol))
    };
    let definitions = Vec::from_iter(redirects.iter().map(bind));
    linkage::redirect(
        |file_name| libraries.iter().any(|name| name.to_bytes() == file_name),
        |entry| {
            let index = redirects.iter().position(|redirect| redirect.symbol == entry.symbol)?;
            let Redirect { stand_in, real, .. } = redirects[index];
            if real.load(Acquire) == 0 {
                real.store(entry.target.or(definitions[index])?, Release);
            }
            Some(stand_in as usize)
        },
    );
}

extern "C" fn is_profiling() -> bool {
    true
}

unsafe extern "C" fn malloc_async(address: *mut u64, bytes: u64, stream: usize) -> c_int {
    type MallocAsync = unsafe extern "C" fn(*mut u64, u64, usize) -> c_int;
    // SAFETY: it is the function that the caller meant, with the caller's arguments.
    let result = unsafe { as_function::<MallocAsync>(MALLOC_ASYNC.load(Acquire))(address, bytes, stream) };
    if result == 0 {
        // SAFETY: the call has written the address.
        let address = unsafe { *address };
        hook(|follower| follower.allocated(Block { device: current_device(), address, bytes, totals: None }));
    }
    result
}

unsafe extern "C" fn free_async(address: u64, stream: usize) -> c_int {
    // This comes first, since another thread may be given the address before the call returns.
    hook(|follower| follower.session.tensor_ended(None, address, None));
    // SAFETY: it is the function that the caller meant, with the caller's arguments.
    unsafe {
        as_function::<unsafe extern "C" fn(u64, usize) -> c_int>(FREE_ASYNC.load(Acquire))(address, stream)
    }
}

fn current_device() -> Option<DeviceId> {
    let mut ordinal = 0;
    if let address @ 1.. = GET_DEVICE.load(Acquire) {
        // SAFETY: it is `cudaGetDevice`, whose one argument is its output.
        unsafe { as_function::<unsafe extern "C" fn(*mut u32) -> c_int>(address)(&raw mut ordinal) };
    }
    Some(DeviceId(ordinal))
}

/// Each of these is unsafe in the same way: it takes the arguments of the one function that it is listed with.
impl Follower {
    /// A block with a `c10::Device`, if blocks there are wanted.
    fn block(
        &self,
        address: u64,
        bytes: u64,
        [allocated_bytes, reserved_bytes, device]: [u64; 3],
    ) -> Option<Block> {
        const CPU: u8 = 0;
        const CUDA: u8 = 1;
        const HIP: u8 = 6;
        let [kind, ordinal, ..] = device.to_le_bytes();
        let details = self.session.details();
        let device = match (kind, ordinal as i8) {
            (CPU, _) if details.cpu => None,
            (CUDA | HIP, 0..) => Some(DeviceId(ordinal.into())),
            _ => return None,
        };
        let totals = Some(Totals { allocated_bytes, reserved_bytes });
        details.tensors.then_some(Block { device, address, bytes, totals })
    }

    unsafe fn on_report(&self, arguments: &Arguments) {
        let [address, change, allocated, reserved, device, _] = arguments.in_registers;
        let change = change as i64;
        match self.block(address, change.unsigned_abs(), [allocated, reserved, device]) {
            Some(block) if change > 0 => self.allocated(block),
            Some(block) => self.session.tensor_ended(block.device, address, block.totals),
            None => {}
        }
    }

    unsafe fn on_out_of_memory(&self, arguments: &Arguments) {
        let [bytes, allocated, reserved, device, ..] = arguments.in_registers;
        if let Some(block) = self.block(0, bytes, [allocated, reserved, device]) {
            self.not_allocated(block);
        }
    }

    unsafe fn on_empty(&self, arguments: &Arguments) {
        let [_, extents, rank, _, keys, scalar_type] = arguments.in_registers;
        // SAFETY: the shape is an array of this length. The last argument is an optional byte, with its flag after it.
        let (shape, [format, has_format, ..]) = unsafe {
            (slice(extents as usize, rank as usize), arguments.on_stack[0].assume_init().to_le_bytes())
        };
        let order = Order::of_memory_format((has_format != 0).then_some(format.into()));
        self.expect(Request::of(KeySet(keys), layout::element((scalar_type as u8).into()), shape, order));
    }

    unsafe fn on_empty_strided(&self, arguments: &Arguments) {
        let [_, extents, rank, strides, stride_count, _] = arguments.in_registers;
        // SAFETY: the shape and the strides are arrays of these lengths, and two arguments are on the stack.
        let (shape, strides, [keys, scalar_type]) = unsafe {
            (
                slice(extents as usize, rank as usize),
                slice(strides as usize, stride_count as usize),
                arguments.on_stack.map(|word| word.assume_init()),
            )
        };
        let element = layout::element((scalar_type as u8).into());
        self.expect(Request::of(KeySet(keys), element, shape, Order::Strided(strides)));
    }

    /// On the CPU, an operator resizes its output without `aten::resize_`.
    unsafe fn on_resize_on_cpu(&self, arguments: &Arguments) {
        let [tensor, extents, rank, ..] = arguments.in_registers;
        // SAFETY: the arguments are a tensor and an array of this length.
        let (tensor, shape) =
            unsafe { (self.pytorch.tensors.read(tensor as usize), slice(extents as usize, rank as usize)) };
        let request = Request::of(tensor.keys, tensor.element, shape, Order::RowMajor);
        self.with_thread(|thread| thread.request = thread.request.take().or(request));
    }

    /// PyTorch asks for this size as it is about to allocate the workspace.
    unsafe fn on_workspace_size(&self, _: &Arguments) {
        self.expect(Some(Request::BlasWorkspace));
    }
}
