//! The lines of `strace -tttT` and `ltrace -tttT`.

use std::collections::HashMap;
use std::io;

use regex_lite::Regex;
use serde_json::json;

use super::events::Events;

const PID: i64 = -2000;

pub struct Reader {
    /// Who made the call, when, and the rest.
    line: Regex,
    /// The start and the text of each call that another thread's has interrupted, by who made it and its name.
    unfinished: HashMap<(String, String), (u64, String)>,
    is_used: bool,
}

/// Seconds with a fraction, as nanoseconds.
fn nanoseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.')?;
    format!("{whole}{fraction:0<9.9}").parse().ok()
}

impl Reader {
    pub fn new() -> Reader {
        let line = Regex::new(r"^(.*?)(\d+\.\d{6,9}) (.*)$").expect("the pattern is sound");
        Reader { line, unfinished: HashMap::new(), is_used: false }
    }

    /// Writes a line's event, and gives what it counts as, if it is such a line.
    pub fn line(&mut self, line: &str, events: &mut Events<'_>) -> io::Result<Option<&'static str>> {
        let Some((kind, call)) = self.parse(line.trim_end()) else { return Ok(None) };
        if let Some((start, duration, text)) = call {
            self.is_used = true;
            let name = text.split('(').next().unwrap_or_default();
            events.span(name, (PID, None), start, start.saturating_add(duration), json!({"name": text}))?;
        }
        Ok(Some(kind))
    }

    #[allow(clippy::type_complexity, reason = "a kind of line, and a call's start, duration and text")]
    fn parse(&mut self, line: &str) -> Option<(&'static str, Option<(u64, u64, String)>)> {
        let (_, [who, time, rest]) = self.line.captures(line.ends_with('>').then_some(line)?)?.extract();
        let time = nanoseconds(time)?;
        if let Some(text) = rest.strip_suffix("<unfinished ...>").map(str::trim) {
            self.unfinished.insert((who.into(), text.split('(').next()?.into()), (time, format!("{text})")));
            return Some(("unfinished strace lines", None));
        }
        let (rest, duration) = rest.strip_suffix('>')?.rsplit_once(" <")?;
        let text = rest.rsplit_once(" = ")?.0.trim();
        let duration = nanoseconds(duration)?;
        let Some((name, _)) = text.strip_prefix("<... ").and_then(|rest| rest.split_once(" resumed>")) else {
            return Some(("complete strace lines", Some((time, duration, text.into()))));
        };
        let begun = self.unfinished.remove(&(who.into(), name.into()));
        Some(("resumed strace lines", begun.map(|(start, text)| (start, duration, text))))
    }

    pub fn describe(&self, events: &mut Events<'_>) -> io::Result<()> {
        if self.is_used { events.name_process(PID, "strace/ltrace") } else { Ok(()) }
    }
}
