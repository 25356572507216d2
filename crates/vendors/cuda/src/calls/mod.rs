//! The class of every call in the driver's API.
//!
//! Calls whose parameters matter are listed by their exact names in [`request`], and the rest by family
//! in [`families`]. The names are matched against those that CUPTI reports at run time, so a call that is
//! newer than these tables is noticed too: it is unsupported.
//!
//! An ignored call gets no callback, which matters: PyTorch makes over a dozen of them for each launch.

pub mod arrays;
mod families;
pub mod request;
pub mod shapes;

use gpureel_format::event::Role;

use gpureel_capture::Class;
use request::Decoder;

/// How to treat one call.
#[derive(Clone, Copy)]
pub struct Treatment {
    pub class: Class,
    pub role: Role,
    pub decode: Option<Decoder>,
}

impl Treatment {
    /// The treatment of a call that is newer than the tables.
    pub const UNKNOWN: Treatment = Treatment { class: Class::Unsupported, role: Role::Other, decode: None };
}

/// A call's name without the mark of the variant that takes stream 0 for the thread's own stream.
pub fn without_stream_mark(name: &str) -> &str {
    name.strip_suffix("_ptsz").or(name.strip_suffix("_ptds")).unwrap_or(name)
}

/// A call's name as it is written in source code.
pub fn source_name(name: &str) -> &str {
    name.split('_').next().unwrap_or(name)
}

/// Gives `None` for a call that the tables do not know.
pub fn treatment(name: &str) -> Option<Treatment> {
    let exact = without_stream_mark(name);
    if let Some(&(_, _, class, role, decode)) = request::DECODED.iter().find(|entry| entry.0 == exact) {
        return Some(Treatment { class, role, decode: Some(decode) });
    }
    // Another version of a decoded call has other parameters, which cannot be read.
    let source = source_name(name);
    if let Some(&(_, _, _, role, _)) = request::DECODED.iter().find(|entry| source_name(entry.0) == source) {
        return Some(Treatment { class: Class::Unsupported, role, decode: None });
    }
    families::FAMILIES.find(source.strip_prefix("cu")?).map(|(class, role)| Treatment {
        class,
        role,
        decode: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_get_the_class_that_their_effect_calls_for() {
        for (name, class, role) in [
            ("cuLaunchKernel_ptsz", Class::Replayed, Role::Launch),
            ("cuMemcpyHtoD_v2_ptds", Class::Replayed, Role::Copy),
            ("cuMemcpyHtoD", Class::Unsupported, Role::Copy),
            ("cuMemcpy2DAsync_v2", Class::Replayed, Role::Copy),
            ("cuMemAlloc_v9", Class::Unsupported, Role::Allocate),
            ("cuMemcpyHtoA_v2", Class::Replayed, Role::Copy),
            ("cuTexRefSetArray", Class::Unsupported, Role::Other),
            ("cuGraphLaunch", Class::Replayed, Role::GraphLaunch),
            ("cuGraphicsMapResources", Class::External, Role::Other),
            ("cuIpcGetMemHandle", Class::External, Role::Other),
            ("cuGraphAddNode_v2", Class::Timed, Role::Other),
            ("cuGraphGetNodes", Class::Ignored, Role::Other),
            ("cuCtxGetDevice_v2", Class::Ignored, Role::Other),
            ("cuKernelGetFunction", Class::Observed, Role::Other),
        ] {
            let found = treatment(name).unwrap();
            assert_eq!((found.class, found.role), (class, role), "{name}");
        }
        for future in
            ["cuMemTeleport", "cuGraphExecTensorNodeSetParams", "cuGraphLaunchMany", "cuMemPrefetchAndZero"]
        {
            assert!(treatment(future).is_none(), "{future}");
        }
    }

    #[test]
    fn the_manual_has_the_classes() {
        let decoded = request::DECODED.iter().map(|entry| (entry.2, &source_name(entry.0)[2..]));
        gpureel_test_support::check_generated(
            "docs/replay.md",
            "CUDA",
            &families::FAMILIES.coverage(decoded),
        );
    }
}
