//! A made-up training loop. Every kernel has its call and a stack, and each step of 400 has nested ranges, an upload,
//! a collective in a second stream behind an event, and a wait.

use std::fs::File;
use std::io::{BufWriter, Result};
use std::path::Path;

use gpureel_format::event::{Call, Event, Kernel, Memcpy, Memory, Range, Role};
use gpureel_format::fact::{Frame, FrameKind};
use gpureel_format::{Handle, ProcessId, StackId, Time, Writer};

const STEP: u64 = 400;

pub fn write(path: &Path, kernels: u64) -> Result<()> {
    let mut writer = Writer::new(BufWriter::new(File::create(path)?));
    let [launch, other, step, layer, reduce, file] =
        ["cuLaunchKernel", "cuOther", "step", "layer", "ncclAllReduce", "train.py"]
            .map(|name| writer.intern(name.as_bytes()));
    let sites = Vec::from_iter((0..STEP as u32).map(|line| {
        let frame = writer.intern_frame(Frame { kind: FrameKind::Python, file, line, ..Frame::default() });
        (writer.intern(format!("kernel_{}", line % 80).as_bytes()), writer.intern_stack(StackId::NONE, frame))
    }));

    let mut id = 0;
    let mut free = 0;
    let mut random = 1u64;
    for index in 0..kernels {
        let mut put = |event: Event| writer.event(ProcessId(1), &event);
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let place = index % STEP;
        let now = index * 10_000 + index / STEP * 200_000 + (random >> 54);
        let (name, stack) = sites[place as usize];
        let mut call = |role, after, stream| {
            id += 1;
            let start = Time(now + after);
            let duration = 500 + (random >> 55);
            Call {
                id,
                start,
                duration,
                role,
                stream,
                stack,
                name: other,
                event: Handle(1),
                ..Call::default()
            }
        };
        for (name, every) in
            [(step, STEP), (layer, 20)].into_iter().filter(|&(_, period)| place.is_multiple_of(period))
        {
            put(Range { start: Time(now), duration: every * 10_000 - 2000, name, ..Range::default() }.into())?;
        }
        if place == 0 {
            let copy = call(Role::Copy, 0, 1);
            let start = Time(now + 1000);
            let from = Memory::Pinned;
            let to = Memory::Device;
            put(copy.into())?;
            put(Memcpy { start, duration: 900, stream: 1, call: copy.id, from, to, ..Memcpy::default() }
                .into())?;
        }
        let is_last = place == STEP - 1;
        if is_last {
            put(call(Role::RecordEvent, 0, 1).into())?;
            put(call(Role::StreamWait, 1100, 2).into())?;
        }
        let (name, stream) = if is_last { (reduce, 2) } else { (name, 1) };
        let issued = Call {
            name: launch,
            kernel: name,
            launch: index + 1,
            launches: 1,
            ..call(Role::Launch, 2200, stream)
        };
        let start = (free + 1000).max(now + 6000);
        let duration = 2000 + (random >> 40) % 12_000;
        free = start + duration;
        put(Call { event: Handle(0), ..issued }.into())?;
        let kernel =
            Kernel { start: Time(start), duration, stream, name, call: issued.id, ..Kernel::default() };
        put(Kernel { launch: index + 1, grid: [place as u32 + 1, 1, 1], registers: 32 + name.0, ..kernel }
            .into())?;
        if is_last {
            put(Call { duration: free - now, event: Handle(0), ..call(Role::Wait, 4000, 2) }.into())?;
        }
    }
    writer.finish()?;
    Ok(())
}
