//! One value of a table whose columns are not known in advance.

use serde_json::Value;

use crate::text;

/// A value as a terminal may show it. A null is empty text.
pub struct Cell {
    shown: String,
    is_number: bool,
}

impl Cell {
    /// Any text.
    pub fn text(text: &str) -> Cell {
        Cell { shown: text::plain(text).into(), is_number: false }
    }

    /// A value of JSON.
    pub fn of(value: &Value) -> Cell {
        match value {
            Value::Null => Cell::text(""),
            Value::String(text) => Cell::text(text),
            other => Cell { shown: other.to_string(), is_number: other.is_number() },
        }
    }

    pub(crate) fn is_number(&self) -> bool {
        self.is_number
    }
}

impl AsRef<str> for Cell {
    fn as_ref(&self) -> &str {
        &self.shown
    }
}
