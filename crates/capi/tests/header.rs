//! The header follows from the code.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_header_is_up_to_date() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let mut wanted = Vec::new();
    let builder = cbindgen::Builder::new().with_config(config).with_src(folder.join("src/lib.rs"));
    builder.generate().unwrap().write(&mut wanted);

    let path = folder.join("include/gpureel.h");
    if env::var_os("GPUREEL_WRITE_DOCS").is_some() {
        fs::write(&path, &wanted).unwrap();
    }
    assert!(
        fs::read(path).unwrap() == wanted,
        "gpureel.h is out of date; run this test with GPUREEL_WRITE_DOCS=1"
    );
}
