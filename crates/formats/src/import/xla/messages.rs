//! The parts of XLA's `xplane.proto` that are read. Strings are bytes here, since a name need not be UTF-8.
//!
//! A space holds planes, one for the host and one for each GPU. A plane holds lines, one for each thread or stream,
//! and a line holds events. These three can be gigabytes, so they are walked by their field numbers, not decoded.

use prost::Message;

pub mod space {
    pub const PLANE: u64 = 1;
    pub const ERROR: u64 = 2;
    pub const WARNING: u64 = 3;
    pub const HOSTNAME: u64 = 4;
}

pub mod plane {
    pub const NAME: u64 = 2;
    pub const LINE: u64 = 3;
    pub const EVENT_METADATA: u64 = 4;
    pub const STAT_METADATA: u64 = 5;
    pub const STAT: u64 = 6;
}

pub mod line {
    pub const ID: u64 = 1;
    pub const NAME: u64 = 2;
    pub const TIMESTAMP_NS: u64 = 3;
    pub const EVENT: u64 = 4;
    pub const DISPLAY_ID: u64 = 10;
}

#[derive(Message)]
pub struct Event {
    #[prost(int64, tag = "1")]
    pub metadata_id: i64,
    /// From the line's timestamp.
    #[prost(int64, tag = "2")]
    pub offset_ps: i64,
    #[prost(int64, tag = "3")]
    pub duration_ps: i64,
    #[prost(message, repeated, tag = "4")]
    pub stats: Vec<Stat>,
    /// Set for a total, which has no place in time.
    #[prost(int64, optional, tag = "5")]
    pub occurrences: Option<i64>,
}

/// A named value. One of the optional fields is set.
#[derive(Message)]
pub struct Stat {
    #[prost(int64, tag = "1")]
    pub metadata_id: i64,
    #[prost(double, optional, tag = "2")]
    pub real: Option<f64>,
    #[prost(uint64, optional, tag = "3")]
    pub unsigned: Option<u64>,
    #[prost(int64, optional, tag = "4")]
    pub signed: Option<i64>,
    #[prost(bytes = "vec", optional, tag = "5")]
    pub text: Option<Vec<u8>>,
    /// The id of the stat metadata whose name is the value.
    #[prost(int64, optional, tag = "7")]
    pub reference: Option<i64>,
}

/// An entry of a plane's map of event metadata, or of stat metadata. The two have their names in the same field.
#[derive(Message)]
pub struct MetadataEntry {
    #[prost(int64, tag = "1")]
    pub id: i64,
    #[prost(message, optional, tag = "2")]
    pub metadata: Option<Metadata>,
}

#[derive(Message)]
pub struct Metadata {
    #[prost(bytes = "vec", tag = "2")]
    pub name: Vec<u8>,
    /// The statistics that all of the metadata's events share.
    #[prost(message, repeated, tag = "5")]
    pub stats: Vec<Stat>,
}
