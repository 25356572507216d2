//! The reasons for which a kernel can give other results from the same inputs.

/// What a kernel does that can change its results from run to run.
///
/// Where several apply, the least is the one that is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "file", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Variation {
    /// It adds floating-point numbers atomically, so the rounding depends on the order of the threads.
    FloatAtomics,
    /// It has memory reduced asynchronously. The type can lie in a tensor map, where the code does not show it.
    BulkReduction,
    /// It reads a clock, a performance counter, or where on the GPU it runs.
    Clock,
    /// It has a compare-and-swap, an exchange, or another atomic whose returned value it takes.
    OrderedAtomics,
}

impl Variation {
    /// What the kernel does, as words that can follow its name.
    pub const fn phrase(self) -> &'static str {
        match self {
            Self::FloatAtomics => "adds floating-point numbers atomically",
            Self::BulkReduction => "reduces into memory asynchronously",
            Self::Clock => "reads a clock or its place on the GPU",
            Self::OrderedAtomics => "depends on the order of atomic operations",
        }
    }

    /// Gives each function the least variation of all that it can reach, itself included.
    ///
    /// A call is the index of its caller in `functions`, and then that of its callee. It panics if there is no such
    /// function.
    pub fn spread_to_callers(functions: &mut [Option<Self>], calls: &[(usize, usize)]) {
        let mut callers = vec![Vec::new(); functions.len()];
        for &(caller, callee) in calls {
            callers[callee].push(caller);
        }
        let mut changed = Vec::from_iter(0..functions.len());
        // A function's variation only ever falls, so it comes back here at most once for each variation.
        while let Some(callee) = changed.pop() {
            let Some(variation) = functions[callee] else { continue };
            for &caller in &callers[callee] {
                if functions[caller].is_none_or(|own| variation < own) {
                    functions[caller] = Some(variation);
                    changed.push(caller);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Variation::{self, *};

    #[test]
    fn callers_take_the_least_variation_through_chains_and_cycles() {
        let mut functions = [Some(FloatAtomics), None, Some(Clock), None, Some(OrderedAtomics), None];
        Variation::spread_to_callers(&mut functions, &[(1, 0), (2, 1), (1, 2), (2, 4), (3, 4), (4, 5)]);
        let (float, ordered) = (Some(FloatAtomics), Some(OrderedAtomics));
        assert_eq!(functions, [float, float, float, ordered, ordered, None]);
    }
}
