//! A stand-in kubelet. Its containers run nothing, and know these commands:
//!
//! - `cat` echoes its input, as does attaching;
//! - `exit N` writes `out` and `err` to the two streams;
//! - `emit BYTES N` writes that much of `pattern`, and exits with N;
//! - `print HEX...` writes each argument's bytes in a frame of their own;
//! - `text LINES` writes that many lines of 100 bytes, and goes on as `cat`;
//! - `prompt` reports each size of its terminal, reads a line without echoing it, and says `thanks`;
//! - `test` and `tar`, as `kubectl cp` calls them.
//!
//! A forwarded port answers in capitals.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::pki::acceptor;
use super::scratch::pattern;
use super::shell_streams::{Input, STDERR, STDOUT, Streams};
use super::socket::{Socket, in_time};
use super::spdy::{Event, Session};
use super::tar;
use super::wait::{PATIENCE, RUNTIME};

pub struct Kubelet {
    pub port: u16,
    state: Arc<State>,
    _listener: AbortOnDropHandle<()>,
}

/// By namespace, since each test has its own.
#[derive(Default)]
struct State {
    logs: Mutex<HashMap<String, mpsc::Receiver<&'static str>>>,
    files: Mutex<HashMap<String, Vec<u8>>>,
}

impl Kubelet {
    pub fn start() -> Self {
        let listener = in_time(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let (state, tls) = (Arc::<State>::default(), acceptor(&["http/1.1"]));
        let shared = state.clone();
        let accepting = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let _ = stream.set_nodelay(true);
                let (state, handshake) = (shared.clone(), tls.accept(stream));
                std::thread::spawn(move || state.serve(Socket::new(in_time(handshake)?)));
            }
        });
        Self { port, state, _listener: AbortOnDropHandle::new(accepting) }
    }

    /// Feeds the namespace's next request for a log. A followed log ends when this is dropped.
    pub fn log(&self, namespace: &str) -> mpsc::Sender<&'static str> {
        let (sender, receiver) = mpsc::channel();
        self.state.logs.lock().insert(namespace.to_owned(), receiver);
        sender
    }
}

impl State {
    fn serve(&self, mut socket: Socket) -> io::Result<()> {
        let (line, headers) = socket.read_head()?;
        let target = line.split(' ').nth(1).unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let values = |name: &str| -> Vec<String> {
            let found = query.split('&').filter_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
            found.map(|value| percent_decode_str(value).decode_utf8_lossy().into_owned()).collect()
        };
        match path.split('/').collect::<Vec<_>>()[1..] {
            ["containerLogs", namespace, ..] => {
                self.send_log(socket, namespace, values("follow") == ["true"])
            }
            ["exec" | "attach", namespace, ..] => {
                let wanted = ["input", "output", "error", "tty"].map(|name| values(name) == ["1"]);
                let mut streams = Streams::accept(socket, &headers, wanted)?;
                let code = self.run(namespace, &values("command"), &mut streams)?;
                streams.exit(code)
            }
            ["portForward", ..] => forward_port(Session::accept(socket, "portforward.k8s.io")?),
            _ => panic!("the stand-in kubelet does not serve {path}"),
        }
    }

    fn send_log(&self, mut socket: Socket, namespace: &str, follow: bool) -> io::Result<()> {
        let log = self.logs.lock().remove(namespace).expect("the test feeds no log");
        socket.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n")?;
        while let Some(text) = if follow { log.recv_timeout(PATIENCE).ok() } else { log.try_recv().ok() } {
            socket.write_all(format!("{:x}\r\n{text}\r\n", text.len()).as_bytes())?;
        }
        socket.write_all(b"0\r\n\r\n")
    }

    /// Gives the exit code.
    fn run(&self, namespace: &str, command: &[String], streams: &mut Streams) -> io::Result<u8> {
        match command.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] | ["cat"] => echo(streams)?,
            ["text", lines] => {
                streams
                    .write(STDOUT, format!("{:-<99}\n", "line").repeat(lines.parse().unwrap()).as_bytes())?;
                echo(streams)?;
            }
            ["print", ..] => {
                for hex in &command[1..] {
                    let byte = |at: usize| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
                    streams.write(STDOUT, &(0..hex.len()).step_by(2).map(byte).collect::<Vec<_>>())?;
                }
            }
            ["prompt"] => {
                while let Some(input) = streams.next()? {
                    match input {
                        Input::Size(size) => streams.write(STDOUT, format!("size {size}\r\n").as_bytes())?,
                        Input::Typed(bytes) if bytes.contains(&b'\n') => break,
                        Input::Typed(_) => {}
                    }
                }
                streams.write(STDOUT, b"thanks\r\n")?;
            }
            ["exit", code] => {
                streams.write(STDOUT, b"out\n")?;
                streams.write(STDERR, b"err\n")?;
                return Ok(code.parse().unwrap());
            }
            ["emit", length, code] => {
                streams.write(STDOUT, &pattern(length.parse().unwrap()))?;
                return Ok(code.parse().unwrap());
            }
            ["test", "-d", _] => return Ok(1),
            ["tar", "-xmf", "-", "-C", folder] => {
                let mut archive = Vec::new();
                while let Some(bytes) = streams.read()? {
                    archive.extend(bytes);
                }
                let (name, content) = tar::unpack(&archive);
                self.files.lock().insert(format!("{namespace}{folder}/{name}"), content);
            }
            ["tar", "cf", "-", path] => {
                let archive = tar::pack(&path[1..], &self.files.lock()[&format!("{namespace}{path}")]);
                streams.write(STDOUT, &archive)?;
            }
            _ => return Ok(127),
        }
        Ok(0)
    }
}

fn echo(streams: &mut Streams) -> io::Result<()> {
    while let Some(bytes) = streams.read()? {
        streams.write(STDOUT, &bytes)?;
    }
    Ok(())
}

/// Each connection is two streams: one for errors, then one for data.
fn forward_port(mut session: Session) -> io::Result<()> {
    let mut opened = Vec::new();
    loop {
        match session.next()? {
            Event::Opened(stream) => opened.push(stream),
            Event::Data { stream, bytes, is_last } => {
                let Some(pair) = opened.chunks_exact(2).find(|pair| pair[1] == stream) else { continue };
                session.send(stream, &bytes.to_ascii_uppercase())?;
                if is_last {
                    pair.iter().try_for_each(|stream| session.finish(*stream))?;
                }
            }
        }
    }
}
