//! Just enough DER to take a certificate or a key apart and put it together again.

pub const BIT_STRING: u8 = 0x03;
pub const OID: u8 = 0x06;
pub const UTF8_STRING: u8 = 0x0c;
pub const SEQUENCE: u8 = 0x30;
pub const SET: u8 = 0x31;

pub fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = content.len().to_be_bytes();
    let digits: Vec<u8> = length.into_iter().skip_while(|byte| *byte == 0).collect();
    match content.len() {
        short @ 0..128 => [&[tag, short as u8], content].concat(),
        _ => [&[tag, 0x80 | digits.len() as u8], &digits[..], content].concat(),
    }
}

/// The lengths of the first element's header and content.
fn measure(bytes: &[u8]) -> (usize, usize) {
    match usize::from(bytes[1]) {
        short @ 0..128 => (2, short),
        long => {
            let header = 2 + long - 128;
            (header, bytes[2..header].iter().fold(0, |length, byte| length << 8 | usize::from(*byte)))
        }
    }
}

pub fn content(element: &[u8]) -> &[u8] {
    &element[measure(element).0..]
}

pub fn children(element: &[u8]) -> Vec<&[u8]> {
    let mut rest = content(element);
    let mut children = Vec::new();
    while !rest.is_empty() {
        let (header, length) = measure(rest);
        children.push(rest.split_off(..header + length).unwrap());
    }
    children
}
