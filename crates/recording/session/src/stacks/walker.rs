//! One thread's means of walking its own stack.

use std::arch::asm;
use std::hash::{BuildHasher, Hasher};
use std::mem::MaybeUninit;
use std::ops::Range;

use foldhash::HashMap;
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64};
use framehop::{FrameAddress, Unwinder};
use gpureel_format::StackId;

use super::modules::Known;
use super::python::{Python, PythonFrame};

/// Of each kind. The outermost frames of a deeper stack are left out.
const MAX_FRAMES: usize = 256;
/// One of framehop's caches has 509 places, and a step of PyTorch passes through thousands of addresses.
const CACHES: usize = 64;

#[derive(Clone, Copy)]
pub struct NativeFrame {
    /// Within the instruction that made the call.
    pub address: u64,
    /// The lowest address of its part of the stack.
    pub floor: u64,
}

pub struct Walker {
    /// The innermost first.
    pub native: Vec<NativeFrame>,
    /// The innermost first.
    pub python: Vec<PythonFrame>,
    pub known: HashMap<u64, StackId>,
    caches: Vec<CacheX86_64>,
    stack: Range<u64>,
}

impl Walker {
    pub fn new() -> Walker {
        Walker {
            native: Vec::with_capacity(MAX_FRAMES),
            python: Vec::with_capacity(MAX_FRAMES),
            known: HashMap::default(),
            caches: std::iter::repeat_with(CacheX86_64::new).take(CACHES).collect(),
            stack: 0..0,
        }
    }

    /// Finds the calling thread's stack, outside which nothing is read.
    pub fn adopt_thread(&mut self) {
        let mut attributes = MaybeUninit::uninit();
        let mut lowest = std::ptr::null_mut();
        let mut bytes = 0;
        // SAFETY: the outputs are locals, and the attributes are used only once they have been written.
        unsafe {
            if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
                libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut bytes);
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
            }
        }
        self.stack = lowest as u64..lowest as u64 + bytes as u64;
    }

    /// Fills the buffers, and gives a hash of what is in them.
    pub fn walk(&mut self, modules: &Known, python: Option<&Python>) -> u64 {
        self.native.clear();
        self.python.clear();
        self.walk_native(modules);
        if let Some(python) = python {
            python.walk(&mut self.python);
        }
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        for frame in self.native.iter() {
            hasher.write_u64(frame.address);
        }
        for frame in &self.python {
            frame.hash_into(&mut hasher);
        }
        hasher.finish()
    }

    #[inline(never)]
    fn walk_native(&mut self, modules: &Known) {
        let (ip, sp, bp): (u64, u64, u64);
        // SAFETY: it only copies registers. The outputs are named so that the frame pointer is none of them.
        unsafe {
            asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") ip, out("rcx") sp, out("rdx") bp,
                options(nomem, preserves_flags));
        }
        // A coroutine, or a signal's handler, can run on a stack whose end is not known.
        if !self.stack.contains(&sp) {
            return;
        }
        let readable = sp..self.stack.end - 7;
        let mut read = |address: u64| {
            // SAFETY: all of a thread's stack above its pointer is mapped. Words of it that no code has
            // written are no values of Rust's, so the processor reads them.
            let load = || unsafe {
                let word: u64;
                asm!("mov {}, [{}]", out(reg) word, in(reg) address, options(readonly, nostack, preserves_flags));
                word
            };
            readable.contains(&address).then(load).ok_or(())
        };

        let mut registers = UnwindRegsX86_64::new(ip, sp, bp);
        let mut next = Some(FrameAddress::from_instruction_pointer(ip));
        while let Some(frame) = next.filter(|_| self.native.len() < MAX_FRAMES) {
            let address = frame.address_for_lookup();
            self.native.push(NativeFrame { address, floor: registers.sp() });
            let cache =
                &mut self.caches[(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % CACHES];
            let caller = modules.unwinder.unwind_frame(frame, &mut registers, cache, &mut read);
            next = caller.ok().flatten().and_then(FrameAddress::from_return_address);
        }
    }
}
