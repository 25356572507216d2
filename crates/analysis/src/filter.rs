//! Choosing events.

use std::collections::HashSet;

use gpureel_format::event::Event;
use gpureel_format::{Class, DeviceId, ProcessId, Result, Select, Text, Time};

use crate::Labels;
use crate::counts::failed;
use crate::labels::PerText;

/// A kind of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants are those of an event")]
pub enum Kind {
    Call,
    Kernel,
    Memcpy,
    Memset,
    Barrier,
    Range,
}

/// Which events to keep. An event must meet every condition that is set, and one that lacks a field
/// meets no condition on it. Ranges include both ends.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Any of these kinds, or any at all if this is empty.
    pub kinds: Vec<Kind>,
    /// Part of a call's or a range's name, or of the mangled or demangled name of a kernel that ran or was launched.
    pub name: Option<String>,
    /// The system's id of the process.
    pub pid: Option<u32>,
    /// The system's id of the calling thread.
    pub thread: Option<u32>,
    /// The GPU that it ran on or that it names.
    pub device: Option<u32>,
    /// The stream that it ran in or that it names.
    pub stream: Option<u64>,
    /// The call with this id, and the work that it issued.
    pub call_id: Option<u64>,
    /// The kernels with launch numbers in this range, and the calls that issued them.
    pub launches: Option<(u64, u64)>,
    /// Events that reach into this time.
    pub time: Option<(Time, Time)>,
    /// Calls that returned an error.
    pub failed: bool,
}

impl Filter {
    /// The events that pass, in the order of their starts. Chunks that can hold none are not read.
    /// Arguments always pass, since it is their calls that are chosen.
    pub fn events<'a>(
        &'a self,
        labels: &'a Labels<'a>,
    ) -> impl Iterator<Item = Result<(ProcessId, Event)>> + 'a {
        let reel = labels.reel();
        // A pid stands for several processes if it was reused, or if its process called `exec`.
        let processes: Option<HashSet<ProcessId>> = self.pid.map(|pid| {
            reel.facts()
                .processes
                .iter()
                .filter(|process| process.pid == pid)
                .map(|process| process.id)
                .collect()
        });
        let select = Select {
            class: self.class(),
            except: Some(Class::Inspection),
            process: processes
                .as_ref()
                .filter(|set| set.len() == 1)
                .and_then(|set| set.iter().next().copied()),
            time: self.time,
            launches: self.launches,
        };

        let mut verdicts = PerText::<Option<bool>>::new(reel);
        let mut has_name = move |wanted: &str, name: Text| {
            *verdicts.get_mut(name).get_or_insert_with(|| {
                reel.text(name).contains(wanted) || labels.demangled(name).contains(wanted)
            })
        };
        reel.events(select).filter(move |item| {
            let Ok((process, event)) = item else { return true };
            if let Event::Arguments(_) = event {
                return true;
            }
            processes.as_ref().is_none_or(|set| set.contains(process))
                && self.admits(event)
                && self.name.as_ref().is_none_or(|wanted| match event {
                    Event::Call(call) => has_name(wanted, call.name) || has_name(wanted, call.kernel),
                    Event::Kernel(kernel) => has_name(wanted, kernel.name),
                    Event::Range(range) => has_name(wanted, range.name),
                    _ => false,
                })
        })
    }

    fn class(&self) -> Option<Class> {
        let on_host = self.kinds.iter().filter(|kind| matches!(kind, Kind::Call | Kind::Range)).count();
        if self.failed || self.thread.is_some() || on_host > 0 && on_host == self.kinds.len() {
            Some(Class::Host)
        } else if !self.kinds.is_empty() && on_host == 0 {
            Some(Class::Device)
        } else {
            None
        }
    }

    /// Tests every condition but those on the name and the process.
    fn admits(&self, event: &Event) -> bool {
        let (kind, device, stream, call_id) = match event {
            Event::Call(call) => {
                (Kind::Call, call.device, (call.stream != 0).then_some(call.stream), call.id)
            }
            Event::Kernel(kernel) => (Kind::Kernel, Some(kernel.device), Some(kernel.stream), kernel.call),
            Event::Memcpy(copy) => (Kind::Memcpy, Some(copy.device), Some(copy.stream), copy.call),
            Event::Barrier(barrier) => {
                (Kind::Barrier, Some(barrier.device), Some(barrier.stream), barrier.call)
            }
            Event::Arguments(_)
            | Event::Counter(_)
            | Event::Inspection(_)
            | Event::Access(_)
            | Event::Step(_)
            | Event::Tensor(_)
            | Event::TensorEnd(_)
            | Event::OutOfMemory(_) => return false,
            Event::Range(_) => (Kind::Range, None, None, 0),
            Event::Memset(memset) => (Kind::Memset, Some(memset.device), Some(memset.stream), memset.call),
        };
        let call = if let Event::Call(call) = event { Some(call) } else { None };
        let thread =
            if let Event::Range(range) = event { Some(range.thread) } else { call.map(|call| call.thread) };
        (self.kinds.is_empty() || self.kinds.contains(&kind))
            && self.thread.is_none_or(|wanted| thread == Some(wanted))
            && (!self.failed || call.is_some_and(failed))
            && self.device.is_none_or(|wanted| device == Some(DeviceId(wanted)))
            && self.stream.is_none_or(|wanted| stream == Some(wanted))
            && self.call_id.is_none_or(|wanted| call_id == wanted)
            && self.launches.is_none_or(|wanted| event.launches().is_some_and(|own| meet(wanted, own)))
            && self.time.is_none_or(|wanted| meet(wanted, event.span()))
    }
}

fn meet<T: Ord>(a: (T, T), b: (T, T)) -> bool {
    a.0 <= b.1 && b.0 <= a.1
}
