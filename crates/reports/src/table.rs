//! Columns of text that fit the terminal.

use unicode_width::UnicodeWidthStr;

use crate::cell::Cell;
use crate::{html, text};

const GAP: &str = "  ";
/// Optional columns are given up until the last column has this much room.
const COMFORTABLE_WIDTH: usize = 44;
/// The last column runs over the edge rather than become narrower than this.
const LEAST_WIDTH: usize = 16;
/// The room for the last column in HTML. Its whole text shows under the pointer.
const HTML_WIDTH: usize = 90;

/// A streamed table's columns are as wide as this many rows need.
const MEASURED_ROWS: usize = 1000;
/// In a streamed table, a longer cell pushes the rest of its own row aside, and no other row's.
const WIDEST_STREAMED_COLUMN: usize = 100;

/// A column's heading and layout.
#[derive(Clone, Copy)]
pub struct Column {
    heading: &'static str,
    right: bool,
    optional: bool,
}

impl Column {
    /// A column of words.
    pub fn left(heading: &'static str) -> Column {
        Column { heading, right: false, optional: false }
    }

    /// A column of numbers.
    pub fn right(heading: &'static str) -> Column {
        Column { heading, right: true, optional: false }
    }

    /// Lets a narrow terminal do without it.
    pub fn optional(self) -> Column {
        Column { optional: true, ..self }
    }
}

/// A table. Its cells may hold any text: they are escaped here.
pub struct Table<const N: usize> {
    columns: [Column; N],
    /// The headings come first.
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    /// A table with no rows.
    pub fn new(columns: [Column; N]) -> Self {
        Table { columns, rows: vec![columns.map(|column| column.heading.into())] }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: [String; N]) {
        self.rows.push(cells.map(|cell| text::plain(&cell).into_owned()));
    }

    /// Every column, as HTML. `fit` is as for [`Table::into_text`].
    pub fn into_html(self, fit: impl Fn(&str, usize) -> String) -> String {
        let mut out = String::from("<table>\n");
        for (row_index, row) in self.rows.iter().enumerate() {
            let tag = if row_index == 0 { "th" } else { "td" };
            out += "<tr>";
            for (index, (cell, column)) in row.iter().zip(&self.columns).enumerate() {
                let side = if column.right { "right" } else { "left" };
                let shown = if index == N - 1 { fit(cell, HTML_WIDTH) } else { cell.clone() };
                let title =
                    if shown == *cell { String::new() } else { format!(" title=\"{}\"", html::escape(cell)) };
                out += &format!("<{tag} style=\"text-align:{side}\"{title}>{}</{tag}>", html::escape(&shown));
            }
            out += "</tr>\n";
        }
        out + "</table>\n"
    }

    /// The table within `width`, if it can be made to fit. `fit` is given each cell of the last column, with the
    /// room that there is for it.
    pub fn into_text(mut self, width: usize, fit: impl Fn(&str, usize) -> String) -> String {
        let last = N - 1;
        let mut shown = Vec::from_iter((0..last).map(|index| self.measure(index)));
        let room_for_last =
            |shown: &[Slot]| width.saturating_sub(shown.iter().map(|slot| slot.width + GAP.len()).sum());
        let wanted = self.measure(last).width.min(COMFORTABLE_WIDTH);
        while room_for_last(&shown) < wanted
            && let Some(optional) = shown.iter().rposition(|slot| self.columns[slot.column].optional)
        {
            shown.remove(optional);
        }
        for row in &mut self.rows[1..] {
            row[last] = fit(&row[last], room_for_last(&shown).max(LEAST_WIDTH));
        }
        shown.push(self.measure(last));
        self.rows.iter().map(|row| aligned_line(row, &shown)).collect()
    }

    fn measure(&self, column: usize) -> Slot {
        let width = self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        Slot { column, width, right: self.columns[column].right }
    }
}

/// The room that a column has in each line.
struct Slot {
    column: usize,
    width: usize,
    right: bool,
}

fn aligned_line(row: &[impl AsRef<str>], slots: &[Slot]) -> String {
    let cells = slots.iter().map(|slot| {
        let cell = row[slot.column].as_ref();
        let padding = " ".repeat(slot.width.saturating_sub(cell.width()));
        if slot.right { padding + cell } else { format!("{cell}{padding}") }
    });
    format!("{}\n", Vec::from_iter(cells).join(GAP).trim_end())
}

/// A table with too many rows to hold. Its first rows decide the layout, and its lines are given as they are ready.
#[derive(Default)]
pub struct StreamedTable {
    held_rows: Vec<Vec<Cell>>,
    layout: Option<Vec<Slot>>,
}

impl StreamedTable {
    /// Adds a row, and gives whatever lines are now ready. The first row has the headings.
    pub fn row(&mut self, cells: Vec<Cell>) -> String {
        self.held_rows.push(cells);
        if self.held_rows.len() == MEASURED_ROWS { self.flush() } else { String::new() }
    }

    /// Gives the lines of the rows that are still held.
    pub fn flush(&mut self) -> String {
        let rows = std::mem::take(&mut self.held_rows);
        let measure = |column: usize| {
            let width = rows.iter().map(|row| row[column].as_ref().width()).max().unwrap_or(0);
            let right = rows.iter().any(|row| row[column].is_number());
            Slot { column, width: width.min(WIDEST_STREAMED_COLUMN), right }
        };
        let columns = rows.first().map_or(0, Vec::len);
        let layout = self.layout.get_or_insert_with(|| (0..columns).map(measure).collect());
        rows.iter().map(|row| aligned_line(row, layout)).collect()
    }
}
