//! Planning, on real captures and on copies of them with one operation changed.

use gpureel_format::fact::Vendor;
use gpureel_format::op::*;
use gpureel_format::{
    ARRAY_ADDRESSES, BlockList, Family, Handle, Payload, ProcessId, Reel, Sink, Source, Writer,
};
use gpureel_replay::{Error, Plan};

const PROCESS: ProcessId = ProcessId(1);
const CAPTURES: [&str; 6] =
    ["chase", "device_reset", "globals", "overwritten_check", "same_names", "virtual_memory"];

fn open(name: &str) -> Reel {
    Reel::open(format!("{}/../../testdata/h200/{name}.reel", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn plan(name: &str) -> Plan {
    Plan::new(&open(name), PROCESS).unwrap()
}

/// Plans a copy of a capture, in which `change` has replaced or dropped operations.
fn changed(name: &str, mut change: impl FnMut(Op<'_>) -> Option<Op<'_>>) -> Result<Plan, Error> {
    let reel = open(name);
    let mut writer = Writer::new(Vec::new());
    for string in reel.strings() {
        writer.intern(string);
    }
    for fact in reel.facts().iter() {
        writer.fact(&fact);
    }
    let mut ops = reel.ops(PROCESS);
    while let Some(mut op) = ops.read().unwrap() {
        if let Some((payload @ Payload::Blocks(_), true)) = op.payload_mut() {
            writer.payload(&reel.payload(*payload).unwrap()).unwrap();
        }
        change(op).inspect(|op| writer.op(PROCESS, op).unwrap());
    }
    Plan::new(&Reel::from_bytes(writer.finish().unwrap()).unwrap(), PROCESS)
}

#[test]
fn a_plan_has_what_the_programs_source_implies() {
    // Launches, checks, unseen copies, and the most bytes allocated at once.
    for (name, expected) in [
        ("chase", (1, 1, 0, 9 * 16384 + 8 * 16)),
        ("globals", (2, 1, 0, 16384)),
        ("device_reset", (2, 2, 0, 4096)),
        ("overwritten_check", (2, 1, 1, 4096)),
        ("same_names", (8, 1, 0, 4096)),
        ("stream_order", (12, 1, 0, 4096)),
        ("virtual_memory", (2, 3, 0, 4 << 20)),
    ] {
        let plan = plan(name);
        let [gpu] = &plan.gpus[..] else { panic!("{name}: {:?}", plan.gpus) };
        assert_eq!((plan.launches, plan.checks, plan.unseen_copies, gpu.memory_bytes), expected, "{name}");
        assert_eq!((plan.vendor, gpu.architecture.as_str()), (Vendor::Nvidia, "sm_90"));
    }
}

#[test]
fn addresses_are_merged_where_they_touch() {
    let addresses = plan("virtual_memory").addresses;
    let pages = addresses
        .iter()
        .map(|range| [range.start, range.end].map(|address| (address - addresses[0].start) >> 21));
    assert_eq!(Vec::from_iter(pages), [[0, 2], [40, 41]]);
}

#[test]
fn each_kernel_of_one_name_is_tied_to_its_own_module() {
    let reel = open("same_names");
    let mut modules = Vec::new();
    let mut ops = reel.ops(PROCESS);
    while let Some(op) = ops.read().unwrap() {
        if let Op::Function(function) = op {
            assert_eq!(reel.text(function.name), "step");
            assert!(!modules.contains(&function.module));
            modules.push(function.module);
        }
    }
    assert_eq!(modules.len(), 8);
}

#[test]
fn what_makes_no_sense_is_named_before_anything_runs() {
    type Change = fn(Op<'_>) -> Option<Op<'_>>;
    macro_rules! change {
        ($pattern:pat => $new:expr) => {
            (|op| if let $pattern = op { $new } else { Some(op) }) as Change
        };
    }
    let outside = "outside any recorded allocation";
    for (name, change, words) in [
        ("chase", change!(Op::Allocate(_) => None), outside),
        ("globals", change!(Op::Variable(_) => None), outside),
        (
            "chase",
            change!(Op::Download(download) => Some(Download { address: download.address + 1, ..download }.into())),
            outside,
        ),
        ("virtual_memory", change!(Op::Fill(fill) => Some(Fill { count: u64::MAX, ..fill }.into())), outside),
        ("virtual_memory", change!(Op::Unmap(_) => None), "where there is some already"),
        ("device_reset", change!(Op::CreateContext(_) => None), "a context that does not exist"),
        ("stream_order", change!(Op::CreateEvent(_) => None), "an event that does not exist"),
        (
            "chase",
            change!(Op::Launch(launch) => Some(Launch { stream: Handle(999), ..launch }.into())),
            "a stream that does not",
        ),
        (
            "chase",
            change!(Op::Launch(launch) => Some(Launch { arguments: &[0], ..launch }.into())),
            "arguments of the wrong size",
        ),
        (
            "chase",
            change!(Op::Download(download) => Some(Download { bytes: 8, ..download }.into())),
            "does not match its copy",
        ),
        (
            "chase",
            change!(Op::LoadModule(load_module) => Some(LoadModule { image: Payload::Blocks(BlockList(&[1; 36])), ..load_module }.into())),
            "lacks a block",
        ),
    ] {
        let message = changed(name, change).unwrap_err().to_string();
        assert!(message.contains(words), "{name}: {message}");
    }
}

/// Plans these operations, after one that makes context 1 and one that makes stream 2.
fn made_up(ops: &[Op<'_>]) -> Result<Plan, Error> {
    let reel = open("chase");
    let mut writer = Writer::new(Vec::new());
    let context = Handle(1);
    for string in reel.strings() {
        writer.intern(string);
    }
    for fact in reel.facts().iter() {
        writer.fact(&fact);
    }
    let first: [Op<'_>; 2] = [
        CreateContext { order: 1, context, device: reel.facts().devices[0].id }.into(),
        CreateStream { order: 2, context, stream: Handle(2), ..Default::default() }.into(),
    ];
    for op in first.iter().chain(ops) {
        writer.op(PROCESS, op).unwrap();
    }
    Plan::new(&Reel::from_bytes(writer.finish().unwrap()).unwrap(), PROCESS)
}

#[test]
fn an_array_takes_memory_but_no_addresses_and_bounds_its_copies() {
    let context = Handle(1);
    let stream = Handle(2);
    let address = ARRAY_ADDRESSES.start;
    let array = CreateArray {
        order: 3,
        context,
        address,
        size: [8, 4, 0],
        element_bytes: 4,
        levels: 2,
        ..Default::default()
    };
    let texture = |order| CreateTexture { order, context, value: 1, address, ..Default::default() }.into();
    let read = |bytes| Download { order: 4, stream, address, bytes, ..Default::default() }.into();
    let destroy = DestroyTexture { order: 6, context, value: 1, is_surface: false }.into();
    let end = DestroyContext { order: 8, context }.into();

    let plan = made_up(&[array.into(), read(160), texture(5), destroy, texture(7), end]).unwrap();
    assert_eq!((plan.gpus[0].memory_bytes, plan.addresses.len()), (4 * (32 + 8), 0));
    for (ops, words) in [
        (&[array.into(), read(161)][..], "outside any recorded allocation"),
        (&[array.into(), Free { order: 4, address }.into(), texture(5)], "outside any recorded allocation"),
        (&[array.into(), texture(4), texture(5)], "one texture twice"),
        (&[CreateArray { address: 1 << 40, ..array }.into()], "where none can be"),
        (&[CreateArray { element_bytes: 0, ..array }.into()], "where none can be"),
        (&[CreateArray { size: [u32::MAX; 3], ..array }.into()], "where none can be"),
        (
            &[
                array.into(),
                CreateTexture {
                    order: 9,
                    context,
                    value: u64::MAX,
                    address,
                    descriptor_bytes: 80,
                    ..Default::default()
                }
                .into(),
            ],
            "where none can be",
        ),
        (&[CreateArray { levels: 33, ..array }.into()], "33 levels"),
        (&[Allocate { order: 3, context, address, bytes: 8 }.into()], "where none can be"),
    ] {
        let message = made_up(ops).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

/// An operation's numbers.
#[derive(Default)]
struct Numbers(std::collections::VecDeque<u64>);

impl Sink for Numbers {
    fn number(&mut self, value: u64) {
        self.0.push_back(value);
    }
    fn bytes(&mut self, _: &[u8]) {}
}

impl Source<'static> for Numbers {
    fn number(&mut self) -> u64 {
        self.0.pop_front().unwrap_or(0)
    }
    fn bytes(&mut self) -> &'static [u8] {
        &[]
    }
}

#[test]
fn no_number_in_a_file_makes_planning_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..500 {
        let name = CAPTURES[random.usize(..CAPTURES.len())];
        let outcome = changed(name, |op| {
            if random.u8(..16) != 0 {
                return Some(op);
            }
            let mut numbers = Numbers::default();
            op.put(&mut numbers);
            let number = random.usize(..numbers.0.len());
            let old = numbers.0[number];
            numbers.0[number] = [0, 1, old + 1, old ^ 1 << 21, 1 << 63, u64::MAX][random.usize(..6)];
            Op::take(op.kind(), &mut numbers)
        });
        refused += usize::from(outcome.is_err());
    }
    assert!((100..500).contains(&refused), "{refused}");
}
