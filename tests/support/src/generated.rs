//! Parts of the manual that follow from the code.

use std::{env, fs};

use crate::places::root;

/// Checks the rows of the table that a page marks with `name`. With `GPUREEL_WRITE_DOCS` set, it writes them.
pub fn check_generated(page: &str, name: &str, rows: &str) {
    let path = root().join(page);
    let text = fs::read_to_string(&path).unwrap();
    let mark = format!("<!-- @generated: {name} -->\n");
    let (before, rest) = text.split_once(&mark).unwrap_or_else(|| panic!("{page} lacks {mark}"));
    let after = rest.split_once("\n\n").map_or("", |(_, after)| after);
    let wanted = format!("{before}{mark}| Class | Calls |\n|---|---|\n{rows}\n{after}");
    if env::var_os("GPUREEL_WRITE_DOCS").is_some() {
        fs::write(path, wanted).unwrap();
    } else {
        assert!(
            text.trim_end() == wanted.trim_end(),
            "{page} is out of date; run this test with GPUREEL_WRITE_DOCS=1"
        );
    }
}
