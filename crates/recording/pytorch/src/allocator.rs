//! Turns the allocator's reports into tensors.
//!
//! A report has a block's address and size. Its type and shape come from the request just before it, on the same thread.

use arrayvec::ArrayVec;
use gpureel_format::{DeviceId, Element};
use gpureel_session::{Layout, NewTensor, Totals};

use crate::Follower;
use crate::layout::{KeySet, TensorLayout, Value};
use crate::operators::Kind;
use crate::thread::Thread;

/// A tensor of a higher rank is recorded without its type and shape.
const MOST_EXTENTS: usize = 25;
const SCRATCH: &[u8] = b"scratch memory";

type Extents = ArrayVec<u64, MOST_EXTENTS>;

/// What PyTorch is about to ask its allocator for.
#[allow(
    clippy::large_enum_variant,
    reason = "each thread has one, and a box would be allocated for every tensor"
)]
pub enum Request {
    Tensor {
        is_on_gpu: bool,
        element: Element,
        shape: Extents,
        /// Empty for row-major order.
        strides: Extents,
        /// How many bytes the elements reach over.
        bytes: u64,
    },
    /// Plain bytes, which cuBLAS keeps for each stream.
    BlasWorkspace,
    /// Plain bytes, which an operator has taken without asking for a tensor, as a reduction does for its partial sums.
    Scratch,
}

/// The order of a new tensor's elements.
#[derive(Clone, Copy)]
pub enum Order<'a> {
    RowMajor,
    /// Its second dimension changes fastest, and then the rest as in row-major order.
    ChannelsLast,
    Strided(&'a [u64]),
}

impl Request {
    /// `None` if no block will be asked for, or it cannot be described.
    #[inline]
    pub fn of(keys: KeySet, element: Option<Element>, shape: &[u64], order: Order<'_>) -> Option<Request> {
        if !keys.is_gpu() && !keys.is_cpu() || shape.contains(&0) {
            return None;
        }
        let (element, shape) = (element?, Extents::try_from(shape).ok()?);
        let row_major = dense_strides(&shape, (0..shape.len()).rev())?;
        let strides = match order {
            Order::ChannelsLast if shape.len() > 2 => {
                dense_strides(&shape, [1].into_iter().chain((2..shape.len()).rev()).chain([0]))?
            }
            Order::Strided(strides) if strides.len() == shape.len() => strides.try_into().ok()?,
            Order::Strided(_) => return None,
            Order::RowMajor | Order::ChannelsLast => row_major.clone(),
        };
        let last = shape
            .iter()
            .zip(&strides)
            .try_fold(0u64, |last, (extent, &stride)| last.checked_add((extent - 1).checked_mul(stride)?))?;
        // The stride of a dimension with one element means nothing.
        let is_row_major = (0..shape.len()).all(|at| shape[at] == 1 || strides[at] == row_major[at]);
        Some(Request::Tensor {
            is_on_gpu: keys.is_gpu(),
            element,
            strides: if is_row_major { Extents::new() } else { strides },
            bytes: last.checked_add(1)?.checked_mul(element.bytes() as u64)?,
            shape,
        })
    }

    fn is_for(&self, device: Option<DeviceId>) -> bool {
        !matches!(self, Request::Tensor { is_on_gpu, .. } if *is_on_gpu != device.is_some())
    }

    /// The request of `aten::resize_`, whose inputs are a tensor, its new shape and a memory format.
    pub fn of_resize(inputs: &[Value], layout: &TensorLayout) -> Option<Request> {
        let [tensor, shape, format] = inputs else { return None };
        let tensor = tensor.tensor(layout)?;
        let extents = shape.list().filter(|extents| extents.len() <= MOST_EXTENTS)?;
        let shape = extents.iter().map(Value::integer).collect::<Option<Extents>>()?;
        Request::of(tensor.keys, tensor.element, &shape, Order::of_memory_format(format.integer()))
    }
}

impl Order<'_> {
    /// That of a `c10::MemoryFormat`.
    pub fn of_memory_format(format: Option<u64>) -> Self {
        if matches!(format, Some(2 | 3)) { Order::ChannelsLast } else { Order::RowMajor }
    }
}

/// The strides that leave no gaps, given the dimensions from the one that changes fastest.
#[inline]
fn dense_strides(shape: &Extents, dimensions: impl Iterator<Item = usize>) -> Option<Extents> {
    let mut strides = shape.clone();
    let mut stride = 1u64;
    for dimension in dimensions {
        strides[dimension] = stride;
        stride = stride.checked_mul(shape[dimension])?;
    }
    Some(strides)
}

/// A block that the allocator reports.
#[derive(Clone, Copy)]
pub struct Block {
    pub device: Option<DeviceId>,
    pub address: u64,
    pub bytes: u64,
    pub totals: Option<Totals>,
}

impl Follower {
    pub(crate) fn expect(&self, request: Option<Request>) {
        self.with_thread(|thread| thread.request = request);
    }

    pub(crate) fn allocated(&self, block: Block) {
        self.with_thread(|thread| {
            // A request that was for another kind of memory was never reported.
            thread.request.take_if(|request| !request.is_for(block.device));
            if thread.request.is_none() && thread.open.last().is_some_and(|open| open.kind == Kind::Other) {
                thread.request = Some(Request::Scratch);
                thread.scratch.push((block.address, thread.open.len()));
            }
        });
        self.describe(block, |tensor| self.session.tensor(tensor));
    }

    /// As an operator ends that lay within `depth` others: a block that outlives it was not its scratch memory after all.
    #[inline]
    pub(crate) fn check_scratch(&self, thread: &mut Thread, depth: usize) {
        while let Some((address, _)) = thread.scratch.pop_if(|&mut (_, open)| open > depth) {
            self.session.forget_description(address, SCRATCH);
        }
    }

    pub(crate) fn not_allocated(&self, block: Block) {
        self.describe(block, |tensor| self.session.out_of_memory(tensor));
    }

    /// Joins a block to this thread's request and to its maker.
    #[inline]
    fn describe(&self, Block { device, address, bytes, totals }: Block, record: impl FnOnce(NewTensor<'_>)) {
        let (request, maker) =
            self.with_thread(|thread| (thread.request.take(), self.maker_now(thread))).unwrap_or_default();
        let mut tensor = NewTensor { device, address, bytes, maker, totals, ..NewTensor::default() };
        let length = [bytes];
        match &request {
            Some(Request::Tensor { is_on_gpu, element, shape, strides, bytes: needed })
                if *is_on_gpu == device.is_some() && *needed <= bytes =>
            {
                tensor.layout = Some(Layout { element: *element, shape, strides });
            }
            Some(Request::BlasWorkspace) if device.is_some() => {
                tensor.layout = Some(Layout { element: Element::U8, shape: &length, strides: &[] });
                tensor.name = b"cuBLAS workspace";
            }
            Some(Request::Scratch) => {
                tensor.layout = Some(Layout { element: Element::U8, shape: &length, strides: &[] });
                tensor.name = SCRATCH;
            }
            _ => {}
        }
        record(tensor);
    }
}
