//! The tensors that exist at one moment of a process.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use gpureel_format::event::{Event, Role, Tensor};
use gpureel_format::{Class, Error, Events, ProcessId, Reel, Result, Select, Time};

use super::{TensorInfo, TensorPlace};
use crate::Labels;

/// No recorder writes more.
const MOST_LIVE: usize = 1 << 22;
/// The origins of this many launches are remembered.
const MOST_ORIGINS: usize = 1 << 20;

/// The blocks that have been given out and not back, by address.
#[derive(Default)]
pub(super) struct LiveTensors(pub BTreeMap<u64, Tensor>);

impl LiveTensors {
    /// Follows an event, and gives the tensor that it ends or describes anew.
    pub fn apply(&mut self, event: &Event) -> Result<Option<Tensor>> {
        match event {
            Event::Tensor(_) if self.0.len() > MOST_LIVE => {
                Err(Error::Limit("more than 4,194,304 of its tensors are live at once"))
            }
            Event::Tensor(tensor) => Ok(self.0.insert(tensor.address, *tensor)),
            Event::TensorEnd(end) => Ok(self.0.remove(&end.address)),
            _ => Ok(None),
        }
    }
}

/// A moment of a process, just before something.
#[derive(Clone, Copy, Debug)]
pub enum Moment {
    /// The launch of this number. For a kernel of a graph, that is when it was captured: its blocks may since have been given
    /// back to the graph's own pool, and it still uses them.
    Launch(u64),
    /// The operation of this order.
    Operation(u64),
    /// This time.
    Time(Time),
}

impl Moment {
    fn comes_after(self, event: &Event) -> bool {
        let (launches, order) = match event {
            Event::Tensor(tensor) => (tensor.launches, tensor.order),
            Event::TensorEnd(end) => (end.launches, end.order),
            _ => (0, 0),
        };
        match self {
            Moment::Launch(launch) => launches < launch,
            Moment::Operation(own_order) => order < own_order,
            Moment::Time(time) => event.span().0 < time,
        }
    }
}

/// A cursor over one process's tensors. Going forward costs only the events in between, and going back starts again.
pub struct Tensors<'r> {
    labels: Labels<'r>,
    process: ProcessId,
    events: Events<'r>,
    /// The last event that has been applied, and the one that has been read after it.
    last: Option<Event>,
    next: Option<Event>,
    live: LiveTensors,
    is_recorded: bool,
    /// For some launches, the id of the call that captured the kernel into its graph, or 0.
    origins: HashMap<u64, u64>,
    /// When each such call was made. It is read when the first is needed.
    capture_times: Option<HashMap<u64, Time>>,
}

impl<'r> Tensors<'r> {
    /// Starts before the first.
    pub fn new(reel: &'r Reel, process: ProcessId) -> Self {
        Tensors {
            labels: Labels::new(reel),
            process,
            events: reel.events(select(process, Class::Tensors)),
            last: None,
            next: None,
            live: LiveTensors::default(),
            is_recorded: reel.holds(Class::Tensors),
            origins: HashMap::default(),
            capture_times: None,
        }
    }

    /// Moves to a moment.
    pub fn go_to(&mut self, mut moment: Moment) -> Result<()> {
        if !self.is_recorded {
            return Ok(());
        }
        if let Moment::Launch(launch) = moment
            && let Some(time) = self.time_of_capture(launch)?
        {
            moment = Moment::Time(time);
        }
        if self.last.is_some_and(|last| !moment.comes_after(&last)) {
            self.events = self.labels.reel().events(select(self.process, Class::Tensors));
            (self.last, self.next, self.live) = Default::default();
        }
        loop {
            if self.next.is_none() {
                self.next = self.events.read()?.map(|(_, event)| event);
            }
            let Some(event) = self.next.take_if(|event| moment.comes_after(event)) else { return Ok(()) };
            self.live.apply(&event)?;
            if !matches!(event, Event::OutOfMemory(_)) {
                self.last = Some(event);
            }
        }
    }

    /// When a launch's kernel was captured, if it is in a graph. If the file does not say, no tensor is known to be its.
    fn time_of_capture(&mut self, launch: u64) -> Result<Option<Time>> {
        let reel = self.labels.reel();
        if !self.origins.contains_key(&launch) {
            if self.origins.len() > MOST_ORIGINS {
                self.origins.clear();
            }
            self.origins.insert(launch, 0);
            for event in reel
                .events(Select { launches: Some((launch, launch)), ..select(self.process, Class::Device) })
            {
                if let (_, Event::Kernel(kernel)) = event? {
                    self.origins.insert(kernel.launch, kernel.origin);
                }
            }
        }
        let origin = self.origins[&launch];
        if origin == 0 {
            return Ok(None);
        }
        if self.capture_times.is_none() {
            let mut times = HashMap::default();
            for event in reel.events(select(self.process, Class::Host)) {
                if let (_, Event::Call(call)) = event?
                    && call.role == Role::Launch
                    && call.launches == 0
                {
                    times.insert(call.id, call.start);
                }
            }
            self.capture_times = Some(times);
        }
        Ok(Some(
            self.capture_times.as_ref().and_then(|times| times.get(&origin).copied()).unwrap_or_default(),
        ))
    }

    /// The tensor that holds an address.
    pub fn at(&self, address: u64) -> Option<&Tensor> {
        let (_, tensor) = self.live.0.range(..=address).next_back()?;
        (address - tensor.address < tensor.bytes).then_some(tensor)
    }

    /// The tensors that have a byte in a range, in rising order.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = &Tensor> {
        let first = self.at(range.start).map_or(range.start, |tensor| tensor.address);
        self.live.0.range(first..range.end.max(first)).map(|(_, tensor)| tensor)
    }

    /// Spells one out.
    pub fn describe(&self, tensor: &Tensor) -> TensorInfo {
        TensorInfo::of(&self.labels, tensor)
    }

    /// The tensor and the element that an address falls on.
    pub fn place_of(&self, address: u64) -> Option<TensorPlace> {
        Some(self.describe(self.at(address)?).place_of(address))
    }

    /// What the words of a kernel's argument point into, each place once.
    pub fn pointed_at(&self, argument: &[u8]) -> Vec<TensorPlace> {
        let mut seen = foldhash::HashSet::default();
        let words = argument.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        words.filter(|&word| seen.insert(word)).filter_map(|word| self.place_of(word)).collect()
    }
}

fn select(process: ProcessId, class: Class) -> Select {
    Select { class: Some(class), process: Some(process), ..Select::default() }
}
