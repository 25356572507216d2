//! The calls that a random program makes. Each goes through a capture as it does in a vendor's hooks.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpureel_capture::{
    CallKind, Caller, Capture, Class, Function, MemoryRequest, Raw, Request, StreamRequest,
};
use gpureel_format::event::{Call, Memory, Role};
use gpureel_format::fact::{Device, Vendor};
use gpureel_format::op::{Launch, Parameter};
use gpureel_session::Session;

use super::gpu::{Gpu, Location, Mix, PAGE_BYTES, Work};
use super::runtime::RuntimeDouble;
use super::{FINAL_MEMORY, FinalMemory, GPU_NAME};

/// The size of every buffer.
pub const BUFFER_BYTES: u64 = 2 * PAGE_BYTES;
const FIRST_DEVICE_ADDRESS: u64 = 0x2000_0000_0000;
const CALLER: Caller = Caller { context: 1, per_thread: false };

/// Something that happens between a call's work and its exit, as another thread's calls can.
type Interruption = Box<dyn FnOnce(&Hooks) + Send>;

pub struct Hooks {
    pub capture: Capture<RuntimeDouble>,
    mix: Function,
    calls: AtomicU64,
    unused_address: AtomicU64,
    interruption: Mutex<Option<Interruption>>,
}

fn kind(role: Role) -> CallKind<'static> {
    CallKind { name: "a call", class: Class::Replayed, role, never_waits: false }
}

impl Hooks {
    pub fn new(session: &'static Session, seed: u64) -> Hooks {
        let name = session.intern(GPU_NAME.as_bytes());
        session.fact(Device { vendor: Vendor::Nvidia, name, architecture: name, ..Device::default() });
        let capture = Capture::new(session, RuntimeDouble::new(seed));
        // SAFETY: the double takes any handle.
        let context = unsafe { capture.contexts.find(CALLER.context) }.unwrap();
        let parameters = Vec::from_iter((0..4).map(|index| Parameter { offset: 8 * index, bytes: 8 }));
        let mix = capture.modules.add_function(capture.modules.load(context, b"code"), b"mix", parameters);
        Hooks {
            capture,
            mix,
            calls: AtomicU64::new(0),
            interruption: Mutex::default(),
            unused_address: AtomicU64::new(FIRST_DEVICE_ADDRESS),
        }
    }

    fn new_event(&self, role: Role) -> Call {
        Call {
            id: self.calls.fetch_add(1, Relaxed) + 1,
            start: gpureel_session::now(),
            role,
            ..Call::default()
        }
    }

    /// Does a call's own work, with a chance for other threads to run on either side of it.
    fn on_gpu<T>(&self, work: impl FnOnce(&mut Gpu) -> T) -> T {
        std::thread::yield_now();
        let result = work(&mut self.capture.runtime.gpu());
        std::thread::yield_now();
        let interruption = self.interruption.lock().unwrap().take();
        if let Some(interruption) = interruption {
            interruption(self);
        }
        result
    }

    pub fn interrupt_next_call(&self, interruption: impl FnOnce(&Hooks) + Send + 'static) {
        *self.interruption.lock().unwrap() = Some(Box::new(interruption));
    }

    /// Waits for all work, writes what some device buffers then hold, and ends the capture.
    pub fn finish(&self, buffers: impl IntoIterator<Item = u64>) {
        self.wait_for_all();
        let read =
            |address| (address, self.capture.runtime.gpu().read(Location::Device(address), BUFFER_BYTES));
        let memory = FinalMemory::from_iter(buffers.into_iter().map(read));
        std::fs::write(FINAL_MEMORY, serde_json::to_vec(&memory).unwrap()).unwrap();
        self.capture.finish();
    }

    /// Makes a call whose `work` gives whether it succeeds, and gives that.
    fn try_call(&self, role: Role, request: Request, work: impl FnOnce(&mut Gpu) -> bool) -> bool {
        let (capture, mut event) = (&self.capture, self.new_event(role));
        let call = capture.enter(
            kind(role),
            || event.id,
            || false,
            |call| {
                // SAFETY: a request's pointers are to locals of our caller's.
                unsafe { capture.prepare(call, CALLER, request) };
                Ok(())
            },
        );
        event.result = u32::from(!self.on_gpu(work));
        // SAFETY: the work has written the request's outputs.
        capture.exit(call, kind(role), event, |call, event| unsafe {
            capture.complete(call, CALLER, request, event)
        });
        event.result == 0
    }

    fn call(&self, role: Role, request: Request, work: impl FnOnce(&mut Gpu)) {
        self.try_call(role, request, |gpu| {
            work(gpu);
            true
        });
    }

    pub fn launch(&self, stream: Raw, mix: Mix) {
        let (capture, event, arguments) = (&self.capture, self.new_event(Role::Launch), mix.encode());
        let call = capture.enter(
            kind(Role::Launch),
            || event.id,
            || false,
            |call| {
                if capture.launches.need_preparing() {
                    // SAFETY: the double takes any handle.
                    let context = || unsafe { capture.contexts.find(CALLER.context) };
                    call.host_access =
                        capture.launches.prepare(context, || b"mix", &self.mix.parameters, &arguments)?;
                }
                Ok(())
            },
        );
        self.on_gpu(|gpu| gpu.enqueue(stream, Work::Kernel(mix)));
        // SAFETY: the double takes any handle.
        capture.exit(call, kind(Role::Launch), event, |call, event| unsafe {
            capture.launches.number(event, 1);
            let found = capture.streams.find(CALLER, stream, event)?;
            let (launch, function) = (event.launch, self.mix.handle);
            let op = Launch {
                launch,
                function,
                grid: [1; 3],
                block: [1; 3],
                arguments: &arguments,
                ..Launch::default()
            };
            capture.launches.complete(op, std::mem::take(&mut call.host_access), found, stream)
        });
    }

    /// Allocates device memory, in a stream's order or at once. The address that was last freed is used again first.
    pub fn allocate(&self, stream: Option<Raw>) -> u64 {
        let address = Cell::new(0);
        let request = match stream {
            Some(stream) => Request::Memory(MemoryRequest::AllocateInStream {
                address: address.as_ptr(),
                bytes: BUFFER_BYTES,
                stream,
            }),
            None => Request::allocate(address.as_ptr(), BUFFER_BYTES, Memory::Device),
        };
        self.call(Role::Allocate, request, |gpu| {
            let start = gpu
                .freed
                .pop()
                .map_or_else(|| self.unused_address.fetch_add(BUFFER_BYTES, Relaxed), |freed| freed.start);
            gpu.map(start..start + BUFFER_BYTES);
            address.set(start);
        });
        address.get()
    }

    /// Frees device memory in a stream's order, or else once all work has ended.
    pub fn free(&self, address: u64, stream: Option<Raw>) {
        let range = address..address + BUFFER_BYTES;
        match stream {
            Some(stream) => {
                let request = Request::Memory(MemoryRequest::FreeInStream { address, stream });
                self.call(Role::Free, request, |gpu| gpu.enqueue(stream, Work::Free(range)));
            }
            None => self.call(Role::Free, Request::free(address, Memory::Device), |gpu| {
                gpu.wait_for_all();
                gpu.unmap(range.clone());
                gpu.freed.push(range);
            }),
        }
    }

    pub fn allocate_pinned(&self) -> u64 {
        let address = vec![0u64; BUFFER_BYTES as usize / 8].leak().as_mut_ptr() as u64;
        let request = Request::allocate(&raw const address, BUFFER_BYTES, Memory::Pinned);
        self.call(Role::Allocate, request, |gpu| gpu.pinned.push(address..address + BUFFER_BYTES));
        address
    }

    /// Copies between device or pinned buffers.
    pub fn copy(&self, stream: Raw, to: u64, from: u64, bytes: u64) {
        self.call(Role::Copy, Request::copy(to, from, bytes, Some(stream)), |gpu| {
            gpu.enqueue(stream, Work::Copy { to: gpu.locate(to), from: gpu.locate(from), bytes })
        });
    }

    /// Copies from or to pageable memory, which has ended when the call returns.
    pub fn copy_pageable(&self, stream: Raw, to: Location, from: Location) {
        let [to_address, from_address] =
            [to, from].map(|(Location::Device(address) | Location::Host(address))| address);
        self.call(Role::Copy, Request::copy(to_address, from_address, BUFFER_BYTES, Some(stream)), |gpu| {
            gpu.enqueue(stream, Work::Copy { to, from, bytes: BUFFER_BYTES });
            gpu.wait_for_stream(stream);
        });
    }

    pub fn fill(&self, stream: Raw, to: u64, value: u8, count: u64) {
        self.call(Role::Fill, Request::fill(to, value, count, stream), |gpu| {
            gpu.enqueue(stream, Work::Fill { to, pattern: vec![value], count })
        });
    }

    pub fn record_event(&self, stream: Raw, event: Raw) {
        let request = Request::Stream(StreamRequest::RecordEvent { stream, event });
        self.call(Role::RecordEvent, request, |gpu| gpu.record_event(stream, event));
    }

    pub fn stream_wait(&self, stream: Raw, event: Raw) {
        let request = Request::Stream(StreamRequest::StreamWait { stream, event });
        self.call(Role::StreamWait, request, |gpu| gpu.stream_wait(stream, event));
    }

    pub fn wait_for_event(&self, event: Raw) {
        self.call(Role::Wait, Request::Stream(StreamRequest::AwaitEvent(event)), |gpu| {
            gpu.wait_for_event(event)
        });
    }

    pub fn poll_event(&self, event: Raw) -> bool {
        self.try_call(Role::Poll, Request::Stream(StreamRequest::AwaitEvent(event)), |gpu| {
            gpu.poll_event(event)
        })
    }

    pub fn wait_for_stream(&self, stream: Raw) {
        self.call(Role::Wait, Request::Stream(StreamRequest::AwaitStream(stream)), |gpu| {
            gpu.wait_for_stream(stream)
        });
    }

    pub fn wait_for_all(&self) {
        self.call(Role::Wait, Request::Stream(StreamRequest::AwaitContext(0)), Gpu::wait_for_all);
    }

    /// The stream's work goes on.
    pub fn destroy_stream(&self, stream: Raw) {
        self.call(Role::Other, Request::Stream(StreamRequest::DestroyStream(stream)), |_| ());
    }

    pub fn destroy_event(&self, event: Raw) {
        self.call(Role::Other, Request::Stream(StreamRequest::DestroyEvent(event)), |_| ());
    }

    pub fn new_handle(&self) -> Raw {
        self.capture.runtime.gpu().new_handle()
    }
}
