//! A row for each stream, in characters.

use gpureel_analysis::{Column, Strip, Strips};

use crate::{caveats, text, units};

/// The narrowest line that can be drawn.
pub const LEAST_WIDTH: usize = MARGIN + LEAST_COLUMNS;
const LEAST_COLUMNS: usize = 20;
/// The room beside a row's columns, for its label and its share.
const LABEL_WIDTH: usize = 26;
const MARGIN: usize = LABEL_WIDTH + "|| 100.0%".len();
/// The least distance between two times on the axis.
const TICK_COLUMNS: usize = 20;

struct Glyphs {
    /// From nearly empty to full.
    compute: &'static [char],
    communication: char,
    copy: char,
    waiting: char,
    queued: char,
}

const UNICODE: Glyphs = Glyphs {
    compute: &['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'],
    communication: '▒',
    copy: '░',
    waiting: '─',
    queued: '·',
};
const ASCII: Glyphs =
    Glyphs { compute: &['_', ':', '+', '#'], communication: 'N', copy: 'c', waiting: '-', queued: '.' };

impl Glyphs {
    /// Any work shows, however short, since a column can be millions of times as long as a kernel.
    fn of(&self, column: &Column) -> char {
        let Column { length_ns, compute_ns, communication_ns, copy_ns, waiting_ns, queued_ns } = *column;
        let most = compute_ns.max(communication_ns).max(copy_ns);
        match most {
            0 if waiting_ns + queued_ns <= length_ns / 2 => ' ',
            0 if waiting_ns > queued_ns => self.waiting,
            0 => self.queued,
            _ if most == compute_ns => {
                let busy = u128::from(compute_ns + communication_ns + copy_ns);
                self.compute[(busy * self.compute.len() as u128).div_ceil(length_ns.into()) as usize - 1]
            }
            _ if most == communication_ns => self.communication,
            _ => self.copy,
        }
    }

    fn legend(&self) -> String {
        let Glyphs { compute, communication, copy, waiting, queued } = self;
        let compute = String::from_iter(*compute);
        format!("{compute} compute  {communication} comm  {copy} copy  {waiting} waiting  {queued} queued")
    }
}

/// How many columns of time a line of this width has room for.
pub fn columns_in(width: usize) -> usize {
    width.saturating_sub(MARGIN).max(LEAST_COLUMNS)
}

/// Draws strips that have this many columns.
pub fn draw(strips: &Strips, columns: usize, ascii: bool) -> String {
    let mut out = caveats::paragraph(&strips.coverage);
    if strips.streams.is_empty() {
        out += "There is no kernel, copy or fill to draw.\n";
        return out;
    }
    let glyphs = if ascii { ASCII } else { UNICODE };
    let span = strips.to_ns - strips.from_ns;
    let duration = |ns| if ascii { units::duration(ns).replace('µ', "u") } else { units::duration(ns) };
    let after = |column: usize| (u128::from(span) * column as u128 / columns as u128) as u64;
    let from = units::seconds(strips.from_ns);
    out += &format!("{} from {from} s, at {} a column\n\n", duration(span), duration(after(1)));

    let mut axis = String::new();
    for column in (0..=columns - TICK_COLUMNS / 2).step_by(TICK_COLUMNS) {
        axis = format!("{axis:<column$}|+{}", duration(after(column)));
    }
    out += &format!("{:LABEL_WIDTH$} {axis}\n", "");
    let several = strips.streams.iter().any(|strip| strip.process != strips.streams[0].process);
    for (index, strip) in strips.streams.iter().enumerate() {
        if several && (index == 0 || strips.streams[index - 1].process != strip.process) {
            out += &format!("{}\n", text::process_name(strip.process, strip.pid, strip.rank));
        }
        let Strip { device, stream, busy_ns, columns, .. } = strip;
        let label = format!("{}GPU {device} stream {stream}", if several { "  " } else { "" });
        let row = String::from_iter(columns.iter().map(|column| glyphs.of(column)));
        out += &format!("{label:LABEL_WIDTH$.LABEL_WIDTH$}|{row}| {:>6}\n", units::share(*busy_ns, span));
    }
    out += &format!("\n{}\n", glyphs.legend());
    out
}
