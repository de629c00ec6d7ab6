//! How an exchange with a server fails, and whether the server may have acted on it.

use std::error::Error;

use crate::model::error_chain;

#[derive(Clone, Debug, thiserror::Error)]
pub enum UpstreamError {
    #[error("cannot connect to {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("TLS with {server} failed: {cause}; check the CA, the server name and the client certificate")]
    Handshake { server: String, cause: String },
    /// The server said, or the protocol proves, that it did nothing with the request.
    #[error("{server} did not take the request: {cause}")]
    NotProcessed { server: String, cause: String },
    #[error("{server} gave no reply: {cause}")]
    NoReply { server: String, cause: String },
    #[error("the request's body broke off: {0}")]
    RequestBody(String),
}

impl UpstreamError {
    pub(super) fn of_exchange(server: &str, error: &(dyn Error + 'static), is_unprocessed: bool) -> Self {
        let (server, cause) = (server.to_owned(), error_chain(error));
        if is_unprocessed { Self::NotProcessed { server, cause } } else { Self::NoReply { server, cause } }
    }

    /// Whether sending the request again could repeat its effect.
    pub fn may_have_run(&self) -> bool {
        matches!(self, Self::NoReply { .. } | Self::RequestBody(_))
    }

    pub(super) fn is_connect_failure(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Handshake { .. })
    }

    pub(super) fn label(&self) -> &'static str {
        match self {
            Self::Unreachable { .. } | Self::Handshake { .. } => "connect",
            Self::NotProcessed { .. } => "not_processed",
            Self::NoReply { .. } | Self::RequestBody(_) => "no_reply",
        }
    }
}
