//! `gpureel._native`: the Rust API in plain values. The classes that users see are in Python, around these.
#![forbid(unsafe_code)]

mod calls;
mod recording;
mod sbt;
mod table;
mod tensors;
mod trace;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::recording::{Recording, command, mark, pop_range, prepare, push_range};
    #[pymodule_export]
    use crate::sbt::{read_sbt, write_sbt};
    #[pymodule_export]
    use crate::table::Table;
    #[pymodule_export]
    use crate::tensors::{mark_tensor, unmark_tensor, widen};
    #[pymodule_export]
    use crate::trace::{Trace, merge_totals};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
