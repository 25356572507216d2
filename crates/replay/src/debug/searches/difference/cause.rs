//! Says why two launches that stand for each other gave different outputs.

use serde::Serialize;

use super::Comparison;
use super::dumps::{Dumps, Mismatch};
use super::listing::scalars;
use super::pairing::{Pair, is_workspace};
use crate::Chain;
use crate::debug::searches::SearchResult;
use crate::debug::searches::nondeterminism::varies;
use crate::debug::searches::why::{Subject, chain_before};

/// How many of a launch's differing inputs are tried.
const MOST_INPUTS: usize = 8;
/// An input is to blame if less than this share of the error is left without it. A kernel that varies leaves some.
const MOST_LEFT: f64 = 0.01;

/// Why a launch's output differs from its counterpart's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// The kernel has another name.
    Kernel,
    /// On the other launch's inputs, it gives the other's output.
    Input,
    /// It gives different bytes from the same input.
    Nondeterminism,
    /// It has another grid or block.
    Shape,
    /// A number among its arguments differs.
    Argument,
    /// None of those was seen, which leaves other code under the same name.
    Code,
}

pub struct Explanation {
    pub cause: Cause,
    /// As a clause.
    pub words: String,
    /// Of the input that differs, in the new capture.
    pub chain: Chain,
}

impl Comparison<'_> {
    /// `arguments` are the objects that both launches are passed, if they are of one kernel.
    pub(super) fn explain(
        &self,
        output: &Pair,
        mismatch: &Mismatch,
        arguments: Vec<Pair>,
    ) -> SearchResult<Explanation> {
        let [old_context, new_context] = self.contexts;
        let (old, new) =
            (&self.listings[0].launches[output.old.index], &self.listings[1].launches[output.new.index]);
        let plain = |cause, words: String| Ok(Explanation { cause, words, chain: Chain::default() });
        if old.kernel_key != new.kernel_key {
            return plain(Cause::Kernel, "the kernel is another one".into());
        }
        if let Some(address) = self.differing_input(output, mismatch, arguments)? {
            let chain = chain_before(new_context, new.launch, Subject::Address(address))?;
            return Ok(Explanation { cause: Cause::Input, words: "an input differed already".into(), chain });
        }
        if varies(new_context, new.launch)? || varies(old_context, old.launch)? {
            return plain(
                Cause::Nondeterminism,
                "the kernel gives different bytes from the same input".into(),
            );
        }
        if old.shape != new.shape {
            let [grid, block] = old.shape;
            return plain(Cause::Shape, format!("that one has grid {grid:?} and block {block:?}"));
        }
        let old_scalars = scalars(old_context.reel, old_context.plan, old.launch)?;
        let new_scalars = scalars(new_context.reel, new_context.plan, new.launch)?;
        for (number, values) in (1..).zip(old_scalars.into_iter().zip(new_scalars)) {
            if let (Some(old), Some(new)) = values
                && old != new
            {
                return plain(
                    Cause::Argument,
                    format!("argument {number} is {old:#x} there, and {new:#x} here"),
                );
            }
        }
        plain(
            Cause::Code,
            "no input was seen to differ, so it is most likely other code under the same name".into(),
        )
    }

    /// Finds the input to blame, by running the new launch on more and more of the old one's memory, until the mismatch goes.
    fn differing_input(
        &self,
        output: &Pair,
        mismatch: &Mismatch,
        mut inputs: Vec<Pair>,
    ) -> SearchResult<Option<u64>> {
        inputs.retain(|pair| pair.old.hash_before != pair.new.hash_before);
        inputs
            .sort_by_key(|pair| (is_workspace(&pair.new), pair.old.has_changed() || pair.new.has_changed()));
        inputs.truncate(MOST_INPUTS);
        if inputs.is_empty() {
            return Ok(None);
        }
        let pairs = [std::slice::from_ref(output), &inputs].concat();
        let dumps = Dumps::fetch(self.contexts, self.scratch_files, &pairs)?;
        let offsets: Vec<_> =
            (1..pairs.len()).map(|place| dumps.first_difference_before(place)).collect::<Result<_, _>>()?;
        for (place, offset) in (1..).zip(offsets) {
            let Some(offset) = offset else { continue };
            dumps.fetch_new_with_old_inputs(self.contexts[1], 1..place + 1)?;
            let is_much_less = |left: Mismatch| {
                left.error
                    .zip(mismatch.error)
                    .is_some_and(|(left, was)| left.relative < was.relative * MOST_LEFT)
            };
            if dumps.mismatch(0, mismatch.element)?.is_none_or(is_much_less) {
                return Ok(Some(pairs[place].new.range.start + offset));
            }
        }
        Ok(None)
    }
}
