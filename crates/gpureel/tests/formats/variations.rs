//! A file that has been through an editor, a spreadsheet or a full disk.

use serde_json::Value;

use crate::folder::{Folder, database, fixture, gzip, text};
use crate::imports::FILES;

fn view(bytes: impl AsRef<[u8]>) -> Value {
    Folder::with(bytes).json("view --json trace")
}

#[test]
fn line_endings_marks_and_blank_lines_change_nothing() {
    for file in FILES.into_iter().filter(|file| !file.ends_with(".sql")).chain(["rocprof.csv"]) {
        let text = text(file);
        let clean = view(fixture(file));
        let utf_16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let (first, second) = text.as_bytes().split_at(text.len() / 2);
        let variants: [Vec<u8>; 7] = [
            text.replace('\n', "\r").into(),
            text.replace('\n', "\r\n").into(),
            format!("\u{feff}{text}").into(),
            format!("\n{}", text.replace('\n', "\n \n\n")).into(),
            text.trim_end().into(),
            utf_16,
            [gzip(first), gzip(second), vec![0; 9]].concat(),
        ];
        for (place, variant) in variants.iter().enumerate() {
            assert_eq!(view(variant), clean, "{file}, variant {place}");
        }
    }
}

#[test]
fn the_programs_own_output_changes_nothing() {
    for file in ["rtg.txt", "hcc.txt", "rocprof.csv", "rocprofv3.csv"] {
        let noise = "{\"loss\": 0.5}\n[epoch 1] a stray \" quote, the profile: none\n";
        let noisy = format!("{noise}{}", text(file).replace('\n', &format!("\n{noise}")));
        for first in ["", "[INFO] starting\n", "{ no end\n"] {
            assert_eq!(view(format!("{first}{noisy}")), view(fixture(file)), "{file}");
        }
    }
    assert_eq!(view(text("rtg.txt").replace("HIP:", "50%|##| HIP:")), view(fixture("rtg.txt")));
    assert_eq!(view(text("rpd.json").replace("\n,", "\nepoch 1 [done]\n,")), view(fixture("rpd.json")));
}

#[test]
fn columns_are_found_by_name_whatever_separates_them() {
    // No other comma is followed by a space.
    let rows = text("rocprof.csv").replace(", ", "\0");
    let rows = Vec::from_iter(
        rows.lines().map(|line| Vec::from_iter(line.split(',').map(|field| field.replace('\0', ", ")))),
    );
    for separator in [",", ";", "\t", "|"] {
        let line = |(row, extra): (&Vec<String>, &str)| {
            Vec::from_iter(row.iter().rev().map(String::as_str).chain([extra])).join(separator) + "\n"
        };
        let changed = String::from_iter(rows.iter().zip(["Notes", "slow", ""]).map(line));
        assert_eq!(view(&changed), view(fixture("rocprof.csv")), "{changed}");
    }
    let reordered = text("nsys.sql")
        .replace("(start, end, eventType,", "(extra, start, end, eventType,")
        .replace("(-1000,", "(0, -1000,")
        .replace("(-100,", "(0, -100,");
    assert_eq!(view(database(&reordered)), view(fixture("nsys.sql")));
}

#[test]
fn a_spreadsheets_rules_and_sums_are_no_events() {
    let text = text("rocprofv3.csv").replace("342331487006500", "3.423314870065E+14");
    assert_eq!(view(text + "---,---,---,---,---,---,---\nTotal,,,,14,5,9\n"), view(fixture("rocprofv3.csv")));
    let folder = Folder::with(super::folder::text("rocprofv3.csv").replace("step", "two\nlines, 2"));
    assert_eq!(folder.ask("SELECT name FROM ranges")[0][0], "two\nlines, 2");
}

#[test]
fn sorted_keys_change_nothing() {
    for file in FILES.into_iter().filter(|file| file.ends_with(".json") && *file != "pytorch.json") {
        let sorted = serde_json::from_str::<Value>(&text(file)).unwrap().to_string();
        assert_eq!(view(sorted), view(fixture(file)), "{file}");
    }
}

/// How many events a file that was cut short gives, having said so.
#[track_caller]
fn survivors(bytes: &[u8]) -> usize {
    let output = Folder::with(bytes).run("view --json --limit 0 trace");
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && message.contains("cut short"), "{message}");
    let view: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(view["complete"] == false && view["lost_events"].is_null());
    view["events"].as_array().unwrap().len()
}

#[test]
fn a_truncated_file_gives_what_it_holds() {
    for (file, last, events) in [
        ("pytorch.json", "cudaEventRec", 4),
        ("rocprofv3.json", "906500", 3),
        ("rocprofv3.csv", "342331487006500,3423", 3),
        ("rocprof.csv", "\"shif", 1),
        ("rtg.txt", "start:906500 stop:9080", 4),
        ("hcc.txt", "906500;\t9080", 2),
    ] {
        let text = text(file);
        assert_eq!(survivors(&text.as_bytes()[..text.find(last).unwrap() + last.len()]), events, "{file}");
    }

    let many = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 2999) \
                INSERT INTO OPS SELECT i * 977, i * 977 + 5, 2, 0, 'k', 41, 42, 0 FROM n";
    let folder = Folder::with(database(&(text("rocprof.sql") + many)));
    for format in ["chrome", "rtg", "sbt"] {
        folder.text(&format!("export trace -f {format} -o {format}"));
    }
    for bytes in
        [folder.read("trace"), gzip(&folder.read("chrome")), gzip(&folder.read("rtg")), folder.read("sbt")]
    {
        let kept = survivors(&bytes[..bytes.len() * 2 / 3]);
        assert!((1500..5000).contains(&kept), "{kept}");
    }
}

#[test]
fn no_damage_makes_an_importer_crash() {
    let mut random = fastrand::Rng::with_seed(6);
    let folder = Folder::with(fixture("pytorch.json"));
    folder.text("export trace -o whole.sbt");
    for whole in FILES.into_iter().map(fixture).chain([folder.read("whole.sbt")]) {
        let places = Vec::from_iter((0..whole.len()).filter(|&at| whole[at] != 0));
        for _ in 0..40 {
            let mut bytes = whole.clone();
            for _ in 0..3 {
                bytes[places[random.usize(..places.len())]] =
                    random.choice(*b"\0\x7f\xff\"-9{[,; \n").unwrap();
            }
            bytes.truncate(random.usize(..whole.len() * 4));
            folder.write("trace", &bytes);
            if let Ok(opened) = gpureel_formats::import::open(&folder.path("trace")) {
                assert!(opened.reel.events(Default::default()).all(|event| event.is_ok()));
            }
        }
    }
}
