use std::path::Path;

use gpureel_format::fact::Mode;
use gpureel_format::{Class, Reel};

use crate::file::{File, SUBCOMMANDS, gpureel};
use crate::sample;

/// Every subcommand gives one line that names the file and the fault, no results, and status 2.
#[track_caller]
fn assert_refused(path: &Path, fault: &str) {
    for words in SUBCOMMANDS
        .into_iter()
        .flat_map(|subcommand| [subcommand.to_string(), format!("{subcommand} --json")])
    {
        let output = gpureel(&words, path).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]), "{words}: {message}");
        assert!(message.starts_with(&format!("gpureel: cannot read {}: ", path.display())), "{message}");
        assert!(message.contains(fault) && message.lines().count() == 1, "{message}");
    }
}

fn good_bytes() -> Vec<u8> {
    sample::recording(Mode::Trace).finish().unwrap()
}

#[test]
fn not_a_reel() {
    assert_refused(&File::with_bytes(br#"{"events": []}"#).path, "not a .reel file");
}

#[test]
fn empty_or_cut_before_any_record() {
    assert_refused(&File::with_bytes(b"").path, "ends after 0 bytes");
    assert_refused(&File::with_bytes(&good_bytes()[..40]).path, "ends after 40 bytes");
}

#[test]
fn a_directory_or_no_file_at_all() {
    let directory = tempfile::tempdir().unwrap();
    assert_refused(directory.path(), ".reel");
    assert_refused(&directory.path().join("missing.reel"), "No such file");
}

#[test]
fn a_newer_version() {
    let mut bytes = good_bytes();
    bytes[8] = 2;
    assert_refused(&File::with_bytes(&bytes).path, "upgrade gpureel");
}

#[test]
fn a_damaged_chunk() {
    let reel = Reel::from_bytes(good_bytes()).unwrap();
    for class in [Class::Dictionary, Class::Host] {
        let chunk = reel.chunks().iter().find(|chunk| chunk.class == Some(class)).unwrap();
        let mut bytes = good_bytes();
        bytes[(chunk.offset + chunk.size() - 1) as usize] ^= 1;
        assert_refused(&File::with_bytes(&bytes).path, &format!("damaged at byte {}", chunk.offset));
    }
}

#[test]
fn bad_flags_say_what_is_wanted() {
    let file = sample::trace();
    for (flags, advice) in [
        ("--from 5", "with its unit"),
        ("--to 1000years", "with its unit"),
        ("--from 2s --to 1s", "swap them"),
        ("--launch 0", "numbered from 1"),
        ("--launch 9..3", "ends before it begins"),
        ("--launch 3-9", "such as 7 or 7..20"),
        ("--kind copy", "memcpy"),
    ] {
        let output = file.run(&format!("view {flags}"));
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && message.contains(advice), "{flags}: {message}");
    }
}
