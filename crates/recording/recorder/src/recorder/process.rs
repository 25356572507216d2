//! Writes one process's records, and judges at its end whether any are missing.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;

use gpureel_format::event::{Arguments, Call, Event, Role};
use gpureel_format::fact::{self, Fact, Failure, Loss, Obstacle, Omission, ProcessEnd, Stream};
use gpureel_format::op::Op;
use gpureel_format::{BLOCK_BYTES, BlockList, BlockRef, Payload, ProcessId, Text, Time};
use gpureel_ring::wire::{AFTER_PIECES, Launched};
use gpureel_ring::{Corrupt, Flag, Messages, Region};

use super::devices::Ordinals;
use super::drift::Drift;
use super::join::{Join, Joined};
use super::names::{Names, Strings};
use super::payloads;
use super::stacks::Stacks;
use super::transcriber::Transcript;
use super::watermark::Watermark;

const MAX_ORPHAN_NAMES: usize = 32;
/// A check of a scalar, such as a loss, is kept as it is. Its hash would be longer, and would hide no more.
const MAX_KEPT_CHECK_BYTES: usize = 8;
/// An operation must fit a chunk. This is the list of a payload of nearly a terabyte.
const MAX_BLOCK_LIST_BYTES: usize = 32 << 20;

const RING_FULL: &[u8] = b"calls that found their thread's ring full";
const NO_KERNEL: &[u8] = b"kernels that were launched and never reported";
const OVERWRITTEN: &str =
    "recording stopped, since the program overwrote gpureel's shared memory; look for a stray write in it";
const NEVER_ATTACHED: &str = "the process was not recorded: it could not get the recorder's shared memory";

enum Fault {
    Corrupt,
    Write(io::Error),
}

impl From<Corrupt> for Fault {
    fn from(_: Corrupt) -> Fault {
        Fault::Corrupt
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        Fault::Write(error)
    }
}

#[derive(Default)]
pub struct Process {
    id: ProcessId,
    /// `None` if it never had one, or has overwritten it.
    region: Option<Arc<Region>>,
    strings: Strings,
    ordinals: Ordinals,
    stacks: Stacks,
    join: Join,
    drift: Drift,
    watermark: Watermark,
    has_faulted: bool,
    /// The pieces since the last operation that had any, as a block list.
    pieces: Vec<u8>,
    issued_work: bool,
    failed: bool,
    /// Losses by cause that are not in the file yet.
    losses: BTreeMap<Text, u64>,
    /// What the guest itself has counted as lost.
    counted_lost: u64,
    dropped_calls: u64,
    orphan_names: HashSet<Text>,
}

impl Process {
    pub fn new(id: ProcessId, region: Option<Arc<Region>>) -> Process {
        Process { id, region, ..Process::default() }
    }

    /// Writes a delivery's messages, as far as they make sense.
    pub fn take(
        &mut self,
        messages: &[u8],
        is_arena: bool,
        transcript: &mut Transcript<'_>,
    ) -> io::Result<()> {
        match self.region.is_some().then(|| self.take_messages(Messages(messages), is_arena, transcript)) {
            Some(Err(Fault::Write(error))) => return Err(error),
            Some(Err(Fault::Corrupt)) => self.distrust(transcript),
            _ => {}
        }
        Ok(())
    }

    fn take_messages(
        &mut self,
        messages: Messages<'_>,
        is_arena: bool,
        transcript: &mut Transcript<'_>,
    ) -> Result<(), Fault> {
        let pieces: Vec<_> = (messages.clone().take_while(|_| is_arena).map_while(Result::ok))
            .filter_map(|(tag, body)| payloads::piece(tag, body).ok()?)
            .collect();
        transcript.has_records |= !pieces.is_empty();
        let mut blocks = payloads::store(&pieces, &mut transcript.writer)?.into_iter();

        for message in messages {
            let (tag, body) = message?;
            let mut decoded = match self.names(transcript).decode(tag, body)? {
                Some(Launched(call)) => Ok(Some(Event::Call(call))),
                None => self.names(transcript).decode(tag, body),
            };
            if let Some(event) = decoded.as_mut().map_err(|_| Corrupt)? {
                if let Some(stack) = event.stack_mut() {
                    *stack = self.stacks.in_file(*stack)?;
                }
                self.event(event, transcript)?;
            } else if let Some(op) = self.names(transcript).decode(tag & !AFTER_PIECES, body)? {
                self.op(op, tag & AFTER_PIECES != 0, transcript)?;
            } else if payloads::piece(tag, body)?.is_some() && self.pieces.len() < MAX_BLOCK_LIST_BYTES {
                blocks.next().ok_or(Corrupt)?.append_to(&mut self.pieces);
            } else {
                let fact = Names { devices: None, ..self.names(transcript) }.decode(tag, body)?;
                self.fact(fact.ok_or(Corrupt)?, transcript)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn names<'a, 'o>(&'a mut self, transcript: &'a mut Transcript<'o>) -> Names<'a, 'o> {
        let devices = Some((&mut self.ordinals, &mut transcript.devices));
        Names { process: self.id, strings: &mut self.strings, devices, writer: &mut transcript.writer }
    }

    #[inline]
    fn event(&mut self, event: &Event, transcript: &mut Transcript<'_>) -> io::Result<()> {
        transcript.has_records = true;
        match event {
            Event::Kernel(kernel) => {
                self.join.kernel(*kernel);
                return self.write_kernels(transcript);
            }
            Event::Call(call) => {
                self.issued_work |=
                    matches!(call.role, Role::Launch | Role::GraphLaunch | Role::Copy | Role::Fill);
                transcript.has_error |= call.result != 0 && call.role != Role::Poll;
                transcript.outcome.launches =
                    transcript.outcome.launches.saturating_add(call.launches.into());
                if let Some(operator) =
                    transcript.compiled.operator_of(call, || self.strings.spell(call.kernel))
                {
                    transcript.writer.event(self.id, &operator.into())?;
                }
                if !transcript.host_only {
                    self.join.call(call);
                    self.write_kernels(transcript)?;
                }
            }
            Event::Memcpy(_) => transcript.outcome.copies += 1,
            Event::Memset(fill) if transcript.no_data && fill.value != 0 => {
                return self.event(&gpureel_format::event::Memset { value: 0, ..*fill }.into(), transcript);
            }
            Event::Memset(_) => transcript.outcome.fills += 1,
            Event::Barrier(_)
            | Event::Arguments(_)
            | Event::Range(_)
            | Event::Counter(_)
            | Event::Inspection(_)
            | Event::Access(_)
            | Event::Step(_)
            | Event::Tensor(_)
            | Event::TensorEnd(_)
            | Event::OutOfMemory(_) => {}
        }
        if let Event::Memcpy(_) | Event::Memset(_) | Event::Barrier(_) = event {
            return if self.drift.hold(*event, None) { self.write_held(transcript) } else { Ok(()) };
        }
        if let Event::Call(Call { name, .. }) | Event::Arguments(Arguments { name, .. }) = *event
            && !transcript.call_filter.passes(name, || self.strings.spell(name))
        {
            return Ok(());
        }
        transcript.writer.event(self.id, event)
    }

    #[inline]
    fn write_kernels(&mut self, transcript: &mut Transcript<'_>) -> io::Result<()> {
        if !self.join.has_ready() {
            return Ok(());
        }
        let mut is_due = false;
        for Joined { kernel, called } in self.join.take_ready() {
            if called.is_none()
                && transcript.capture
                && self.orphan_names.len() < MAX_ORPHAN_NAMES
                && self.orphan_names.insert(kernel.name)
            {
                let name = self.strings.spell(kernel.name);
                // Nothing tells where among the operations it ran, so none of them can be replayed.
                obstruct(
                    self.id,
                    format!("the kernel {name} ran, but its launch was not recorded"),
                    0,
                    transcript,
                );
            }
            transcript.outcome.kernels += 1;
            is_due |= self.drift.hold(kernel.into(), called);
        }
        if is_due { self.write_held(transcript) } else { Ok(()) }
    }

    fn write_held(&mut self, transcript: &mut Transcript<'_>) -> io::Result<()> {
        self.drift
            .release(|call| self.join.start_of(call))
            .try_for_each(|event| transcript.writer.event(self.id, &event))
    }

    fn op(&mut self, op: Op<'_>, after_pieces: bool, transcript: &mut Transcript<'_>) -> io::Result<()> {
        transcript.has_records = true;
        self.has_faulted |= matches!(op, Op::Fault(_));
        self.watermark.see(op.order());
        let mut list = if after_pieces { std::mem::take(&mut self.pieces) } else { Vec::new() };
        // Bound again, so that it may borrow from the list.
        let mut op: Op<'_> = op;
        match op.payload_mut() {
            Some((payload, _)) if after_pieces => *payload = Payload::Blocks(BlockList(&list)),
            Some((payload, false)) => {
                if let Payload::Inline(bytes) = *payload
                    && bytes.len() > MAX_KEPT_CHECK_BYTES
                {
                    for piece in bytes.chunks(BLOCK_BYTES) {
                        BlockRef::of(piece).append_to(&mut list);
                    }
                    *payload = Payload::Blocks(BlockList(&list));
                }
            }
            _ => {}
        }
        transcript.writer.op(self.id, &op)
    }

    fn fact(&mut self, fact: Fact<'_>, transcript: &mut Transcript<'_>) -> Result<(), Corrupt> {
        let Transcript { devices, modules, writer, .. } = transcript;
        match fact {
            Fact::Name(name) => self.strings.define(name)?,
            Fact::Device(device) => self.ordinals.describe(device, devices, writer).ok_or(Corrupt)?,
            Fact::Link(link) => self.ordinals.link(link, devices, writer).ok_or(Corrupt)?,
            Fact::Library(_) | Fact::Thread(_) => writer.fact(&fact),
            Fact::Stream(stream) => {
                let device = self.ordinals.id(stream.device, devices).ok_or(Corrupt)?;
                writer.fact(&Stream { device, ..stream }.into());
            }
            Fact::Frame(frame) => {
                self.stacks.frame(frame, || self.strings.spell(frame.module), modules, writer)
            }
            Fact::Stack(stack) => self.stacks.stack(stack, writer)?,
            Fact::Loss(Loss { cause, events, .. }) => {
                self.counted_lost = self.counted_lost.saturating_add(events);
                self.lose(cause, events);
            }
            Fact::Obstacle(obstacle) => {
                obstruct(self.id, self.strings.spell(obstacle.reason), obstacle.last_order, transcript)
            }
            Fact::Omission(omission) if omission == (Omission { windowed: true, ..Omission::default() }) => {
                writer.fact(&fact)
            }
            Fact::Omission(omission)
                if omission == (Omission { left_overs: true, ..Omission::default() }) =>
            {
                writer.fact(&fact);
                transcript.outcome.has_zeroed = true;
            }
            // The rest are the recorder's to write.
            _ => return Err(Corrupt),
        }
        Ok(())
    }

    fn lose(&mut self, cause: Text, events: u64) {
        let total = self.losses.entry(cause).or_default();
        *total = total.saturating_add(events);
    }

    pub fn end_drain(&mut self, last_order_not_held: u64) {
        self.watermark.end_drain(last_order_not_held);
    }

    /// Has its watermark written after the next flush, if that has risen.
    pub fn queue_watermark(&mut self, transcript: &mut Transcript<'_>) {
        if let Some(order) = self.watermark.take_risen() {
            transcript.watermarks.push(fact::Watermark { process: self.id, order });
        }
    }

    /// Does what the passing of time calls for.
    pub fn tick(&mut self, now: Time, transcript: &mut Transcript<'_>) -> io::Result<()> {
        self.read_header(transcript);
        self.join.expire(now);
        self.write_kernels(transcript)?;
        self.write_held(transcript)
    }

    fn read_header(&mut self, transcript: &mut Transcript<'_>) {
        let Some(region) = self.region.clone() else { return };
        if !region.is_intact() {
            return self.distrust(transcript);
        }
        let header = region.header();
        self.join.skips_nodes |= header.has(Flag::SkipsNodes);
        let dropped = header.dropped_calls().saturating_sub(self.dropped_calls);
        if dropped > 0 {
            self.dropped_calls += dropped;
            self.issued_work = true;
            transcript.outcome.dropped = transcript.outcome.dropped.saturating_add(dropped);
            self.lose(transcript.writer.intern(RING_FULL), dropped);
        }
        if let Some(message) = header.failure() {
            self.fail(&message, header.has(Flag::GaveUp), transcript);
        }
    }

    /// Writes the losses since the last time, one fact for each cause.
    pub fn write_losses(&mut self, transcript: &mut Transcript<'_>) {
        for (cause, events) in std::mem::take(&mut self.losses) {
            transcript.outcome.lost = transcript.outcome.lost.saturating_add(events);
            transcript.writer.fact(&Loss { process: self.id, cause, events }.into());
        }
    }

    /// Tells the guest to stop recording, and takes nothing more from it.
    pub fn dismiss(&mut self) {
        if let Some(region) = self.region.take() {
            region.header().raise(Flag::Dismissed);
        }
    }

    pub fn distrust(&mut self, transcript: &mut Transcript<'_>) {
        self.dismiss();
        self.fail(OVERWRITTEN, false, transcript);
    }

    fn fail(&mut self, message: &str, told: bool, transcript: &mut Transcript<'_>) {
        if !std::mem::replace(&mut self.failed, true) {
            let failure = Failure { process: self.id, message: transcript.writer.intern(message.as_bytes()) };
            transcript.writer.fact(&failure.into());
            transcript.note_failure(message, told);
        }
    }

    /// Gives whether it has died by itself, with work on a GPU unaccounted for.
    pub fn end(mut self, time: Time, cut_short: bool, transcript: &mut Transcript<'_>) -> io::Result<bool> {
        self.read_header(transcript);
        let has = |flag| self.region.as_ref().is_some_and(|region| region.header().has(flag));
        let attached = has(Flag::Attached);
        let flushed = has(Flag::Flushed) && !cut_short;
        if !attached {
            self.fail(NEVER_ATTACHED, true, transcript);
        }

        let missing = self.join.finish().saturating_sub(self.counted_lost);
        self.write_kernels(transcript)?;
        self.write_held(transcript)?;
        for correction in self.drift.corrections(self.id) {
            transcript.writer.fact(&correction.into());
        }
        // Without a last flush more than these may be missing, and any count would understate it.
        if flushed && missing > 0 {
            self.lose(transcript.writer.intern(NO_KERNEL), missing);
        }
        self.write_losses(transcript);

        if self.has_faulted {
            self.watermark.include_all();
        }
        self.queue_watermark(transcript);
        // The guest is still running if the file has reached its size limit.
        self.dismiss();

        let complete = !self.failed && !cut_short && (flushed || !self.issued_work);
        transcript.outcome.incomplete |= !complete;
        transcript.writer.fact(&ProcessEnd { process: self.id, time, complete }.into());
        Ok(!complete && !self.failed && !cut_short)
    }
}

fn obstruct(process: ProcessId, reason: String, last_order: u64, transcript: &mut Transcript<'_>) {
    let text = transcript.writer.intern(reason.as_bytes());
    transcript.writer.fact(&Obstacle { process, reason: text, last_order }.into());
    if !transcript.outcome.obstacles.contains(&reason) {
        transcript.outcome.obstacles.push(reason);
    }
}
