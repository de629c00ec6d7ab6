//! Keys and certificates, and the TLS settings of both sides.

pub mod pem;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// Named explicitly everywhere, so that no crate's features can leave the choice ambiguous.
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}
