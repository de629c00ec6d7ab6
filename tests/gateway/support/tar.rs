//! Archives of one plain file, which is all that `kubectl cp` needs here.

use std::ops::Range;

const BLOCK: usize = 512;
const NAME: Range<usize> = 0..100;
const MODE: Range<usize> = 100..108;
const SIZE: Range<usize> = 124..136;
const CHECKSUM: Range<usize> = 148..156;
const MAGIC: Range<usize> = 257..265;

pub fn pack(name: &str, content: &[u8]) -> Vec<u8> {
    let mut archive = vec![0; BLOCK];
    archive[..name.len()].copy_from_slice(name.as_bytes());
    archive[MODE].copy_from_slice(b"0000644\0");
    archive[SIZE].copy_from_slice(format!("{:011o}\0", content.len()).as_bytes());
    archive[MAGIC].copy_from_slice(b"ustar  \0");
    archive[CHECKSUM].fill(b' ');
    let sum: u32 = archive.iter().copied().map(u32::from).sum();
    archive[CHECKSUM].copy_from_slice(format!("{sum:07o}\0").as_bytes());
    archive.extend(content);
    archive.resize(archive.len().next_multiple_of(BLOCK) + 2 * BLOCK, 0);
    archive
}

/// The file's name and content.
pub fn unpack(archive: &[u8]) -> (String, Vec<u8>) {
    let text = |field: Range<usize>| str::from_utf8(&archive[field]).unwrap().trim_end_matches('\0');
    let size = usize::from_str_radix(text(SIZE), 8).unwrap();
    (text(NAME).to_owned(), archive[BLOCK..][..size].to_vec())
}
