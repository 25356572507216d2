//! A recording as a `.reel` file of its own.

use std::io::Write;

use gpureel_analysis::facts_to_copy;
use gpureel_format::event::Event;
use gpureel_format::fact::{Fact, Mode, Omission, Recording};
use gpureel_format::{Select, Writer};

use super::Source;
use crate::Result;

pub fn write(source: &Source<'_>, mut out: &mut dyn Write) -> Result<()> {
    let reel = source.reel;
    if !source.is_part {
        return Ok(reel.copy_to(&mut out)?);
    }
    let mut writer = Writer::new(out);
    for bytes in reel.strings() {
        writer.intern(bytes);
    }
    for fact in facts_to_copy(reel) {
        writer.fact(&match fact {
            // Operations have no times to be chosen by, so part of a capture is a trace.
            Fact::Recording(recording) => Recording { mode: Mode::Trace, ..recording }.into(),
            other => other,
        });
    }
    writer.fact(&Omission { cut: true, ..Omission::default() }.into());
    for read in reel.events(Select { time: Some(source.window), ..Select::default() }) {
        let (process, event) = read?;
        // Arguments lie just before their call.
        if source.admits(&event)
            || matches!(event, Event::Arguments(arguments) if arguments.start.after(1) == source.window.0)
        {
            writer.event(process, &event)?;
        }
    }
    Ok(writer.finish().map(drop)?)
}
