//! The Rust API's calls that start workers.

use gpureel::{ErrorKind, ExtractOptions, Quarry, ReplayOptions, Swap, Trace, Verdict};
use gpureel_test_needs::needs;

use crate::harness::Gpu;
use crate::own_process::with_command;

fn with_this_build(body: impl FnOnce(Gpu)) {
    with_command(env!("CARGO_BIN_EXE_gpureel").as_ref(), || body(Gpu::of_each_stack().next().unwrap()));
}

fn simulated() -> ReplayOptions {
    let mut options = ReplayOptions::default();
    options.sim = true;
    options
}

#[needs(rocm)]
#[test]
fn an_extract_passes_an_equal_kernel_and_fails_a_faulty_one() {
    with_this_build(|gpu| {
        let recording = gpu.record("capture", &gpu.cases(), &["nan"]);
        let capture = Trace::open(&recording.file).unwrap();
        let path = recording.folder.path().join("one.reel");
        let mut options = ExtractOptions::default();
        options.sim = true;
        assert_eq!(capture.extract(9999, &path, &options).unwrap_err().kind(), ErrorKind::Usage);
        assert_eq!(capture.extract(24, &path, &options).unwrap().file_bytes, path.metadata().unwrap().len());
        assert_eq!(capture.extract(24, &path, &options).unwrap_err().kind(), ErrorKind::Write);

        let extract = Trace::open(&path).unwrap();
        for (flags, verdict) in [(&[][..], Verdict::Identical), (&["-DFAULTY"], Verdict::Differs)] {
            let source = include_str!("../../../../tests/gpu/kernels/rebuilt.cu");
            let mut options = simulated();
            options.swaps.push(Swap {
                kernel: "shift".into(),
                file: gpu.stack.code_object(source, gpu.architecture, flags),
            });
            options.repeat = Some(2);
            let replay = extract.replay(&options).unwrap();
            assert_eq!(
                (replay.verdict, replay.times_ns.len(), replay.baseline_ns.len()),
                (verdict, 2, 2),
                "{replay}"
            );
        }
    });
}

#[needs(rocm)]
#[test]
fn a_shuffle_exposes_a_missing_wait() {
    with_this_build(|gpu| {
        let recording = gpu.capture("", "missing_wait", &[]);
        let capture = Trace::open(&recording.file).unwrap();
        let mut options = simulated();
        assert_eq!(capture.replay(&options).unwrap().verdict, Verdict::Identical);
        options.shuffle = Some(1);
        assert_eq!(capture.replay(&options).unwrap().verdict, Verdict::Differs);
    });
}

#[needs(rocm)]
#[test]
fn a_buffer_has_the_nan_that_the_search_names_and_its_errors_have_kinds() {
    with_this_build(|gpu| {
        let recording = gpu.record("capture", &gpu.cases(), &["nan"]);
        let capture = Trace::open(&recording.file).unwrap();
        assert_eq!(capture.find(Quarry::Nan, &simulated()).unwrap().launch, Some(121));
        assert!(capture.why(121, Some(1), &simulated()).unwrap().to_string().contains("  launch 120, of "));
        let buffer = capture.buffer(121, "arg1", None, &simulated()).unwrap();
        let (values, _) = buffer.as_chunks();
        assert_eq!(values.len(), 4096);
        assert_eq!(values.iter().position(|&value| f32::from_le_bytes(value).is_nan()), Some(77));
        assert_eq!(capture.buffer(121, "arg1", Some(12), &simulated()).unwrap(), buffer[..12]);

        let faulty = gpu.record("capture", &gpu.cases(), &["fault"]);
        let faulty = Trace::open(&faulty.file).unwrap();
        let [old, new] = [&[][..], &["kernel"]].map(|ways| gpu.capture("", "two_versions", ways));
        let [old_trace, new_trace] = [&old, &new].map(|recording| Trace::open(&recording.file).unwrap());
        assert_eq!(old_trace.find_difference(&new_trace, &simulated()).unwrap().launch, Some(4));
        for (trace, launch, name, kind, words) in [
            (&capture, 1, "arg9", ErrorKind::Usage, "arg9 is in no buffer"),
            (&capture, 9999, "arg1", ErrorKind::Usage, "no launch 9999"),
            (&faulty, 121, "arg1", ErrorKind::Unavailable, "faulted: "),
        ] {
            let error = trace.buffer(launch, name, None, &simulated()).unwrap_err();
            assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
        }
    });
}
