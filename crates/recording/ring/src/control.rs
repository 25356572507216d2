//! How a program that records itself gives orders to the injected library: through one function.
//!
//! The library may be another release's, if the `gpureel` command has preloaded it, so numbers are never reused.

use std::ffi::CStr;

use gpureel_format::Element;

/// The symbol of the [`Entry`].
pub const ENTRY: &CStr = c"gpureel_hooks_obey";

/// Takes a [`Request`] and its text, as an address and a length, and writes a reply.
pub type Entry = unsafe extern "C" fn(u32, *const u8, usize, *mut Reply);

/// What the library is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Begin a range of this name.
    Push = 1,
    /// End this thread's innermost range.
    Pop = 2,
    /// Record an instant of this name.
    Mark = 3,
    /// Do what has to come before the GPU's first use, if a trace is to start later.
    PrepareTrace = 4,
    /// Do what has to come before the GPU's first use, if a capture is to start later.
    PrepareCapture = 5,
    /// Start recording, to the recorder whose socket this is.
    Start = 6,
    /// Stop, and hand over all that the GPU has done.
    Stop = 7,
    /// The recorder has finished, so the memory that was shared with it can go.
    Release = 8,
    /// A block of a pool now holds this [`MarkedTensor`].
    MarkTensor = 9,
    /// The block at this [`MarkedTensor`]'s address holds it no longer.
    UnmarkTensor = 10,
}

impl Request {
    /// The request with this number.
    pub fn numbered(number: u32) -> Option<Request> {
        use Request::*;
        [Push, Pop, Mark, PrepareTrace, PrepareCapture, Start, Stop, Release, MarkTensor, UnmarkTensor]
            .into_iter()
            .find(|&verb| verb as u32 == number)
    }
}

/// A block that the program's own allocator has given out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct MarkedTensor {
    pub address: u64,
    pub bytes: u64,
    /// Without one, the shape is not known either.
    pub element: Option<Element>,
    pub shape: Vec<u64>,
    pub name: Vec<u8>,
}

impl MarkedTensor {
    /// The text of a request: four words, a word for each extent, and the name.
    pub fn to_text(&self) -> Vec<u8> {
        let element = self.element.map_or(0, |element| element as u64);
        let words = [self.address, self.bytes, element, self.shape.len() as u64].into_iter();
        let words = words.chain(self.shape.iter().copied());
        words.flat_map(u64::to_le_bytes).chain(self.name.iter().copied()).collect()
    }

    /// Reads what [`MarkedTensor::to_text`] has written.
    pub fn from_text(mut text: &[u8]) -> Option<MarkedTensor> {
        let mut word = || Some(u64::from_le_bytes(text.split_off(..8)?.try_into().ok()?));
        let (address, bytes, element, rank) = (word()?, word()?, word()?, word()?);
        let shape = (0..rank).map(|_| word()).collect::<Option<_>>()?;
        Some(MarkedTensor { address, bytes, element: Element::numbered(element), shape, name: text.into() })
    }
}

/// Why a request was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denial {
    /// The GPU was in use before the library could follow it.
    TooLate(String),
    /// Anything else.
    Cannot(String),
}

impl<T: Into<String>> From<T> for Denial {
    fn from(message: T) -> Denial {
        Denial::Cannot(message.into())
    }
}

const MESSAGE_BYTES: usize = 1000;

/// The outcome of a request.
#[repr(C)]
pub struct Reply {
    /// 0 for success, 1 for [`Denial::TooLate`], and else [`Denial::Cannot`].
    kind: u32,
    /// On success, the process's time zero. Otherwise, the length of the message.
    number: u64,
    message: [u8; MESSAGE_BYTES],
}

impl From<Result<u64, Denial>> for Reply {
    fn from(outcome: Result<u64, Denial>) -> Reply {
        let mut message = [0; MESSAGE_BYTES];
        let (kind, text) = match outcome {
            Ok(number) => return Reply { kind: 0, number, message },
            Err(Denial::TooLate(text)) => (1, text),
            Err(Denial::Cannot(text)) => (2, text),
        };
        for (place, byte) in message.iter_mut().zip(text.bytes()) {
            *place = byte;
        }
        Reply { kind, number: text.len() as u64, message }
    }
}

impl From<Reply> for Result<u64, Denial> {
    fn from(Reply { kind, number, message }: Reply) -> Self {
        let text = || String::from_utf8_lossy(&message[..MESSAGE_BYTES.min(number as usize)]).into_owned();
        match kind {
            0 => Ok(number),
            1 => Err(Denial::TooLate(text())),
            _ => Err(Denial::Cannot(text())),
        }
    }
}
