//! What a search's workers print. Each thread of each replay repeats a failed assertion, and the user is told it once.

use std::collections::HashSet;

/// Past this many different lines, the rest are dropped.
const MOST_LINES: usize = 20;

#[derive(Default)]
pub struct WorkerOutput {
    told: HashSet<String>,
}

impl WorkerOutput {
    /// The lines that differ from all earlier ones in more than their numbers.
    pub fn new_lines<'t>(&mut self, printed: &'t str) -> Vec<&'t str> {
        let is_new = |line: &&str| {
            let words =
                line.split_whitespace().map(|word| if word.contains(char::is_numeric) { "#" } else { word });
            self.told.len() < MOST_LINES && self.told.insert(Vec::from_iter(words).join(" "))
        };
        printed.lines().filter(|line| !line.trim().is_empty()).filter(is_new).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_assertion_is_told_once_whatever_its_thread_and_its_replay() {
        let line = |thread, what| {
            format!("k.cu:16: gather: block: [112,0,0], thread: [{thread},0,0] Assertion `{what}` failed.\n")
        };
        let mut output = super::WorkerOutput::default();
        let first = [line(0, "in range"), line(31, "in range")].concat();
        assert_eq!(output.new_lines(&first), [line(0, "in range").trim_end()]);
        let second = [line(5, "in range"), line(5, "aligned")].concat();
        assert_eq!(output.new_lines(&second), [line(5, "aligned").trim_end()]);
    }
}
