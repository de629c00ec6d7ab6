//! A shell's frames must read the same wherever the network cuts them, and what we write must read back.

use crate::base::model::UpgradeProtocol;
use crate::gateway::recording::wire::{Channel, Event, Wire};

/// This is each channel's data, or `None` if the frames are malformed.
pub type Reading = Option<[Vec<u8>; 5]>;

/// The first byte picks the protocol and the direction, the second the size of the pieces, and the rest is frames.
pub fn shell_frames(input: &[u8]) {
    let [choice, size, frames @ ..] = input else { return };
    let is_client = choice & 1 == 0;
    let wire = || match (choice >> 1) % 3 {
        0 => Wire::new(UpgradeProtocol::WebSocket, "v5.channel.k8s.io"),
        1 => Wire::new(UpgradeProtocol::WebSocket, "base64.channel.k8s.io"),
        _ => Wire::new(UpgradeProtocol::Spdy, "v4.channel.k8s.io"),
    };
    let whole = read(&mut wire(), is_client, frames, frames.len().max(1));
    let pieces = read(&mut wire(), is_client, frames, usize::from(*size).max(1));
    // Base64 that goes on after its padding is refused only if both parts come at once.
    assert!(whole == pieces || (whole.is_none() && (choice >> 1) % 3 == 1), "{whole:?} is not {pieces:?}");

    if let Some(frame) = wire().frame(Channel::Stdout, frames) {
        let read = read(&mut wire(), false, &frame, usize::from(*size).max(1));
        assert_eq!(read.expect("our own frame is well formed")[Channel::Stdout as usize], frames);
    }
}

pub fn read(wire: &mut Wire, is_client: bool, frames: &[u8], size: usize) -> Reading {
    let mut channels: [Vec<u8>; 5] = Default::default();
    let mut sink = |event: Event| {
        if let Event::Data(channel, data) = event {
            channels[channel as usize].extend(data);
        }
    };
    for mut piece in frames.chunks(size) {
        if is_client {
            wire.read_client(piece, &mut sink).ok()?;
        }
        while !is_client && !piece.is_empty() {
            wire.read_upstream(&mut piece, &mut sink).ok()?;
        }
    }
    Some(channels)
}
