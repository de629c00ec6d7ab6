//! This stands in for a kubelet, so that there is a shell to record. It runs nothing: whatever the command,
//! its one container echoes what is typed. That is also why it asks for no credential.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::base::model::BoxError;
use crate::base::tls::provider;
use crate::commands::dev::DevError;
use crate::commands::dev::port::Reserved;

const MANIFEST: &str = include_str!("../assets/stand-in.yaml");
const NOTICE: &str = "This pod is a stand-in. It runs nothing, and echoes what you type until Ctrl-D.\n";
const REQUEST_LIMIT: Duration = Duration::from_secs(30);
const SHELL_LIMIT: Duration = Duration::from_secs(3600);

const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const PING: u32 = CONTROL | 6;
const FIN: u8 = 1;
const MAX_FRAME_BYTES: usize = 1 << 20;
const ZLIB_START: &[u8] = &[0x78, 0x01];
/// This is a count of zero headers in a stored deflate block, and then the empty block that flushes it.
const NO_HEADERS: &[u8] = &[0, 4, 0, 0xfb, 0xff, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff];
/// In a terminal, Ctrl-C and Ctrl-D arrive as these bytes.
const LAST_KEYS: [u8; 2] = [3, 4];

/// Serves until the process ends. Returns the manifest of a node and a pod that lead here.
pub fn start() -> Result<String, DevError> {
    const ACTION: &str = "start the stand-in kubelet";
    // An API server does not verify a kubelet's certificate unless it is told to.
    let pair = rcgen::generate_simple_self_signed(vec!["localhost".to_owned()])?;
    let (chain, key) = (vec![pair.cert.der().clone()], PrivateKeyDer::from(pair.signing_key));
    let settings = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(io::Error::other)
        .map_err(DevError::system(ACTION))?;
    let tls = TlsAcceptor::from(Arc::new(settings));
    let reserved = Reserved::any()?;
    let port = reserved.address.port();
    let listener = reserved.listen().map_err(DevError::system(ACTION))?;
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(timeout(REQUEST_LIMIT, serve(tls.clone(), socket)));
        }
    });
    Ok(MANIFEST.replace("KUBELET_PORT", &port.to_string()))
}

async fn serve(tls: TlsAcceptor, socket: TcpStream) -> Result<(), BoxError> {
    socket.set_nodelay(true)?;
    let stream = TokioIo::new(tls.accept(socket).await?);
    let service =
        service_fn(|request: Request<Incoming>| std::future::ready(Ok::<_, Infallible>(answer(request))));
    let connection = http1::Builder::new().serve_connection(stream, service).with_upgrades();
    Ok(connection.await?)
}

/// The API server speaks SPDY to a kubelet, whichever transport kubectl chose.
fn answer(mut request: Request<Incoming>) -> Response<String> {
    let path = request.uri().path();
    let is_log = path.starts_with("/containerLogs/");
    let is_shell = (path.starts_with("/exec/") || path.starts_with("/attach/"))
        && request.headers().get("upgrade").is_some_and(|protocol| protocol == "SPDY/3.1");
    if !is_shell {
        let mut response = Response::new(NOTICE.to_owned());
        *response.status_mut() = if is_log { StatusCode::OK } else { StatusCode::BAD_REQUEST };
        return response;
    }
    let query = request.uri().query().unwrap_or_default();
    let wanted =
        ["input=1", "output=1", "error=1", "tty=1"].map(|it| query.split('&').any(|pair| pair == it));
    tokio::spawn(timeout(SHELL_LIMIT, echo(hyper::upgrade::on(&mut request), wanted)));
    Response::builder()
        .status(StatusCode::SWITCHING_PROTOCOLS)
        .header("connection", "Upgrade")
        .header("upgrade", "SPDY/3.1")
        .header("x-stream-protocol-version", "v4.channel.k8s.io")
        .body(String::new())
        .unwrap_or_default()
}

async fn echo(upgrade: OnUpgrade, wanted: [bool; 4]) -> Result<(), BoxError> {
    let [has_input, has_output, has_errors, has_terminal] = wanted;
    let mut spdy = Spdy(TokioIo::new(upgrade.await?));
    // Clients open their streams in this order, so their compressed headers need not be read.
    let status = spdy.accept(true, ZLIB_START).await?;
    let input = spdy.accept(has_input, &[]).await?;
    let output = spdy.accept(has_output, &[]).await?;
    let errors = spdy.accept(has_errors && !has_terminal, &[]).await?;
    let _sizes = spdy.accept(has_terminal, &[]).await?;

    let notice = if has_terminal { for_terminal(NOTICE.as_bytes()) } else { NOTICE.as_bytes().to_vec() };
    spdy.write(output, 0, &notice).await?;
    let mut is_open = has_input;
    while is_open {
        let (stream, flags, typed) = spdy.read().await?;
        if Some(stream) == input {
            is_open = flags & FIN == 0 && !(has_terminal && typed.iter().any(|key| LAST_KEYS.contains(key)));
            let shown = if has_terminal { for_terminal(&typed) } else { typed };
            spdy.write(output, 0, &shown).await?;
        }
    }
    spdy.write(status, 0, br#"{"status":"Success"}"#).await?;
    for stream in [output, errors, status] {
        spdy.write(stream, FIN, &[]).await?;
    }
    // If this side hung up first, the API server could lose the end of the output.
    while spdy.read().await.is_ok() {}
    Ok(())
}

/// Echoes keys as a terminal's driver would.
fn for_terminal(typed: &[u8]) -> Vec<u8> {
    let mut shown = Vec::new();
    for &key in typed {
        match key {
            b'\r' | b'\n' | 3 | 4 => shown.extend_from_slice(b"\r\n"),
            0x7f => shown.extend_from_slice(b"\x08 \x08"),
            _ => shown.push(key),
        }
    }
    shown
}

/// A frame's first word is its kind, or for data the number of its stream.
struct Spdy(TokioIo<Upgraded>);

impl Spdy {
    /// Returns the next frame's first word, flags and payload, and answers pings on the way.
    async fn read(&mut self) -> io::Result<(u32, u8, Vec<u8>)> {
        loop {
            let first = self.0.read_u32().await?;
            let second = self.0.read_u32().await?;
            let length = (second & 0x00ff_ffff) as usize;
            if length > MAX_FRAME_BYTES {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let mut payload = vec![0_u8; length];
            self.0.read_exact(&mut payload).await?;
            if first != PING {
                return Ok((first, second.to_be_bytes()[0], payload));
            }
            self.write(Some(PING), 0, &payload).await?;
        }
    }

    /// Accepts the client's next stream, if it is to open one, and returns its number.
    async fn accept(&mut self, is_wanted: bool, prefix: &[u8]) -> io::Result<Option<u32>> {
        if !is_wanted {
            return Ok(None);
        }
        loop {
            let (first, _, payload) = self.read().await?;
            if let (SYN_STREAM, Some(number)) = (first, payload.first_chunk::<4>().copied()) {
                let reply = [number.as_slice(), prefix, NO_HEADERS].concat();
                self.write(Some(SYN_REPLY), 0, &reply).await?;
                return Ok(Some(u32::from_be_bytes(number)));
            }
        }
    }

    /// Writes nothing to a stream that the client did not open.
    async fn write(&mut self, first: Option<u32>, flags: u8, payload: &[u8]) -> io::Result<()> {
        let Some(first) = first else { return Ok(()) };
        let second = (u32::from(flags) << 24) | payload.len() as u32;
        let frame = [first.to_be_bytes().as_slice(), second.to_be_bytes().as_slice(), payload].concat();
        self.0.write_all(&frame).await?;
        self.0.flush().await
    }
}
