//! The values that pass between stages, and the traits that stages ask each other through.

mod body;
mod decision;
mod epoch;
mod exchange;
pub mod explanation;
pub mod headers;
pub mod query;
pub mod rbac;
mod refusal;
mod request_info;
mod stage;
pub mod stored;
mod user;
pub mod wire;

pub use body::{Body, BoxError};
pub use decision::{Authorizer, Decision, Reason};
pub use epoch::{Epoch, Epochs, Witness};
pub use exchange::{Authenticated, Call, Connection, Exchange, Held, Record, Upgrade, UpgradeProtocol};
pub use refusal::{Refusal, quoted};
pub use request_info::RequestInfo;
pub use stage::{Admissible, Around, Detour, Next, Outcome, Stage};
pub use user::{CredentialKind, Identity, User, Validity, extra, names};

/// Seconds since the Unix epoch, the unit of every credential's times.
pub fn unix_now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub type Digest = [u8; 32];

pub fn sha256(data: impl AsRef<[u8]>) -> Digest {
    let mut digest = Digest::default();
    digest.copy_from_slice(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, data.as_ref()).as_ref());
    digest
}

/// An error and its sources on one line. Libraries keep the useful part in the sources.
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
