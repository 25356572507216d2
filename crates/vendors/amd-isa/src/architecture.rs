//! The processors whose instructions are known.

use std::fmt;
use std::str::FromStr;

/// A member of the CDNA family. They are ordered by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Architecture {
    /// MI100.
    Gfx908,
    /// MI200.
    Gfx90a,
    /// MI300.
    Gfx942,
}

impl Architecture {
    /// Every architecture, oldest first.
    pub const ALL: [Self; 3] = [Self::Gfx908, Self::Gfx90a, Self::Gfx942];

    /// The name that compilers use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Gfx908 => "gfx908",
            Self::Gfx90a => "gfx90a",
            Self::Gfx942 => "gfx942",
        }
    }

    /// The one that the low byte of a code object's `e_flags` names.
    pub const fn from_elf_machine(number: u8) -> Option<Self> {
        match number {
            0x30 => Some(Self::Gfx908),
            0x3f => Some(Self::Gfx90a),
            0x4c => Some(Self::Gfx942),
            _ => None,
        }
    }

    /// The major version, minor version and stepping that the name spells.
    pub const fn version(self) -> [u32; 3] {
        match self {
            Self::Gfx908 => [9, 0, 8],
            Self::Gfx90a => [9, 0, 10],
            Self::Gfx942 => [9, 4, 2],
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is no [`Architecture`]'s.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown architecture `{0}`: expected gfx908, gfx90a or gfx942")]
pub struct UnknownArchitecture(String);

impl FromStr for Architecture {
    type Err = UnknownArchitecture;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|architecture| architecture.name() == name)
            .ok_or_else(|| UnknownArchitecture(name.into()))
    }
}
