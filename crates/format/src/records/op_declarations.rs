//! The macro that turns the table in `op.rs` into [`Op`](super::op::Op) and its methods.

/// Defines the operations as `family!` does. Each must be followed by three declarations. None has a default,
/// so an operation whose privacy nobody has considered does not compile.
///
/// | Declaration | Meaning |
/// |---|---|
/// | `stream: none` | It is not put in a stream, though it may name one. |
/// | `stream: queued(FIELD)` | It is put in that stream, and only orders work or manages memory. |
/// | `stream: work(FIELD)` | It is put in that stream, and is a launch, a copy or a memset. |
/// | `payload: none` | It has no field of type `Payload`. |
/// | `payload: stored(FIELD)` | The file holds that payload's contents. |
/// | `payload: stored_if(FIELD, FLAG)` | The file holds the contents if the flag is set, and otherwise only hashes. |
/// | `privacy: kept` | It holds none of the program's data. `strip` and `--no-data` leave it as it is. |
/// | `privacy: redacted` | They replace it with the result of its own `redacted` method. |
/// | `privacy: dropped` | They leave it out. |
macro_rules! operations {
    ($(
        $(#[$doc:meta])* $kind:literal => $name:ident $(<$lifetime:lifetime>)? { $($fields:tt)* }
        [
            stream: $stream:ident $(($stream_field:ident))?,
            payload: $payload:ident $(($($payload_field:ident),+))?,
            privacy: $privacy:ident
        ]
    )*) => {
        family! {
            /// A step of a replay.
            enum Op<'a>;
            $($(#[$doc])* $kind => $name $(<$lifetime>)? { $($fields)* })*
        }

        #[allow(unused_variables, reason = "an arm reads its record only if the declaration names a field")]
        impl<'a> Op<'a> {
            /// The operation's place in a replay.
            pub fn order(&self) -> u64 {
                match self {
                    $(Op::$name(record) => record.order,)*
                }
            }

            /// The stream that the operation is put in.
            pub fn stream(&self) -> Option<Handle> {
                match self {
                    $(Op::$name(record) => declared_stream!($stream $(record.$stream_field)?),)*
                }
            }

            /// Whether the operation is a launch, a copy or a memset.
            pub fn is_work(&self) -> bool {
                match self {
                    $(Op::$name(_) => declared_as_work!($stream),)*
                }
            }

            /// The code or data that the operation carries, and whether a file holds its contents (`true`) or
            /// only its hashes.
            pub fn payload_mut(&mut self) -> Option<(&mut Payload<'a>, bool)> {
                match self {
                    $(Op::$name(record) => declared_payload!($payload $($(record.$payload_field),+)?),)*
                }
            }

            /// What remains of the operation when the program's data is left out.
            pub fn without_data(self) -> Option<Op<'a>> {
                match self {
                    $(Op::$name(record) => declared_privacy!($privacy record),)*
                }
            }
        }
    };
}

macro_rules! declared_stream {
    (none) => {
        None
    };
    (queued $stream:expr) => {
        Some($stream)
    };
    (work $stream:expr) => {
        Some($stream)
    };
}

macro_rules! declared_as_work {
    (none) => {
        false
    };
    (queued) => {
        false
    };
    (work) => {
        true
    };
}

macro_rules! declared_payload {
    (none) => {
        None
    };
    (stored $payload:expr) => {
        Some((&mut $payload, true))
    };
    (stored_if $payload:expr, $is_stored:expr) => {
        Some((&mut $payload, $is_stored))
    };
}

macro_rules! declared_privacy {
    (kept $record:expr) => {
        Some($record.into())
    };
    (redacted $record:expr) => {
        Some($record.redacted().into())
    };
    (dropped $record:expr) => {
        None
    };
}
