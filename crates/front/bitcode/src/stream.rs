//! The little that must be known of bitcode before a toolchain may read it.
//!
//! After its magic number a file is a run of blocks, each with two words in front: one that says
//! "enter a block" with the block's ID, and the block's length in words. The first block names the
//! LLVM that wrote the file.

use bytes::Bytes;
use kiln_offload::bitcode::is_bitcode;

const IDENTIFICATION_BLOCK: u32 = 13;

/// Separates the files that `ld -r` has laid end to end in a section. Anything else is left whole.
pub fn split(mut section: Bytes) -> Vec<Bytes> {
    let mut files = Vec::new();
    while is_bitcode(&section) {
        let mut end = 4;
        while let Some((_, block)) = block_at(&section, end) {
            end += 8 + block.len();
        }
        let next = end + section[end..].iter().take_while(|&&byte| byte == 0).count();
        if next < section.len() && !is_bitcode(&section[next..]) {
            break;
        }
        files.push(section.split_to(next).slice(..end));
    }
    if !section.is_empty() {
        files.push(section);
    }
    files
}

/// Such as `19.1.7`.
pub fn writer_version(bitcode: &[u8]) -> Option<String> {
    let (IDENTIFICATION_BLOCK, block) = block_at(bitcode, 4)? else { return None };
    let mut position = 0;
    let mut bits = |count: usize| {
        position += count;
        (position - count..position)
            .rev()
            .try_fold(0, |value, bit| Some(value << 1 | usize::from(block.get(bit / 8)? >> (bit % 8) & 1)))
    };
    // An abbreviation for "record 1, an array of six-bit characters", its use, then the length.
    let (_definition, element, _use, length) = (bits(23)?, bits(4)?, bits(5)?, bits(6)?);
    if element != 0b1000 || length >= 32 {
        return None;
    }
    let alphabet: Vec<_> = ('a'..='z').chain('A'..='Z').chain('0'..='9').chain(['.', '_']).collect();
    let writer: String = (0..length).map(|_| Some(alphabet[bits(6)?])).collect::<Option<_>>()?;
    writer.strip_prefix("LLVM").map(Into::into)
}

fn block_at(file: &[u8], offset: usize) -> Option<(u32, &[u8])> {
    let (opening, rest) = file.get(offset..)?.split_first_chunk()?;
    let (words, rest) = rest.split_first_chunk()?;
    let opening = u32::from_le_bytes(*opening);
    let block = rest.get(..u32::from_le_bytes(*words) as usize * 4)?;
    (opening & 3 == 1).then_some((opening >> 2 & 0xff, block))
}
