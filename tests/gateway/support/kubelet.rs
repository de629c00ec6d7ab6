//! A stand-in kubelet. Its containers run nothing, and know these commands:
//!
//! - `cat` echoes its input, as does attaching;
//! - `exit N` writes `out` and `err` to the two streams;
//! - `emit BYTES N` writes that much of `pattern`, and exits with N;
//! - `test` and `tar`, as `kubectl cp` calls them.
//!
//! A forwarded port answers in capitals.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::pki::acceptor;
use super::scratch::pattern;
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
        let (line, _) = socket.read_head()?;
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
                let wanted = ["input", "output", "error"].map(|name| values(name) == ["1"]);
                let mut streams = Streams::accept(socket, wanted)?;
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
            [] | ["cat"] => {
                while let Some(bytes) = streams.read()? {
                    streams.write(streams.stdout, &bytes)?;
                }
            }
            ["exit", code] => {
                streams.write(streams.stdout, b"out\n")?;
                streams.write(streams.stderr, b"err\n")?;
                return Ok(code.parse().unwrap());
            }
            ["emit", length, code] => {
                streams.write(streams.stdout, &pattern(length.parse().unwrap()))?;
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
                streams.write(streams.stdout, &archive)?;
            }
            _ => return Ok(127),
        }
        Ok(0)
    }
}

/// A remote command's streams.
struct Streams {
    session: Session,
    status: Option<u32>,
    stdin: Option<u32>,
    stdout: Option<u32>,
    stderr: Option<u32>,
}

impl Streams {
    fn accept(socket: Socket, [stdin, stdout, stderr]: [bool; 3]) -> io::Result<Self> {
        let mut session = Session::accept(socket, "v4.channel.k8s.io")?;
        let mut open = |is_wanted: bool| -> io::Result<Option<u32>> {
            while is_wanted && let event = session.next()? {
                if let Event::Opened(stream) = event {
                    return Ok(Some(stream));
                }
            }
            Ok(None)
        };
        Ok(Self {
            status: open(true)?,
            stdin: open(stdin)?,
            stdout: open(stdout)?,
            stderr: open(stderr)?,
            session,
        })
    }

    /// `None` at the end of the input.
    fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        while self.stdin.is_some() {
            if let Event::Data { stream, bytes, is_last } = self.session.next()?
                && Some(stream) == self.stdin
            {
                self.stdin.take_if(|_| is_last);
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    fn write(&mut self, stream: Option<u32>, bytes: &[u8]) -> io::Result<()> {
        stream.map_or(Ok(()), |stream| self.session.send(stream, bytes))
    }

    fn exit(mut self, code: u8) -> io::Result<()> {
        let causes = json!([{"reason": "ExitCode", "message": code.to_string()}]);
        let status = match code {
            0 => json!({"status": "Success"}),
            _ => json!({"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}}),
        };
        self.write(self.status, status.to_string().as_bytes())?;
        for stream in [self.stdout, self.stderr, self.status].into_iter().flatten() {
            self.session.finish(stream)?;
        }
        // If this side closed first, the API server could itself lose the end of the output.
        loop {
            self.session.next()?;
        }
    }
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
