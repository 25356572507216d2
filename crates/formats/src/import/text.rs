//! Traces that have a record to a line, among any other text: the CSV of rocprof, Nsight Systems and nvprof, rtg and `HCC_PROFILE`.
//!
//! A new header may come at any line, as it does in files that have been concatenated.

use super::builder::Builder;
use super::csv::{LineKind, SEPARATORS, Splitter, Table};
use super::input::Input;
use super::row::{Columns, Row};
use super::{nsys_csv, rocprof, rtg, unsupported};
use crate::Result;
use crate::error::invalid;
use crate::rtg::Line;

/// A file with no record this early is not a trace.
const MAX_PRELUDE_BYTES: usize = 256 << 20;

const NO_TIME_UNITS: &str =
    "its Start and Duration columns have no units that are known; they may be ns, us, ms or s";

/// The table that the latest header began.
struct Section {
    table: Table,
    /// `None` for rocprof's tables.
    layout: Option<nsys_csv::Layout>,
}

#[derive(Default)]
pub struct Reader {
    rocprof: rocprof::Reader,
    rtg: rtg::Reader,
    nsys: nsys_csv::Reader,
    /// Why there may be no events.
    complaint: Option<String>,
    has_warned: bool,
}

impl Reader {
    /// Reads one file of the trace.
    pub fn read(&mut self, input: &mut Input, builder: &mut Builder) -> Result<()> {
        let mut section = None::<Section>;
        let mut line = Vec::new();
        let mut prelude = 0;
        while let Some(number) = input.line(&mut line)? {
            if super::coverage_mark::read(&line, builder) {
                continue;
            }
            self.rocprof.may_be_cut = !input.line_ended();
            let is_unreadable = match (&mut section, Line::parse(&String::from_utf8_lossy(&line))) {
                (Some(current), _) => match self.table_line(current, &line, builder)? {
                    LineKind::Row => false,
                    _ if self.header(&line, &mut section, builder) => false,
                    LineKind::UnreadableRow => true,
                    LineKind::PartialRow => !input.line_ended(),
                    LineKind::Nothing => false,
                },
                (None, Line::Other) => {
                    if !self.header(&line, &mut section, builder)
                        && self.complaint.is_none()
                        && builder.is_empty()
                    {
                        self.complaint = unsupported::by_line(&line).map(String::from);
                    }
                    false
                }
                (None, Line::Broken(_)) => true,
                (None, record) => {
                    if !input.line_ended() {
                        builder.warn_once(
                            "its last line has no ending, so the last number may have lost digits",
                        );
                    }
                    self.rtg.line(builder, record).map(|()| false)?
                }
            };
            if is_unreadable && !input.line_ended() {
                builder.cut_short = true;
            } else if is_unreadable {
                builder.facts.unreadable()?;
                self.complain(builder, number, &line, section.is_some());
            }
            prelude += line.len() + 1;
            if builder.is_empty() && prelude > MAX_PRELUDE_BYTES {
                break;
            }
        }
        builder.cut_short |= input.is_cut_short();
        Ok(())
    }

    pub fn finish(self, builder: &mut Builder) -> Result<()> {
        self.rtg.finish(builder)?;
        self.rocprof.finish(builder)?;
        self.complaint.filter(|_| builder.is_empty()).map_or(Ok(()), invalid)
    }

    fn table_line(&mut self, section: &mut Section, line: &[u8], builder: &mut Builder) -> Result<LineKind> {
        let Section { table, layout } = section;
        if let Some(layout) = layout.as_mut().filter(|layout| !layout.knows_time_units(table.columns())) {
            let fields = table.fields(line);
            if fields.iter().all(|field| field.is_empty()) {
                return Ok(LineKind::Nothing);
            }
            layout.set_units(&fields);
            return if layout.knows_time_units(table.columns()) {
                Ok(LineKind::Nothing)
            } else {
                invalid(NO_TIME_UNITS)
            };
        }
        table.line(line, &mut |row: &Row<'_>| {
            let made_sense = match layout {
                Some(layout) => self.nsys.row(builder, layout, row)?,
                None => self.rocprof.row(builder, row, false)?,
            };
            if made_sense {
                builder.facts.unreadable_numbers(row.garbled_cells());
            }
            Ok(made_sense)
        })
    }

    /// Takes a line as a header, if it is one.
    fn header(&mut self, line: &[u8], section: &mut Option<Section>, builder: &mut Builder) -> bool {
        let lower = line.to_ascii_lowercase();
        if !["name", "stamp", "beginns", "total time"]
            .iter()
            .any(|word| memchr::memmem::find(&lower, word.as_bytes()).is_some())
        {
            return false;
        }
        for separator in SEPARATORS.into_iter().filter(|separator| line.contains(separator)) {
            let mut splitter = Splitter::new(separator);
            let mut names = splitter.split(line);
            while names.pop_if(|name| name.is_empty()).is_some() {}
            if let Some((columns, layout)) = nsys_csv::header(&names) {
                builder.format = layout.format();
                let whole_units = layout.whole_units(&columns);
                *section = Some(Section {
                    table: Table::new(splitter, columns, &whole_units),
                    layout: Some(layout),
                });
                return true;
            }
            let columns = Columns::new(names);
            if rocprof::knows(&columns) {
                builder.format = if columns.has("beginns|grd") { "rocprof CSV" } else { "rocprofv3 CSV" };
                let times = Vec::from_iter(
                    [rocprof::START, rocprof::END].iter().filter_map(|keys| columns.find(keys)),
                );
                *section = Some(Section { table: Table::new(splitter, columns, &times), layout: None });
                return true;
            }
            if let Some(why) = rocprof::why_unknown(&columns) {
                self.complaint.get_or_insert(why.into());
                *section = None;
                return true;
            }
        }
        // The rows of another report, such as one of totals, must not be taken for this table's.
        let is_other_report = section.is_some() && unsupported::by_line(line).is_some();
        if is_other_report {
            *section = None;
        }
        is_other_report
    }

    fn complain(&mut self, builder: &mut Builder, number: u64, line: &[u8], is_csv: bool) {
        if !std::mem::replace(&mut self.has_warned, true) {
            let advice = match is_csv {
                true => "it needs a start and an end in whole nanoseconds, which a spreadsheet may round",
                false => "a record needs its start, its stop and its queue",
            };
            let start = String::from_iter(String::from_utf8_lossy(line).chars().take(60));
            let complaint = format!("line {number} ({start}…) cannot be read: {advice}");
            builder.warnings.push(complaint.clone());
            self.complaint = Some(complaint);
        }
    }
}
