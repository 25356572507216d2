//! The types of a record's fields. Each one is encoded as numbers and byte strings, which is all that a
//! ring or a file has to carry.

use crate::Payload;

/// Takes a record's fields, in order.
pub trait Sink {
    /// Takes one number.
    fn number(&mut self, value: u64);
    /// Takes one byte string.
    fn bytes(&mut self, value: &[u8]);
}

/// Gives a record's fields, in order. Past the last one it gives zeros and empty strings, which is
/// how a record from an older writer gains a field.
///
/// The recorder overrides the provided methods to turn a process's own numbering into the file's.
pub trait Source<'a> {
    /// Gives one number.
    fn number(&mut self) -> u64;
    /// Gives one byte string.
    fn bytes(&mut self) -> &'a [u8];

    /// Translates the id of a string.
    fn map_text(&mut self, text: Text) -> Text {
        text
    }
    /// Translates the id of a device.
    fn map_device(&mut self, device: DeviceId) -> DeviceId {
        device
    }
    /// Translates the id of a process.
    fn map_process(&mut self, process: ProcessId) -> ProcessId {
        process
    }
}

pub(crate) trait Field<'a> {
    fn put(&self, sink: &mut impl Sink);
    fn take(source: &mut impl Source<'a>) -> Self;
}

/// Nanoseconds since the recording began, on the host's monotonic clock. Device times are converted
/// to this clock before they are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    /// The time `nanoseconds` later.
    pub fn after(self, nanoseconds: u64) -> Time {
        Time(self.0.saturating_add(nanoseconds))
    }

    /// The nanoseconds since `earlier`, or 0 if that is not earlier.
    pub fn since(self, earlier: Time) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// An interned string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(pub u32);

impl Text {
    /// The empty string, which stands for "none" too.
    pub const NONE: Text = Text(0);
}

/// A process of the recording, numbered from 1. Unlike a pid it is never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId(pub u32);

/// A GPU of the recording, numbered from 0. One card has one id, whatever each process calls it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceId(pub u32);

/// One generation of a driver's handle. Drivers reuse handles; a process never reuses one of these.
/// 0 is no object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(pub u64);

/// A place in a program's code. Frames are numbered from 1, in the order of their facts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(pub u32);

/// A call stack. Stacks are numbered from 1, in the order of their facts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(pub u32);

impl StackId {
    /// The empty stack, which stands for "not recorded" too.
    pub const NONE: StackId = StackId(0);
}

/// The x, y and z extents of a grid, block or cluster.
pub type Dim3 = [u32; 3];

/// The values of a call's arguments, then zeros.
pub type Words = [u64; 16];

macro_rules! number_fields {
    ($($type:ty: |$value:ident| $encode:expr, |$number:ident, $source:pat_param| $decode:expr;)*) => {$(
        impl<'a> Field<'a> for $type {
            #[inline(always)]
            fn put(&self, sink: &mut impl Sink) {
                let $value = *self;
                sink.number($encode);
            }
            #[inline(always)]
            fn take(source: &mut impl Source<'a>) -> Self {
                let $number = source.number();
                let $source = source;
                $decode
            }
        }
    )*};
}

number_fields! {
    u64: |value| value, |number, _| number;
    u32: |value| value.into(), |number, _| number as u32;
    i64: |value| zigzag(value), |number, _| unzigzag(number);
    bool: |value| value.into(), |number, _| number != 0;
    Time: |time| time.0, |number, _| Time(number);
    Handle: |handle| handle.0, |number, _| Handle(number);
    FrameId: |id| id.0.into(), |number, _| FrameId(number as u32);
    StackId: |id| id.0.into(), |number, _| StackId(number as u32);
    Text: |text| text.0.into(), |number, source| source.map_text(Text(number as u32));
    ProcessId: |id| id.0.into(), |number, source| source.map_process(ProcessId(number as u32));
    DeviceId: |id| id.0.into(), |number, source| source.map_device(DeviceId(number as u32));
    Option<DeviceId>: |id| id.map_or(0, |id| u64::from(id.0) + 1),
        |number, source| number.checked_sub(1).map(|id| source.map_device(DeviceId(id as u32)));
}

impl<'a, T: Field<'a> + Copy + Default, const N: usize> Field<'a> for [T; N] {
    #[inline(always)]
    fn put(&self, sink: &mut impl Sink) {
        for item in self {
            item.put(sink);
        }
    }
    #[inline(always)]
    fn take(source: &mut impl Source<'a>) -> Self {
        let mut items = [T::default(); N];
        for item in &mut items {
            *item = T::take(source);
        }
        items
    }
}

impl<'a> Field<'a> for &'a [u8] {
    #[inline]
    fn put(&self, sink: &mut impl Sink) {
        sink.bytes(self);
    }
    #[inline]
    fn take(source: &mut impl Source<'a>) -> Self {
        source.bytes()
    }
}

impl<'a> Field<'a> for Payload<'a> {
    fn put(&self, sink: &mut impl Sink) {
        let (form, bytes) = self.to_fields();
        sink.number(form);
        sink.bytes(bytes);
    }
    fn take(source: &mut impl Source<'a>) -> Self {
        Payload::from_fields(source.number(), source.bytes())
    }
}

pub(crate) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub(crate) fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}
