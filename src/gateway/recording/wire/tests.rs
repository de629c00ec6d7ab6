//! Well-formed frames read the same in pieces of any size, and those that could be read two ways are refused.

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compress, Compression, FlushCompress};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::commands::internals::shell_frames::{Reading, read, shell_frames};

fn masked(first: u8, payload: &[u8]) -> Vec<u8> {
    let mask = [1, 2, 3, 4];
    let masked = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
    [first, 0x80 | payload.len() as u8].into_iter().chain(mask).chain(masked).collect()
}

fn spdy(first: u32, payload: &[u8]) -> Vec<u8> {
    [&first.to_be_bytes(), &(payload.len() as u32).to_be_bytes(), payload].concat()
}

/// Opens streams 1, 3, 5 and so on, each with these headers and then `trailing`.
fn streams(headers: &[&[(&str, &str)]], trailing: &[u8]) -> Vec<u8> {
    let mut deflater = Compress::new(Compression::best(), true);
    // This is the checksum that every SPDY/3 peer sends.
    assert_eq!(deflater.set_dictionary(spdy::dictionary()).unwrap(), 0xe3c6_a7c2);
    let sized = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
    let frames = headers.iter().zip((1_u32..).step_by(2)).flat_map(|(headers, id)| {
        let pairs = headers.iter().flat_map(|(name, value)| [sized(name), sized(value)].concat());
        let block: Vec<u8> = (headers.len() as u32).to_be_bytes().into_iter().chain(pairs).collect();
        let mut payload = [&id.to_be_bytes()[..], &[0; 6]].concat();
        payload.reserve(1000);
        deflater.compress_vec(&[&block, trailing].concat(), &mut payload, FlushCompress::Sync).unwrap();
        spdy(0x8003_0001, &payload)
    });
    frames.collect()
}

fn usual_streams() -> Vec<u8> {
    let types = ["error", "stdin", "stdout", "resize"].map(|name| [("streamtype", name)]);
    streams(&types.each_ref().map(|headers| &headers[..]), b"")
}

fn channels(all: [&str; 5]) -> Reading {
    Some(all.map(|text| text.as_bytes().to_vec()))
}

#[test]
fn spdy_streams_are_told_apart_by_their_headers() {
    let client = [usual_streams(), spdy(3, b"ls\n"), spdy(0x8003_0006, &[0; 4]), spdy(7, b"{}")].concat();
    let upstream =
        [spdy(0x8003_0002, &[0, 0, 0, 5, 9]), spdy(5, b"out"), spdy(1, b"status"), spdy(99, b"!")].concat();
    for size in [1, 3, 1000] {
        let mut wire = Wire::new(UpgradeProtocol::Spdy, "");
        assert_eq!(read(&mut wire, true, &client, size), channels(["ls\n", "", "", "", "{}"]));
        assert_eq!(wire.frame(Channel::Stdout, b"hi"), None);
        assert_eq!(read(&mut wire, false, &upstream, size), channels(["", "out!", "", "status", ""]));
        assert_eq!(wire.frame(Channel::Stdout, b"hi"), Some(spdy(5, b"hi")));
    }
}

#[test]
fn spdy_frames_that_go_could_read_otherwise_are_malformed() {
    let (error, stdout) = (("streamtype", "error"), ("streamtype", "stdout"));
    for frames in [
        streams(&[&[error, stdout]], b""),
        streams(&[&[("streamtype", "stdout\0error")]], b""),
        streams(&[&[error], &[error]], b""),
        streams(&[&[error]], b"\0\0\0\x01"),
        streams(&[&[]], b""),
        [streams(&[&[error]], b""), streams(&[&[stdout]], b"")].concat(),
        spdy(0x8003_0006, &[0; 40]),
        spdy(0x8003_0004, &[0; 12]),
        spdy(0x8003_0008, &[0; 12]),
    ] {
        assert_eq!(read(&mut Wire::new(UpgradeProtocol::Spdy, ""), true, &frames, 1000), None, "{frames:?}");
    }
}

#[test]
fn websocket_messages_are_joined_and_a_clients_fragments_cannot_hide_input() {
    let wire = |name| Wire::new(UpgradeProtocol::WebSocket, name);
    let input =
        [masked(0x02, b"\0a"), masked(0x89, b"ping"), masked(0x80, b"b"), masked(0x82, b"\x04{}")].concat();
    let output = b"\x01\x031b3\x8a\x00\x80\x02V0\x81\x052ZQ==";
    for size in [1, 3, 1000] {
        assert_eq!(read(&mut wire(""), true, &input, size), channels(["ab", "", "", "", "{}"]));
        assert_eq!(
            read(&mut wire("base64.channel.k8s.io"), false, output, size),
            channels(["", "out", "e", "", ""])
        );
    }
    for frames in [
        [masked(0x02, b"\x04"), masked(0x80, b"\0rm")].concat(),
        masked(0xc2, b"\0compressed"),
        masked(0x80, b"\0"),
        masked(0x83, b"\0"),
        b"\x82\x02\0a".to_vec(),
    ] {
        assert_eq!(read(&mut wire(""), true, &frames, 1000), None, "{frames:?}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 1024, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_frames_read_the_same_in_pieces(
        choice in 0..6_u8, size: u8, text in ".{0,20}", damage in any::<Option<(Index, u8)>>()
    ) {
        let encoded = format!("{}{}", choice & 1, BASE64_STANDARD.encode(&text));
        let raw = [&[choice & 1], text.as_bytes()].concat();
        let mut frames = match choice {
            0 => masked(0x82, &raw),
            1 => [&[0x82, raw.len() as u8], &raw[..]].concat(),
            2 => masked(0x81, encoded.as_bytes()),
            3 => [&[0x81, encoded.len() as u8], encoded.as_bytes()].concat(),
            _ => [usual_streams(), spdy(3, text.as_bytes())].concat(),
        }
        .repeat(if choice < 4 { 3 } else { 1 });
        if let Some((at, byte)) = damage {
            *at.get_mut(&mut frames) = byte;
        }
        shell_frames(&[&[choice, size], &frames[..]].concat());
    }
}
