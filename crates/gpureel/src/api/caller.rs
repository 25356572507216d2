//! Who the work is done for.

use std::cell::RefCell;
use std::fmt::Display;
use std::rc::Rc;

use gpureel_reports::text::plain;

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
}
