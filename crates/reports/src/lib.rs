//! Lays results out as text, HTML, CSV and JSON. Each function returns its text, and nothing here prints.
//!
//! Internal to gpureel. There is a module for each report, and one for each kind of layout that they share. Whatever
//! comes from a file passes through [`text::plain`], so a report is safe to show on a terminal.
#![forbid(unsafe_code)]

pub mod caveats;
mod cell;
pub mod csv;
pub mod deps;
pub mod diff;
pub mod doctor;
pub mod find;
mod html;
pub mod info;
pub mod json;
pub mod memtrace;
mod page;
pub mod replay;
pub mod step;
pub mod summary;
mod table;
pub mod text;
pub mod timeline;
pub mod totals;
pub mod units;
pub mod view;

pub use cell::Cell;
pub use page::{Layout, USUAL_ROWS};
pub use table::StreamedTable;
