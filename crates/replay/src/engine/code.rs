//! The operations that load code and launch it.

use gpureel_format::Handle;
use gpureel_format::op::{Function, Launch, LoadModule, Parameter, Variable};

use super::{Engine, LoadedFunction};
use crate::{Backend, Result};

impl<B: Backend> Engine<'_, B> {
    pub(super) fn load_module(&mut self, load: LoadModule<'_>) -> Result<()> {
        let gpu = self.gpu_of(load.context)?;
        let image = self.reel.payload(load.image)?;
        let module = self.backend.load_module(gpu, &image)?;
        self.modules.insert(load.module, module);
        Ok(())
    }

    pub(super) fn unload_module(&mut self, handle: Handle) -> Result<()> {
        // A download in flight may hold addresses of the module's variables, which have to be translated back.
        self.wait_for_all()?;
        self.moved.forget(handle);
        self.functions.retain(|_, function| function.module != handle);
        if let Some(module) = self.modules.remove(&handle) {
            self.backend.unload_module(module)?;
        }
        Ok(())
    }

    /// Looks up a kernel in its recorded module, or in the user's code if the user has swapped that kernel.
    pub(super) fn load_function(&mut self, recorded: Function<'_>) -> Result<()> {
        let mut name = self.reel.bytes(recorded.name);
        let device = self.or_inconsistent(self.live.device_of_module(recorded.module))?;
        let swapped_module;
        let module = match self.swaps.iter().enumerate().find(|(_, swap)| swap.kernel == name) {
            Some((index, swap)) => {
                name = &swap.name;
                swapped_module = self.backend.load_code(self.gpus[&device], &swap.code)?;
                self.swapped.insert(recorded.function, index);
                &swapped_module
            }
            None => &self.modules[&recorded.module],
        };
        let function = self.backend.function(module, name, Parameter::decode(recorded.parameters))?;
        self.functions.insert(recorded.function, LoadedFunction { function, module: recorded.module });
        Ok(())
    }

    /// Asks where a module's variable lies in this run, so that pointers to it can be translated.
    pub(super) fn locate_variable(&mut self, variable: Variable) -> Result<()> {
        let range = self.backend.variable(&self.modules[&variable.module], self.reel.bytes(variable.name))?;
        if range.end - range.start != variable.bytes {
            let name = self.reel.text(variable.name);
            return self.or_inconsistent(Err(format!("gives the variable {name} the wrong size")));
        }
        self.moved.add(variable.module, variable.address, range.start, variable.bytes, &self.plan.addresses);
        Ok(())
    }

    /// Launches a kernel, with any pointers to moved memory in its arguments translated.
    pub(super) fn launch(&mut self, recorded: Launch<'_>) -> Result<()> {
        self.wait_for_earlier_kernels(recorded.launch)?;

        recorded.arguments.clone_into(&mut self.arguments);
        self.moved.forward.words(&mut self.arguments, 0);
        let mut launch = Launch { arguments: &self.arguments, ..recorded };
        if let Some(swap) = self.swapped.get(&launch.function).map(|&index| &self.swaps[index]) {
            launch.grid = swap.grid.unwrap_or(launch.grid);
            launch.block = swap.block.unwrap_or(launch.block);
            if (launch.grid, launch.block) != (recorded.grid, recorded.block) {
                launch.attributes = B::attributes_for_another_shape(launch.attributes);
            }
        }
        let stream = &self.streams[&launch.stream];
        self.progress.count_launch();
        self.backend.launch(&stream.stream, &self.functions[&launch.function].function, &launch)?;

        if let Some(poller) = &mut self.poller {
            poller.add_launch(&mut self.backend, stream, launch.launch)?;
        }
        if self.timing_waits.awaited.remove(&launch.launch) {
            let event = stream.record_new_event(&mut self.backend)?;
            self.timing_events.insert(launch.launch, event);
        }
        Ok(())
    }

    /// Waits for the kernels of other streams that, in the recording, had ended before this launch was issued.
    fn wait_for_earlier_kernels(&mut self, launch: u64) -> Result<()> {
        for earlier_launch in self.timing_waits.before.remove(&launch).unwrap_or_default() {
            // A replay of a part, or a shuffled one, may not have launched that kernel.
            let Some(event) = self.timing_events.remove(&earlier_launch) else { continue };
            match &mut self.poller {
                Some(poller) => poller.wait_for_event(&mut self.backend, &event)?,
                None => self.backend.wait_for_event(&event)?,
            }
            self.backend.destroy_event(event)?;
        }
        Ok(())
    }
}
