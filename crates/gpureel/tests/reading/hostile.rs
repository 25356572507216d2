//! Files that are well formed, with contents that no recorder would write.

use gpureel_format::event::{Event, Memset};
use gpureel_format::fact::Fact;
use gpureel_format::{DeviceId, Family, ProcessId, Source, Text, Writer};
use serde_json::json;

use crate::file::{ANALYSES, File, SUBCOMMANDS, assert_has};

/// Gives every field of a record the same number, and every string field the same string.
struct Uniform(u64, Text);

impl Source<'_> for Uniform {
    fn number(&mut self) -> u64 {
        self.0
    }

    fn bytes(&mut self) -> &'static [u8] {
        &[]
    }

    fn map_text(&mut self, _: Text) -> Text {
        self.1
    }
}

/// Two records of each kind for each number.
fn uniform(mut writer: Writer<Vec<u8>>, numbers: &[u64], text: Text) -> File {
    for &number in numbers.iter().chain(numbers) {
        let mut source = Uniform(number, text);
        for schema in Fact::SCHEMAS.iter().filter(|schema| schema.name != "Name") {
            writer.fact(&Fact::take(schema.kind, &mut source).unwrap());
        }
        for schema in Event::SCHEMAS {
            writer.event(ProcessId(number as u32), &Event::take(schema.kind, &mut source).unwrap()).unwrap();
        }
    }
    File::of(writer)
}

#[test]
fn no_text_can_act_on_a_terminal() {
    let name = "a\x1b[2J\r\n\x07\x7f\u{9b}\u{202e}<b\u{2028}>(名前)";
    let mut writer = Writer::new(Vec::new());
    let text = writer.intern(&[name.as_bytes(), b"\xff"].concat());
    let file = uniform(writer, &[1], text);

    for words in SUBCOMMANDS.into_iter().chain(["summary --full-names", "view --full-names"]) {
        let text = file.text(words);
        let json = file.text(&format!("{words} --json"));
        assert!(text.contains(r"a\u{1b}[2J\r\n"), "{words}:\n{text}");
        let acts = |c: char| c != '\n' && c.is_control() || c == '\u{202e}' || c == '\u{2028}';
        assert!(!text.contains(acts) && !json.contains(acts), "{words}");
    }
    assert_eq!(file.json("summary")["by_kernel"][0]["name"], format!("{name}\u{fffd}"));
}

#[test]
fn the_largest_numbers_saturate() {
    let file = uniform(Writer::new(Vec::new()), &[0, 1, 1 << 63, u64::MAX], Text(u32::MAX));
    for subcommand in SUBCOMMANDS {
        assert!(!file.text(subcommand).is_empty());
        assert_eq!(file.json(subcommand)["losses"][0]["events"], u64::MAX);
    }
    let busy_ns = 1 + (u64::MAX - (1 << 63));
    assert_has(
        &file.json("summary"),
        json!({"kernel_time_ns": u64::MAX, "span_ns": u64::MAX, "busy_ns": busy_ns}),
    );
}

#[test]
fn analyses_bear_any_text_and_any_number() {
    let mut writer = Writer::new(Vec::new());
    let text = writer.intern("=a\x1b[2J\r\n\u{9b}\u{202e}".as_bytes());
    let file = uniform(writer, &[0, 1, 2, 3, 7, 1 << 63, u64::MAX], text);
    let twice = ["diff", "summary", "deps", "timeline"]
        .map(|subcommand| format!("{subcommand} {}", file.path.display()));
    for words in ANALYSES.into_iter().chain(twice.iter().map(String::as_str)) {
        let text = file.text(words);
        assert!(
            !text.is_empty() && !text.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'),
            "{words}"
        );
    }
}

#[test]
fn a_file_with_nothing_in_it_is_incomplete() {
    let file = File::of(Writer::new(Vec::new()));
    for subcommand in SUBCOMMANDS {
        assert!(file.text(subcommand).contains("the recording has no end"));
    }
    assert_has(&file.json("info"), json!({"mode": null, "host": null, "replayable": false}));
}

#[test]
fn events_cannot_invent_gpus_without_limit() {
    let mut writer = Writer::new(Vec::new());
    for device in (0..5000).map(DeviceId) {
        writer.event(ProcessId(1), &Memset { device, ..Default::default() }.into()).unwrap();
    }
    let output = File::of(writer).run("summary");
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8(output.stderr).unwrap().contains("more than 4,096 GPUs"));
}

#[test]
fn a_symbol_that_takes_for_ever_to_parse_stays_mangled() {
    let symbol = format!("_Z1f{}", "1aIL".repeat(30));
    let mut writer = Writer::new(Vec::new());
    let text = writer.intern(symbol.as_bytes());
    assert_eq!(uniform(writer, &[1], text).json("summary")["by_kernel"][0]["name"], symbol);
}
