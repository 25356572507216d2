//! The form of the tables of arithmetic opcodes.

use std::ops::RangeInclusive;

use crate::encoding::Encoding;
use crate::{Architecture, Type};

/// Opcodes that are decoded and printed alike.
pub(crate) struct Group<Op: 'static, Shape> {
    pub encoding: Encoding,
    pub shape: Shape,
    pub destination: Type,
    pub sources: &'static [Type],
    pub architectures: RangeInclusive<Architecture>,
    pub opcodes: &'static [(u32, Op)],
}

impl<Op: Copy, Shape> Group<Op, Shape> {
    /// The opcode that has this number, and its group.
    pub fn find(table: &[Self], on: Architecture, encoding: Encoding, number: u32) -> Option<(Op, &Self)> {
        table
            .iter()
            .filter(|group| group.encoding == encoding && group.architectures.contains(&on))
            .find_map(|group| Some((group.opcodes.iter().find(|row| row.0 == number)?.1, group)))
    }

    pub fn source(&self, index: usize) -> Type {
        self.sources.get(index).copied().unwrap_or(Type::Void)
    }
}

/// Defines an enum of opcodes and the `TABLE` of their [`Group`]s. A group reads
///
/// ```text
/// Encoding Shape [Destination = Sources] in Oldest..=Newest { number mnemonic, ... }
/// ```
///
/// and is on every architecture if it names none.
macro_rules! opcodes {
    (
        $(#[$documentation:meta])*
        pub enum $name:ident;
        $(
            $encoding:ident $shape:ident [$destination:ident = $($source:ident)*]
            $(in $oldest:ident..=$newest:ident)?
            { $($number:literal $opcode:ident $(as $text:literal)?),* $(,)? }
        )*
    ) => {
        $(#[$documentation])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[expect(non_camel_case_types, missing_docs, reason = "the mnemonics are the manual's")]
        pub enum $name {
            $($($opcode,)*)*
        }

        impl $name {
            /// Every opcode.
            pub const ALL: &[Self] = &[$($(Self::$opcode,)*)*];

            pub(crate) fn mnemonic(self) -> &'static str {
                match self {
                    $($(Self::$opcode => [$($text,)? stringify!($opcode)][0],)*)*
                }
            }
        }

        pub(crate) static TABLE: &[$crate::table::Group<$name, Shape>] = &[$(
            $crate::table::Group {
                encoding: $crate::encoding::Encoding::$encoding,
                shape: Shape::$shape,
                destination: $crate::Type::$destination,
                sources: &[$($crate::Type::$source),*],
                architectures: $crate::table::opcodes!(@range $($oldest $newest)?),
                opcodes: &[$(($number, $name::$opcode)),*],
            },
        )*];
    };
    (@range) => { $crate::table::opcodes!(@range Gfx908 Gfx942) };
    (@range $oldest:ident $newest:ident) => { $crate::Architecture::$oldest..=$crate::Architecture::$newest };
}

pub(crate) use opcodes;
