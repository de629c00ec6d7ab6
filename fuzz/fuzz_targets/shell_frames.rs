#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| propylon::internals::shell_frames(input));
