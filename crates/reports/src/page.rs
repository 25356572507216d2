//! A report of sentences and tables: for the terminal, within its width, or as HTML.

use gpureel_analysis::model::Location;
use gpureel_analysis::{Alignment, Basis, Coverage, names};
use unicode_width::UnicodeWidthStr;

use crate::table::Table;
use crate::units::{self, count, counted, duration};
use crate::{caveats, html, text};

/// The room for a kernel's or a function's name beside a place.
const NAME_WIDTH: usize = 48;
/// Without these classes, a notebook typesets whatever lies between two dollar signs.
const NO_MATHEMATICS: &str = "tex2jax_ignore mathjax_ignore";
/// How many rows of a table are shown, unless the user says.
pub const USUAL_ROWS: usize = 15;
/// The width of a page that is not for a terminal.
const FIXED_WIDTH: usize = 120;

/// How much of a report is shown, and in what width.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The characters in a line.
    pub width: usize,
    /// The rows of each table, or 0 for all.
    pub top: usize,
    /// Whether names and paths are shown in full, however long.
    pub full_names: bool,
    /// Whether the report is one HTML element, and not text.
    pub is_html: bool,
}

impl Layout {
    /// Text that is not for a terminal.
    pub const TEXT: Layout =
        Layout { width: FIXED_WIDTH, top: USUAL_ROWS, full_names: false, is_html: false };
    /// HTML, as for a notebook.
    pub const HTML: Layout = Layout { is_html: true, ..Layout::TEXT };
}

/// How the last column of a table is made to fit.
#[derive(Clone, Copy)]
pub enum Fit {
    Text,
    Kernel,
    /// The cell is from [`Page::location`].
    Location,
}

pub struct Page {
    out: String,
    is_html: bool,
    width: usize,
    pub top: usize,
    full_names: bool,
}

/// The name gives way before the place does.
fn fit_location(cell: &str, width: usize) -> String {
    let Some((place, name)) = cell.rsplit_once(": ").filter(|_| cell.width() > width) else {
        return names::clip(cell, width);
    };
    let name = names::shorten(name, width.saturating_sub(place.width() + 2).max(width / 4));
    format!("{}: {name}", names::clip(place, width.saturating_sub(name.width() + 2)))
}

impl Page {
    pub fn new(layout: Layout) -> Page {
        Page {
            out: String::new(),
            is_html: layout.is_html,
            width: if layout.full_names { usize::MAX } else { layout.width },
            top: if layout.top == 0 { usize::MAX } else { layout.top },
            full_names: layout.full_names,
        }
    }

    fn line(&mut self, line: &str) {
        self.out += line;
        self.out.push('\n');
    }

    pub fn caveats(&mut self, coverage: &Coverage) {
        if !self.is_html {
            self.out += &caveats::paragraph(coverage);
            return;
        }
        for caveat in caveats::lines(coverage) {
            self.line(&format!("<p><b>{}</b></p>", html::escape(&caveat)));
        }
    }

    /// Says how files were put on one clock.
    pub fn alignments(&mut self, files: &[Alignment]) {
        for file in files.iter().take(self.top) {
            let how = match file.aligned_on {
                Basis::Reference => "the reference for the others' clocks".into(),
                Basis::WallClock => "aligned by its own clock, for want of shared collectives".into(),
                Basis::Collectives => format!(
                    "clock {} ± {}, from {}",
                    units::change(file.clock_offset_ns),
                    duration(file.error_ns),
                    counted(file.collectives, "collective", "collectives")
                ),
            };
            self.sentence("", &format!("{}: {how}.", file.file));
        }
        self.more(files.len());
        if !files.is_empty() {
            self.blank();
        }
    }

    pub fn blank(&mut self) {
        self.line("");
    }

    /// Writes any text after `lead`, in as many lines as it needs.
    pub fn sentence(&mut self, lead: &str, text: &str) {
        if self.is_html {
            let indent = if lead.starts_with(' ') { " style=\"margin-left:2em\"" } else { "" };
            return self.line(&format!("<p{indent}>{}{}</p>", html::escape(lead), html::escape(text)));
        }
        let mut line = lead.to_owned();
        let mut is_empty = true;
        for word in text::plain(text).split(' ') {
            if !is_empty && line.width() + 1 + word.width() > self.width {
                self.line(&line);
                line = " ".repeat(lead.width());
            } else if !is_empty {
                line.push(' ');
            }
            line.push_str(word);
            is_empty = false;
        }
        self.line(&line);
    }

    pub fn table<const N: usize>(&mut self, table: Table<N>, fit: Fit) {
        self.blank();
        let fit = match fit {
            Fit::Kernel if !self.full_names => names::shorten,
            Fit::Location if !self.full_names => fit_location,
            _ => names::clip,
        };
        if self.is_html {
            self.out += &table.into_html(fit);
        } else {
            self.out += &table.into_text(self.width, fit);
        }
    }

    /// Says how many of so many rows `--top` left out.
    pub fn more(&mut self, rows: usize) {
        match rows.saturating_sub(self.top) {
            0 => {}
            more if self.is_html => self.sentence("", &format!("and {} more", count(more as u64))),
            more => self.line(&format!("and {} more; --top 0 shows all", count(more as u64))),
        }
    }

    /// A place, then the kernel or the call: `src/train.py:40 in step: cuLaunchKernel`.
    pub fn location(&self, location: &Location) -> String {
        let mut location = location.clone();
        if !self.full_names {
            for name in location.name.iter_mut().chain(&mut location.function) {
                *name = names::shorten(&text::plain(name), NAME_WIDTH);
            }
            if let Some(file) = &mut location.file
                && let Some((folders, _)) = file.rmatch_indices('/').nth(1)
            {
                file.drain(..=folders);
            }
        }
        let parts = [Some(location.to_string()).filter(|place| !place.is_empty()), location.name];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        if parts.is_empty() { "(its call is not in the file)".into() } else { parts.join(": ") }
    }

    pub fn finish(self) -> String {
        if self.is_html { format!("<div class=\"{NO_MATHEMATICS}\">\n{}</div>", self.out) } else { self.out }
    }
}
