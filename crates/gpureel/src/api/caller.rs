//! Who the work is done for.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::PathBuf;
use std::rc::Rc;

use gpureel_reports::text::plain;
use gpureel_runner::Launcher;

/// Decides where commentary goes, and how recorders and workers are started.
#[derive(Clone)]
pub enum Caller {
    /// The `gpureel` command, which shows each line of commentary at once.
    Command { show: fn(&str) },
    /// A program that uses the library. Commentary is kept for it.
    Library { commentary: Rc<RefCell<Vec<String>>> },
}

impl Caller {
    pub fn library() -> Caller {
        Caller::Library { commentary: Rc::default() }
    }

    /// Passes on one line of commentary.
    pub fn say(&self, message: impl Display) {
        let message = message.to_string();
        match self {
            Caller::Command { show } => show(&message),
            Caller::Library { commentary } => commentary.borrow_mut().push(plain(&message).into()),
        }
    }

    pub fn say_all(&self, messages: Vec<String>) {
        for message in messages {
            self.say(message);
        }
    }

    /// The commentary that has been kept so far.
    pub fn take_commentary(&self) -> Vec<String> {
        match self {
            Caller::Command { .. } => Vec::new(),
            Caller::Library { commentary } => commentary.take(),
        }
    }

    /// The `gpureel` command of this version.
    pub fn command(&self) -> anyhow::Result<PathBuf> {
        Ok(match self {
            Caller::Command { .. } => std::env::current_exe()?,
            Caller::Library { .. } => super::command()?.into(),
        })
    }

    pub fn launcher(&self) -> anyhow::Result<Launcher<'_>> {
        Ok(Launcher {
            command: self.command()?,
            shares_terminal: matches!(self, Caller::Command { .. }),
            say: Box::new(|message| self.say(message)),
        })
    }
}
