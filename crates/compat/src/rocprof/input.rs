//! The text file of `rocprof -i`: which counters to collect, and over which dispatches.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

#[derive(Debug, PartialEq)]
pub struct Input {
    /// The names on all the `pmc` lines.
    pub counters: Vec<String>,
    /// By their numbers, which count from 0.
    dispatches: Range<u64>,
    /// With none, every GPU is wanted.
    gpus: Vec<u64>,
    /// Parts of kernels' names. With none, every kernel is wanted.
    kernels: Vec<String>,
}

impl Input {
    pub fn parse(text: &str) -> Result<Input> {
        let mut input =
            Input { counters: Vec::new(), dispatches: 0..u64::MAX, gpus: Vec::new(), kernels: Vec::new() };
        for (number, line) in (1..).zip(text.lines()) {
            let line = line.split('#').next().unwrap_or_default().trim();
            if !line.is_empty() {
                input.read_line(line).with_context(|| format!("line {number}"))?;
            }
        }
        ensure!(!input.counters.is_empty(), "it names no counter; add a line such as `pmc : SQ_WAVES`");
        Ok(input)
    }

    fn read_line(&mut self, line: &str) -> Result<()> {
        ensure!(!line.starts_with('<'), "rocprof's XML form is not read; write `pmc : NAME...` instead");
        let (key, value) = line.split_once(':').unwrap_or((line, ""));
        let words = value.split([' ', '\t', ',']).filter(|word| !word.is_empty());
        match key.trim() {
            "pmc" => self.counters.extend(words.map(String::from)),
            "kernel" => self.kernels.extend(words.map(String::from)),
            "gpu" => self.gpus.extend(words.map(number).collect::<Result<Vec<_>>>()?),
            "range" => {
                self.dispatches = match value.split_once(':') {
                    None => number(value).map(|only| only..only.saturating_add(1))?,
                    Some((first, end)) if end.trim().is_empty() => number(first)?..u64::MAX,
                    Some((first, end)) => number(first)?..number(end)?,
                }
            }
            other => bail!("`{other}` is not one of pmc, range, gpu and kernel"),
        }
        Ok(())
    }

    pub fn selects(&self, dispatch: u64, gpu: u64, kernel: &str) -> bool {
        self.dispatches.contains(&dispatch)
            && (self.gpus.is_empty() || self.gpus.contains(&gpu))
            && (self.kernels.is_empty() || self.kernels.iter().any(|part| kernel.contains(part)))
    }
}

fn number(word: &str) -> Result<u64> {
    let word = word.trim();
    word.parse().ok().with_context(|| format!("`{word}` is not a number"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_joined_and_every_filter_must_hold() {
        let input = Input::parse(
            "# group 1\npmc : A B,C\n\npmc: D # more\nrange: 1 : 4\ngpu: 0 2\nkernel: add scale\n",
        )
        .unwrap();
        assert_eq!(input.counters, ["A", "B", "C", "D"]);
        assert!(input.selects(1, 0, "add") && input.selects(3, 2, "rescale(float*)"));
        for (dispatch, gpu, kernel) in [(0, 0, "add"), (4, 0, "add"), (1, 1, "add"), (1, 0, "shift")] {
            assert!(!input.selects(dispatch, gpu, kernel), "{dispatch} {gpu} {kernel}");
        }
    }

    #[test]
    fn a_range_has_three_forms() {
        for (text, range) in [("3:9", 3..9), ("3:", 3..u64::MAX), ("3", 3..4)] {
            assert_eq!(Input::parse(&format!("pmc: A\nrange: {text}")).unwrap().dispatches, range);
        }
    }

    #[test]
    fn what_cannot_be_read_is_named() {
        for (text, why) in [
            ("", "it names no counter"),
            ("pmc: A\nsqtt : MASK = 1", "line 2: `sqtt` is not one of"),
            ("range: one", "line 1: `one` is not a number"),
            ("<metric name=SQ_WAVES></metric>", "line 1: rocprof's XML form"),
        ] {
            let error = format!("{:#}", Input::parse(text).unwrap_err());
            assert!(error.starts_with(why), "{error}");
        }
    }
}
