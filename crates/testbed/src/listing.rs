//! What LLVM makes of machine code.

use std::path::Path;
use std::process::Command;

use crate::Stack;

/// The bytes and the text of each instruction in an ELF file's `.text`, by the newest `llvm-objdump` at hand.
pub fn disassemble(architecture: &str, file: &Path) -> Vec<(Vec<u8>, String)> {
    let mut objdump = Command::new(&Stack::all().last().expect("a stack is installed").objdump);
    objdump.args(["--disassemble", "--section=.text", &format!("--mcpu={architecture}")]).arg(file);
    let output = objdump.output().unwrap_or_else(|error| panic!("cannot run {objdump:?}: {error}"));
    assert!(output.status.success(), "{objdump:?}\n{}", String::from_utf8_lossy(&output.stderr));

    // A line reads `s_branch 2 // 000000001A04: BF820002 <kernel+0x10>`.
    let parse = |line: &str| {
        let (text, comment) = line.split_once("// ")?;
        let dwords = comment.split(' ').skip(1).map_while(|it| u32::from_str_radix(it, 16).ok());
        Some((dwords.flat_map(u32::to_le_bytes).collect(), text.trim().to_owned()))
    };
    String::from_utf8_lossy(&output.stdout).lines().filter_map(parse).collect()
}
