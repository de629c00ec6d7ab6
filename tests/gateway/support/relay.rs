//! A TCP relay that can go silent, as a network does: nothing is closed, and nothing gets through. It can
//! also be cut, which closes everything.

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::endpoint::Endpoint;
use super::socket::in_time;
use super::wait::RUNTIME;

pub struct Relay {
    pub endpoint: Endpoint,
    is_silent: watch::Sender<bool>,
    is_cut: watch::Sender<bool>,
    _listener: AbortOnDropHandle<()>,
}

impl Relay {
    pub fn to(target: Endpoint) -> Self {
        let listener = in_time(TcpListener::bind("127.0.0.1:0")).unwrap();
        let endpoint = Endpoint { address: listener.local_addr().unwrap(), ..target };
        let (is_silent, silence) = watch::channel(false);
        let (is_cut, cut) = watch::channel(false);
        let listener = AbortOnDropHandle::new(RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                let (mut silence, mut cut) = (silence.clone(), cut.clone());
                connections.spawn(async move {
                    let Ok(mut far) = TcpStream::connect(target.address).await else { return };
                    tokio::select! {
                        biased;
                        _ = cut.wait_for(|is_cut| *is_cut) => return,
                        _ = silence.wait_for(|is_silent| *is_silent) => {}
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => return,
                    }
                    std::future::pending::<()>().await;
                });
            }
        }));
        Self { endpoint, is_silent, is_cut, _listener: listener }
    }

    /// While set, every connection is closed, new ones too.
    pub fn cut(&self, is_cut: bool) {
        self.is_cut.send_replace(is_cut);
    }

    /// Connections that have met the silence stay silent.
    pub fn silence(&self, is_silent: bool) {
        self.is_silent.send_replace(is_silent);
    }
}
