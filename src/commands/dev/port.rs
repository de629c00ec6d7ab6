//! Loopback ports are reserved early, so that a taken one is found before anything has started.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use super::DevError;

/// Nobody else can take the port until this is dropped.
pub struct Reserved {
    pub address: SocketAddr,
    pub listener: TcpListener,
}

impl Reserved {
    pub fn any() -> Result<Self, DevError> {
        Self::port(0)
    }

    pub fn port(port: u16) -> Result<Self, DevError> {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .and_then(|listener| Ok(Self { address: listener.local_addr()?, listener }))
            .map_err(|source| DevError::Port { port, source })
    }

    /// Keeps the port, for a server inside `dev`.
    pub fn listen(self) -> io::Result<tokio::net::TcpListener> {
        self.listener.set_nonblocking(true)?;
        tokio::net::TcpListener::from_std(self.listener)
    }

    /// Frees the port for the server that is about to bind it.
    pub fn release(self) -> SocketAddr {
        self.address
    }
}
