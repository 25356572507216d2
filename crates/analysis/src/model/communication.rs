//! Which kernels are communication between GPUs: the known ones, and those that the user adds.

use gpureel_format::SpecialKernel;

use crate::names;

/// The environment variable that adds kernels: parts of their names, with commas between them.
const VARIABLE: &str = "GPUREEL_COMMUNICATION_KERNELS";

/// The known kernels, and those that the user has added.
pub(crate) struct CommunicationKernels {
    /// Parts of names, in lower case.
    added: Vec<String>,
}

impl CommunicationKernels {
    pub fn from_environment() -> CommunicationKernels {
        let list = std::env::var(VARIABLE).unwrap_or_default().to_ascii_lowercase();
        let parts = list.split(',').map(str::trim).filter(|part| !part.is_empty());
        CommunicationKernels { added: parts.map(String::from).collect() }
    }

    /// `name` may be mangled. The user's parts are also looked for in the name that reports show.
    pub fn contains(&self, name: &str) -> bool {
        if SpecialKernel::Communication.matches(name) {
            return true;
        }
        !self.added.is_empty() && (self.was_added(name) || self.was_added(&names::demangle(name)))
    }

    fn was_added(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        self.added.iter().any(|part| name.contains(part))
    }
}
