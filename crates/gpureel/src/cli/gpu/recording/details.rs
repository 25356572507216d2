//! The flags that choose what is recorded of a framework.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpureel_recorder::{Detail, RecordOptions};

const ALL: &str = "all";

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Operators and tensors")]
pub struct Args {
    /// Also record these, of PyTorch, JAX or a marked pool. A trace has operators alone unless told, and a capture has all
    #[arg(long, value_name = "DETAIL", value_delimiter = ',', value_parser = details())]
    with: Vec<Details>,
    /// Leave these out
    #[arg(long, value_name = "DETAIL", value_delimiter = ',', value_parser = details())]
    without: Vec<Details>,
    /// Also record PyTorch's operators and tensors that use no GPU, from when it is imported
    #[arg(long, conflicts_with = "adopt")]
    cpu: bool,
}

/// What one word stands for.
#[derive(Clone)]
struct Details(Vec<Detail>);

fn details() -> impl TypedValueParser<Value = Details> {
    PossibleValuesParser::new(Detail::NAMED.iter().map(|&(name, _)| name).chain([ALL])).map(|word| {
        let named = Detail::NAMED.iter().filter(|(name, _)| word == *name || word == ALL);
        Details(named.map(|&(_, detail)| detail).collect())
    })
}

impl Args {
    /// Adds to options whose mode and stacks are set.
    pub fn apply(self, options: &mut RecordOptions) {
        let mut details = options.chosen_details();
        details.extend(self.with.into_iter().flat_map(|Details(with)| with));
        details.retain(|detail| !self.without.iter().any(|Details(without)| without.contains(detail)));
        options.details = Some(details);
        options.cpu = self.cpu;
    }
}
