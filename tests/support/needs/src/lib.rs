//! Shows a test as ignored where the machine lacks what it needs, and fails it in CI.
//!
//! Internal to gpureel. `build.rs` has the table of needs, and searches the machine for them.
#![forbid(unsafe_code)]

use proc_macro::{TokenStream, TokenTree};

// `IS_CI`, and `NEEDS`: the name of each need, with the reason if it is not met.
include!(concat!(env!("OUT_DIR"), "/needs.rs"));

/// Says what a test needs of the machine, as in `#[needs(rocm, sqlite3)]`. It goes above `#[test]`.
///
/// If every need is met, the test is left as it is. Otherwise it is still compiled, but a test named `NAME::skipped` takes
/// its place. That one is ignored, with the reason. Where `CI` is `true` it is not ignored, and fails.
#[proc_macro_attribute]
pub fn needs(names: TokenStream, test: TokenStream) -> TokenStream {
    let mut reasons = Vec::new();
    for name in names.to_string().split(',').map(str::trim) {
        let Some((_, why_not)) = NEEDS.iter().find(|(known, _)| *known == name) else {
            panic!("`{name}` is not in the table of needs in tests/support/needs/build.rs");
        };
        reasons.extend(*why_not);
    }
    match reasons.first() {
        None => test,
        Some(reason) => skipped(test, reason),
    }
}

fn skipped(test: TokenStream, reason: &str) -> TokenStream {
    let is_fn_keyword =
        |token: &TokenTree| matches!(token, TokenTree::Ident(word) if word.to_string() == "fn");
    // Without its attributes, the function is no longer a test.
    let function = Vec::from_iter(test.into_iter().skip_while(|token| !is_fn_keyword(token)));
    let name = function.get(1).expect("#[needs] goes on a function");
    let ignore = if IS_CI { String::new() } else { format!("#[ignore = {reason:?}]") };
    let replacement = format!(
        "mod {name} {{ #[test] {ignore} fn skipped() {{ panic!({reason:?}) }} }}
         #[allow(dead_code)]"
    );
    let mut output: TokenStream = replacement.parse().expect("the replacement is valid Rust");
    output.extend(function);
    output
}
