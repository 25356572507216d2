//! Work, reduced to what is the same from one step to the next.

use gpureel_format::Text;
use gpureel_format::event::{Event, Role};

use crate::Direction;
use crate::model::Work;

/// What one call put on a GPU. Grids and sizes are left out, since they change with a step's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Launch {
    /// The module tells one layer's kernel from the next one's.
    Kernel {
        name: Text,
        module: Text,
    },
    /// No step begins inside a graph, so all of it is one launch. It is known by its first kernel.
    Graph {
        first: Text,
    },
    Copy(Direction),
    Fill,
}

impl Launch {
    pub fn runs_code(self) -> bool {
        matches!(self, Launch::Kernel { .. } | Launch::Graph { .. })
    }
}

/// Turns one process's work on one GPU into launches.
#[derive(Default)]
pub(super) struct LaunchReader {
    /// The order of the latest call that launched a graph.
    latest_graph: u64,
}

impl LaunchReader {
    /// Gives `None` for all of a graph's work but the first.
    #[inline]
    pub fn read(&mut self, work: &Work<'_>) -> Option<Launch> {
        if let Some(issue) = work.issue.filter(|issue| issue.role == Role::GraphLaunch) {
            let is_new = issue.order > self.latest_graph;
            self.latest_graph = self.latest_graph.max(issue.order);
            return is_new.then_some(Launch::Graph { first: work.site.name });
        }
        Some(match work.event {
            Event::Kernel(kernel) => Launch::Kernel {
                name: kernel.name,
                module: work.operator.map_or(Text::NONE, |operator| operator.module),
            },
            Event::Memcpy(copy) => Launch::Copy(Direction::of(copy)),
            _ => Launch::Fill,
        })
    }
}
