use super::FORMAT_VERSION;

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is not a .reel file; make one with `gpureel trace` or `gpureel capture`")]
    NotAReel,
    #[error(
        "it ends after {0} bytes, before any record; unless it is still being recorded, copy it again, or record again"
    )]
    TooShort(u64),
    #[error(
        "it is in format version {0}, and this gpureel reads up to version {FORMAT_VERSION}; upgrade gpureel"
    )]
    NewerVersion(u32),
    #[error("it is damaged at byte {offset}: {what}; copy it again, or record again")]
    Damaged { offset: u64, what: &'static str },
    #[error(
        "it holds a record of kind {0}, which a replay needs and this gpureel does not know; upgrade gpureel"
    )]
    UnknownNeededRecord(u64),
    #[error("it lacks a block of code or data that it refers to; copy it again, or capture again")]
    MissingBlock,
    #[error("it is past a limit of this reader: {0}")]
    Limit(&'static str),
}

/// The result of reading a file.
pub type Result<T> = std::result::Result<T, Error>;

/// What is wrong with some bytes, from code that does not know where in the file they lie.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Malformed(pub &'static str);

impl Malformed {
    pub fn at(self, offset: u64) -> Error {
        Error::Damaged { offset, what: self.0 }
    }
}

pub(super) type Parsed<T> = std::result::Result<T, Malformed>;
