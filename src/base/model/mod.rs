//! These values pass between the stages: the request, its user, the decision on it and its refusal. They
//! depend on no other part of the gateway, so that every part can use them.

pub mod access;
mod body;
mod budget;
pub mod csr;
mod decision;
mod epoch;
mod exchange;
pub mod explanation;
mod footprint;
pub mod headers;
pub mod labels;
pub mod membership;
pub mod query;
pub mod rbac;
pub mod recording;
mod refusal;
mod request_info;
pub mod scopes;
pub mod secret;
pub mod stored;
mod upload;
mod user;
mod validity;
pub mod wire;
pub mod worker;

pub use body::{Body, BoxError};
pub use budget::{Budget, Claim, Holder, network};
pub use decision::{Decision, Reason};
pub use epoch::{Epoch, Epochs, Witness};
pub use exchange::{
    Accepted, Call, Closure, Connection, Exchange, LastToken, Record, Upgrade, UpgradeProtocol,
};
pub use footprint::{Charge, FIELD_BYTES, Footprint, Held, buffered};
pub use refusal::{Outcome, Refusal, quoted};
pub use request_info::RequestInfo;
pub use user::{
    BearerToken, CredentialKind, Identity, ImpersonationMode, Provenance, TemporaryGroup, User, extra, names,
};
pub use validity::{Dependencies, Validity};

/// Returns the seconds since the Unix epoch, which is the unit of every credential's times.
pub fn unix_now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// Returns the time in whole seconds, as Kubernetes writes it.
pub fn this_second() -> jiff::Timestamp {
    jiff::Timestamp::from_second(unix_now()).unwrap_or_default()
}

/// Returns when a Unix second begins, or now if it has. A very distant one is brought within a day, which
/// also bounds what a stepped clock can do.
pub fn instant_of(second: i64) -> tokio::time::Instant {
    let millis = second.saturating_mul(1000).saturating_sub(jiff::Timestamp::now().as_millisecond());
    tokio::time::Instant::now() + std::time::Duration::from_millis(millis.clamp(0, 86_400_000).unsigned_abs())
}

/// Says whether a character could move or reorder the text around it, on a terminal or a page.
pub fn steers_display(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub type Digest = [u8; 32];

pub fn sha256(data: impl AsRef<[u8]>) -> Digest {
    let mut digest = Digest::default();
    digest.copy_from_slice(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, data.as_ref()).as_ref());
    digest
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Puts an error and its sources on one line, since libraries keep the useful part in the sources.
pub fn error_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()) {
        let text = source.to_string();
        if !line.contains(&text) {
            line = format!("{line}: {text}");
        }
    }
    line
}
