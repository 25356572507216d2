//! A test double of a vendor's driver, for a replay to run on. It refuses what the random programs never do.

use std::ops::Range;

use gpureel_format::op::{
    CreateArray, CreateTexture, DestroyTexture, Fill, Launch, Parameter, StreamKind, WaitForValue,
};
use gpureel_replay::{Backend, BackendError, Ordinal, Side};

use super::GPU_NAME;
use super::gpu::{Gpu, Location, Mix, PAGE_BYTES, Work};

type Result<T = ()> = std::result::Result<T, BackendError>;

pub struct BackendDouble {
    gpu: Gpu,
    described: [gpureel_replay::Gpu; 1],
    staging: Vec<u8>,
    /// A planted fault, which shows that the test can fail.
    pub ignores_stream_waits: bool,
}

impl BackendDouble {
    pub fn new(seed: u64) -> BackendDouble {
        let described =
            gpureel_replay::Gpu { name: GPU_NAME.into(), architecture: GPU_NAME.into(), uuid: String::new() };
        BackendDouble {
            gpu: Gpu::new(seed),
            described: [described],
            staging: Vec::new(),
            ignores_stream_waits: false,
        }
    }

    fn staged(&mut self, offset: usize) -> Location {
        Location::Host(self.staging.as_mut_ptr() as u64 + offset as u64)
    }

    fn enqueue(&mut self, stream: &usize, work: Work) -> Result {
        self.gpu.enqueue(*stream, work);
        Ok(())
    }
}

macro_rules! refused {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {$(
        fn $name(&mut self, $(_: $parameter),*) -> Result<$result> {
            Err(BackendError::Refused(concat!("the test double has no ", stringify!($name)).into()))
        }
    )*};
}

impl Backend for BackendDouble {
    type Backing = ();
    type Module = ();
    type Function = ();
    type Stream = usize;
    type Event = usize;

    fn gpus(&self) -> &[gpureel_replay::Gpu] {
        &self.described
    }

    fn prepare(&mut self, _: &[Ordinal], staging_bytes: usize) -> Result {
        self.staging = vec![0; staging_bytes];
        Ok(())
    }

    fn free_bytes(&mut self, _: Ordinal) -> Result<u64> {
        Ok(1 << 30)
    }

    fn page_bytes(&mut self, _: Ordinal) -> Result<u64> {
        Ok(PAGE_BYTES)
    }

    fn create_backing(&mut self, _: Ordinal, _: u64) -> Result {
        Ok(())
    }

    fn release_backing(&mut self, (): ()) -> Result {
        Ok(())
    }

    fn map(&mut self, range: Range<u64>, (): &(), _: u64) -> Result {
        self.gpu.map(range);
        Ok(())
    }

    fn unmap(&mut self, range: Range<u64>) -> Result {
        self.gpu.unmap(range);
        Ok(())
    }

    fn load_module(&mut self, _: Ordinal, _: &[u8]) -> Result {
        Ok(())
    }

    fn unload_module(&mut self, (): ()) -> Result {
        Ok(())
    }

    fn function(&mut self, (): &(), _: &[u8], _: Vec<Parameter>) -> Result {
        Ok(())
    }

    fn create_stream(&mut self, _: Ordinal, _: StreamKind, _: i64) -> Result<usize> {
        Ok(self.gpu.new_handle())
    }

    fn destroy_stream(&mut self, _: usize) -> Result {
        Ok(())
    }

    fn create_event(&mut self, _: Ordinal) -> Result<usize> {
        Ok(self.gpu.new_handle())
    }

    fn destroy_event(&mut self, _: usize) -> Result {
        Ok(())
    }

    fn record_event(&mut self, stream: &usize, event: &usize) -> Result {
        self.gpu.record_event(*stream, *event);
        Ok(())
    }

    fn stream_wait(&mut self, stream: &usize, event: &usize) -> Result {
        if !self.ignores_stream_waits {
            self.gpu.stream_wait(*stream, *event);
        }
        Ok(())
    }

    fn wait_for_stream(&mut self, stream: &usize) -> Result {
        self.gpu.wait_for_stream(*stream);
        Ok(())
    }

    fn wait_for_event(&mut self, event: &usize) -> Result {
        self.gpu.wait_for_event(*event);
        Ok(())
    }

    fn has_ended(&mut self, event: &usize) -> Result<bool> {
        Ok(self.gpu.poll_event(*event))
    }

    fn wait_for_gpu(&mut self, _: Ordinal) -> Result {
        self.gpu.wait_for_all();
        Ok(())
    }

    fn staging(&mut self, part: Range<usize>) -> &mut [u8] {
        &mut self.staging[part]
    }

    fn upload(&mut self, stream: &usize, to: u64, from: Range<usize>) -> Result {
        let copy =
            Work::Copy { to: Location::Device(to), from: self.staged(from.start), bytes: from.len() as u64 };
        self.enqueue(stream, copy)
    }

    fn download(&mut self, stream: &usize, to: Range<usize>, from: u64) -> Result {
        let copy =
            Work::Copy { to: self.staged(to.start), from: Location::Device(from), bytes: to.len() as u64 };
        self.enqueue(stream, copy)
    }

    fn copy(&mut self, stream: &usize, to: u64, from: u64, bytes: u64) -> Result {
        self.enqueue(stream, Work::Copy { to: Location::Device(to), from: Location::Device(from), bytes })
    }

    fn fill(&mut self, stream: &usize, fill: &Fill) -> Result {
        let pattern = fill.value.to_le_bytes()[..fill.width as usize].to_vec();
        self.enqueue(stream, Work::Fill { to: fill.address, pattern, count: fill.count })
    }

    fn launch(&mut self, stream: &usize, (): &(), launch: &Launch<'_>) -> Result {
        self.enqueue(stream, Work::Kernel(Mix::decode(launch.arguments)))
    }

    refused! {
        set_limit(Ordinal, u32, u64) -> ();
        create_array(Ordinal, CreateArray) -> ();
        destroy_array(Ordinal, CreateArray) -> ();
        create_texture(Ordinal, &CreateTexture<'_>) -> ();
        destroy_texture(Ordinal, DestroyTexture) -> ();
        allocate_scratch(Ordinal, u64) -> u64;
        free_scratch(Ordinal, u64) -> ();
        load_code(Ordinal, &[u8]) -> ();
        load_scan(Ordinal) -> ();
        set_attribute(&(), u32, i64) -> ();
        variable(&(), &[u8]) -> Range<u64>;
        record_time(&usize) -> usize;
        nanoseconds_between(usize, usize) -> u64;
        copy_rows(&usize, Side, Side, u64, u64) -> ();
        fill_rows(&usize, &Fill, u64) -> ();
        wait_for_value(&usize, &WaitForValue) -> ();
        begin_counting(Ordinal, &[String]) -> ();
        end_counting(Ordinal) -> Vec<f64>;
    }
}
