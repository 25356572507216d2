use gpureel_format::{BLOCK_BYTES, BlockList, BlockRef, Class, Error, PackedBlock, Payload, Reel, Writer};

use crate::oracle;

#[test]
fn equal_pieces_are_stored_once() {
    let [a, b] = [1, 2].map(|byte| vec![byte; BLOCK_BYTES]);
    let payloads = [[&a[..], &b, &a, b"tail"].concat(), [&b[..], b"tail"].concat(), Vec::new()];
    let mut writer = Writer::new(Vec::new());
    let lists = payloads.each_ref().map(|contents| writer.payload(contents).unwrap());
    writer.block(PackedBlock::new(BlockRef::of(b"tail"), b"tail").unwrap()).unwrap();
    let bytes = writer.finish().unwrap();

    let reel = Reel::from_bytes(bytes.clone()).unwrap();
    let by_the_specification = oracle::read(&bytes);
    assert_eq!(Vec::from_iter(reel.chunks().iter().map(|chunk| chunk.class)), [Some(Class::Block); 3]);
    for (contents, list) in payloads.iter().zip(&lists) {
        let payload = Payload::Blocks(BlockList(list));
        assert_eq!(payload.size(), contents.len() as u64);
        assert!(reel.payload(payload).unwrap() == *contents);
        assert!(by_the_specification.payload(list) == *contents);
    }
}

#[test]
fn a_block_is_checked_against_its_hash_and_length() {
    let claimed = BlockRef::of(b"weights");
    let sound = BlockRef::of(b"biases");
    let mut writer = Writer::new(Vec::new());
    writer.block(PackedBlock::new(claimed, b"wejghts").unwrap()).unwrap();
    writer.payload(b"biases").unwrap();
    let reel = Reel::from_bytes(writer.finish().unwrap()).unwrap();

    assert_eq!(reel.block(sound).unwrap(), b"biases");
    assert!(matches!(reel.block(claimed), Err(Error::Damaged { .. })));
    assert!(matches!(reel.block(BlockRef { len: 5, ..sound }), Err(Error::MissingBlock)));
    assert!(matches!(reel.block(BlockRef::of(b"other")), Err(Error::MissingBlock)));
    assert!(matches!(reel.payload(Payload::Absent), Err(Error::MissingBlock)));
}
