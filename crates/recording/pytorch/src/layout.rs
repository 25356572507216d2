//! The C++ objects of PyTorch that are read, as its headers lay them out on x86-64.

use std::mem::MaybeUninit;

use gpureel_format::Element;

/// # Safety
/// A live object at `base` has a `T` at this offset.
#[inline]
unsafe fn field<T: Copy>(base: usize, offset: usize) -> T {
    // SAFETY: the caller vouches for it.
    unsafe { *((base + offset) as *const T) }
}

/// # Safety
/// `count` values lie at `start`, and last for `'a`.
#[inline]
pub unsafe fn slice<'a, T>(start: usize, count: usize) -> &'a [T] {
    // SAFETY: the caller vouches for it. C++ may give a null pointer with no values.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start as *const T, count) } }
}

/// An `at::RecordScope`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Scope(pub u8);

impl Scope {
    pub const OPERATOR: Scope = Scope(0);
    pub const BACKWARD_NODE: Scope = Scope(1);
    pub const TORCHSCRIPT: Scope = Scope(2);
    /// `record_function`'s.
    pub const USER: Scope = Scope(7);
}

/// A callback at an operator's start. It returns a `std::unique_ptr`, which goes where its first argument points.
pub type Start = unsafe extern "C" fn(*mut usize, RecordFunction) -> *mut usize;

/// An `at::RecordFunctionCallback`.
#[repr(C)]
pub struct Callback {
    pub start: Start,
    pub end: unsafe extern "C" fn(RecordFunction, usize),
    pub sampled_share: f64,
    pub scopes: [bool; 10],
    pub needs_inputs: bool,
    pub needs_outputs: bool,
    pub needs_ids: bool,
}

/// An `at::StepCallbacks`: the callbacks for one operator, in a vector that holds up to four within itself.
#[repr(C)]
pub struct StepCallbacks {
    first: usize,
    count: u32,
    /// Each is a callback's start and its end.
    within: MaybeUninit<[[usize; 2]; 4]>,
    _thread: u64,
    _scope: Scope,
    pub needs_inputs: bool,
}

/// A `std::optional` of one.
#[repr(C)]
pub struct OptionalCallbacks {
    pub value: MaybeUninit<StepCallbacks>,
    pub has_value: bool,
}

impl StepCallbacks {
    /// Whether it has one callback, which has this start. With any other layout, that would not be so.
    #[inline]
    pub fn is_only(&self, start: Start) -> bool {
        let within = self.within.as_ptr().cast::<usize>();
        // SAFETY: it has written as many callbacks as it counts.
        self.first == within as usize && self.count == 1 && unsafe { within.read() } == start as usize
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn clear(&mut self) {
        self.count = 0;
    }
}

/// The address of a live `at::RecordFunction`. Only PyTorch makes one, as it calls back, and it is not kept past that.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct RecordFunction(usize);

impl RecordFunction {
    const CALLBACKS: usize = 8;
    const THREAD: usize = 88;
    const SCOPE: usize = 96;
    const SEQUENCE: usize = 200;
    const INPUTS: usize = 208;
    const FORWARD_THREAD: usize = 304;
    const DEBUG_HANDLE: usize = 328;

    /// Has PyTorch make one, in room to spare, and compares its fields with those that a new one must have.
    ///
    /// # Safety
    /// These are its constructor, its destructor and `currentThreadId`.
    pub unsafe fn layout_fits(
        construct: unsafe extern "C" fn(usize, Scope),
        destroy: unsafe extern "C" fn(usize),
        this_thread: unsafe extern "C" fn() -> u64,
        scope: Scope,
    ) -> bool {
        let mut room = MaybeUninit::<[u128; 256]>::zeroed();
        let function = RecordFunction(room.as_mut_ptr() as usize);
        // SAFETY: the room is aligned, and more than ten times the object's size. It never starts, so no callback runs.
        unsafe {
            construct(function.0, scope);
            let fits = function.scope() == scope
                && function.thread() == this_thread()
                && field::<i64>(function.0, Self::SEQUENCE) == -1
                && field::<[usize; 2]>(function.0, Self::INPUTS) == [0; 2]
                && function.forward_thread() == 0
                && field::<i64>(function.0, Self::DEBUG_HANDLE) == -1;
            destroy(function.0);
            fits
        }
    }

    #[inline]
    fn get<T: Copy>(self, offset: usize) -> T {
        // SAFETY: the object is live, and each caller names a field of its own type.
        unsafe { field(self.0, offset) }
    }

    pub fn address(self) -> usize {
        self.0
    }

    pub fn callbacks(self) -> *mut StepCallbacks {
        (self.0 + Self::CALLBACKS) as *mut StepCallbacks
    }

    #[inline]
    pub fn scope(self) -> Scope {
        self.get(Self::SCOPE)
    }

    /// PyTorch's own number for the thread that it began on.
    pub fn thread(self) -> u64 {
        self.get(Self::THREAD)
    }

    /// For a backward node, the thread that ran its forward operator.
    pub fn forward_thread(self) -> u64 {
        self.get(Self::FORWARD_THREAD)
    }

    /// That of the autograd node which it runs, or which it would make.
    pub fn sequence(self) -> Option<u64> {
        self.get::<i64>(Self::SEQUENCE).try_into().ok()
    }

    /// # Safety
    /// This is within the callback at its start, and they are not kept past that.
    #[inline]
    pub unsafe fn inputs<'a>(self) -> &'a [Value] {
        let [start, count] = self.get(Self::INPUTS);
        // SAFETY: until it has started, these are its inputs or nothing.
        unsafe { slice(start, count) }
    }
}

/// A `c10::IValue`.
#[repr(C)]
pub struct Value {
    payload: usize,
    tag: u32,
}

impl Value {
    const TENSOR: u32 = 1;
    const INTEGER: u32 = 5;
    const BOOLEAN: u32 = 10;
    const LIST: u32 = 14;
    /// Where a list has the `std::vector` of its items.
    const ITEMS: usize = 16;

    pub fn integer(&self) -> Option<u64> {
        (self.tag == Self::INTEGER).then_some(self.payload as u64)
    }

    pub fn boolean(&self) -> Option<bool> {
        (self.tag == Self::BOOLEAN).then_some(self.payload as u8 != 0)
    }

    #[inline]
    pub fn list(&self) -> Option<&[Value]> {
        // SAFETY: the tag says what the payload points at, and the value keeps that alive.
        (self.tag == Self::LIST).then(|| unsafe {
            let [start, end] = field::<[usize; 2]>(self.payload, Self::ITEMS);
            slice(start, (end - start) / size_of::<Value>())
        })
    }

    /// `None` for an undefined tensor too.
    #[inline]
    pub fn tensor(&self, layout: &TensorLayout) -> Option<TensorView<'_>> {
        let is_defined = self.tag == Self::TENSOR && self.payload != layout.undefined;
        // SAFETY: the tag says what the payload points at, and the value keeps that alive.
        is_defined.then(|| unsafe { layout.read(self.payload) })
    }
}

/// Where a `c10::TensorImpl` has its fields.
pub struct TensorLayout {
    /// The offset of its `SizesAndStrides`, which its other fields follow.
    sizes: usize,
    /// The address of the one undefined tensor.
    undefined: usize,
}

/// What is read of a tensor.
pub struct TensorView<'a> {
    pub shape: &'a [u64],
    pub element: Option<Element>,
    pub keys: KeySet,
}

impl TensorLayout {
    /// The most extents that a tensor has within itself. Its strides follow those.
    const INLINE_RANK: usize = 5;
    /// From `sizes`.
    const TYPE: usize = 104;
    const KEYS: usize = 112;

    pub fn of(minor: u64, undefined: usize) -> TensorLayout {
        TensorLayout { sizes: if minor < 13 { 64 } else { 56 }, undefined }
    }

    /// Whether the undefined tensor reads as it must: one extent of 0 with a stride of 1, and the type after the last real one.
    pub fn fits(&self) -> bool {
        // SAFETY: the object is static, and in every release longer than these offsets.
        let (words, kind) = unsafe {
            let sizes = self.undefined + self.sizes;
            (field::<[u64; 7]>(sizes, 0), field::<u16>(sizes, Self::TYPE))
        };
        [words[0], words[1], words[1 + Self::INLINE_RANK]] == [1, 0, 1] && (46..64).contains(&kind)
    }

    /// # Safety
    /// A `c10::TensorImpl` lies there, and does not change for `'a`.
    #[inline]
    pub unsafe fn read<'a>(&self, tensor: usize) -> TensorView<'a> {
        let sizes = tensor + self.sizes;
        // SAFETY: the layout has been checked. The rank comes first, and then the extents or a pointer to them.
        unsafe {
            let rank: usize = field(sizes, 0);
            let extents = if rank <= Self::INLINE_RANK { sizes + 8 } else { field(sizes, 8) };
            TensorView {
                shape: slice(extents, rank),
                element: element(field(sizes, Self::TYPE)),
                keys: KeySet(field(sizes, Self::KEYS)),
            }
        }
    }
}

/// A `c10::DispatchKeySet`, whose lowest bits are its backends.
#[derive(Clone, Copy)]
pub struct KeySet(pub u64);

impl KeySet {
    pub fn is_cpu(self) -> bool {
        self.0 & 0b1 != 0
    }

    /// CUDA or HIP.
    pub fn is_gpu(self) -> bool {
        self.0 & 0b110 != 0
    }
}

/// The type of a `c10::ScalarType`. A quantized or opaque one is given as the integer that stores it.
pub fn element(scalar_type: u16) -> Option<Element> {
    use Element::*;
    Some(match scalar_type {
        0 | 13 | 16..=21 | 30..=36 => U8,
        1 | 12 | 37..=43 => I8,
        2 => I16,
        3 | 14 => I32,
        4 => I64,
        5 => F16,
        6 => F32,
        7 => F64,
        8 => C32,
        9 => C64,
        10 => C128,
        11 => Bool,
        15 => Bf16,
        22 | 27 => U16,
        23 => F8e5m2,
        24 => F8e4m3,
        25 => F8e5m2fnuz,
        26 => F8e4m3fnuz,
        28 => U32,
        29 => U64,
        44 => F8e8m0,
        45 => F4e2m1x2,
        _ => return None,
    })
}
