//! The compilers, architectures and optimisation levels with which kernels are built.

use std::path::PathBuf;

use gpureel_interpreter::Architecture;
use gpureel_test_support::Stack;

use crate::device::Device;

pub const ARITHMETIC: &str =
    concat!(include_str!("programs/cases.h"), include_str!("programs/arithmetic.hip"));
pub const BEHAVIOUR: &str = include_str!("programs/behaviour.hip");

/// Without these the host and the device could rightly give different results.
pub const STRICT: [&str; 2] = ["-ffp-contract=off", "-fwrapv"];

#[derive(Clone, Copy)]
pub struct Build {
    pub stack: &'static Stack,
    pub architecture: Architecture,
    pub level: &'static str,
}

pub fn all() -> impl Iterator<Item = Build> {
    Stack::pairs().flat_map(|(stack, name)| {
        ["-O0", "-O1", "-O2", "-O3"].map(|level| Build { stack, architecture: name.parse().unwrap(), level })
    })
}

/// Every architecture and every level, and each compiler both with and without optimisation.
pub fn some() -> impl Iterator<Item = Build> {
    all().filter(|build| match build.architecture {
        Architecture::Gfx908 => build.level == "-O2",
        Architecture::Gfx90a if build.stack.architectures.contains(&"gfx908") => build.level == "-O0",
        Architecture::Gfx90a => build.level == "-O1",
        Architecture::Gfx942 => ["-O0", "-O3"].contains(&build.level),
    })
}

impl Build {
    /// Says which it is, for the output of a test that fails.
    pub fn announced(self) -> Self {
        println!("ROCm {} {} {}", self.stack.name, self.architecture, self.level);
        self
    }

    pub fn compile(&self, source: &str, flags: &[&str]) -> PathBuf {
        let flags = [&[self.level], &STRICT[..], flags].concat();
        self.stack.code_object(source, self.architecture.name(), &flags)
    }

    pub fn load(&self, source: &str) -> Device {
        Device::with_code(self.architecture, &self.compile(source, &[]))
    }
}
