//! `libgpureel`: the Rust API for C. `include/gpureel.h` is generated from these files, comments included.
#![allow(non_camel_case_types, reason = "these are the names in C")]
#![allow(clippy::missing_safety_doc, reason = "the header's first comment has the one rule for all pointers")]

mod boundary;
mod reading;
mod recording;
mod replay;
mod tensors;
