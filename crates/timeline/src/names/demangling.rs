//! From a symbol to the name in the source.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// CUTLASS nests more deeply than the demangler allows by default.
const RECURSION_LIMIT: u32 = 256;
/// Substitutions let a short symbol stand for a name of exponential length. No real one grows this much.
const MAX_GROWTH: usize = 64;

/// Demangles a C++ or Rust symbol. Anything else, or a symbol that cannot be read, is given back as it is.
pub fn demangle(symbol: &str) -> String {
    let mut name = Bounded { text: String::new(), limit: symbol.len().saturating_mul(MAX_GROWTH) };
    let written = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) if is_rust(symbol) => write!(name, "{rust:#}"),
        // The demangler also takes bare types, and would turn a kernel named `f` into `float`.
        _ if symbol.starts_with("_Z") => write_cpp(symbol, &mut name),
        _ => Err(fmt::Error),
    };
    if written.is_ok() { name.text } else { symbol.into() }
}

/// Rust's older symbols are valid C++ ones too, whose last part is a hash.
fn is_rust(symbol: &str) -> bool {
    let hash = symbol.rsplit_once("17h").and_then(|(_, rest)| rest.split_once('E'));
    symbol.starts_with("_R") || hash.is_some_and(|(hash, _)| hash.len() == 16)
}

fn write_cpp(symbol: &str, name: &mut Bounded) -> fmt::Result {
    let parsed = Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(RECURSION_LIMIT));
    let options = DemangleOptions::new().hide_expression_literal_types().recursion_limit(RECURSION_LIMIT);
    parsed.map_err(|_| fmt::Error)?.structured_demangle(name, &options)
}

struct Bounded {
    text: String,
    limit: usize,
}

impl Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        if self.text.len() + more.len() > self.limit {
            return Err(fmt::Error);
        }
        self.text.push_str(more);
        Ok(())
    }
}
