//! What LLVM makes of machine code. The newest LLVM at hand is used, whichever compiled it.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::Stack;

/// The bytes and the text of each instruction in an ELF file's `.text`, by `llvm-objdump`.
pub fn disassemble(architecture: &str, file: &Path) -> Vec<(Vec<u8>, String)> {
    // A line reads `s_branch 2 // 000000001A04: BF820002 <kernel+0x10>`.
    let parse = |line: &str| {
        let (text, comment) = line.split_once("// ")?;
        let dwords = comment.split(' ').skip(1).map_while(|word| u32::from_str_radix(word, 16).ok());
        Some((dwords.flat_map(u32::to_le_bytes).collect(), without_literal_marks(text.trim())))
    };
    let listing =
        output(tool("llvm-objdump", architecture).args(["--disassemble", "--section=.text"]).arg(file));
    listing.lines().filter_map(parse).collect()
}

/// The same for a file that holds nothing but code. It leaves two more files beside that one.
pub fn disassemble_bare(architecture: &str, file: &Path) -> Vec<(Vec<u8>, String)> {
    let [source, object] = ["s", "o"].map(|extension| file.with_extension(extension));
    fs::write(&source, format!(".text\n.incbin {file:?}\n")).expect("the folder is writable");
    output(
        tool("llvm-mc", architecture)
            .args(["--triple=amdgcn", "--filetype=obj", "-o"])
            .args([&object, &source]),
    );
    disassemble(architecture, &object)
}

/// LLVM 22 writes `lit(0x1)` for a literal that could have been an inline constant. Older releases write `1`, as we do.
fn without_literal_marks(text: &str) -> String {
    let Some((before, rest)) = text.split_once("lit(0x") else { return text.to_owned() };
    let (digits, after) = rest.split_once(')').expect("the mark is closed");
    let value = u32::from_str_radix(digits, 16).expect("a literal has 32 bits");
    format!("{before}{}{}", value.cast_signed(), without_literal_marks(after))
}

fn tool(name: &str, architecture: &str) -> Command {
    let mut command =
        Command::new(Stack::all().last().expect("a stack is installed").objdump.with_file_name(name));
    command.arg(format!("--mcpu={architecture}"));
    command
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}
