//! Files that were cut, corrupted or forged.

use gpureel_format::fact::Thread;
use gpureel_format::{Error, Reel, Result, Writer};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::forge::{self, DEVICE, DICTIONARY, chunk, constant_rows, table, varints, wide_bounds};
use crate::oracle;
use crate::script::{Records, fixed_script, script, seeded, write};

const KERNEL: u64 = 33;

fn read(bytes: Vec<u8>) -> Result<Records> {
    Records::read_from(&Reel::from_bytes(bytes)?)
}

proptest! {
    #![proptest_config(seeded(2))]

    #[test]
    fn a_file_cut_at_any_byte_gives_exactly_its_whole_chunks(script in script(1).no_shrink()) {
        let bytes = write(&script);
        let whole = Reel::from_bytes(bytes.clone()).unwrap();
        let mut checked = 0;
        for cut in 0..bytes.len() {
            let kept = whole.chunks().iter().take_while(|chunk| chunk.offset + chunk.size() <= cut as u64).count();
            let reel = match Reel::from_bytes(bytes[..cut].to_vec()) {
                Err(Error::TooShort(len)) if (kept, len) == (0, cut as u64) => continue,
                outcome => outcome.unwrap(),
            };
            prop_assert!(kept > 0 && !reel.is_closed() && !reel.is_complete());
            prop_assert_eq!(reel.chunks(), &whole.chunks()[..kept]);
            // The same chunks hold the same records, so each set of them is decoded once.
            if std::mem::replace(&mut checked, kept) != kept {
                let expected = oracle::read(&bytes[..cut]).records.without_superseded().sorted();
                prop_assert_eq!(Records::read_from(&reel).unwrap(), expected);
            }
        }
        prop_assert_eq!(checked, whole.chunks().len());
    }
}

#[test]
fn a_cut_just_after_a_stored_footer_does_not_close_the_file() {
    let inner = write(&fixed_script());
    let bytes = forge::file(&[chunk(DICTIONARY, &[], &[]), chunk(200, &[], &inner)]);
    let reel = Reel::from_bytes(bytes).unwrap();
    assert_eq!((reel.is_closed(), reel.chunks().len()), (false, 2));
}

#[test]
fn a_flipped_bit_in_any_byte_is_refused_or_changes_no_record() {
    let bytes = write(&fixed_script()[..24]);
    let expected = read(bytes.clone()).unwrap();
    let mut refused = 0;
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        match read(flipped) {
            Ok(records) => assert_eq!(records, expected, "at byte {at}"),
            Err(Error::Damaged { .. } | Error::NotAReel | Error::NewerVersion(_)) => refused += 1,
            Err(other) => panic!("at byte {at}: {other}"),
        }
    }
    // Only headers and the index, which stand in for each other, can be done without.
    let bodies: usize = oracle::read(&bytes).chunks.iter().map(|chunk| chunk.stored_bytes).sum();
    assert_eq!(refused, 12 + bodies);
}

#[test]
fn forged_contents_are_read_or_refused_and_never_panic() {
    let chunks = oracle::read(&write(&fixed_script())).chunks;
    let number = prop_oneof![
        0..6u64,
        any::<u8>().prop_map(u64::from),
        (0..64u32).prop_map(|bit| 1 << bit),
        Just(u64::MAX)
    ];
    let edits = prop::collection::vec((any::<Index>(), 0..3usize, number), 1..4);
    let accepted = std::cell::Cell::new(0);
    let refused = std::cell::Cell::new(0);

    proptest!(seeded(3000), |(target: Index, in_descriptor in prop::bool::weighted(0.15), edits in edits)| {
            let original = target.get(&chunks);
    let mut descriptor = original.descriptor.clone();
    let mut body = original.body.clone();
            let bytes = if in_descriptor { &mut descriptor } else { &mut body };
            for (place, removed, number) in edits {
                let at = place.index(bytes.len() + 1);
                bytes.splice(at..bytes.len().min(at + removed), varints(&[number]));
            }
            let forged = forge::file(&[chunk(DICTIONARY, &[], &[]), chunk(original.class, &descriptor, &body)]);
            match read(forged) {
                Ok(_) => accepted.update(|count| count + 1),
                Err(Error::Damaged { .. } | Error::UnknownNeededRecord(_)) => refused.update(|count| count + 1),
                Err(other) => prop_assert!(false, "{other}"),
            }
        });
    assert!(accepted.get() > 100 && refused.get() > 100, "{accepted:?} and {refused:?}");
}

#[test]
fn sizes_are_checked_before_they_are_believed() {
    let kernels = |rest: &[u8]| chunk(DEVICE, &wide_bounds(), &table(KERNEL, 0, rest));
    let zeros = zstd::bulk::compress(&[0; 1 << 20], 1).unwrap();
    for (forged, fault) in [
        (kernels(&constant_rows(65_537, &[1], &[])), "larger than the format allows"),
        (kernels(&constant_rows(1, &[1; 257], &[])), "larger than the format allows"),
        (kernels(&varints(&[65_536, 1, 0, 1, 7])), "a number does not end"),
        (kernels(&varints(&[2, 0, 1, 0, 1 << 63])), "runs past the end"),
        (kernels(&varints(&[2, 0, 1, 1, u64::MAX, 2])), "runs past the end"),
        (kernels(&varints(&[2, 1, 0, 1, 9, 8])), "out of order"),
        (forge::packed_chunk(DEVICE, 1, &wide_bounds(), &zeros, 100), "does not decompress"),
        (forge::packed_chunk(DEVICE, 1, &wide_bounds(), &zeros, 2 << 20), "not as long as"),
    ] {
        let error = read(forge::file(&[forged])).unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn facts_cannot_multiply_one_long_string() {
    let mut writer = Writer::new(Vec::new());
    let name = writer.intern(&[b'x'; 1 << 20]);
    for tid in 0..129 {
        writer.fact(&Thread { tid, name, ..Thread::default() }.into());
    }
    assert!(matches!(Reel::from_bytes(writer.finish().unwrap()), Err(Error::Limit(_))));
}
