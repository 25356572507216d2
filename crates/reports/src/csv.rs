//! Lines of CSV that a spreadsheet can open safely.

use crate::Cell;

/// Which text goes in quotes. Numbers and nulls never do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    /// Text with a comma or a quote.
    WhereNeeded,
    /// All of it, so that a reader can tell the text `7` from the number.
    AllText,
}

/// One row, with its newline.
pub fn line(cells: impl IntoIterator<Item = Cell>, quoting: Quoting) -> String {
    Vec::from_iter(cells.into_iter().map(|cell| field(&cell, quoting))).join(",") + "\n"
}

/// A cell has no line break, since a terminal would act on that.
fn field(cell: &Cell, quoting: Quoting) -> String {
    let text = cell.as_ref();
    if cell.is_number() || text.is_empty() {
        return text.into();
    }
    let looks_like_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    let text = if looks_like_formula { format!("'{text}") } else { text.into() };
    if quoting == Quoting::AllText || text.contains([',', '"']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}
