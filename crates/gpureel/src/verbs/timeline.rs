//! `gpureel timeline`: a row for each stream, in the terminal.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use gpureel_analysis::{Column, Strip, Strips};

use super::scope::{self, Part};
use crate::page::{self, WithFiles};
use crate::status::Status;
use crate::{caveats, json, table, units};

const LEAST_COLUMNS: usize = 20;
/// The room beside a row's columns, for its label and its share.
const LABEL_WIDTH: usize = 26;
const MARGIN: usize = LABEL_WIDTH + "|| 100.0%".len();
/// The least distance between two times on the axis.
const TICK_COLUMNS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A trace, or several traces or a folder of them to be read as one job
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Fill this many characters a line [default: the terminal's width]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range((MARGIN + LEAST_COLUMNS) as i64..))]
    width: Option<u16>,
    /// Draw with ASCII alone
    #[arg(long)]
    ascii: bool,
    /// Print JSON, with each column's times
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    part: Part,
}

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

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let job = scope::open(&args.files)?;
    let width = args.width.map_or_else(|| table::screen_width().min(u16::MAX.into()), usize::from);
    let columns = columns_in(width);
    let strips = Strips::of(&job.reel, &args.part.of(&job)?, columns);
    let strips = strips.with_context(|| scope::cannot_read(&args.files))?;
    if args.json {
        json::print(&WithFiles { report: &strips, files: &job.files })?;
    } else {
        draw(BufWriter::new(io::stdout().lock()), &strips, columns, args.ascii)?;
    }
    Ok(Status::Fine.into())
}

/// How many columns of time a line of this width has room for.
pub fn columns_in(width: usize) -> usize {
    width.saturating_sub(MARGIN).max(LEAST_COLUMNS)
}

pub fn draw(mut out: impl Write, strips: &Strips, columns: usize, ascii: bool) -> io::Result<()> {
    caveats::write(&mut out, &strips.coverage)?;
    if strips.streams.is_empty() {
        writeln!(out, "There is no kernel, copy or fill to draw.")?;
        return out.flush();
    }
    let (glyphs, span) = (if ascii { ASCII } else { UNICODE }, strips.to_ns - strips.from_ns);
    let duration = |ns| if ascii { units::duration(ns).replace('µ', "u") } else { units::duration(ns) };
    let after = |column: usize| (u128::from(span) * column as u128 / columns as u128) as u64;
    let from = units::seconds(strips.from_ns);
    writeln!(out, "{} from {from} s, at {} a column\n", duration(span), duration(after(1)))?;

    let mut axis = String::new();
    for column in (0..=columns - TICK_COLUMNS / 2).step_by(TICK_COLUMNS) {
        axis = format!("{axis:<column$}|+{}", duration(after(column)));
    }
    writeln!(out, "{:LABEL_WIDTH$} {axis}", "")?;
    let several = strips.streams.iter().any(|it| it.process != strips.streams[0].process);
    for (index, strip) in strips.streams.iter().enumerate() {
        if several && (index == 0 || strips.streams[index - 1].process != strip.process) {
            writeln!(out, "{}", page::process(strip.process, strip.pid, strip.rank))?;
        }
        let Strip { device, stream, busy_ns, columns, .. } = strip;
        let label = format!("{}GPU {device} stream {stream}", if several { "  " } else { "" });
        let row = String::from_iter(columns.iter().map(|column| glyphs.of(column)));
        writeln!(out, "{label:LABEL_WIDTH$.LABEL_WIDTH$}|{row}| {:>6}", units::share(*busy_ns, span))?;
    }
    writeln!(out, "\n{}", glyphs.legend())?;
    out.flush()
}
