//! Divides memory into *objects*, the units in which a search tells what was written and from what.
//!
//! An object is a tensor where the capture has those. Any other buffer is cut at each address that the program ever passed,
//! which parts the blocks of a pool that nobody has marked.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use gpureel_analysis::{Moment, TensorInfo};
use gpureel_format::event::{Event, Tensor};
use gpureel_format::op::{Launch, Op, Parameter};
use gpureel_format::{Class, Extent, Handle, Select, Text};

use super::non_finite::KernelHints;
use super::searches::Demangle;
use super::{Debugger, declared_types};
use crate::{Backend, Element, Result};

/// Past this many addresses, buffers are cut no further.
const MOST_CUTS: usize = 1 << 14;

#[derive(Clone, Debug)]
pub struct Object {
    pub range: Range<u64>,
    /// A tensor's type, or else the one that a kernel's parameter declares.
    pub element: Option<Element>,
    /// For a tensor, the last order before it was given out. Whatever was written up to there was another's.
    pub born: Option<u64>,
}

struct Kernel {
    parameters: Vec<Parameter>,
    types: Vec<Option<Element>>,
    hints: KernelHints,
}

/// What the whole capture says of its memory's objects.
#[derive(Default)]
pub struct Objects {
    /// The address of every tensor that there ever is. A buffer that has one is a pool.
    tensor_addresses: BTreeSet<u64>,
    /// Each address that is passed, with the type that the latest launch declared for it, or before that the first.
    cuts: BTreeMap<u64, Option<Element>>,
    /// By address, the order of the latest launch that has declared a type for it, and that type.
    declared: HashMap<u64, (u64, Element)>,
    kernels: HashMap<Handle, Kernel>,
    /// By a tensor's shape and strides, how many elements it spans.
    spans: HashMap<(Text, Text), Option<u64>>,
}

/// A word of a launch's arguments, which may be a pointer.
pub struct Word {
    pub value: u64,
    /// The number of its parameter, from 1.
    pub argument: Option<u32>,
    declared: Option<Element>,
}

impl Objects {
    pub fn words(&self, launch: &Launch<'_>) -> Vec<Word> {
        let kernel = self.kernels.get(&launch.function);
        let word = |(offset, bytes): (usize, &[u8; 8])| {
            let index = kernel
                .and_then(|kernel| kernel.parameters.iter().position(|held| held.range().contains(&offset)));
            let declared = kernel.zip(index).and_then(|(kernel, index)| *kernel.types.get(index)?);
            Word {
                value: u64::from_le_bytes(*bytes),
                argument: index.map(|index| index as u32 + 1),
                declared,
            }
        };
        (0..).step_by(8).zip(launch.arguments.as_chunks().0).map(word).collect()
    }

    pub fn hints(&self, op: &Op<'_>) -> KernelHints {
        let Op::Launch(launch) = op else { return KernelHints::default() };
        let mut hints = self.kernels.get(&launch.function).map(|kernel| kernel.hints).unwrap_or_default();
        hints.masks |= launch.arguments.as_chunks().0.contains(&f32::NEG_INFINITY.to_le_bytes());
        hints
    }

    /// Takes the types that a launch declares, since a pool's block can have another at each use.
    pub fn follow(&mut self, launch: &Launch<'_>) {
        for word in self.words(launch) {
            if let Some(element) = self.cuts.get_mut(&word.value) {
                *element = word.declared.or(*element);
                self.declared.extend(word.declared.map(|element| (word.value, (launch.order, element))));
            }
        }
    }

    /// A tensor, without the padding that its allocator has added, which holds whatever was there before.
    fn of_tensor(&self, tensor: &Tensor) -> Object {
        let elements = self.spans.get(&(tensor.shape, tensor.strides)).copied().flatten();
        let used = elements
            .zip(tensor.element)
            .and_then(|(count, element)| count.checked_mul(element.bytes() as u64));
        let bytes = used.filter(|used| (1..tensor.bytes).contains(used)).unwrap_or(tensor.bytes);
        let range = tensor.address..tensor.address.saturating_add(bytes);
        let declared = self.declared.get(&tensor.address).filter(|&&(order, _)| order > tensor.order);
        let element = tensor.element.map(Element::scalar).or(declared.map(|&(_, element)| element));
        Object { range, element, born: Some(tensor.order) }
    }

    fn add_cut(&mut self, address: u64, declared: Option<Element>) {
        // A cut between a value's bytes would have the rest of the buffer misread.
        if address.is_multiple_of(8) && self.cuts.len() < MOST_CUTS {
            let element = self.cuts.entry(address).or_default();
            *element = element.or(declared);
        }
    }
}

/// What an operation other than a launch reads of device memory, and what it writes.
pub fn source_and_target(op: &Op<'_>) -> (Option<Range<u64>>, Option<Range<u64>>) {
    let linear = |address, bytes| Some(Extent::linear(address, bytes).hull());
    match op {
        Op::Upload(upload) => (None, Some(Extent::of_upload(upload).hull())),
        Op::Fill(fill) => (None, Some(Extent::of_fill(fill).hull())),
        Op::Write(write) => (None, linear(write.address, write.data.size().max(write.omitted))),
        Op::StoredResult(result) => (None, linear(result.address, result.data.size())),
        Op::SharedChange(change) => (None, linear(change.address, change.bytes())),
        Op::Download(download) => (Some(Extent::of_download(download).hull()), None),
        Op::Move(copy) => {
            let [to, from] = Extent::of_move(copy);
            (Some(from.hull()), Some(to.hull()))
        }
        _ => (None, None),
    }
}

/// How many elements lie from a tensor's first to its last, if it has a shape.
fn elements_spanned(tensor: &TensorInfo) -> Option<u64> {
    let shape = tensor.shape.as_ref()?;
    match &tensor.strides {
        None => shape.iter().try_fold(1u64, |count, &extent| count.checked_mul(extent)),
        Some(strides) => shape.iter().zip(strides).try_fold(1u64, |count, (extent, &stride)| {
            count.checked_add(extent.checked_sub(1)?.checked_mul(stride)?)
        }),
    }
}

impl<B: Backend> Debugger<'_, B> {
    /// Reads the whole capture once, before any of it runs.
    pub(super) fn learn_objects(&mut self, demangle: Demangle<'_>) -> Result<()> {
        let process = self.plan.process;
        let mut objects = Objects::default();
        for event in self.reel.events(Select {
            class: Some(Class::Tensors),
            process: Some(process),
            ..Select::default()
        }) {
            if let (_, Event::Tensor(tensor)) = event? {
                objects.tensor_addresses.insert(tensor.address);
                let span = objects.spans.entry((tensor.shape, tensor.strides));
                span.or_insert_with(|| elements_spanned(&self.tensors.describe(&tensor)));
            }
        }
        let recorded = &self.plan.addresses;
        let is_recorded = |address: u64| {
            let after = recorded.partition_point(|range| range.start <= address);
            recorded[..after].last().is_some_and(|range| range.contains(&address))
        };
        let mut ops = self.reel.ops(process);
        while let Some(op) = ops.read()? {
            match op {
                Op::Function(function) => {
                    let name = demangle(function.name);
                    let parameters = Parameter::decode(function.parameters);
                    let kernel = Kernel {
                        parameters,
                        types: declared_types::of_parameters(&name),
                        hints: KernelHints::of(&name),
                    };
                    objects.kernels.insert(function.function, kernel);
                }
                Op::Launch(launch) => {
                    for word in objects.words(&launch).into_iter().filter(|word| is_recorded(word.value)) {
                        objects.add_cut(word.value, word.declared);
                    }
                }
                _ => {}
            }
        }
        self.objects = objects;
        self.engine.progress.step();
        Ok(())
    }

    /// Moves the tensors to an operation that is about to be issued.
    pub(super) fn go_to_op(&mut self, op: &Op<'_>) -> Result<()> {
        let moment = match op {
            Op::Launch(launch) => Moment::Launch(launch.launch),
            _ => Moment::Operation(op.order()),
        };
        Ok(self.tensors.go_to(moment)?)
    }

    pub(super) fn is_pool(&self, buffer: &Range<u64>) -> bool {
        self.objects.tensor_addresses.range(buffer.clone()).next().is_some()
            || self.tensors.at(buffer.start).is_some()
    }

    /// The objects that have a byte in a range, in rising order. What a pool has not given out is in none.
    pub(super) fn objects_within(&self, range: Range<u64>) -> Vec<Object> {
        let live = &self.engine.live;
        let first = live.region_at(range.start).map_or(range.start, |region| region.range().start);
        let mut objects: Vec<Object> = Vec::new();
        for buffer in live.regions(first..range.end.max(first)).map(|region| region.range()) {
            let wanted = range.start.max(buffer.start)..range.end.min(buffer.end);
            if !self.is_pool(&buffer) {
                objects.extend(self.pieces_of(&buffer, wanted));
                continue;
            }
            for object in self.tensors.within(wanted).map(|tensor| self.objects.of_tensor(tensor)) {
                // A tensor can run on from one mapping into the next.
                let is_new = objects.last().is_none_or(|last| last.range != object.range);
                let extent = Extent::linear(object.range.start, object.range.end - object.range.start);
                if is_new && live.covers(extent).is_ok() {
                    objects.push(object);
                }
            }
        }
        objects
    }

    fn pieces_of(&self, buffer: &Range<u64>, wanted: Range<u64>) -> Vec<Object> {
        let cuts = &self.objects.cuts;
        if wanted.is_empty() {
            return Vec::new();
        }
        let first = cuts.range(buffer.start..=wanted.start).next_back().map_or(buffer.start, |(&cut, _)| cut);
        let last_end = cuts.range(wanted.end..buffer.end).next().map_or(buffer.end, |(&cut, _)| cut);
        let inner = cuts.range(first + 1..last_end).map(|(&cut, _)| cut);
        let edges = Vec::from_iter([first].into_iter().chain(inner).chain([last_end]));
        let piece = |pair: &[u64]| Object {
            range: pair[0]..pair[1],
            element: cuts.get(&pair[0]).copied().flatten(),
            born: None,
        };
        edges.windows(2).map(piece).collect()
    }

    pub(super) fn object_at(&self, address: u64) -> Option<Object> {
        self.objects_within(address..address.checked_add(1)?).pop()
    }

    pub(super) fn all_objects(&self) -> Vec<Object> {
        self.objects_within(0..u64::MAX)
    }
}
