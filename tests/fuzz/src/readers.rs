//! What the verbs do with a file once it is open.

use gpureel_analysis::model::Selection;
use gpureel_analysis::{
    Dependencies, Diff, Entry, Job, Labels, Overview, PendingArguments, Strips, Summary, names,
};
use gpureel_format::{ProcessId, Reel, Select};
use gpureel_formats::export::{self, Format, Source, WHOLE};
use gpureel_output::Request;
use gpureel_viewer::{Document, Trace};

/// How many readers there are: each analysis, and then each export.
pub const COUNT: usize = ANALYSES.len() + Format::ALL.len();

/// Runs the reader with this index, and gives whether it had a result.
pub fn run(index: usize, reel: Reel) -> bool {
    match ANALYSES.get(index) {
        Some(analysis) => analysis(reel),
        None => exported(&reel, Format::ALL[index - ANALYSES.len()]).is_some(),
    }
}

const ANALYSES: [fn(Reel) -> bool; 8] = [
    |reel| Overview::of(&reel).is_ok(),
    view,
    |reel| Summary::of(&reel).is_ok_and(|summary| serde_json::to_vec(&summary).is_ok()),
    |reel| Dependencies::of(&reel, &Selection::default(), 100).is_ok(),
    |reel| Strips::of(&reel, &Selection::default(), 80).is_ok(),
    |reel| job(reel).is_some(),
    |reel| gpureel_replay::Plan::new(&reel, ProcessId(1)).is_ok(),
    report,
];

fn view(reel: Reel) -> bool {
    let labels = Labels::new(&reel);
    let mut arguments = PendingArguments::default();
    reel.events(Select::default()).all(|read| {
        read.is_ok_and(|(process, event)| {
            serde_json::to_vec(&Entry::new(&labels, process, &event, &mut arguments)).is_ok()
        })
    })
}

/// Merges a file with itself, and compares the two.
fn job(reel: Reel) -> Option<Diff> {
    let alone = Summary::of(&reel).ok()?;
    let mut copy = Vec::new();
    reel.copy_to(&mut copy).ok()?;
    let job = Job::of(&[("a".into(), reel), ("b".into(), Reel::from_bytes(copy).ok()?)]).ok()?;
    Some(Diff::of(&alone, &Summary::of(&job.reel).ok()?))
}

fn report(reel: Reel) -> bool {
    let trace = Trace::new("run.reel".into(), Job { reel, files: Vec::new() });
    trace.is_ok_and(|trace| Document::new(trace, None).save(1 << 20).is_ok())
}

/// The bytes of an export, or none of one that is a directory.
pub fn exported(reel: &Reel, format: Format) -> Option<Vec<u8>> {
    let folder = tempfile::tempdir().expect("a temporary directory can be made");
    let path = folder.path().join("out");
    export::write(&[Source::new(reel, WHOLE)], format, &Request::new(&path, false)).ok()?;
    Some(std::fs::read(path).unwrap_or_default())
}

/// A width, then a name as the demangler gives it. The demangler is a library's, and has a deadline of its own.
pub fn run_name(input: &[u8]) -> bool {
    let Some((&width, name)) = input.split_first() else { return false };
    let name = String::from_utf8_lossy(name);
    names::clip(&name, width.into());
    !names::shorten(&name, width.into()).is_empty()
}

pub fn name_seeds() -> Vec<Vec<u8>> {
    let names = [
        "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, std::array<char*, 3> >(int, float const*)",
        "void demo::apply<(anonymous namespace)::run(demo::Iter&)::{lambda()#1}::operator()() const::{lambda(float)#2}, (bool)1>(int)",
        "demo_gemm_bf16_f32_with_a_long_name_tn_tilesize128x64x32_stages4_execute_split_k_off_v2",
        "bool demo::operator< <名前, &(demo::f(int)), (3)>(2)>(int (*)[4], ...) [clone .kd]",
    ];
    names.iter().flat_map(|name| [16, 64].map(|width| [&[width], name.as_bytes()].concat())).collect()
}
