//! What the text of LLVM's disassembler says can vary. It knows nothing of how instructions are encoded.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use gpureel_format::Variation::{self, *};
use gpureel_test_support::Stack;

fn has_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
}

/// The variation of one printed instruction.
pub fn variation(text: &str) -> Option<Variation> {
    let mnemonic = text.split(' ').next().unwrap();
    if has_any(mnemonic, &["s_memtime", "s_memrealtime"]) {
        return Some(Clock);
    }
    if mnemonic == "s_getreg_b32" {
        return has_any(text, &["_HW_ID", "_GPR_ALLOC", "_LDS_ALLOC", "_XCC_ID"]).then_some(Clock);
    }
    if !mnemonic.contains("_atomic_") && !mnemonic.starts_with("ds_") {
        return None;
    }
    if mnemonic.contains("_add_") && has_any(mnemonic, &["f16", "f32", "f64"]) {
        return Some(FloatAtomics);
    }
    let never_commutes = has_any(mnemonic, &["swap", "cmpst", "xchg", "rsub", "mskor", "append", "consume"]);
    let returns = mnemonic.contains("_rtn_") || has_any(text, &[" glc", " sc0"]);
    (never_commutes || returns).then_some(OrderedAtomics)
}

/// The variation of each function of a code object, by `llvm-objdump`.
pub fn functions(stack: &Stack, architecture: &str, file: &Path) -> BTreeMap<String, Option<Variation>> {
    let mut objdump = Command::new(&stack.objdump);
    let output =
        objdump.args(["--disassemble", &format!("--mcpu={architecture}")]).arg(file).output().unwrap();
    assert!(output.status.success(), "{objdump:?}");
    let listing = String::from_utf8(output.stdout).unwrap();
    // A function starts after an empty line, with `0000000000001A00 <name>:`.
    let parse = |part: &str| {
        let (head, code) = part.split_once(">:\n")?;
        Some((head.split_once('<')?.1.to_owned(), function_variation(code)))
    };
    listing.split("\n\n").filter_map(parse).collect()
}

fn function_variation(code: &str) -> Option<Variation> {
    let lines = Vec::from_iter(code.lines().map(str::trim));
    let in_context = |(index, line): (usize, &&str)| {
        let before = &lines[index.saturating_sub(16)..index];
        let adds = before.iter().any(|earlier| has_any(earlier, &["v_add_f", "v_pk_add_f"]));
        if adds && has_any(line, &["cmpswap", "cmpst"]) { Some(FloatAtomics) } else { variation(line) }
    };
    lines.iter().enumerate().filter_map(in_context).min()
}
