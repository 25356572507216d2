//! What an extract has before its launch's input.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use gpureel_format::event::{Event, Kernel, Tensor};
use gpureel_format::fact::{Fact, Omission, Process, ProcessEnd};
use gpureel_format::op::*;
use gpureel_format::{Handle, Select, Time, Writer};

use super::written;
use crate::live::Region;
use crate::{Backend, Debugger, Result};

impl<B: Backend> Debugger<'_, B> {
    /// Writes the facts, the launch's events, and the operations that make what it needs. Gives the last order.
    pub(super) fn write_set_up(
        &self,
        launch: Launch<'_>,
        buffers: &BTreeMap<u64, Region>,
        writer: &mut Writer<impl io::Write>,
    ) -> Result<u64> {
        let reel = self.reel;
        let process = self.plan.process;
        let live = &self.engine.live;
        for string in reel.strings() {
            writer.intern(string);
        }
        for fact in reel.facts().iter() {
            match fact {
                Fact::Failure(_) | Fact::Obstacle(_) | Fact::Loss(_) | Fact::Watermark(_) => {}
                Fact::ProcessEnd(_) | Fact::End(_) => {}
                other => writer.fact(&other),
            }
        }
        // An extract is whole, even if its capture was cut short.
        for &Process { id, attached, .. } in &reel.facts().processes {
            let end = reel.facts().process_ends.iter().find(|end| end.process == id);
            let time = end.map_or(attached, |end| end.time);
            writer.fact(&ProcessEnd { process: id, time, complete: true }.into());
        }
        writer.fact(&reel.facts().end.unwrap_or_default().into());
        writer.fact(&Omission { windowed: true, ..Omission::default() }.into());
        let numbers = Some((launch.launch, launch.launch));
        for event in reel.events(Select { process: Some(process), launches: numbers, ..Select::default() }) {
            let event = event?.1;
            match event {
                _ if event.launches() != numbers => {}
                // The call that captured it into a graph is left out.
                Event::Kernel(kernel) => {
                    written(writer.event(process, &Kernel { origin: 0, ..kernel }.into()))?
                }
                _ => written(writer.event(process, &event))?,
            }
        }
        let mut allocated_bytes = 0u64;
        let held = buffers.values().flat_map(|region| self.tensors.within(region.range()));
        for (start, tensor) in
            (0..).map(Time).zip(BTreeMap::from_iter(held.map(|it| (it.address, it))).into_values())
        {
            allocated_bytes = allocated_bytes.saturating_add(tensor.bytes);
            let tensor = Tensor {
                start,
                order: 0,
                launches: 0,
                allocated_bytes,
                reserved_bytes: 0,
                is_earlier: true,
                ..*tensor
            };
            written(writer.event(process, &tensor.into()))?;
        }

        let variables = buffers.values().filter_map(|region| {
            if let Region::Variable(variable) = region { Some(variable.module) } else { None }
        });
        let modules = BTreeSet::from_iter(variables.chain([self.engine.functions[&launch.function].module]));
        let mut ops = reel.ops(process);
        let mut contexts = BTreeMap::<_, Handle>::new();
        let mut order = launch.order;
        while let Some(mut op) =
            ops.read()?.filter(|op| !matches!(op, Op::Launch(other) if other.launch == launch.launch))
        {
            let is_needed = match op {
                Op::CreateContext(create) => match live.device_of_context(create.context) {
                    Ok(device) => {
                        contexts.insert(device, create.context);
                        true
                    }
                    Err(_) => false,
                },
                Op::SetLimit(limit) => live.device_of_context(limit.context).is_ok(),
                Op::LoadModule(LoadModule { module, .. }) | Op::Variable(Variable { module, .. }) => {
                    modules.contains(&module)
                }
                Op::Function(Function { function, .. })
                | Op::FunctionAttribute(FunctionAttribute { function, .. }) => function == launch.function,
                Op::CreateStream(stream) => stream.stream == launch.stream,
                _ => false,
            };
            if is_needed {
                if let Some((code, _)) = op.payload_mut() {
                    written(writer.payload(&reel.payload(*code)?))?;
                }
                written(writer.op(process, &op))?;
            }
        }
        written(writer.op(process, &Extracted { order }.into()))?;
        for region in buffers.values().filter(|region| !matches!(region, Region::Variable(_))) {
            let range = region.range();
            let context = live
                .device_at(range.start)
                .ok()
                .and_then(|device| contexts.get(&device).copied())
                .unwrap_or_default();
            order += 1;
            let op = match *region {
                Region::Array(array) => CreateArray { order, context, ..array }.into(),
                _ => Allocate { order, context, address: range.start, bytes: range.end - range.start }.into(),
            };
            written(writer.op(process, &op))?;
        }
        Ok(order)
    }
}
