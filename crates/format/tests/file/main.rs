//! The `.reel` file: what is written is read back, and nothing else that is read does harm.
#![cfg(feature = "file")]

mod damage;
mod declarations;
mod forge;
mod golden;
mod growth;
mod oracle;
mod payloads;
mod recent;
mod round_trip;
mod script;
mod select;
mod specification;
