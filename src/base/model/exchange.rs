//! These types carry a request through the stages, and collect what the stages find out about it.

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arc_swap::ArcSwapOption;
use http::{HeaderValue, Request};
use hyper::upgrade::OnUpgrade;
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;

use super::{
    BearerToken, Body, Claim, Footprint, Held, Identity, ImpersonationMode, Reason, Refusal, RequestInfo,
    User,
};

/// All requests on one connection share what it tells about the client.
pub struct Connection {
    pub peer: SocketAddr,
    /// The address of `peer` is made into a header only once.
    peer_header: HeaderValue,
    /// The client asked for this name in its handshake.
    pub server_name: Option<Box<str>>,
    /// The leaf comes first. The handshake proved that the client holds its key, and nothing more.
    pub certificates: Vec<CertificateDer<'static>>,
    /// This caches whom the certificates name, so that they are not verified for each request. With it goes a
    /// mark of the authenticator that said so, since a reload brings other CAs.
    pub certificate_identity: ArcSwapOption<(Arc<()>, Arc<Identity>)>,
    /// A connection nearly always repeats its token, which then need not be hashed and looked up.
    pub last_token: Mutex<Option<LastToken>>,
    pub footprint: Arc<Footprint>,
}

pub struct LastToken {
    /// This marks the authenticator that accepted the token. To any other it means nothing.
    pub mark: Arc<()>,
    pub token: BearerToken,
    pub accepted: Arc<Accepted>,
}

/// This is the verdict on a good token.
pub struct Accepted {
    pub identity: Arc<Identity>,
    /// This is called with the Unix second of each use.
    pub on_use: Option<Box<dyn Fn(i64) + Send + Sync>>,
}

impl Connection {
    pub fn new(
        peer: SocketAddr,
        certificates: Vec<CertificateDer<'static>>,
        footprint: Arc<Footprint>,
    ) -> Self {
        Self {
            peer,
            peer_header: address_header(peer.ip().to_canonical()),
            server_name: None,
            certificates,
            certificate_identity: ArcSwapOption::empty(),
            last_token: Mutex::default(),
            footprint,
        }
    }
}

fn address_header(address: IpAddr) -> HeaderValue {
    HeaderValue::try_from(address.to_string()).unwrap_or(HeaderValue::from_static(""))
}

/// Stages note here what they find out, so that the outer ones can report it even after a refusal.
pub struct Record {
    /// The upstream and the client see this as `Audit-ID`.
    pub id: HeaderValue,
    pub received: Instant,
    pub connection: Arc<Connection>,
    /// This is the client's address, which behind a trusted proxy is not the connection's peer.
    pub source: IpAddr,
    /// Only a fleet names the cluster.
    pub cluster: Option<Arc<str>>,
    pub caller: OnceLock<Arc<Identity>>,
    /// A step of a sign-in has no caller, but may prove who the person is. Only audit reads this.
    pub person: OnceLock<User>,
    pub impersonated: OnceLock<Arc<User>>,
    pub impersonation_mode: OnceLock<ImpersonationMode>,
    pub info: OnceLock<Arc<RequestInfo>>,
    pub allowed_because: OnceLock<Reason>,
    /// These admission plugins would have refused or changed the request, had they been enforced.
    pub objections: OnceLock<Vec<(&'static str, String)>>,
    /// A restricted reply shows this view of what was asked for, which must not change while it is open.
    pub view: OnceLock<String>,
    pub refusal: OnceLock<Refusal>,
    pub closure: OnceLock<Closure>,
    /// This names the object of a request whose path does not, such as a create.
    pub object_name: OnceLock<String>,
    /// The audit event gets these annotations, under the gateway's domain.
    pub annotations: Mutex<Vec<(&'static str, String)>>,
}

/// A closure says why the gateway ended a stream.
pub struct Closure {
    /// The cause goes to the audit log.
    pub cause: String,
    /// The client is sent this if the stream was revoked.
    pub refusal: Option<Refusal>,
}

impl Record {
    pub fn new(connection: Arc<Connection>, source: IpAddr) -> Self {
        let mut buffer = uuid::Uuid::encode_buffer();
        let id = uuid::Uuid::new_v4().hyphenated().encode_lower(&mut buffer);
        let mut id = HeaderValue::from_str(id).unwrap_or(HeaderValue::from_static(""));
        // Keeps it out of HPACK's table, where each new one would push out headers that do repeat.
        id.set_sensitive(true);
        Self {
            id,
            received: Instant::now(),
            connection,
            source,
            cluster: None,
            caller: OnceLock::new(),
            person: OnceLock::new(),
            impersonated: OnceLock::new(),
            impersonation_mode: OnceLock::new(),
            info: OnceLock::new(),
            allowed_because: OnceLock::new(),
            objections: OnceLock::new(),
            view: OnceLock::new(),
            refusal: OnceLock::new(),
            closure: OnceLock::new(),
            object_name: OnceLock::new(),
            annotations: Mutex::default(),
        }
    }

    /// Sets the audit event's `objectRef.name`. The first name stands.
    pub fn name_object(&self, name: &str) {
        let _ = self.object_name.set(name.to_owned());
    }

    /// Annotates the audit event. The key is bare, such as `scopes`, and its last value stands.
    pub fn annotate(&self, key: &'static str, value: String) {
        let mut annotations = self.annotations.lock();
        annotations.retain(|(known, _)| *known != key);
        annotations.push((key, value));
    }

    pub fn source_header(&self) -> HeaderValue {
        if self.source == self.connection.peer.ip().to_canonical() {
            self.connection.peer_header.clone()
        } else {
            address_header(self.source)
        }
    }

    /// Starts the claim that [`Body::buffer`] charges the request's body to.
    pub fn body_claim(&self) -> Claim {
        self.connection.footprint.body_claim(self.source)
    }

    pub fn id(&self) -> &str {
        self.id.to_str().unwrap_or_default()
    }
}

/// Only these protocols may be tunnelled. Anything else, `h2c` above all, could carry further requests past
/// the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpgradeProtocol {
    WebSocket,
    Spdy,
}

impl UpgradeProtocol {
    pub fn from_header(value: &HeaderValue) -> Option<Self> {
        [Self::WebSocket, Self::Spdy]
            .into_iter()
            .find(|known| value.as_bytes().eq_ignore_ascii_case(known.name().as_bytes()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::WebSocket => "websocket",
            Self::Spdy => "SPDY/3.1",
        }
    }
}

/// A client asks to switch to `protocol`, and `client` yields its connection once it has.
pub struct Upgrade {
    pub protocol: UpgradeProtocol,
    pub client: OnUpgrade,
}

/// An exchange is a request as it arrived, with what the first stages take out of its headers.
pub struct Exchange {
    pub http: Request<Body>,
    pub record: Arc<Record>,
    /// The sanitize stage sets this, and removes the headers that asked for it.
    pub upgrade: Option<Upgrade>,
    /// The sanitize stage sets this from `Impersonate-*`. It is not yet authorized.
    pub impersonation: Option<Box<User>>,
    /// The authenticate stage keeps the token that decided who is calling, so that a stream can be checked
    /// again. A refused token must never stand here, since this also lifts the check of the origin.
    pub token: Option<BearerToken>,
    /// The decide stage sets this if a list of namespaces is to show only the user's own.
    pub lists_own_namespaces: bool,
    /// These are kept until the last byte of the reply or the tunnel.
    pub held: Held,
}

impl Exchange {
    pub fn new(http: Request<Body>, record: Arc<Record>) -> Box<Self> {
        Box::new(Self {
            http,
            record,
            upgrade: None,
            impersonation: None,
            token: None,
            lists_own_namespaces: false,
            held: Held::new(),
        })
    }

    pub fn is_websocket(&self) -> bool {
        self.upgrade.as_ref().is_some_and(|upgrade| upgrade.protocol == UpgradeProtocol::WebSocket)
    }
}

/// A call is a request whose caller and meaning are known.
pub struct Call {
    pub exchange: Box<Exchange>,
    pub caller: Arc<Identity>,
    /// The caller acts as this user. It is set only once that is authorized.
    pub impersonated: Option<Arc<User>>,
    pub info: Arc<RequestInfo>,
}

impl Call {
    /// Returns the user whom policy judges.
    pub fn subject(&self) -> &User {
        self.impersonated.as_deref().unwrap_or(&self.caller.user)
    }

    /// Says whether the subject is the same person at every cluster, and not so by one cluster's word.
    pub fn holds_across_fleet(&self) -> bool {
        self.impersonated.is_none() && self.caller.kind.holds_across_fleet()
    }

    /// Returns the key that limits count this call against. Anonymous callers are told apart by their
    /// address, behind a character that no name can hold.
    pub fn account(&self) -> Cow<'_, str> {
        let subject = self.subject();
        if subject.is_anonymous() {
            format!("\n{}", self.exchange.record.source).into()
        } else {
            subject.name.as_str().into()
        }
    }
}
