//! Traces that have a record to a line, among any other text: rocprof's CSV, rtg and `HCC_PROFILE`.
//!
//! A new header may come at any line, as it does in files that have been concatenated.

use super::builder::Builder;
use super::csv::{Found, SEPARATORS, Splitter, Table};
use super::input::Input;
use super::row::Columns;
use super::{rocprof, rtg};
use crate::Result;
use crate::error::invalid;
use crate::rtg::Line;

/// A file with no record this early is not a trace.
const MAX_PRELUDE_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Reader {
    rocprof: rocprof::Reader,
    rtg: rtg::Reader,
    /// Why there may be no events.
    complaint: Option<String>,
    has_warned: bool,
}

impl Reader {
    /// Reads one file of the trace.
    pub fn read(&mut self, input: &mut Input, builder: &mut Builder) -> Result<()> {
        let (mut table, mut line, mut prelude) = (None::<Table>, Vec::new(), 0);
        while let Some(number) = input.line(&mut line)? {
            if super::coverage_mark::read(&line, builder) {
                continue;
            }
            self.rocprof.may_be_cut = !input.line_ended();
            let is_unreadable = match (&mut table, Line::parse(&String::from_utf8_lossy(&line))) {
                (Some(current), _) => match current.line(&line, &mut self.rocprof, builder)? {
                    Found::Row => false,
                    _ if self.header(&line, &mut table, builder) => false,
                    Found::Nonsense => true,
                    Found::Part => !input.line_ended(),
                    Found::Nothing => false,
                },
                (None, Line::Other) => {
                    self.header(&line, &mut table, builder);
                    false
                }
                (None, Line::Broken(_)) => true,
                (None, record) => self.rtg.line(builder, record).map(|()| false)?,
            };
            if is_unreadable && !input.line_ended() {
                builder.cut_short = true;
            } else if is_unreadable {
                builder.machine.unreadable()?;
                self.complain(builder, number, &line, table.is_some());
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
        self.complaint.filter(|_| builder.is_empty()).map_or(Ok(()), invalid)
    }

    /// Takes a line as a header, if it is one.
    fn header(&mut self, line: &[u8], table: &mut Option<Table>, builder: &mut Builder) -> bool {
        let lower = line.to_ascii_lowercase();
        if !["name", "stamp", "beginns"]
            .iter()
            .any(|word| memchr::memmem::find(&lower, word.as_bytes()).is_some())
        {
            return false;
        }
        for separator in SEPARATORS.into_iter().filter(|separator| line.contains(separator)) {
            let mut splitter = Splitter::new(separator);
            let mut names = splitter.split(line);
            while names.pop_if(|name| name.is_empty()).is_some() {}
            let columns = Columns::new(names);
            if rocprof::knows(&columns) {
                builder.format = if columns.has("beginns|grd") { "rocprof CSV" } else { "rocprofv3 CSV" };
                *table = Some(Table::new(splitter, columns));
                return true;
            }
            if let Some(why) = rocprof::why_unknown(&columns) {
                self.complaint.get_or_insert(why.into());
                *table = None;
                return true;
            }
        }
        false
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
