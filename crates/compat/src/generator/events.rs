//! The generator's JSON.

use std::io::{Result, Write};

use gpureel_formats::export::Microseconds;
use serde_json::{Value, json};

/// A pid and a tid.
pub type Place = (i64, Option<u64>);

pub struct Events<'a>(&'a mut dyn Write);

impl<'a> Events<'a> {
    pub fn new(out: &'a mut dyn Write) -> Result<Self> {
        writeln!(out, "{{\n\"traceEvents\": [")?;
        Ok(Events(out))
    }

    /// Times are in nanoseconds. A span that would stop before it starts takes no time.
    pub fn span(&mut self, name: &str, place: Place, start: u64, stop: u64, args: Value) -> Result<()> {
        let args = if args.as_object().is_some_and(|object| !object.is_empty()) {
            format!(", \"args\":{args}")
        } else {
            String::new()
        };
        self.instant(
            name,
            'X',
            place,
            start,
            &format!(", \"dur\":{}{args}", Microseconds(stop.saturating_sub(start))),
        )
    }

    /// `rest` is more members, each after a comma.
    pub fn instant(&mut self, name: &str, phase: char, place: Place, time: u64, rest: &str) -> Result<()> {
        self.event(name, phase, place, &format!(", \"ts\":{}{rest}", Microseconds(time)))
    }

    pub fn name_process(&mut self, pid: i64, name: &str) -> Result<()> {
        self.metadata("process_name", (pid, None), json!({"name": name}))
    }

    pub fn metadata(&mut self, name: &str, place: Place, args: Value) -> Result<()> {
        self.event(name, 'M', place, &format!(", \"args\":{args}"))
    }

    pub fn finish(&mut self) -> Result<()> {
        writeln!(self.0, "{{}}\n]\n}}")
    }

    fn event(&mut self, name: &str, phase: char, (pid, tid): Place, rest: &str) -> Result<()> {
        let tid = tid.map_or(String::new(), |tid| format!(", \"tid\":{tid}"));
        writeln!(self.0, r#"{{"name":{}, "ph":"{phase}", "pid":{pid}{tid}{rest}}},"#, json!(name))
    }
}
