//! Takes every credential out of a request, whether it will count or not.

use std::borrow::Cow;

use http::HeaderValue;
use http::header::AUTHORIZATION;

use super::{Failure, subprotocol};
use crate::model::{Exchange, Refusal, query};

/// The tokens that count. It has no `Debug`, so that it cannot be logged.
pub struct Presented {
    authorization: Option<HeaderValue>,
    subprotocol: Option<Result<String, Failure>>,
    parameter: Option<String>,
}

impl Presented {
    pub fn take_from(exchange: &mut Exchange) -> Result<Self, Refusal> {
        // A URL ends up in histories and logs; only a browser's websocket has no better way.
        let is_websocket = exchange.is_websocket();
        let request = &mut exchange.http;
        let mut parameter = None;
        if let Some(target) = request.uri().path_and_query()
            && let Cow::Owned(cleaned) = query::without_access_token(target.as_str())
        {
            let token = query::access_token(target.query().unwrap_or_default());
            parameter =
                token.map(|token| token.trim().to_owned()).filter(|token| is_websocket && !token.is_empty());
            let cleaned = http::uri::PathAndQuery::try_from(cleaned)
                .map_err(|_| Refusal::bad_request("the query is malformed"))?;
            *request.uri_mut() = cleaned.into();
        }
        let headers = request.headers_mut();
        Ok(Self {
            authorization: headers.remove(AUTHORIZATION),
            subprotocol: subprotocol::take_token(headers).filter(|_| is_websocket),
            parameter,
        })
    }

    /// In the order in which they are tried.
    pub fn tokens(&self) -> impl Iterator<Item = Result<&str, Failure>> {
        let subprotocol = self.subprotocol.as_ref().map(|token| token.as_deref().map_err(Clone::clone));
        self.authorization
            .as_ref()
            .and_then(bearer)
            .into_iter()
            .chain(subprotocol)
            .chain(self.parameter.as_deref().map(Ok))
    }
}

/// As the API server reads it: the second piece between single spaces, and nothing if that is empty.
fn bearer(header: &HeaderValue) -> Option<Result<&str, Failure>> {
    let (scheme, rest) = header.as_bytes().trim_ascii().split_at_checked("bearer ".len())?;
    if !scheme.eq_ignore_ascii_case(b"bearer ") {
        return None;
    }
    let token = &rest[..memchr::memchr(b' ', rest).unwrap_or(rest.len())];
    (!token.is_empty())
        .then(|| str::from_utf8(token).map_err(|_| Failure::invalid("the bearer token is not UTF-8")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bearer_header_is_split_as_by_the_api_server() {
        for (header, expected) in [
            ("Bearer a", Some("a")),
            (" bEARER a b", Some("a")),
            ("Bearer  a", None),
            ("Bearer ", None),
            ("Basic a", None),
            ("Bearera", None),
        ] {
            assert_eq!(bearer(&HeaderValue::from_static(header)), expected.map(Ok), "{header}");
        }
    }
}
