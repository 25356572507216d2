//! Code, data and checks in a capture.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use gpureel_format::op::{Download, Launch, LoadModule, Op, Upload};
use gpureel_format::{BLOCK_BYTES, BlockRef, Class, Payload, ProcessId, Reel};
use gpureel_session::Session;

use crate::guest::poll;
use crate::harness::*;

/// Bytes that do not compress.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn upload(session: &Session, address: u64, data: &[u8]) {
    session.op(Upload {
        order: session.next_order(),
        address,
        data: Payload::Inline(data),
        ..Upload::default()
    });
    poll(session, 1);
}

fn each_op(reel: &Reel, mut visit: impl FnMut(Op<'_>)) -> usize {
    let mut ops = reel.ops(ProcessId(1));
    let mut count = 0;
    while let Some(op) = ops.read().unwrap() {
        visit(op);
        count += 1;
    }
    count
}

fn blocks(reel: &Reel) -> usize {
    reel.chunks().iter().filter(|chunk| chunk.class == Some(Class::Block)).count()
}

#[test]
fn uploads_of_every_size_from_many_threads_come_back_exactly() {
    const SIZES: [usize; 7] = [0, 1, 4096, 4097, BLOCK_BYTES, BLOCK_BYTES + 1, 2 * BLOCK_BYTES + 3];
    let (reel, ended) = record("capture --ring-size 4K", |session| {
        assert!(session.knows_new_memory());
        let uploads =
            |seed| SIZES.iter().for_each(|&len| upload(session, seed << 32 | len as u64, &noise(seed, len)));
        std::thread::scope(|scope| (1..=3).for_each(|seed| drop(scope.spawn(move || uploads(seed)))));
    });
    let count = each_op(&reel, |op| {
        let Op::Upload(Upload { address, data, .. }) = op else { panic!("{op:?}") };
        assert!(reel.payload(data).unwrap() == noise(address >> 32, address as u32 as usize), "{address:x}");
    });
    assert_eq!(count, 3 * SIZES.len());
    ended.says_once("`gpureel replay out.reel`");
}

#[test]
fn equal_blocks_are_stored_once_even_from_a_payload_larger_than_the_arena() {
    let (reel, _) = record("capture", |session| {
        upload(session, 0, &noise(1, 2 * BLOCK_BYTES).repeat(18));
        upload(session, 0, &noise(1, BLOCK_BYTES));
    });
    let mut sizes = Vec::new();
    each_op(&reel, |mut op| sizes.push(op.payload_mut().unwrap().0.size() as usize / BLOCK_BYTES));
    assert_eq!((sizes, blocks(&reel)), (vec![36, 1], 2));
}

#[test]
fn code_is_compressed_harder_than_data() {
    fn code() -> Vec<u8> {
        fs::read("/bin/sh").unwrap()
    }
    let (as_data, _) = record("capture", |session| upload(session, 0, &code()));
    let (as_code, _) = record("capture", |session| {
        session.op(LoadModule { order: 1, image: Payload::Inline(&code()), ..LoadModule::default() });
        poll(session, 1);
    });
    let count =
        each_op(&as_code, |mut op| assert!(as_code.payload(*op.payload_mut().unwrap().0).unwrap() == code()));
    assert!(count == 1 && as_code.size() + 1000 < as_data.size(), "{} {}", as_code.size(), as_data.size());
}

#[test]
fn a_check_is_stored_as_hashes_alone_unless_it_is_a_scalar() {
    let (reel, _) = record("capture", |session| {
        for bytes in [8, 9, 4096, BLOCK_BYTES as u64 + 5] {
            let expected = Payload::Inline(&noise(bytes, bytes as usize));
            session.op(Download { order: session.next_order(), bytes, expected, ..Download::default() });
        }
        poll(session, 1);
    });
    let count = each_op(&reel, |op| match op {
        Op::Download(Download { bytes: 8, expected, .. }) => {
            assert_eq!(expected, Payload::Inline(&noise(8, 8)))
        }
        Op::Download(Download { bytes, expected: Payload::Blocks(list), .. }) => {
            assert!(list.iter().eq(noise(bytes, bytes as usize).chunks(BLOCK_BYTES).map(BlockRef::of)));
        }
        _ => panic!("{op:?}"),
    });
    assert_eq!((count, blocks(&reel)), (4, 0));
    assert!(reel.size() < 4096);
}

#[test]
fn arguments_too_large_for_the_ring_go_by_the_arena() {
    let (reel, _) = record("capture --ring-size 4K", |session| {
        for launch in [8, 32 << 10, 8] {
            let arguments = &noise(launch, launch as usize);
            session.op(Launch { order: session.next_order(), launch, arguments, ..Launch::default() });
        }
        poll(session, 1);
    });
    let count = each_op(&reel, |op| {
        let Op::Launch(Launch { launch, arguments, .. }) = op else { panic!("{op:?}") };
        assert!(arguments == noise(launch, launch as usize));
    });
    assert_eq!(count, 3);
}

#[test]
fn a_capture_is_private_even_over_a_public_file() {
    let site = Site::new();
    for flags in ["capture", "capture --force"] {
        run(&mut site.recording(flags, |session| poll(session, 1))).expect_status(0);
        assert_eq!(fs::metadata(site.path(FILE)).unwrap().permissions().mode() & 0o777, 0o600);
        assert!(site.reel().is_complete());
        fs::write(site.path(FILE), noise(0, 100_000)).unwrap();
        fs::set_permissions(site.path(FILE), fs::Permissions::from_mode(0o644)).unwrap();
    }
}
