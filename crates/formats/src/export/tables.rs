//! A recording as tables, described once. SQLite, Parquet, CTF and Perfetto all have these columns.

use gpureel_analysis::Direction;
use gpureel_format::event::{Event, Memory};
use gpureel_format::{DeviceId, Handle, StackId, Text, Time};

use super::{Item, Name, Source};

/// The type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Of 64 bits.
    Integer,
    /// A double.
    Real,
    /// Text that repeats, and is worth storing once.
    Name,
    /// Any other text.
    String,
}

/// A table's name, and each column's name and type.
pub struct Table {
    /// In the plural.
    pub name: &'static str,
    /// In order.
    pub columns: &'static [(&'static str, Kind)],
}

pub(crate) enum Value {
    Null,
    Integer(u64),
    Real(f64),
    Name(Name),
    String(String),
}

macro_rules! values {
    ($($type:ty: |$it:ident| $value:expr;)*) => {$(
        impl From<$type> for Value {
            fn from($it: $type) -> Value {
                $value
            }
        }
    )*};
}

values! {
    u64: |it| Value::Integer(it);
    u32: |it| Value::Integer(it.into());
    bool: |it| Value::Integer(it.into());
    f64: |it| Value::Real(it);
    Time: |it| it.0.into();
    DeviceId: |it| it.0.into();
    Handle: |it| some(it.0).into();
    Name: |it| Value::Name(it);
    Text: |it| some(it).map(Name::Text).into();
    StackId: |it| some(it).map(Name::Stack).into();
    &'static str: |it| Name::Label(it).into();
    String: |it| Value::String(it);
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, T::into)
    }
}

/// Nothing, for a zero that means none.
fn some<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

/// How many columns every table of events begins with: the process, its pid, and the three times.
pub(crate) const COMMON_COLUMNS: usize = 5;

macro_rules! events {
    (|$item:ident, $it:ident| $($table:ident = $variant:ident { $($column:ident: $kind:ident = $value:expr,)* })*) => {
        /// The tables of events.
        pub const EVENTS: &[Table] = &[$(Table {
            name: stringify!($table),
            columns: &[
                ("process", Kind::Integer),
                ("pid", Kind::Integer),
                ("start_ns", Kind::Integer),
                ("end_ns", Kind::Integer),
                ("duration_ns", Kind::Integer),
                $((stringify!($column), Kind::$kind),)*
            ],
        },)*];

        /// Puts an event's values in `row`, and gives its table's place in [`EVENTS`].
        pub(crate) fn row(source: &Source<'_>, $item: &Item, row: &mut Vec<Value>) -> Option<usize> {
            enum Place { $($variant,)* }
            let (start, end) = $item.event.span();
            row.clear();
            row.extend([$item.process.0.into(), source.pid($item.process).into(), start.into(), end.into(), end.since(start).into()]);
            match &$item.event {
                $(Event::$variant($it) => {
                    row.extend([$(Value::from($value),)*]);
                    Some(Place::$variant as usize)
                })*
                Event::Arguments(_) => None,
            }
        }
    };
}

events! { |item, it|
    calls = Call {
        thread: Integer = it.thread,
        call_id: Integer = some(it.id),
        name: Name = Name::Text(it.name),
        role: Name = it.role.label(),
        result: Integer = it.result,
        error: Name = it.error,
        launch: Integer = some(it.launch),
        launches: Integer = it.launches,
        kernel: Name = some(it.kernel).map(Name::Kernel),
        device: Integer = it.device,
        stream: Integer = some(it.stream),
        event: Integer = it.event,
        address: Integer = some(it.address),
        bytes: Integer = some(it.bytes),
        memory: Name = some(it.memory).map(Memory::label),
        stack: Name = it.stack,
        arguments: String = item.argument_text(),
    }
    kernels = Kernel {
        device: Integer = it.device,
        stream: Integer = it.stream,
        call_id: Integer = some(it.call),
        launch: Integer = some(it.launch),
        name: Name = Name::Kernel(it.name),
        mangled_name: Name = Name::Text(it.name),
        grid_x: Integer = it.grid[0],
        grid_y: Integer = it.grid[1],
        grid_z: Integer = it.grid[2],
        block_x: Integer = it.block[0],
        block_y: Integer = it.block[1],
        block_z: Integer = it.block[2],
        cluster_x: Integer = some(it.cluster[0]),
        cluster_y: Integer = some(it.cluster[1]),
        cluster_z: Integer = some(it.cluster[2]),
        registers: Integer = it.registers,
        static_shared_bytes: Integer = it.static_shared_bytes,
        dynamic_shared_bytes: Integer = it.dynamic_shared_bytes,
        local_bytes: Integer = it.local_bytes,
        graph: Integer = some(it.graph),
        node: Integer = some(it.node),
        enqueued_ns: Integer = some(it.enqueued),
    }
    memcpys = Memcpy {
        device: Integer = it.device,
        stream: Integer = it.stream,
        call_id: Integer = some(it.call),
        bytes: Integer = it.bytes,
        direction: Name = Direction::of(it).label(),
        from_memory: Name = it.from.label(),
        to_memory: Name = it.to.label(),
        from_device: Integer = it.from_device,
        to_device: Integer = it.to_device,
        graph: Integer = some(it.graph),
        enqueued_ns: Integer = some(it.enqueued),
    }
    memsets = Memset {
        device: Integer = it.device,
        stream: Integer = it.stream,
        call_id: Integer = some(it.call),
        bytes: Integer = it.bytes,
        value: Integer = it.value,
        memory: Name = it.memory.label(),
        graph: Integer = some(it.graph),
        enqueued_ns: Integer = some(it.enqueued),
    }
    barriers = Barrier {
        device: Integer = it.device,
        stream: Integer = it.stream,
        call_id: Integer = some(it.call),
        signals: Integer = it.signals,
        enqueued_ns: Integer = some(it.enqueued),
    }
    ranges = Range {
        thread: Integer = it.thread,
        name: Name = Name::Text(it.name),
        kind: Name = it.kind.label(),
        domain: Name = it.domain,
        detail: Name = it.detail,
    }
    counters = Counter {
        device: Integer = it.device,
        name: Name = Name::Text(it.name),
        value: Real = f64::from_bits(it.value),
        kernel: Name = some(it.kernel).map(Name::Kernel),
        launch: Integer = some(it.launch),
    }
    inspections = Inspection {
        launch: Integer = it.launch,
        kernel: Name = Name::Kernel(it.kernel),
        skipped: Name = it.skipped,
        loads: Integer = it.accesses[0],
        stores: Integer = it.accesses[1],
        atomics: Integer = it.accesses[2],
        scalar_loads: Integer = it.accesses[3],
        bytes: Integer = it.bytes,
        dropped: Integer = it.dropped,
        is_cut: Integer = it.is_cut,
        unseen: Integer = it.unseen,
        scalar_instructions: Integer = some(it.instructions).map(|it| it[0]),
        vector_instructions: Integer = some(it.instructions).map(|it| it[1]),
        matrix_instructions: Integer = some(it.instructions).map(|it| it[2]),
        memory_instructions: Integer = some(it.instructions).map(|it| it[3]),
        instructions: Integer = some(it.instructions.into_iter().fold(it.counted_instructions, u64::saturating_add)),
    }
    accesses = Access {
        launch: Integer = it.launch,
        request: Integer = it.request,
        kind: Name = it.kind.label(),
        address: Integer = it.address,
        bytes: Integer = it.bytes,
        block_x: Integer = it.block[0],
        block_y: Integer = it.block[1],
        block_z: Integer = it.block[2],
        thread_x: Integer = it.thread[0],
        thread_y: Integer = it.thread[1],
        thread_z: Integer = it.thread[2],
        pc: Integer = it.pc,
        instruction: Name = it.instruction,
        file: Name = it.file,
        line: Integer = some(it.line),
        allocation: Integer = some(it.allocation),
        allocation_bytes: Integer = some(it.allocation_bytes),
        variable: Name = some(it.variable).map(Name::Kernel),
    }
    steps = Step {
        launch: Integer = it.launch,
        step: Integer = it.step,
        block_x: Integer = it.block[0],
        block_y: Integer = it.block[1],
        block_z: Integer = it.block[2],
        wave: Integer = it.wave,
        lanes: Integer = it.lanes,
        pc: Integer = it.pc,
        instructions: Integer = it.instructions,
        file: Name = it.file,
        line: Integer = some(it.line),
    }
}

macro_rules! facts {
    (|$source:ident, $it:ident| $($table:ident in $rows:expr => { $($column:ident: $kind:ident = $value:expr,)* })*) => {
        /// The tables that describe a recording.
        pub const FACTS: &[Table] =
            &[$(Table { name: stringify!($table), columns: &[$((stringify!($column), Kind::$kind),)*] },)*];

        /// The rows of each of [`FACTS`].
        pub(crate) fn facts($source: &Source<'_>) -> Vec<Vec<Vec<Value>>> {
            vec![$($rows.map(|$it| vec![$(Value::from($value),)*]).collect(),)*]
        }
    };
}

facts! { |source, it|
    recording in std::iter::once(source.reel.facts()) => {
        command: String = it.recording.and_then(|it| some(it.command)).map(|it| source.command(it)),
        host_name: String = some(source.host().to_string()),
        imported_from: String = it.import.map(|it| source.reel.text(it.format).into_owned()),
        started_unix_ns: Integer = some(source.started_unix_ns()),
        simulated: Integer = source.coverage.simulated,
        complete: Integer = source.coverage.complete,
        incomplete_because: String = some(source.coverage.incomplete_because.join("\n")),
        lost_events: Integer = source.coverage.lost_events,
        earlier_events: Integer = source.coverage.earlier_events,
        host_only: Integer = source.coverage.host_only,
        instrumented: Integer = source.coverage.instrumented,
        dropped_calls: Integer = source.coverage.dropped_calls,
        cut: Integer = source.coverage.cut,
        windowed: Integer = source.coverage.windowed,
        partial_job_ranks: Integer = source.coverage.partial_job.map(|job| job.ranks),
        partial_job_world_size: Integer = source.coverage.partial_job.map(|job| job.world_size),
    }
    devices in source.reel.facts().devices.iter() => {
        device: Integer = it.id,
        vendor: String = it.vendor.label(),
        name: String = it.name,
        architecture: String = it.architecture,
        uuid: String = it.uuid,
        simulated: Integer = it.simulated,
        memory_bytes: Integer = some(it.memory_bytes),
        multiprocessors: Integer = some(it.multiprocessors),
        warp_size: Integer = some(it.warp_size),
    }
    processes in source.reel.facts().processes.iter() => {
        process: Integer = it.id.0,
        pid: Integer = it.pid,
        parent_pid: Integer = some(it.parent_pid),
        command: String = some(source.command(it.command)),
        job_rank: Integer = source.reel.facts().ranks.iter().find(|rank| rank.process == it.id).map(|it| it.rank),
    }
    threads in source.reel.facts().threads.iter() => {
        process: Integer = it.process.0,
        thread: Integer = it.tid,
        name: String = it.name,
    }
    losses in source.coverage.losses.iter() => {
        cause: String = it.cause.clone(),
        events: Integer = it.events,
    }
}
