//! A report of sentences and tables: for the terminal, within its width, or as HTML.

use std::io::{self, Write};

use gpureel_analysis::model::Location;
use gpureel_analysis::{Alignment, Basis, Coverage, names};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::table::{self, Table};
use crate::units::{self, count, counted, duration};
use crate::{caveats, html, terminal};

/// The room for a kernel's or a function's name beside a place.
const NAME_WIDTH: usize = 48;
/// Without these classes, a notebook typesets whatever lies between two dollar signs.
const NO_MATHEMATICS: &str = "tex2jax_ignore mathjax_ignore";
const USUAL_ROWS: usize = 15;
/// The width of a page that is not for a terminal.
const FIXED_WIDTH: usize = 120;

#[derive(clap::Args)]
pub struct Layout {
    /// Show this many rows of each table, or all of them with 0
    #[arg(long, value_name = "N", default_value_t = USUAL_ROWS)]
    top: usize,
    /// Show names and paths in full, however long
    #[arg(long)]
    full_names: bool,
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
    out: Vec<u8>,
    is_html: bool,
    width: usize,
    pub top: usize,
    full_names: bool,
}

/// A JSON report, with the files that were merged for it.
#[derive(Serialize)]
pub struct WithFiles<'a, T> {
    #[serde(flatten)]
    pub report: &'a T,
    pub files: &'a [Alignment],
}

/// What the JSON calls a variant, in words.
pub fn words(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|it| Some(it.as_str()?.replace('_', " "))).unwrap_or_default()
}

/// A process, by the best name that it has.
pub fn process(process: u32, pid: Option<u32>, rank: Option<u32>) -> String {
    match (rank, pid) {
        (Some(rank), _) => format!("rank {rank}"),
        (None, Some(pid)) => format!("pid {pid}"),
        (None, None) => format!("process {process}"),
    }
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
    pub fn new(layout: &Layout) -> Page {
        Page {
            out: Vec::new(),
            is_html: false,
            width: if layout.full_names { usize::MAX } else { table::screen_width() },
            top: if layout.top == 0 { usize::MAX } else { layout.top },
            full_names: layout.full_names,
        }
    }

    /// Gives what `write` puts on a page of the usual layout.
    pub fn render(is_html: bool, write: impl FnOnce(&mut Page) -> io::Result<()>) -> String {
        let mut page =
            Page { out: Vec::new(), is_html, width: FIXED_WIDTH, top: USUAL_ROWS, full_names: false };
        // Writing to memory cannot fail.
        let _ = write(&mut page);
        let text = String::from_utf8_lossy(&page.out);
        if is_html {
            format!("<div class=\"{NO_MATHEMATICS}\">\n{text}</div>")
        } else {
            text.trim_end().into()
        }
    }

    pub fn caveats(&mut self, coverage: &Coverage) -> io::Result<()> {
        if self.is_html {
            return caveats::lines(coverage)
                .iter()
                .try_for_each(|it| writeln!(self.out, "<p><b>{}</b></p>", html::text(it)));
        }
        caveats::write(&mut self.out, coverage)
    }

    /// Says how files were put on one clock.
    pub fn alignments(&mut self, files: &[Alignment]) -> io::Result<()> {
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
            self.sentence("", &format!("{}: {how}.", file.file))?;
        }
        self.more(files.len())?;
        if files.is_empty() { Ok(()) } else { self.blank() }
    }

    pub fn blank(&mut self) -> io::Result<()> {
        writeln!(self.out)
    }

    /// Writes any text after `lead`, in as many lines as it needs.
    pub fn sentence(&mut self, lead: &str, text: &str) -> io::Result<()> {
        if self.is_html {
            let indent = if lead.starts_with(' ') { " style=\"margin-left:2em\"" } else { "" };
            return writeln!(self.out, "<p{indent}>{}{}</p>", html::text(lead), html::text(text));
        }
        let (mut line, mut is_empty) = (lead.to_owned(), true);
        for word in terminal::plain(text).split(' ') {
            if !is_empty && line.width() + 1 + word.width() > self.width {
                writeln!(self.out, "{line}")?;
                line = " ".repeat(lead.width());
            } else if !is_empty {
                line.push(' ');
            }
            line.push_str(word);
            is_empty = false;
        }
        writeln!(self.out, "{line}")
    }

    pub fn table<const N: usize>(&mut self, table: Table<N>, fit: Fit) -> io::Result<()> {
        self.blank()?;
        let fit = match fit {
            Fit::Kernel if !self.full_names => names::shorten,
            Fit::Location if !self.full_names => fit_location,
            _ => names::clip,
        };
        if self.is_html {
            table.write_html(&mut self.out, fit)
        } else {
            table.write(&mut self.out, self.width, fit)
        }
    }

    /// Says how many of so many rows `--top` left out.
    pub fn more(&mut self, rows: usize) -> io::Result<()> {
        match rows.saturating_sub(self.top) {
            0 => Ok(()),
            more if self.is_html => self.sentence("", &format!("and {} more", count(more as u64))),
            more => writeln!(self.out, "and {} more; --top 0 shows all", count(more as u64)),
        }
    }

    /// A place, then the kernel or the call: `src/train.py:40 in step: cuLaunchKernel`.
    pub fn location(&self, location: &Location) -> String {
        let mut location = location.clone();
        if !self.full_names {
            for name in location.name.iter_mut().chain(&mut location.function) {
                *name = names::shorten(&terminal::plain(name), NAME_WIDTH);
            }
            if let Some(file) = &mut location.file
                && let Some((folders, _)) = file.rmatch_indices('/').nth(1)
            {
                file.drain(..=folders);
            }
        }
        let parts = [Some(location.to_string()).filter(|it| !it.is_empty()), location.name];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        if parts.is_empty() { "(its call is not in the file)".into() } else { parts.join(": ") }
    }

    /// Prints it.
    pub fn finish(self) -> io::Result<()> {
        terminal::print(&self.out)
    }
}
