//! Kernels' names, made readable.
//!
//! ```
//! use gpureel_analysis::names::{demangle, shorten};
//!
//! let name = demangle("_ZN4demo5applyILi4ENS_3AddIfEEEEviT0_");
//! assert_eq!(name, "void demo::apply<4, demo::Add<float> >(int, demo::Add<float>)");
//! assert_eq!(shorten(&name, 24), "apply<4, Add<float>>");
//! ```

mod clipping;
mod demangling;
mod shortening;
mod syntax;

pub use clipping::clip;
pub use demangling::{demangle, has_given_up};
pub use shortening::shorten;
