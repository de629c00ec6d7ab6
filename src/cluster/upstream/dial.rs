//! Every connection to an API server, an issuer or a webhook is opened here, directly or through a proxy.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use http::Uri;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use tower::{Service, service_fn};

use super::Endpoint;
use super::endpoint::{Proxy, Route};
use super::http2::PING_INTERVAL;
use crate::base::model::{BoxError, error_chain};

/// The timeout allows for two lost SYNs, and still leaves time to try another server.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// The second kind of socket leads to an `https` proxy.
type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// As in Go, an `https` proxy is verified with the `tls` settings of the server behind it.
pub(super) async fn dial(endpoint: &Endpoint, tls: &ClientConfig) -> io::Result<Socket> {
    let Some(proxy) = endpoint.proxy().map_err(io::Error::other)? else {
        return open_socket(endpoint).await.map(Either::Left);
    };
    let tunnelled = async {
        let socket = open_socket(&proxy.endpoint).await?;
        let tunnel = async { open_tunnel(socket, &proxy, endpoint, tls).await.map_err(io::Error::other) };
        in_time(tunnel).await
    };
    tunnelled.await.map_err(|error| {
        let remedy = match endpoint.route {
            Route::Environment => format!("; to go direct, add {} to NO_PROXY", endpoint.host()),
            _ => String::new(),
        };
        io::Error::new(error.kind(), format!("through {proxy}: {}{remedy}", error_chain(&error)))
    })
}

async fn open_socket(endpoint: &Endpoint) -> io::Result<TcpStream> {
    let socket = in_time(TcpStream::connect((endpoint.host(), endpoint.port()))).await?;
    socket.set_nodelay(true)?;
    // HTTP/1.1 and tunnels have no ping of their own.
    let keepalive = TcpKeepalive::new().with_time(PING_INTERVAL).with_interval(PING_INTERVAL / 2);
    // Older versions of Windows refuse a count, and so does Wine.
    let keepalive = if cfg!(windows) { keepalive } else { keepalive.with_retries(3) };
    SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
    Ok(socket)
}

/// Plain HTTP is tunnelled too, so that no proxy caches one caller's reply for another.
async fn open_tunnel(
    socket: TcpStream,
    proxy: &Proxy,
    server: &Endpoint,
    tls: &ClientConfig,
) -> Result<Socket, BoxError> {
    let socket = match proxy.endpoint.tls_name.clone() {
        None => Either::Left(socket),
        Some(name) => {
            let mut tls = tls.clone();
            tls.alpn_protocols.clear();
            Either::Right(Box::new(TlsConnector::from(Arc::new(tls)).connect(name, socket).await?))
        }
    };
    let tunnel = ask_proxy(socket, proxy, server.origin().parse()?)?;
    Ok(tunnel.await?.into_inner())
}

/// The future is boxed here, since the compiler cannot prove it `Send` from within an `async fn`.
fn ask_proxy(
    socket: Socket,
    proxy: &Proxy,
    target: Uri,
) -> Result<BoxFuture<'static, Result<TokioIo<Socket>, BoxError>>, BoxError> {
    // The library wants to dial the proxy itself, and is handed the open socket when it does.
    let mut socket = Some(TokioIo::new(socket));
    let opened =
        service_fn(move |_: Uri| ready(socket.take().ok_or(io::Error::from(io::ErrorKind::NotConnected))));
    if proxy.is_socks {
        let mut socks = SocksV5::new(Uri::default(), opened);
        if let Some((user, password)) = proxy.user_and_password.clone() {
            socks = socks.with_auth(user, password);
        }
        return Ok(socks.call(target).map_err(BoxError::from).boxed());
    }
    let mut http = Tunnel::new(Uri::default(), opened);
    if let Some((user, password)) = &proxy.user_and_password {
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
        http = http.with_auth(basic.try_into()?);
    }
    Ok(http.call(target).map_err(BoxError::from).boxed())
}

async fn in_time<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {CONNECT_TIMEOUT:?}"));
    tokio::time::timeout(CONNECT_TIMEOUT, step).await.map_err(late)?
}
