//! Runs NVIDIA's compiler and disassemblers.

use std::fs;
use std::path::Path;
use std::process::Command;

use gpureel_test_support::{nvidia_disassemblers, nvidia_toolkit};
use tempfile::NamedTempFile;

/// A cubin that was built from one of the sources beside this file.
pub struct Cubin(NamedTempFile);

impl Cubin {
    pub fn compile(source: &str, architecture: u8, flags: &[&str]) -> Self {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/variation").join(source);
        Self::made_by("nvcc", architecture, &[&["-cubin"], flags].concat(), &source)
    }

    pub fn link(&self, architecture: u8) -> Self {
        Self::made_by("nvlink", architecture, &[], self.0.path())
    }

    fn made_by(tool: &str, architecture: u8, flags: &[&str], input: &Path) -> Self {
        let file = NamedTempFile::with_suffix(".cubin").unwrap();
        let mut command = Command::new(nvidia_toolkit().join("bin").join(tool));
        run(command
            .arg(format!("-arch=sm_{architecture}"))
            .args(flags)
            .arg(input)
            .arg("-o")
            .arg(file.path()));
        Self(file)
    }

    pub fn bytes(&self) -> Vec<u8> {
        fs::read(self.0.path()).unwrap()
    }

    pub fn listing(&self) -> String {
        let folder = nvidia_disassemblers().join("bin");
        run(Command::new(folder.join("cuobjdump"))
            .env("NVDISASM_PATH", &folder)
            .arg("-sass")
            .arg(self.0.path()))
    }
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Drops the instructions that `nvdisasm` refuses, and gives its listing of the rest.
pub fn disassemble_legal(target: &str, instructions: &mut Vec<[u8; 16]>) -> String {
    let file = NamedTempFile::new().unwrap();
    loop {
        fs::write(file.path(), instructions.as_flattened()).unwrap();
        let mut command = Command::new(nvidia_disassemblers().join("bin/nvdisasm"));
        let output = command.args(["--binary", target]).arg(file.path()).output().unwrap();
        if output.status.success() {
            return String::from_utf8(output.stdout).unwrap();
        }
        let errors = String::from_utf8_lossy(&output.stderr);
        let mut is_legal = vec![true; instructions.len()];
        for rest in errors.split("address 0x").skip(1) {
            let digits = rest.split(|character: char| !character.is_ascii_hexdigit()).next().unwrap();
            is_legal[usize::from_str_radix(digits, 16).unwrap() / 16] = false;
        }
        assert!(is_legal.contains(&false), "{command:?}\n{errors}");
        let mut is_legal = is_legal.into_iter();
        instructions.retain(|_| is_legal.next().unwrap());
    }
}
