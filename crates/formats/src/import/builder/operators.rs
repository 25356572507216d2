//! Leads each backward operator to its forward one, and gives each tensor its number and its maker.

use foldhash::HashMap;
use gpureel_format::event::{Range, Tensor, TensorEnd};
use gpureel_format::{ProcessId, StackId, Text, Time};

use super::sequencer::MAX_FRAMES;

/// More forward operators than this never wait for their backward ones, and more tensors are never live.
const MOST_KEPT: usize = 1 << 22;

/// Where on a thread something happens.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub operator: Text,
    pub stack: StackId,
    pub module: Text,
    pub forward: Text,
}

#[derive(Default)]
pub struct Operators {
    /// Each thread's open operators, the outermost first.
    open: HashMap<(ProcessId, u32), Vec<Range>>,
    /// By sequence number. Every operator is given the number that the next node will take, so the last with one has made it.
    forward: HashMap<(ProcessId, u64), Origin>,
    /// The number of each live tensor, by its address.
    numbers: HashMap<(ProcessId, u64), u64>,
    last_numbers: HashMap<ProcessId, u64>,
}

impl Operators {
    fn open_at(&mut self, process: ProcessId, thread: u32, time: Time) -> &mut Vec<Range> {
        let open = self.open.entry((process, thread)).or_default();
        while open.pop_if(|operator| operator.start.after(operator.duration) < time).is_some() {}
        open
    }

    /// Takes each operator in the order of their starts. A backward one comes with its own name as its `forward`. `own` is
    /// what its thread's Python frames say.
    pub fn begin(&mut self, process: ProcessId, operator: &mut Range, own: Origin) {
        let key = (process, operator.sequence);
        let end = operator.start.after(operator.duration);
        let outer = self.open_at(process, operator.thread, end).last().copied().unwrap_or_default();
        let module = if operator.module == Text::NONE { own.module } else { operator.module };
        let origin = if operator.forward != Text::NONE {
            let found = self.forward.get(&key);
            found
                .map(|forward| Origin { forward: forward.operator, ..*forward })
                .unwrap_or(Origin { module, ..Origin::default() })
        } else if outer.forward != Text::NONE {
            Origin { stack: outer.stack, module: outer.module, forward: outer.forward, ..own }
        } else {
            if operator.sequence != 0 && self.forward.len() < MOST_KEPT {
                self.forward.insert(key, Origin { operator: operator.name, module, ..own });
            }
            Origin { module, ..Origin::default() }
        };
        (operator.stack, operator.module, operator.forward) = (origin.stack, origin.module, origin.forward);

        let open = self.open_at(process, operator.thread, end);
        if open.len() < MAX_FRAMES {
            open.push(*operator);
        }
    }

    /// What asks for a block at a time. `only_allocates` knows the operators that leave that to the one around them.
    pub fn maker(
        &mut self,
        (process, thread): (ProcessId, u32),
        time: Time,
        own: Origin,
        only_allocates: impl Fn(Text) -> bool,
    ) -> Origin {
        let open = self.open_at(process, thread, time);
        match open.iter().rfind(|operator| !only_allocates(operator.name)).or(open.first()) {
            Some(&Range { name, stack, module, forward, .. }) if forward != Text::NONE => {
                Origin { operator: name, stack, module, forward }
            }
            Some(operator) => Origin { operator: operator.name, module: operator.module, ..own },
            None => own,
        }
    }

    pub fn number(&mut self, process: ProcessId, tensor: &mut Tensor) {
        let last = self.last_numbers.entry(process).or_default();
        *last += 1;
        tensor.number = *last;
        if self.numbers.len() < MOST_KEPT {
            self.numbers.insert((process, tensor.address), tensor.number);
        }
    }

    pub fn number_end(&mut self, process: ProcessId, end: &mut TensorEnd) {
        end.number = self.numbers.remove(&(process, end.address)).unwrap_or(0);
    }
}
