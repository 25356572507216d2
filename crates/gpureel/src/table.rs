//! Columns of text that fit the terminal.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::{html, terminal};

const GAP: &str = "  ";
/// Optional columns are given up until the last column has this much room.
const COMFORTABLE_WIDTH: usize = 44;
/// The last column runs over the edge rather than become narrower than this.
const LEAST_WIDTH: usize = 16;
/// The room for the last column in HTML. Its whole text shows under the pointer.
const HTML_WIDTH: usize = 90;

/// How many columns of text to fill: `COLUMNS`, or else the width of the terminal on stdout, or else 120.
pub fn screen_width() -> usize {
    let asked = std::env::var("COLUMNS").ok().and_then(|text| text.parse().ok()).filter(|&width| width > 0);
    asked.or_else(|| terminal_size::terminal_size_of(io::stdout()).map(|size| size.0.0.into())).unwrap_or(120)
}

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
        self.rows.push(cells.map(|cell| terminal::plain(&cell).into_owned()));
    }

    /// Writes every column. `fit` is as for [`Table::write`].
    pub fn write_html(self, out: &mut impl Write, fit: impl Fn(&str, usize) -> String) -> io::Result<()> {
        writeln!(out, "<table>")?;
        for (index, row) in self.rows.iter().enumerate() {
            write!(out, "<tr>")?;
            for (at, (cell, column)) in row.iter().zip(&self.columns).enumerate() {
                let (tag, side) =
                    (if index == 0 { "th" } else { "td" }, if column.right { "right" } else { "left" });
                let shown = if at == N - 1 { fit(cell, HTML_WIDTH) } else { cell.clone() };
                let title =
                    if shown == *cell { String::new() } else { format!(" title=\"{}\"", html::text(cell)) };
                write!(out, "<{tag} style=\"text-align:{side}\"{title}>{}</{tag}>", html::text(&shown))?;
            }
            writeln!(out, "</tr>")?;
        }
        writeln!(out, "</table>")
    }

    /// Writes the table within `width`, if it can. `fit` is given each cell of the last column, with the
    /// room that there is for it.
    pub fn write(
        mut self,
        out: &mut impl Write,
        width: usize,
        fit: impl Fn(&str, usize) -> String,
    ) -> io::Result<()> {
        let last = N - 1;
        let widest =
            |rows: &[[String; N]], at: usize| rows.iter().map(|row| row[at].width()).max().unwrap_or(0);
        let mut shown = Vec::from_iter((0..last).map(|at| (at, widest(&self.rows, at))));
        let room = |shown: &[(usize, usize)]| {
            width.saturating_sub(shown.iter().map(|(_, width)| width + GAP.len()).sum())
        };
        let wanted = widest(&self.rows, last).min(COMFORTABLE_WIDTH);
        while room(&shown) < wanted
            && let Some(optional) = shown.iter().rposition(|&(at, _)| self.columns[at].optional)
        {
            shown.remove(optional);
        }
        for row in &mut self.rows[1..] {
            row[last] = fit(&row[last], room(&shown).max(LEAST_WIDTH));
        }
        shown.push((last, widest(&self.rows, last)));

        for row in &self.rows {
            let cells = shown.iter().map(|&(at, width)| {
                let padding = " ".repeat(width - row[at].width());
                if self.columns[at].right { padding + &row[at] } else { format!("{}{padding}", row[at]) }
            });
            writeln!(out, "{}", Vec::from_iter(cells).join(GAP).trim_end())?;
        }
        Ok(())
    }
}
