//! A connection as plain bytes, for what an HTTP library would refuse to send.

use std::io::{self, Read, Write};

use http::{HeaderMap, HeaderName, StatusCode};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::reply::Reply;
use super::wait::try_finish;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub struct Socket(BufReader<Box<dyn Io>>);

impl Socket {
    pub fn new(io: impl Io + 'static) -> Self {
        Self(BufReader::new(Box::new(io)))
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.write_all(bytes.as_ref()).unwrap();
    }

    /// Sends an HTTP/1.1 request head with exactly these header lines after `Host`.
    pub fn send_head(&mut self, method_and_target: &str, lines: &[&str]) {
        let lines: String = lines.iter().map(|line| format!("{line}\r\n")).collect();
        self.send(format!("{method_and_target} HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n"));
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        let mut found = vec![0; text.len()];
        self.read_exact(&mut found).unwrap();
        assert_eq!(String::from_utf8_lossy(&found), text);
    }

    /// Ends this direction only.
    pub fn close_write(&mut self) {
        in_time(self.0.shutdown()).unwrap();
    }

    /// All that comes until the peer closes, in whatever way.
    #[track_caller]
    pub fn rest(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let ended = self.read_to_end(&mut bytes).map_err(|error| error.kind());
        assert_ne!(ended, Err(io::ErrorKind::TimedOut), "the peer did not close");
        bytes
    }

    /// The first line and the headers of an HTTP/1.1 message.
    pub fn read_head(&mut self) -> io::Result<(String, HeaderMap)> {
        let first = self.read_line()?;
        let mut headers = HeaderMap::new();
        while let Some((name, value)) = self.read_line()?.split_once(':') {
            headers.append(HeaderName::try_from(name).unwrap(), value.trim().parse().unwrap());
        }
        Ok((first, headers))
    }

    #[track_caller]
    pub fn read_reply(&mut self) -> Reply {
        let (first, headers) = self.read_head().unwrap();
        let status: StatusCode = first.split(' ').nth(1).unwrap().parse().unwrap();
        let mut body = Vec::new();
        if let Some(length) = headers.get("content-length") {
            body.resize(length.to_str().unwrap().parse().unwrap(), 0);
            self.read_exact(&mut body).unwrap();
        } else if headers.contains_key("transfer-encoding") {
            while let length @ 1.. = u64::from_str_radix(&self.read_line().unwrap(), 16).unwrap() {
                Read::take(&mut *self, length).read_to_end(&mut body).unwrap();
                self.expect("\r\n");
            }
            self.expect("\r\n");
        }
        Reply { status: status.as_u16(), headers, body }
    }

    fn read_line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match in_time(tokio::io::AsyncBufReadExt::read_line(&mut self.0, &mut line))? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(line.trim_end().to_owned()),
        }
    }
}

pub fn in_time<T>(operation: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    try_finish(operation).unwrap_or(Err(io::ErrorKind::TimedOut.into()))
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        in_time(self.0.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = in_time(self.0.write(bytes))?;
        self.flush().map(|()| written)
    }

    fn flush(&mut self) -> io::Result<()> {
        in_time(self.0.flush())
    }
}
