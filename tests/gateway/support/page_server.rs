//! A plain HTTP server of web pages: someone else's site, or a pod's.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use axum::Router;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::socket::in_time;
use super::wait::RUNTIME;

pub struct PageServer {
    pub address: SocketAddr,
    _listener: AbortOnDropHandle<std::io::Result<()>>,
}

impl PageServer {
    pub fn on_loopback(routes: Router) -> Self {
        Self::start(Ipv4Addr::LOCALHOST.into(), routes)
    }

    /// On another address of this machine's own, since no pod may have a loopback address.
    pub fn as_pod(routes: Router) -> Self {
        let table = std::fs::read_to_string("/proc/net/fib_trie").unwrap();
        let entries = table.lines().zip(table.lines().skip(1));
        let own = entries
            .filter(|(_, route)| route.trim() == "/32 host LOCAL")
            .filter_map(|(entry, _)| entry.rsplit(' ').next()?.parse::<Ipv4Addr>().ok())
            .find(|address| !address.is_loopback() && !address.is_link_local());
        Self::start(own.expect("this machine needs an IPv4 address beside loopback").into(), routes)
    }

    fn start(address: IpAddr, routes: Router) -> Self {
        let listener = in_time(TcpListener::bind((address, 0))).unwrap();
        let address = listener.local_addr().unwrap();
        let serving = RUNTIME.spawn(async { axum::serve(listener, routes).await });
        Self { address, _listener: AbortOnDropHandle::new(serving) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}
