//! From a symbol to the name in the source.

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// CUTLASS nests more deeply than the demangler allows by default.
const RECURSION_LIMIT: u32 = 256;
/// Substitutions let a short symbol stand for a name of exponential length. No real one grows this much.
const MAX_GROWTH: usize = 64;
/// Enough for that recursion in a build without optimisation.
const STACK_BYTES: usize = 16 << 20;
/// The deadline is counted in short waits, so that time spent suspended does not use it up.
const WAITS: u32 = 100;
const WAIT: Duration = Duration::from_millis(20);

/// Set once a symbol has passed the deadline.
static ABANDONED: AtomicBool = AtomicBool::new(false);

/// Whether a symbol has stalled the demangler, so that later C++ names are left mangled.
pub fn has_given_up() -> bool {
    ABANDONED.load(Ordering::Relaxed)
}

/// Demangles a C++ or Rust symbol. Anything else, or a symbol that cannot be read, is given back as it is.
pub fn demangle(symbol: &str) -> String {
    let symbol = without_module_prefix(symbol).unwrap_or(symbol);
    let name = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) if is_rust(symbol) => BoundedName::collect(symbol, |name| write!(name, "{rust:#}")),
        // The demangler also takes bare types, and would turn a kernel named `f` into `float`.
        _ if symbol.starts_with("_Z") => cpp_within_deadline(symbol),
        _ => None,
    };
    name.unwrap_or_else(|| symbol.into())
}

/// With `-rdc`, nvcc names a static kernel or variable `__nv_static_LENGTH_MODULE_SYMBOL`, where `LENGTH` is that of
/// `MODULE`. The module's id changes from build to build.
fn without_module_prefix(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_').filter(|own| !own.is_empty())
}

/// Rust's older symbols are valid C++ ones too, whose last part is a hash.
fn is_rust(symbol: &str) -> bool {
    let hash = symbol.rsplit_once("17h").and_then(|(_, rest)| rest.split_once('E'));
    symbol.starts_with("_R") || hash.is_some_and(|(hash, _)| hash.len() == 16)
}

/// The parser backtracks, takes exponential time over some malformed symbols, and cannot be interrupted.
/// So it runs on a thread that can be abandoned, and once one has been, no other is started.
fn cpp_within_deadline(symbol: &str) -> Option<String> {
    if has_given_up() {
        return None;
    }
    let symbol = symbol.to_owned();
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().stack_size(STACK_BYTES).spawn(move || sender.send(cpp(&symbol))).ok()?;
    for _ in 0..WAITS {
        match receiver.recv_timeout(WAIT) {
            Err(RecvTimeoutError::Timeout) => {}
            outcome => return outcome.ok().flatten(),
        }
    }
    ABANDONED.store(true, Ordering::Relaxed);
    None
}

fn cpp(symbol: &str) -> Option<String> {
    let limits = ParseOptions::default().recursion_limit(RECURSION_LIMIT);
    let parsed = Symbol::new_with_options(symbol, &limits).ok()?;
    let options = DemangleOptions::new().hide_expression_literal_types().recursion_limit(RECURSION_LIMIT);
    BoundedName::collect(symbol, |name| parsed.structured_demangle(name, &options))
}

/// A name that refuses to grow out of proportion to its symbol.
struct BoundedName {
    text: String,
    limit: usize,
}

impl BoundedName {
    fn collect(symbol: &str, write: impl FnOnce(&mut BoundedName) -> fmt::Result) -> Option<String> {
        let mut name = BoundedName { text: String::new(), limit: symbol.len().saturating_mul(MAX_GROWTH) };
        write(&mut name).ok().map(|()| name.text)
    }
}

impl Write for BoundedName {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        if self.text.len() + more.len() > self.limit {
            return Err(fmt::Error);
        }
        self.text.push_str(more);
        Ok(())
    }
}
