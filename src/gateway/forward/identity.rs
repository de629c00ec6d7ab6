//! The forwarder tells the upstream who is calling, in front-proxy or impersonation headers.

use std::borrow::Cow;
use std::fmt::Write;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use uuid::Uuid;

use crate::base::config::{self, Faults};
use crate::base::model::headers::{
    IMPERSONATE_EXTRA_PREFIX, IMPERSONATE_GROUP, IMPERSONATE_UID, IMPERSONATE_USER,
};
use crate::base::model::{Call, CredentialKind, Refusal, User, csr, extra};

/// This many lines and the client's own still fit in a header map.
const MAX_LINES: usize = 16_000;

type Headers = Vec<(HeaderName, HeaderValue)>;

pub enum Forwarding {
    /// The API server believes these headers because of our client certificate.
    FrontProxy(Names),
    /// Each extra key takes a grant of its own, so only these are sent.
    Impersonation { extras: Vec<String> },
    /// An upstream that is no API server knows nothing of impersonation, and is told the resulting user.
    Plain(Names),
}

pub struct Names {
    user: HeaderName,
    uid: HeaderName,
    group: HeaderName,
    extra_prefix: HeaderName,
}

static IMPERSONATE: Names = Names {
    user: IMPERSONATE_USER,
    uid: IMPERSONATE_UID,
    group: IMPERSONATE_GROUP,
    extra_prefix: HeaderName::from_static(IMPERSONATE_EXTRA_PREFIX),
};

impl Forwarding {
    pub fn new(whole: &config::Config, faults: &mut Faults) -> Option<Self> {
        let config = &whole.upstream;
        Some(match &config.request_header {
            Some(header) => Self::FrontProxy(Names::new(header, faults)?),
            None if config.is_cluster() => {
                let built_in = extra::BUILT_IN.map(str::to_owned);
                let mappings = whole.authentication.jwt.iter().flat_map(|jwt| &jwt.claim_mappings.extra);
                let mapped = mappings.map(|extra| &extra.key);
                Self::Impersonation {
                    extras: built_in.iter().chain(mapped).chain(&config.forward_extras).cloned().collect(),
                }
            }
            None => Self::Plain(Names::new(&config::RequestHeader::default(), faults)?),
        })
    }

    /// Returns the caller's own headers, and those for this request alone. An anonymous caller gets no
    /// identity header, so that the upstream can still refuse them. Anyone else always gets a user header, so
    /// that nothing ever runs as the gateway.
    pub fn identity<'c>(
        &self,
        call: &'c Call,
        cluster: Uuid,
    ) -> Result<(Cow<'c, Headers>, Headers), Refusal> {
        let caller = &call.caller;
        let requested = call.exchange.impersonation.as_deref().zip(call.impersonated.as_deref());
        let (names_caller, further) = match (self, requested) {
            (Self::FrontProxy(names), None) => (true, names.token_of_certificate_request(call)?),
            (Self::Impersonation { .. }, None) => (true, IMPERSONATE.token_of_certificate_request(call)?),
            (Self::Plain(_), None) => (true, Vec::new()),
            (Self::Plain(names), Some((_, target))) => (false, names.headers(target, |_| true)?),
            (Self::Impersonation { .. }, Some((_, target))) if !caller.user.is_anonymous() => {
                let mut target = target.clone();
                target.extra.insert(extra::IMPERSONATOR.to_owned(), vec![caller.user.name.clone()]);
                (false, IMPERSONATE.headers(&target, |_| true)?)
            }
            (_, Some((requested, _))) => (true, IMPERSONATE.headers(requested, |_| true)?),
        };
        let own = match names_caller && !caller.user.is_anonymous() {
            true => caller.forwarded_headers.get(cluster, || self.caller_headers(&caller.user))?,
            false => Cow::default(),
        };
        if own.len() + further.len() > MAX_LINES {
            return Err(Refusal::headers_too_large(format_args!(
                "the identity takes more than {MAX_LINES} headers"
            )));
        }
        Ok((own, further))
    }

    pub fn caller_headers(&self, user: &User) -> Result<Headers, Refusal> {
        match self {
            Self::FrontProxy(names) | Self::Plain(names) => names.headers(user, |_| true),
            Self::Impersonation { extras } => IMPERSONATE.headers(user, |key| extras.contains(key)),
        }
    }

    /// Says what to check when the upstream answers 401.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::FrontProxy(_) => {
                "check upstream.requestHeader against the API server's --requestheader-* flags"
            }
            Self::Impersonation { .. } | Self::Plain(_) => "check the credential in upstream.kubeconfig",
        }
    }
}

impl Names {
    fn new(config: &config::RequestHeader, faults: &mut Faults) -> Option<Self> {
        let mut name = |key: &str, text: &String| {
            faults.check(format!("upstream.requestHeader.{key}"), HeaderName::try_from(text))
        };
        let user = name("usernameHeader", &config.username_header);
        let uid = name("uidHeader", &config.uid_header);
        let group = name("groupHeader", &config.group_header);
        let extra_prefix = name("extraHeaderPrefix", &config.extra_header_prefix);
        Some(Self { user: user?, uid: uid?, group: group?, extra_prefix: extra_prefix? })
    }

    /// Names the caller's stored token in a CertificateSigningRequest, where the approver looks for it.
    fn token_of_certificate_request(&self, call: &Call) -> Result<Headers, Refusal> {
        if call.caller.kind != CredentialKind::OAuthToken || !call.info.is_for(csr::GROUP, csr::RESOURCE) {
            return Ok(Vec::new());
        }
        lines(vec![(self.extra(extra::CREDENTIAL_ID)?, &call.caller.credential_id)])
    }

    fn extra(&self, key: &str) -> Result<HeaderName, Refusal> {
        HeaderName::try_from(format!("{}{}", self.extra_prefix, escape_key(key))).map_err(|_| unsendable())
    }

    /// Each group and value gets a line of its own, since the upstream does not split on commas.
    fn headers(&self, user: &User, sends_extra: impl Fn(&String) -> bool) -> Result<Headers, Refusal> {
        let mut named = vec![(self.user.clone(), &user.name)];
        named.extend((!user.uid.is_empty()).then(|| (self.uid.clone(), &user.uid)));
        named.extend(user.groups.iter().map(|group| (self.group.clone(), group)));
        for (key, values) in user.extra.iter().filter(|(key, _)| sends_extra(key)) {
            let name = self.extra(key)?;
            named.extend(values.iter().map(|value| (name.clone(), value)));
        }
        lines(named)
    }
}

/// The values share one buffer. Among many callers, each further allocation would cost every request a cache miss.
fn lines(named: Vec<(HeaderName, &String)>) -> Result<Headers, Refusal> {
    let mut values = Bytes::from(named.iter().map(|(_, value)| value.as_str()).collect::<String>());
    let line = |(name, value): (HeaderName, &String)| {
        Ok((name, HeaderValue::from_maybe_shared(values.split_to(value.len())).map_err(|_| unsendable())?))
    };
    named.into_iter().map(line).collect()
}

fn unsendable() -> Refusal {
    Refusal::bad_request("the identity does not fit in headers")
}

/// The upstream lowercases a key and then decodes it, so capitals are escaped too.
fn escape_key(key: &str) -> String {
    key.bytes().fold(String::new(), |mut escaped, byte| {
        // Writing to a String cannot fail.
        let _ = match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' => escaped.write_char(byte.into()),
            _ => write!(escaped, "%{byte:02x}"),
        };
        escaped
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extra_keys_survive_lowercasing() {
        assert_eq!(escape_key("a.io/B%é"), "a.io%2f%42%25%c3%a9");
    }

    #[test]
    fn the_shipped_rbac_grants_every_built_in_extra() {
        let shipped = include_str!("../../../deploy/rbac/impersonation.yaml");
        for key in extra::BUILT_IN {
            assert!(shipped.contains(&format!("- userextras/{key}\n")), "{key}");
        }
    }
}
