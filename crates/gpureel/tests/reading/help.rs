//! The completions and the man pages.

use std::fs;
use std::process::Command;

const GPUREEL: &str = env!("CARGO_BIN_EXE_gpureel");

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// What bash offers for the last of these words.
fn completions(words: &str) -> String {
    let script = format!(
        r#"source <("$0" completions bash); COMP_WORDS=(gpureel {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
           _gpureel gpureel "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
    );
    stdout(Command::new("bash").args(["-c", &script, GPUREEL])).trim().into()
}

#[test]
fn bash_completes_subcommands_and_flags_and_hides_our_own() {
    assert_eq!(completions("summ"), "summary");
    assert_eq!(completions("replay --dry"), "--dry-run");
    assert_eq!(completions("rec"), "");
}

#[test]
fn there_is_a_man_page_for_each_public_subcommand() {
    let folder = tempfile::tempdir().unwrap();
    stdout(Command::new(GPUREEL).arg("manual").arg(folder.path()));
    let page = |name: &str| fs::read_to_string(folder.path().join(name)).ok();
    assert_eq!(page("gpureel.1"), Some(stdout(Command::new(GPUREEL).arg("manual"))));
    assert!(page("gpureel.1").unwrap().contains(r"gpureel\-replay(1)"));
    assert!(page("gpureel-replay.1").unwrap().contains(r"\-\-dry\-run"));
    assert_eq!(page("gpureel-recorder.1"), None);
}
