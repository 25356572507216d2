//! A recording as tables, described once. SQLite, Parquet, CTF and Perfetto all have these columns.

use gpureel_analysis::Direction;
use gpureel_format::event::{Event, Memory};
use gpureel_format::{DeviceId, Element, Handle, StackId, Text, Time};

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
    ($($type:ty: |$record:ident| $value:expr;)*) => {$(
        impl From<$type> for Value {
            fn from($record: $type) -> Value {
                $value
            }
        }
    )*};
}

values! {
    u64: |record| Value::Integer(record);
    u32: |record| Value::Integer(record.into());
    bool: |record| Value::Integer(record.into());
    f64: |record| Value::Real(record);
    Time: |record| record.0.into();
    DeviceId: |record| record.0.into();
    Handle: |record| some(record.0).into();
    Name: |record| Value::Name(record);
    Text: |record| some(record).map(Name::Text).into();
    StackId: |record| some(record).map(Name::Stack).into();
    &'static str: |record| Name::Label(record).into();
    String: |record| Value::String(record);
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
    (|$item:ident, $record:ident| $($table:ident = $variant:ident { $($column:ident: $kind:ident = $value:expr,)* })*) => {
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
                $(Event::$variant($record) => {
                    row.extend([$(Value::from($value),)*]);
                    Some(Place::$variant as usize)
                })*
                Event::Arguments(_) => None,
            }
        }
    };
}

events! { |item, record|
    calls = Call {
        thread: Integer = record.thread,
        call_id: Integer = some(record.id),
        name: Name = Name::Text(record.name),
        role: Name = record.role.label(),
        result: Integer = record.result,
        error: Name = record.error,
        launch: Integer = some(record.launch),
        launches: Integer = record.launches,
        kernel: Name = some(record.kernel).map(Name::Kernel),
        device: Integer = record.device,
        stream: Integer = some(record.stream),
        event: Integer = record.event,
        address: Integer = some(record.address),
        bytes: Integer = some(record.bytes),
        memory: Name = some(record.memory).map(Memory::label),
        stack: Name = record.stack,
        arguments: String = item.argument_text(),
    }
    kernels = Kernel {
        device: Integer = record.device,
        stream: Integer = record.stream,
        call_id: Integer = some(record.call),
        launch: Integer = some(record.launch),
        name: Name = Name::Kernel(record.name),
        mangled_name: Name = Name::Text(record.name),
        grid_x: Integer = record.grid[0],
        grid_y: Integer = record.grid[1],
        grid_z: Integer = record.grid[2],
        block_x: Integer = record.block[0],
        block_y: Integer = record.block[1],
        block_z: Integer = record.block[2],
        cluster_x: Integer = some(record.cluster[0]),
        cluster_y: Integer = some(record.cluster[1]),
        cluster_z: Integer = some(record.cluster[2]),
        registers: Integer = record.registers,
        static_shared_bytes: Integer = record.static_shared_bytes,
        dynamic_shared_bytes: Integer = record.dynamic_shared_bytes,
        local_bytes: Integer = record.local_bytes,
        graph: Integer = some(record.graph),
        node: Integer = some(record.node),
        enqueued_ns: Integer = some(record.enqueued),
    }
    memcpys = Memcpy {
        device: Integer = record.device,
        stream: Integer = record.stream,
        call_id: Integer = some(record.call),
        bytes: Integer = record.bytes,
        direction: Name = Direction::of(record).label(),
        from_memory: Name = record.from.label(),
        to_memory: Name = record.to.label(),
        from_device: Integer = record.from_device,
        to_device: Integer = record.to_device,
        graph: Integer = some(record.graph),
        enqueued_ns: Integer = some(record.enqueued),
    }
    memsets = Memset {
        device: Integer = record.device,
        stream: Integer = record.stream,
        call_id: Integer = some(record.call),
        bytes: Integer = record.bytes,
        value: Integer = record.value,
        memory: Name = record.memory.label(),
        graph: Integer = some(record.graph),
        enqueued_ns: Integer = some(record.enqueued),
    }
    barriers = Barrier {
        device: Integer = record.device,
        stream: Integer = record.stream,
        call_id: Integer = some(record.call),
        signals: Integer = record.signals,
        enqueued_ns: Integer = some(record.enqueued),
    }
    ranges = Range {
        thread: Integer = record.thread,
        name: Name = Name::Text(record.name),
        kind: Name = record.kind.label(),
        domain: Name = record.domain,
        detail: Name = record.detail,
        types: Name = record.types,
        module: Name = record.module,
        forward: Name = record.forward,
        sequence: Integer = some(record.sequence),
        stack: Name = record.stack,
        settings: Name = record.settings,
    }
    counters = Counter {
        device: Integer = record.device,
        name: Name = Name::Text(record.name),
        value: Real = f64::from_bits(record.value),
        kernel: Name = some(record.kernel).map(Name::Kernel),
        launch: Integer = some(record.launch),
        by_instrumentation: Integer = record.by_instrumentation,
    }
    inspections = Inspection {
        launch: Integer = record.launch,
        kernel: Name = Name::Kernel(record.kernel),
        skipped: Name = record.skipped,
        loads: Integer = record.accesses[0],
        stores: Integer = record.accesses[1],
        atomics: Integer = record.accesses[2],
        scalar_loads: Integer = record.accesses[3],
        bytes: Integer = record.bytes,
        dropped: Integer = record.dropped,
        is_cut: Integer = record.is_cut,
        unseen: Integer = record.unseen,
        scalar_instructions: Integer = some(record.instructions).map(|counts| counts[0]),
        vector_instructions: Integer = some(record.instructions).map(|counts| counts[1]),
        matrix_instructions: Integer = some(record.instructions).map(|counts| counts[2]),
        memory_instructions: Integer = some(record.instructions).map(|counts| counts[3]),
        instructions: Integer = some(record.instructions.into_iter().fold(record.counted_instructions, u64::saturating_add)),
    }
    accesses = Access {
        launch: Integer = record.launch,
        request: Integer = record.request,
        kind: Name = record.kind.label(),
        address: Integer = record.address,
        bytes: Integer = record.bytes,
        block_x: Integer = record.block[0],
        block_y: Integer = record.block[1],
        block_z: Integer = record.block[2],
        thread_x: Integer = record.thread[0],
        thread_y: Integer = record.thread[1],
        thread_z: Integer = record.thread[2],
        pc: Integer = record.pc,
        instruction: Name = record.instruction,
        file: Name = record.file,
        line: Integer = some(record.line),
        allocation: Integer = some(record.allocation),
        allocation_bytes: Integer = some(record.allocation_bytes),
        variable: Name = some(record.variable).map(Name::Kernel),
    }
    steps = Step {
        launch: Integer = record.launch,
        step: Integer = record.step,
        block_x: Integer = record.block[0],
        block_y: Integer = record.block[1],
        block_z: Integer = record.block[2],
        wave: Integer = record.wave,
        lanes: Integer = record.lanes,
        pc: Integer = record.pc,
        instructions: Integer = record.instructions,
        file: Name = record.file,
        line: Integer = some(record.line),
    }
    tensor_starts = Tensor {
        tensor: Integer = record.number,
        thread: Integer = record.thread,
        launches_before: Integer = record.launches,
        device: Integer = record.device,
        address: Integer = record.address,
        bytes: Integer = record.bytes,
        dtype: Name = record.element.map(Element::label),
        shape: Name = record.shape,
        strides: Name = record.strides,
        name: Name = record.name,
        operator: Name = record.operator,
        module: Name = record.module,
        forward: Name = record.forward,
        stack: Name = record.stack,
        allocated_bytes: Integer = record.allocated_bytes,
        reserved_bytes: Integer = some(record.reserved_bytes),
        is_earlier: Integer = record.is_earlier,
    }
    tensor_ends = TensorEnd {
        tensor: Integer = some(record.number),
        launches_before: Integer = record.launches,
        device: Integer = record.device,
        address: Integer = record.address,
        allocated_bytes: Integer = record.allocated_bytes,
        reserved_bytes: Integer = some(record.reserved_bytes),
    }
    out_of_memory_errors = OutOfMemory {
        thread: Integer = record.thread,
        device: Integer = record.device,
        bytes: Integer = record.bytes,
        dtype: Name = record.element.map(Element::label),
        shape: Name = record.shape,
        operator: Name = record.operator,
        module: Name = record.module,
        forward: Name = record.forward,
        stack: Name = record.stack,
        allocated_bytes: Integer = record.allocated_bytes,
        reserved_bytes: Integer = some(record.reserved_bytes),
    }
}

macro_rules! facts {
    (|$source:ident, $record:ident| $($table:ident in $rows:expr => { $($column:ident: $kind:ident = $value:expr,)* })*) => {
        /// The tables that describe a recording.
        pub const FACTS: &[Table] =
            &[$(Table { name: stringify!($table), columns: &[$((stringify!($column), Kind::$kind),)*] },)*];

        /// The rows of each of [`FACTS`].
        pub(crate) fn facts($source: &Source<'_>) -> Vec<Vec<Vec<Value>>> {
            vec![$($rows.map(|$record| vec![$(Value::from($value),)*]).collect(),)*]
        }
    };
}

facts! { |source, record|
    recording in std::iter::once(source.reel.facts()) => {
        command: String = record.recording.and_then(|recording| some(recording.command)).map(|command| source.command(command)),
        host_name: String = some(source.host().to_string()),
        imported_from: String = record.import.map(|import| source.reel.text(import.format).into_owned()),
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
        device: Integer = record.id,
        vendor: String = record.vendor.label(),
        name: String = record.name,
        architecture: String = record.architecture,
        uuid: String = record.uuid,
        simulated: Integer = record.simulated,
        memory_bytes: Integer = some(record.memory_bytes),
        multiprocessors: Integer = some(record.multiprocessors),
        warp_size: Integer = some(record.warp_size),
    }
    processes in source.reel.facts().processes.iter() => {
        process: Integer = record.id.0,
        pid: Integer = record.pid,
        parent_pid: Integer = some(record.parent_pid),
        command: String = some(source.command(record.command)),
        job_rank: Integer = source.reel.facts().ranks.iter().find(|rank| rank.process == record.id).map(|rank| rank.rank),
    }
    threads in source.reel.facts().threads.iter() => {
        process: Integer = record.process.0,
        thread: Integer = record.tid,
        name: String = record.name,
    }
    losses in source.coverage.losses.iter() => {
        cause: String = record.cause.clone(),
        events: Integer = record.events,
    }
}
