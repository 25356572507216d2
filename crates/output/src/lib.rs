//! The one way to write an output. `docs/outputs.md` states its rules for users.
//!
//! Internal to gpureel. The caller describes an output in a [`Request`], with the files that it reads, and reserves
//! one of three kinds:
//!
//! | Kind | For | Appears |
//! |---|---|---|
//! | [`OutputFile`] | Exports, reports and rewritten captures | Whole, or not at all |
//! | [`LiveFile`] | A recording, which is read while it grows | At once, unless an old file is in its place |
//! | [`OutputDirectory`] | CTF and Parquet | Either way |
//!
//! All are private, because any of them can hold a command line, and tokens are often passed there.
//!
//! ```
//! use std::io::Write;
//! use gpureel_output::{Error, OutputFile, Request};
//!
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("report.html");
//! let output = OutputFile::reserve(&Request::new(&path, false))?;
//! output.file().write_all(b"ours")?;
//!
//! std::fs::write(&path, "written by someone else meanwhile")?;
//! assert!(matches!(output.commit(), Err(Error::Appeared)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod directory;
pub mod drafts;
mod error;
mod file;
mod identity;
mod live_file;
mod lock;
pub mod private;
mod request;

pub use directory::{Entry, Layout, LiveDirectory, OutputDirectory};
pub use error::{Error, Result};
pub use file::OutputFile;
pub use identity::FileId;
pub use live_file::LiveFile;
pub use request::Request;
