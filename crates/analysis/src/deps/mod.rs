//! What depends on what, and the chain that decides how long it all takes.

mod critical;
mod graph;

pub use self::critical::{Bound, BoundRow, Contribution, CriticalPath, Path, Predecessors, Step};
pub use self::graph::{Dependencies, EdgeInfo, NodeInfo};
