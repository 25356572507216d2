//! A serial replay that stops after each launch, copy or memset, so that memory can be read in between.

use std::collections::HashMap;
use std::ops::Range;

use gpureel_analysis::{Moment, TensorInfo, TensorPlace, Tensors};
use gpureel_format::op::Op;
use gpureel_format::{Handle, HeldOp, Reel, Text};

use super::searches::Demangle;
use crate::{Backend, Buffer, Replay, Result};

/// How a result compares with the recorded one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the type's comment covers them")]
pub enum CheckOutcome {
    Matches,
    Differs,
}

/// What one step has run.
#[derive(Default)]
pub struct Step {
    /// The launch, copy or memset, or `None` at the end of the replay.
    pub op: Option<HeldOp>,
    /// The number that events give its stream, if they give one.
    pub stream: Option<u64>,
    /// A launch's kernel, demangled.
    pub kernel: String,
    /// The words of a launch's arguments that point into memory.
    pub pointers: Vec<u64>,
    /// For each of those, or for the address that a copy or a memset reaches, the tensor there.
    pub tensors: Vec<Option<TensorPlace>>,
    /// The outcome, if the step compared anything.
    pub check: Option<CheckOutcome>,
}

/// The memory that a name stands for.
pub struct NamedMemory {
    /// From the named place to the end of its tensor, or else of its buffer.
    pub range: Range<u64>,
    /// The tensor there.
    pub tensor: Option<TensorPlace>,
}

/// A [`Replay`] on any backend.
trait AnyReplay {
    fn advance(&mut self, seen: &mut dyn FnMut(&Op<'_>)) -> Result<bool>;
    fn checks(&self) -> (u64, u64);
    fn buffers(&self) -> Vec<Buffer>;
    fn buffer_at(&self, address: u64) -> Option<Range<u64>>;
    fn read(&mut self, range: Range<u64>, take: &mut dyn FnMut(&[u8])) -> Result<()>;
}

impl<B: Backend> AnyReplay for Replay<'_, B> {
    fn advance(&mut self, seen: &mut dyn FnMut(&Op<'_>)) -> Result<bool> {
        Replay::advance(self, seen)
    }

    fn checks(&self) -> (u64, u64) {
        Replay::checks(self)
    }

    fn buffers(&self) -> Vec<Buffer> {
        Replay::buffers(self)
    }

    fn buffer_at(&self, address: u64) -> Option<Range<u64>> {
        Replay::buffer_at(self, address)
    }

    fn read(&mut self, range: Range<u64>, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        Replay::read(self, range, take)
    }
}

/// Takes a serial replay forward one step at a time.
pub struct Stepper<'a> {
    reel: &'a Reel,
    replay: &'a mut dyn AnyReplay,
    demangle: Demangle<'a>,
    kernel_names: HashMap<Handle, Text>,
    stream_numbers: HashMap<Handle, u64>,
    /// As they are at the last step that has been described.
    tensors: Tensors<'a>,
    last_launch: u64,
    /// The words of the last launch's arguments that point into memory.
    last_pointers: Vec<u64>,
    has_ended: bool,
}

fn ends_a_step(op: &Op<'_>) -> bool {
    matches!(
        op,
        Op::Launch(_)
            | Op::Upload(_)
            | Op::Write(_)
            | Op::Download(_)
            | Op::SharedChange(_)
            | Op::StoredResult(_)
            | Op::Move(_)
            | Op::Fill(_)
    )
}

impl<'a> Stepper<'a> {
    /// `replay` is serial, and has not begun.
    pub fn new<B: Backend>(
        reel: &'a Reel,
        replay: &'a mut Replay<'_, B>,
        demangle: Demangle<'a>,
    ) -> Result<Self> {
        let mut kernel_names = HashMap::new();
        let mut stream_numbers = HashMap::new();
        let mut ops = reel.ops(replay.process());
        while let Some(op) = ops.read()? {
            if let Op::Function(function) = op {
                kernel_names.insert(function.function, function.name);
            } else if let Op::CreateStream(stream) = op {
                stream_numbers.insert(stream.stream, stream.number);
            }
        }
        Ok(Stepper {
            reel,
            tensors: Tensors::new(reel, replay.process()),
            replay,
            demangle,
            kernel_names,
            stream_numbers,
            last_launch: 0,
            last_pointers: Vec::new(),
            has_ended: false,
        })
    }

    /// The number of the last launch that has run, or 0.
    pub fn last_launch(&self) -> u64 {
        self.last_launch
    }

    /// Whether the replay has run out of operations, or has faulted.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Runs up to and including the next launch, copy or memset.
    pub fn step(&mut self) -> Result<Step> {
        let step = self.run_next()?;
        self.with_tensors(step)
    }

    fn with_tensors(&mut self, step: Step) -> Result<Step> {
        let (moment, addresses) = match step.op.as_ref().map(HeldOp::get) {
            Some(Op::Launch(launch)) => (Moment::Launch(launch.launch), step.pointers.clone()),
            Some(Op::Upload(copy)) => (Moment::Operation(copy.order), vec![copy.address]),
            Some(Op::Download(copy)) => (Moment::Operation(copy.order), vec![copy.address]),
            Some(Op::Move(copy)) => (Moment::Operation(copy.order), vec![copy.to]),
            Some(Op::Fill(fill)) => (Moment::Operation(fill.order), vec![fill.address]),
            Some(_) => return Ok(step),
            None => (Moment::Operation(u64::MAX), Vec::new()),
        };
        self.tensors.go_to(moment)?;
        Ok(Step {
            tensors: addresses.iter().map(|&address| self.tensors.place_of(address)).collect(),
            ..step
        })
    }

    fn run_next(&mut self) -> Result<Step> {
        let (checks_before, differing_before) = self.replay.checks();
        let mut held = None;
        while held.is_none() && !self.has_ended {
            self.has_ended = !self.replay.advance(&mut |op| {
                if ends_a_step(op) {
                    held = Some(HeldOp::new(op));
                }
            })?;
        }

        let mut step = Step::default();
        if let Some(op) = held.as_ref().map(HeldOp::get) {
            let number = op.stream().and_then(|stream| self.stream_numbers.get(&stream).copied());
            step.stream = number.filter(|&number| number != 0);
            if let Op::Launch(launch) = op {
                let (words, _) = launch.arguments.as_chunks();
                let words = words.iter().map(|&word| u64::from_le_bytes(word));
                step.pointers = words.filter(|&word| self.replay.buffer_at(word).is_some()).collect();
                step.kernel =
                    (self.demangle)(self.kernel_names.get(&launch.function).copied().unwrap_or_default());
                self.last_launch = launch.launch;
                self.last_pointers = step.pointers.clone();
            }
        }
        let (checks, differing) = self.replay.checks();
        if differing > differing_before {
            step.check = Some(CheckOutcome::Differs);
        } else if checks > checks_before {
            step.check = Some(CheckOutcome::Matches);
        }
        Ok(Step { op: held, ..step })
    }

    /// Runs until a launch of this number or a later one has run, or the replay ends. Gives the last step.
    pub fn run_to(&mut self, launch: u64) -> Result<Step> {
        loop {
            let step = self.run_next()?;
            if self.has_ended || self.last_launch >= launch {
                return self.with_tensors(step);
            }
        }
    }

    /// The memory that exists now, each buffer with its demangled name if it is a variable.
    pub fn buffers(&self) -> Vec<(Buffer, String)> {
        let with_name = |buffer: Buffer| {
            let name = (self.demangle)(buffer.name);
            (buffer, name)
        };
        self.replay.buffers().into_iter().map(with_name).collect()
    }

    /// The tensors that exist now, in rising order.
    pub fn tensors(&self) -> Vec<TensorInfo> {
        self.tensors.within(0..u64::MAX).map(|tensor| self.tensors.describe(tensor)).collect()
    }

    /// The name is an address in hexadecimal, a variable's name, a tensor's, or `argN` for the last launch's Nth pointer.
    pub fn find_buffer(&self, name: &str) -> Option<NamedMemory> {
        let address = if let Some(digits) = name.strip_prefix("0x") {
            u64::from_str_radix(digits, 16).ok()?
        } else if let Some(number) = name.strip_prefix("arg").and_then(|digits| digits.parse::<usize>().ok())
        {
            *self.last_pointers.get(number.checked_sub(1)?)?
        } else {
            let mut buffers = self.buffers().into_iter();
            let variable =
                buffers.find(|(buffer, demangled)| demangled == name || self.reel.text(buffer.name) == name);
            let tensor =
                || self.tensors.within(0..u64::MAX).find(|tensor| self.reel.text(tensor.name) == name);
            variable.map(|(variable, _)| variable.range.start).or_else(|| Some(tensor()?.address))?
        };
        let end_of_buffer = self.replay.buffer_at(address)?.end;
        let tensor = self.tensors.place_of(address);
        let end_of_tensor = |TensorPlace { tensor, offset, .. }: &TensorPlace| {
            tensor
                .address
                .saturating_add(tensor.used_bytes().filter(|used| offset < used).unwrap_or(tensor.bytes))
        };
        Some(NamedMemory { range: address..tensor.as_ref().map_or(end_of_buffer, end_of_tensor), tensor })
    }

    /// Reads memory, a piece at a time.
    pub fn read(&mut self, range: Range<u64>, mut take: impl FnMut(&[u8])) -> Result<()> {
        self.replay.read(range, &mut take)
    }
}
