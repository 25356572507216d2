//! Every record, described once. The rings, the file and the tests of `docs/format.md` all work from
//! these tables.
//!
//! A released record only ever gains fields, at its end, whose zero means "not recorded". A change
//! that an older replayer must not overlook takes a new kind instead.

use crate::{Sink, Source};

/// One of the three families of record.
pub trait Family<'a>: Sized {
    /// Every kind in the family.
    const SCHEMAS: &'static [Schema];

    /// The number of this record's kind, unique across families.
    fn kind(&self) -> u16;
    /// Gives the fields to a sink, in order.
    fn put(&self, sink: &mut impl Sink);
    /// Reads a record from a source, or gives `None` if the family has no such kind.
    fn take(kind: u16, source: &mut impl Source<'a>) -> Option<Self>;
}

/// The description of one kind of record.
#[derive(Clone, Copy, Debug)]
pub struct Schema {
    /// Its number.
    pub kind: u16,
    /// Its name.
    pub name: &'static str,
    /// The name and the Rust type of each field, in order.
    pub fields: &'static [(&'static str, &'static str)],
}

macro_rules! family {
    (
        $(#[$family_doc:meta])* enum $family:ident $(<$family_lifetime:lifetime>)?;
        $(
            $(#[$doc:meta])* $kind:literal => $name:ident $(<$lifetime:lifetime>)? {
                $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
            }
        )*
    ) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            #[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
            pub struct $name $(<$lifetime>)? {
                $($(#[$field_doc])* pub $field: $type,)*
            }
        )*

        $(#[$family_doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $family $(<$family_lifetime>)? {
            $($(#[$doc])* $name($name $(<$lifetime>)?),)*
        }

        family!(@from $family $(<$family_lifetime>)?; $($name: $name $(<$lifetime>)?,)*);

        impl<'a> $crate::Family<'a> for $family $(<$family_lifetime>)? {
            const SCHEMAS: &'static [$crate::Schema] = &[$($crate::Schema {
                kind: $kind,
                name: stringify!($name),
                fields: &[$((stringify!($field), stringify!($type)),)*],
            },)*];

            #[inline(always)]
            fn kind(&self) -> u16 {
                match self {
                    $(Self::$name(_) => $kind,)*
                }
            }

            // Where the variant is known, this is then a run of stores, and its length a constant.
            #[inline(always)]
            fn put(&self, sink: &mut impl $crate::Sink) {
                match self {
                    $(Self::$name(record) => {
                        $($crate::field::Field::put(&record.$field, sink);)*
                    })*
                }
            }

            #[inline(always)]
            fn take(kind: u16, source: &mut impl $crate::Source<'a>) -> Option<Self> {
                match kind {
                    $($kind => Some(Self::$name($name { $($field: $crate::field::Field::take(source),)* })),)*
                    _ => None,
                }
            }
        }
    };
    (@from $family:ty; $($name:ident: $record:ty,)*) => {$(
        impl<'a> From<$record> for $family {
            #[inline]
            fn from(record: $record) -> Self {
                Self::$name(record)
            }
        }
    )*};
}

/// An enum stored as a number. A number from a newer writer reads as the first variant.
macro_rules! code {
    ($(#[$doc:meta])* enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $code:literal $label:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(missing_docs, reason = "a variant has a comment where its name is not enough")]
        pub enum $name {
            $($(#[$variant_doc])* $variant = $code,)*
        }

        impl $name {
            /// Every value.
            pub const ALL: &'static [Self] = &[$(Self::$variant,)*];

            /// The label of each.
            pub const LABELS: &'static [&'static str] = &[$($label,)*];

            /// The name that reports use.
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)*
                }
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::ALL[0]
            }
        }

        impl<'a> $crate::field::Field<'a> for $name {
            #[inline]
            fn put(&self, sink: &mut impl $crate::Sink) {
                sink.number(*self as u64);
            }
            #[inline]
            fn take(source: &mut impl $crate::Source<'a>) -> Self {
                match source.number() {
                    $($code => Self::$variant,)*
                    _ => Self::default(),
                }
            }
        }
    };
}

#[macro_use]
mod op_declarations;

pub mod element;
pub mod event;
pub mod fact;
pub mod op;
