//! How an operation refers to code or data.

/// The size of the pieces that a payload is cut into. Equal pieces are stored once.
pub const BLOCK_BYTES: usize = 1 << 20;

/// The BLAKE3 hash of a block's contents.
pub type BlockHash = [u8; 32];

/// One piece of a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockRef {
    /// The length of its contents.
    pub len: u32,
    /// The hash of its contents, under which the file holds them, if it does.
    pub hash: BlockHash,
}

impl BlockRef {
    const ENCODED_BYTES: usize = 36;

    /// Hashes one piece, of at most [`BLOCK_BYTES`].
    #[cfg(feature = "file")]
    pub fn of(contents: &[u8]) -> BlockRef {
        BlockRef { len: contents.len() as u32, hash: blake3::hash(contents).into() }
    }

    /// Appends this piece to the bytes of a [`BlockList`].
    pub fn append_to(&self, list: &mut Vec<u8>) {
        list.extend_from_slice(&self.len.to_le_bytes());
        list.extend_from_slice(&self.hash);
    }
}

/// The pieces of a payload, in order, as [`BlockRef::append_to`] encodes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockList<'a>(pub &'a [u8]);

impl<'a> BlockList<'a> {
    /// The pieces.
    pub fn iter(self) -> impl Iterator<Item = BlockRef> + 'a {
        self.0
            .as_chunks::<{ BlockRef::ENCODED_BYTES }>()
            .0
            .iter()
            .map(|&[a, b, c, d, hash @ ..]| BlockRef { len: u32::from_le_bytes([a, b, c, d]), hash })
    }
}

/// Code or data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Payload<'a> {
    /// It was not recorded.
    #[default]
    Absent,
    /// It is small, and lies in the record.
    Inline(&'a [u8]),
    /// It is known by the hashes of its pieces. A check needs no more than those.
    Blocks(BlockList<'a>),
}

impl<'a> Payload<'a> {
    /// The length of the contents.
    pub fn size(&self) -> u64 {
        match self {
            Payload::Absent => 0,
            Payload::Inline(bytes) => bytes.len() as u64,
            Payload::Blocks(list) => list.iter().map(|block| u64::from(block.len)).sum(),
        }
    }

    pub(crate) fn to_fields(self) -> (u64, &'a [u8]) {
        match self {
            Payload::Absent => (0, &[]),
            Payload::Inline(bytes) => (1, bytes),
            Payload::Blocks(list) => (2, list.0),
        }
    }

    pub(crate) fn from_fields(form: u64, bytes: &'a [u8]) -> Self {
        match form {
            1 => Payload::Inline(bytes),
            2 => Payload::Blocks(BlockList(bytes)),
            _ => Payload::Absent,
        }
    }
}
