//! Each parser that gpureel has, as a function of any bytes.
//!
//! Internal to gpureel. `cargo xtask fuzz` runs these under libFuzzer. An input that it finds goes into
//! `findings/TARGET/`, where the ordinary tests run it.
#![forbid(unsafe_code)]

mod code;
mod file;
mod imports;
mod readers;
mod records;

/// Something to fuzz.
pub struct Target {
    /// Its name on the command line.
    pub name: &'static str,
    /// Takes an input, and gives whether it made sense. It must never panic.
    pub run: fn(&[u8]) -> bool,
    /// Inputs that make sense, all from this project's own files.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Every target.
pub const TARGETS: [Target; 7] = [
    Target { name: "file", run: file::run, seeds: file::seeds },
    Target { name: "records", run: records::run, seeds: records::seeds },
    Target { name: "imports", run: imports::run, seeds: imports::seeds },
    Target { name: "databases", run: imports::run_database, seeds: imports::database_seeds },
    Target { name: "code", run: code::run, seeds: code::seeds },
    Target { name: "decoder", run: code::run_decoder, seeds: code::decoder_seeds },
    Target { name: "names", run: readers::run_name, seeds: readers::name_seeds },
];

/// The contents of the files in one of the workspace's folders whose names pass a test, in the order of their names.
pub fn files_in(folder: &str, wanted: impl Fn(&str) -> bool) -> Vec<Vec<u8>> {
    let entries = gpureel_test_support::root().join(folder).read_dir().into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(
        entries.filter(|entry| wanted(&entry.file_name().to_string_lossy())).map(|entry| entry.path()),
    );
    paths.retain(|path| path.is_file());
    paths.sort();
    paths.iter().map(|path| std::fs::read(path).expect("a file of the workspace can be read")).collect()
}

/// The recordings in `testdata`.
fn recordings() -> Vec<Vec<u8>> {
    ["testdata/golden", "testdata/h200"]
        .map(|folder| files_in(folder, |name| name.ends_with(".reel")))
        .concat()
}
