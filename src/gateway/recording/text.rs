//! A [`Decoder`] turns one channel's bytes into text. From a pipe it leaves out what is not text, but never for
//! good: a stray byte must not hide the rest of a shell.

use std::borrow::Cow;
use std::ops::Range;

use aws_lc_rs::digest::{Context, SHA256};

use crate::base::model::hex;
use crate::base::model::recording::Binary;

/// A pipe's bytes are judged this many at a time, so that binary data takes no text with it.
const BLOCK_BYTES: usize = 128;
/// A shorter block is text, unless it follows binary data.
const MIN_BINARY_BYTES: usize = 16;
/// Random data has twice this many control bytes in a block.
const MANY_CONTROLS: u8 = 6;
/// Next to binary data, text is told from chance by a line of this length, or by `MIN_TEXT_BYTES` without an end.
const MIN_LINE_BYTES: usize = 4;
const MIN_TEXT_BYTES: usize = 32;
const TAR_MAGIC: (Range<usize>, &[u8]) = (257..262, b"ustar");

pub enum Piece<'p> {
    Text(&'p str),
    BinaryStarts,
}

pub struct Decoder {
    /// This is the start of a character whose end has not come.
    partial: Vec<u8>,
    /// A terminal shows whatever it is sent, so all of its bytes count as text.
    pipe: Option<Box<Pipe>>,
}

struct Pipe {
    hash: Context,
    size: u64,
    may_be_tar: bool,
    is_tar: bool,
    is_in_binary: bool,
    has_binary: bool,
}

impl Decoder {
    /// With `may_be_tar`, a pipe that starts as a tar archive is left out whole, with the text files in it.
    pub fn new(is_terminal: bool, may_be_tar: bool) -> Self {
        let pipe = || {
            let hash = Context::new(&SHA256);
            Pipe { hash, size: 0, may_be_tar, is_tar: false, is_in_binary: false, has_binary: false }
        };
        Self { partial: Vec::new(), pipe: (!is_terminal).then(|| Box::new(pipe())) }
    }

    pub fn read(&mut self, bytes: &[u8], sink: &mut impl FnMut(Piece)) {
        if let Some(pipe) = &mut self.pipe {
            pipe.is_tar |= pipe.may_be_tar && pipe.size == 0 && bytes.get(TAR_MAGIC.0) == Some(TAR_MAGIC.1);
            pipe.hash.update(bytes);
            pipe.size += bytes.len() as u64;
            if pipe.is_tar {
                return pipe.leave_out(sink);
            }
        }
        let joined = match self.partial.is_empty() {
            true => Cow::Borrowed(bytes),
            false => Cow::Owned([&self.partial, bytes].concat()),
        };
        let (mut rest, partial) = joined.split_at(joined.len() - partial_length(&joined));
        self.partial = partial.to_vec();
        if let Some(pipe) = &mut self.pipe {
            let is_text = memchr::memchr(0, rest).is_none() && str::from_utf8(rest).is_ok();
            while !is_text && let Some(binary) = binary_stretch(rest, pipe.is_in_binary) {
                pipe.is_in_binary &= binary.start == 0;
                text(&rest[..binary.start], sink);
                pipe.leave_out(sink);
                rest = &rest[binary.end..];
            }
            pipe.is_in_binary &= rest.is_empty();
        }
        text(rest, sink);
    }

    /// Returns the size and the hash of the stream, if some of it was left out.
    pub fn finish(&mut self, stream: &str, sink: &mut impl FnMut(Piece)) -> Option<Binary> {
        let pipe = self.pipe.take();
        if pipe.as_ref().is_none_or(|pipe| !pipe.is_in_binary) {
            text(&self.partial, sink);
        }
        let Pipe { hash, size, .. } = *pipe.filter(|pipe| pipe.has_binary)?;
        Some(Binary { stream: stream.to_owned(), size, sha256: hex(hash.finish().as_ref()) })
    }
}

impl Pipe {
    fn leave_out(&mut self, sink: &mut impl FnMut(Piece)) {
        self.has_binary = true;
        if !std::mem::replace(&mut self.is_in_binary, true) {
            sink(Piece::BinaryStarts);
        }
    }
}

fn text(bytes: &[u8], sink: &mut impl FnMut(Piece)) {
    match str::from_utf8(bytes) {
        Ok("") => {}
        // The lossy conversion is many times slower, even where it loses nothing.
        Ok(text) => sink(Piece::Text(text)),
        Err(_) => sink(Piece::Text(&String::from_utf8_lossy(bytes))),
    }
}

/// Counts the bytes at the end that are the start of a character.
fn partial_length(bytes: &[u8]) -> usize {
    let is_partial = |length: &usize| {
        let error = str::from_utf8(&bytes[bytes.len() - length..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_partial).unwrap_or(0)
}

fn is_control(byte: u8) -> bool {
    matches!(byte, 0x01..=0x06 | 0x10..=0x1a | 0x1c..=0x1f | 0x7f)
}

/// A block is binary if over a quarter of it is NULs or no UTF-8, or if some is and it has many control bytes.
fn is_binary(block: &[u8], follows_binary: bool) -> bool {
    let nuls = block.iter().map(|byte| u8::from(*byte == 0)).sum::<u8>();
    let controls = block.iter().map(|byte| u8::from(is_control(*byte))).sum::<u8>();
    let (is_short, is_utf8) = (block.len() < MIN_BINARY_BYTES, str::from_utf8(block).is_ok());
    let odd = || usize::from(nuls) + block.utf8_chunks().map(|chunk| chunk.invalid().len()).sum::<usize>();
    (follows_binary || !is_short)
        && (nuls > 0 || !is_utf8)
        && (controls >= MANY_CONTROLS || (is_short && !is_utf8) || odd() * 4 > block.len())
}

/// Finds the first run of binary blocks, less any text at its two ends.
fn binary_stretch(bytes: &[u8], follows_binary: bool) -> Option<Range<usize>> {
    let mut blocks = bytes.chunks(BLOCK_BYTES).enumerate();
    let (first, _) = blocks.find(|(index, block)| is_binary(block, follows_binary && *index == 0))?;
    let end = blocks
        .find(|(_, block)| !is_binary(block, true))
        .map_or(bytes.len(), |(index, _)| index * BLOCK_BYTES);
    let run = &bytes[first * BLOCK_BYTES..end];

    let valid =
        str::from_utf8(&run[..run.len().min(BLOCK_BYTES)]).map_or_else(|it| it.valid_up_to(), str::len);
    let plain = run[..valid].iter().take_while(|byte| **byte != 0 && !is_control(**byte)).count();
    let lines = || memchr::memrchr(b'\n', &run[..plain]).map_or(0, |at| at + 1);
    let head = match plain {
        MIN_TEXT_BYTES.. => plain,
        _ if first > 0 || !follows_binary => lines(),
        _ => 0,
    };

    let after_control = run.iter().rposition(|byte| *byte == 0 || is_control(*byte)).map_or(0, |at| at + 1);
    let tail = run[after_control.max(head + 1)..].utf8_chunks().last().filter(|it| it.invalid().is_empty());
    let least = |tail: &str| if tail.ends_with('\n') { MIN_LINE_BYTES } else { MIN_TEXT_BYTES };
    let tail = tail.map(|it| it.valid()).filter(|tail| end < bytes.len() || tail.len() >= least(tail));
    Some(end - run.len() + head..end - tail.map_or(0, str::len))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::model::sha256;

    /// Returns the text, with `<binary>` where data was left out.
    fn decoded(mut decoder: Decoder, frames: &[&[u8]]) -> (String, Option<Binary>) {
        let mut all = String::new();
        let mut sink = |piece: Piece| match piece {
            Piece::Text(text) => all.push_str(text),
            Piece::BinaryStarts => all.push_str("<binary>"),
        };
        frames.iter().for_each(|frame| decoder.read(frame, &mut sink));
        let binary = decoder.finish("stdout", &mut sink);
        (all, binary)
    }

    fn noise() -> Vec<u8> {
        (0..64).flat_map(|seed: u8| sha256([seed])).chain([0xff]).collect()
    }

    #[test]
    fn characters_come_out_whole_however_they_are_split() {
        let text = "aé€😀 日本語\n";
        for (size, is_terminal) in (1..5).flat_map(|size| [(size, true), (size, false)]) {
            let frames: Vec<_> = text.as_bytes().chunks(size).collect();
            assert_eq!(decoded(Decoder::new(is_terminal, false), &frames).0, text);
        }
        assert_eq!(decoded(Decoder::new(true, false), &[b"a\xe2\x82"]).0, "a\u{fffd}");
    }

    #[test]
    fn binary_data_in_a_pipe_leaves_a_hash_and_hides_no_text_around_it() {
        let whole = [b"before\n", &noise()[..], b"after\n"].concat();
        for frames in [vec![&whole[..]], vec![b"before\n", &noise()[..1000], &noise()[1000..], b"after\n"]] {
            let (text, binary) = decoded(Decoder::new(false, true), &frames);
            let binary = binary.unwrap();
            assert_eq!(text, "before\n<binary>after\n");
            assert_eq!((binary.size, binary.sha256), (whole.len() as u64, hex(&sha256(&whole))));
        }
        assert!(decoded(Decoder::new(true, true), &[&whole]).1.is_none());
        let every_byte = (0..=u8::MAX).collect::<Vec<_>>().repeat(8);
        assert_eq!(decoded(Decoder::new(false, true), &[&every_byte]).0, "<binary>");
    }

    #[test]
    fn text_between_binary_data_is_kept_and_any_bytes_can_be_read() {
        let secret = "a line of the secret\n".repeat(20);
        for frames in [
            vec![[&noise()[..], secret.as_bytes(), &noise()].concat()],
            vec![[&[0; 200], secret.as_bytes(), &[0]].concat()],
            vec![vec![0; 16], [secret.as_bytes(), &[0]].concat()],
        ] {
            let frames: Vec<_> = frames.iter().map(Vec::as_slice).collect();
            let (text, binary) = decoded(Decoder::new(false, false), &frames);
            assert!(text.contains(secret.trim_end()) && binary.is_some(), "{text}");
        }
        let mixed = [secret.as_bytes(), &noise(), &[0; 70], b"\n\xff\n"].concat().repeat(2);
        for size in 1..300 {
            let frames: Vec<_> = mixed.chunks(size).collect();
            assert!(decoded(Decoder::new(false, false), &frames).0.starts_with(&secret));
        }
    }

    #[test]
    fn a_few_odd_bytes_do_not_make_text_binary() {
        for bytes in [
            &b"\0secret"[..],
            b"HOME=/root\0PATH=/usr/bin\0TOKEN=secret\0",
            b"caf\xe9 au lait, cr\xe8me secret",
        ] {
            let (text, binary) = decoded(Decoder::new(false, true), &[bytes]);
            assert!(text.contains("secret") && binary.is_none(), "{text}");
        }
    }

    #[test]
    fn a_tar_archive_is_left_out_whole_only_where_one_is_expected() {
        let header = [&[0; 257][..], b"ustar", &[0; 250]].concat();
        let frames = [&header[..], b"the text of a file\n"];
        assert_eq!(decoded(Decoder::new(false, true), &frames).0, "<binary>");
        assert_eq!(decoded(Decoder::new(false, false), &frames).0, "<binary>the text of a file\n");
    }
}
