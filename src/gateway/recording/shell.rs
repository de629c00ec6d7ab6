//! A [`Shell`] turns what passes through an exec or an attach into the events of its recording.

use serde_json::Value;

use super::spool::Spool;
use super::text::{Decoder, Piece};
use super::wire::{Channel, Event, Malformed, Wire};
use crate::base::model::recording::{Spec, Status};
use crate::base::model::{Refusal, UpgradeProtocol, query};

const MAX_STATUS_BYTES: usize = 16 << 10;
const MAX_RESIZE_BYTES: usize = 1 << 10;
const MAX_MESSAGE_CHARS: usize = 1000;
const STREAM_NAMES: [&str; 3] = ["stdin", "stdout", "stderr"];

/// The request says this much about its shell.
#[derive(Clone, Copy)]
pub struct Options {
    has_stdin: bool,
    has_stdout: bool,
    is_terminal: bool,
    is_tar: bool,
    keeps_input: bool,
}

impl Options {
    pub fn of(query: &str, spec: &Spec) -> Self {
        Self {
            has_stdin: query::flag(query, "stdin"),
            has_stdout: query::flag(query, "stdout"),
            is_terminal: spec.tty,
            is_tar: is_tar(&spec.command),
            keeps_input: spec.input,
        }
    }
}

/// With `--retries`, `kubectl cp` runs `tar` through a shell, which must then run nothing else.
fn is_tar(command: &[String]) -> bool {
    let is_copy = |script: &str| {
        let (path, offset) = script.strip_prefix("tar cf - ")?.split_once(" | tail -c+")?;
        let is_plain = |c: char| c.is_alphanumeric() || "/._-+=@:, ".contains(c);
        offset.parse::<u64>().ok().filter(|_| path.chars().all(is_plain))
    };
    match command {
        [shell, flag, script] if shell == "sh" && flag == "-c" => is_copy(script).is_some(),
        _ => command.first().is_some_and(|program| program == "tar"),
    }
}

pub struct Shell {
    wire: Wire,
    channels: Channels,
    protocol: String,
    /// A terminal is yet to be told that it is recorded.
    pub owes_notice: bool,
}

struct Channels {
    /// These are for stdin, stdout and stderr.
    decoders: [Decoder; 3],
    keeps_input: bool,
    status: Vec<u8>,
    /// Before version 4, the status is an error's text, or nothing.
    has_json_status: bool,
    is_finished: bool,
    resize: Vec<u8>,
}

impl Shell {
    pub fn new(options: Options, protocol: UpgradeProtocol, subprotocol: &str) -> Self {
        // Any other command could print a tar header, and so hide all that follows it.
        let may_be_tar = [options.is_tar, options.is_tar && !options.has_stdin, false];
        Self {
            wire: Wire::new(protocol, subprotocol),
            channels: Channels {
                decoders: may_be_tar.map(|may_be_tar| Decoder::new(options.is_terminal, may_be_tar)),
                keeps_input: options.keeps_input,
                status: Vec::new(),
                has_json_status: subprotocol.starts_with("v4.") || subprotocol.starts_with("v5."),
                is_finished: false,
                resize: Vec::new(),
            },
            protocol: format!("{} {subprotocol}", protocol.name()).trim_end().to_owned(),
            owes_notice: options.is_terminal && options.has_stdout,
        }
    }

    pub fn read_client(&mut self, bytes: &[u8], spool: &Spool) -> Result<(), Malformed> {
        self.wire.read_client(bytes, &mut |event| self.channels.record(event, spool))
    }

    /// Returns how many bytes it has read. It stops after a frame while one of our own waits its turn.
    pub fn read_upstream(
        &mut self,
        bytes: &[u8],
        is_closing: bool,
        spool: &Spool,
    ) -> Result<usize, Malformed> {
        let mut rest = bytes;
        loop {
            self.wire.read_upstream(&mut rest, &mut |event| self.channels.record(event, spool))?;
            if rest.is_empty() || is_closing || self.owes_notice {
                return Ok(bytes.len() - rest.len());
            }
        }
    }

    pub fn notice(&mut self, name: &str) -> Option<Vec<u8>> {
        let text = self.owes_notice.then(|| format!("This session is recorded as {name}.\r\n"))?;
        self.wire.frame(Channel::Stdout, text.as_bytes()).inspect(|_| self.owes_notice = false)
    }

    /// SPDY has no word of its own for a refusal, so it goes where the command's status would have.
    pub fn close_message(&self, refusal: &Refusal) -> Option<Vec<u8>> {
        let Channels { has_json_status, status, .. } = &self.channels;
        let text = if *has_json_status { refusal.to_status().to_string() } else { refusal.to_string() };
        let frame = self.wire.frame(Channel::Status, text.as_bytes());
        frame
            .filter(|_| matches!(self.wire, Wire::Spdy(_)))
            .map(|it| if status.is_empty() { it } else { Vec::new() })
    }

    /// Returns what is known of the end, and the markers that say the same.
    pub fn finish(mut self, spool: &Spool) -> (Status, Vec<String>) {
        let (exit_code, message) = self.channels.ending();
        let Channels { decoders, keeps_input, .. } = &mut self.channels;
        let finish = |(index, decoder): (usize, &mut Decoder)| {
            decoder.finish(STREAM_NAMES[index], &mut |piece| push(spool, index, *keeps_input, piece))
        };
        let binary: Vec<_> = decoders.iter_mut().enumerate().filter_map(finish).collect();
        let sums = binary.iter().map(|it| format!("{}: {} bytes, SHA-256 {}", it.stream, it.size, it.sha256));
        let markers = sums.chain(exit_code.map(|code| format!("exit code {code}"))).collect();
        let message = format!("{message:.MAX_MESSAGE_CHARS$}");
        (Status { exit_code, message, protocol: self.protocol, binary, ..Status::default() }, markers)
    }
}

impl Channels {
    fn record(&mut self, event: Event, spool: &Spool) {
        match event {
            Event::Finished => self.is_finished = true,
            Event::Data(_, []) => {}
            Event::Data(Channel::Status, data) => {
                self.status.extend(data.iter().take(MAX_STATUS_BYTES - self.status.len()));
            }
            Event::Data(Channel::Resize, data) => self.record_resizes(data, spool),
            Event::Data(channel, data) => {
                let index = channel as usize;
                self.decoders[index].read(data, &mut |piece| push(spool, index, self.keeps_input, piece));
            }
        }
    }

    /// The channel carries one flat JSON object after another.
    fn record_resizes(&mut self, data: &[u8], spool: &Spool) {
        for part in data.split_inclusive(|byte| *byte == b'}') {
            self.resize.extend(part.iter().take(MAX_RESIZE_BYTES - self.resize.len()));
            if part.ends_with(b"}") {
                // Go reads keys in either case.
                let text = std::mem::take(&mut self.resize).to_ascii_lowercase();
                let size: Value = serde_json::from_slice(&text).unwrap_or_default();
                let side = |key: &str| u16::try_from(size[key].as_u64()?).ok().filter(|cells| *cells > 0);
                if let Some((width, height)) = side("width").zip(side("height")) {
                    spool.push('r', &format!("{width}x{height}"));
                }
            }
        }
    }

    /// Returns the exit code, or else what the upstream said in its place.
    fn ending(&self) -> (Option<i32>, String) {
        if !self.has_json_status {
            let text = String::from_utf8_lossy(&self.status);
            let mut words = text.rsplit(' ');
            let code = match (words.next().and_then(|last| last.trim().parse().ok()), words.next()) {
                (code, Some("code" | "code:" | "status" | "with")) => code,
                _ => (text.is_empty() && self.is_finished).then_some(0),
            };
            return (code, if code.is_some() { String::new() } else { text.into_owned() });
        }
        let status: Value = serde_json::from_slice(&self.status).unwrap_or_default();
        let mut causes = status["details"]["causes"].as_array().into_iter().flatten();
        let code = causes.find(|cause| cause["reason"] == "ExitCode").and_then(|it| it["message"].as_str());
        let code = code.and_then(|code| code.parse().ok()).or((status["status"] == "Success").then_some(0));
        (code, status["message"].as_str().filter(|_| code.is_none()).unwrap_or_default().to_owned())
    }
}

fn push(spool: &Spool, index: usize, keeps_input: bool, piece: Piece) {
    let is_input = index == Channel::Stdin as usize;
    match piece {
        _ if is_input && !keeps_input => {}
        Piece::Text(text) => spool.push(if is_input { 'i' } else { 'o' }, text),
        Piece::BinaryStarts => spool.push('m', &format!("{}: binary data left out", STREAM_NAMES[index])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_does_nothing_but_copy_is_taken_for_tar() {
        let in_shell = |script: &str| is_tar(&["sh", "-c", script].map(str::to_owned));
        assert!(is_tar(&["tar".to_owned()]) && in_shell("tar cf - /var/my file | tail -c+1"));
        assert!(
            !in_shell("tar cf - a; cat secret | tail -c+1")
                && !in_shell("tar cf - a | tail -c+1; cat secret")
        );
    }
}
