//! What each part of the source may use.

use std::fs;
use std::path::Path;

use gpureel_test_support::root;

/// The parts that face a user or a developer. Everything else is below the command line.
const FRONT_ENDS: [&str; 6] = [
    "crates/gpureel/src/cli/",
    "crates/compat/",
    "crates/capi/",
    "python/native/",
    "crates/xtask/",
    "crates/vendors/cuda/bindgen/",
];

/// The files below the command line that touch stdout or stderr, each with its reason.
const MAY_USE_STANDARD_STREAMS: [(&str, &str); 6] = [
    (
        "crates/recording/session/src/outlet.rs",
        "the injected library's last word, when it has no recorder to tell",
    ),
    ("crates/vendors/cuda/src/hooks/rival.rs", "the injected library, as it gives way to another profiler"),
    (
        "crates/simulator/driver/src/report.rs",
        "the simulated driver runs in the program, and has no other channel",
    ),
    ("crates/recording/recorder/src/recorder/mod.rs", "the recorder's stdout is its pipe to the supervisor"),
    ("crates/runner/src/runner.rs", "it gives a worker the descriptor, and writes nothing to it"),
    ("crates/formats/src/export/output.rs", "an export's output is stdout if its caller names `-`"),
];

/// A file of the product's source, without its comments and unit tests.
struct Source {
    path: String,
    code: String,
}

fn collect(folder: &Path, sources: &mut Vec<Source>) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        if ["tests", "tests.rs", "benches", "build.rs", "node_modules", "target"].contains(&name) {
            continue;
        }
        if path.is_dir() {
            collect(&path, sources);
        } else if name.ends_with(".rs") {
            let text = fs::read_to_string(&path).unwrap();
            let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let code = Vec::from_iter(product.lines().filter(|line| !line.trim_start().starts_with("//")))
                .join("\n");
            sources.push(Source { path: path.strip_prefix(root()).unwrap().to_str().unwrap().into(), code });
        }
    }
}

/// Whether the code has these characters, other than as part of a longer name.
fn mentions(code: &str, word: &str) -> bool {
    let is_in_name = |character: char| character.is_alphanumeric() || character == '_';
    code.match_indices(word)
        .any(|(at, _)| !code[..at].ends_with(is_in_name) && !code[at + word.len()..].starts_with(is_in_name))
}

/// The files that mention any of the words, outside the paths that begin as one of the `allowed` does.
fn users_of(words: &[&str], allowed: &[&str]) -> Vec<String> {
    let mut sources = Vec::new();
    collect(&root().join("crates"), &mut sources);
    collect(&root().join("python/native"), &mut sources);
    sources.retain(|source| words.iter().any(|word| mentions(&source.code, word)));
    assert!(!sources.is_empty(), "nothing mentions {words:?}, so this rule checks nothing");
    sources.retain(|source| !allowed.iter().any(|start| source.path.starts_with(start)));
    let mut paths = Vec::from_iter(sources.into_iter().map(|source| source.path));
    paths.sort();
    paths
}

const NONE: [&str; 0] = [];

#[test]
fn the_api_never_imports_the_command_line() {
    let mut users = users_of(&["cli", "command_line"], &["crates/gpureel/src/cli/"]);
    users.retain(|path| path.starts_with("crates/gpureel/"));
    assert_eq!(users, ["crates/gpureel/src/bin/gpureel.rs", "crates/gpureel/src/lib.rs"]);
}

#[test]
fn nothing_below_the_command_line_parses_arguments_or_draws_on_a_terminal() {
    assert_eq!(
        users_of(&["clap", "clap_complete", "clap_mangen", "indicatif", "terminal_size"], &FRONT_ENDS),
        NONE
    );
}

#[test]
fn nothing_below_the_command_line_prints() {
    let ways_to_print = [
        "print!",
        "println!",
        "eprint!",
        "eprintln!",
        "dbg!",
        "stdout()",
        "stderr()",
        "STDOUT_FILENO",
        "STDERR_FILENO",
    ];
    let mut exceptions = MAY_USE_STANDARD_STREAMS.map(|(path, _reason)| path);
    exceptions.sort_unstable();
    assert_eq!(users_of(&ways_to_print, &FRONT_ENDS), exceptions);
}

#[test]
fn only_the_vendors_the_injected_library_and_the_runner_import_a_vendor() {
    // `xtask` generates the vendors' tables, and is no part of the product.
    let allowed = ["crates/vendors/", "crates/recording/inject/", "crates/runner/", "crates/xtask/"];
    assert_eq!(users_of(&["gpureel_cuda", "gpureel_rocm", "gpureel_rocm_mmap"], &allowed), NONE);

    // The decoder of AMD's instructions calls no driver. What rewrites or interprets those instructions needs it too.
    let with_decoder = [&allowed[..], &["crates/memtrace/src/amd/", "crates/simulator/"]].concat();
    assert_eq!(users_of(&["gpureel_amd_isa"], &with_decoder), NONE);
}

#[test]
fn only_one_subcommand_knows_of_the_stand_ins_and_nothing_of_the_c_library() {
    assert_eq!(users_of(&["gpureel_compat", "gpureel_capi"], &[]), ["crates/gpureel/src/cli/gpu/compat.rs"]);
}

#[test]
fn only_what_records_or_replays_knows_of_x86() {
    let allowed = ["crates/recording/", "crates/vendors/", "crates/simulator/", "crates/xtask/"];
    assert_eq!(users_of(&["x86_64", "asm!", "naked_asm!", "target_arch"], &allowed), NONE);
}
