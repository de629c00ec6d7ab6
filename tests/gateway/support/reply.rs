//! A complete HTTP reply, and assertions that show it when they fail.

use std::fmt;

use http::HeaderMap;
use serde_json::Value;

use super::api_server::REPLY_MARK;

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Asserts success.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!((200..300).contains(&self.status), "expected success, got {self:?}");
        self
    }

    /// Asserts a Kubernetes `Status` with this code, and gives its message.
    #[track_caller]
    pub fn refused(&self, code: u16) -> String {
        assert_eq!(self.status, code, "{self:?}");
        let status = self.json();
        assert!(status["kind"] == "Status" && status["code"] == code, "not a Status: {self:?}");
        if code == 503 {
            assert!(self.headers.contains_key("retry-after"), "no Retry-After: {self:?}");
        }
        status["message"].as_str().unwrap().to_owned()
    }

    /// As `refused`, where the API server's own refusal would mask a gateway that let it through.
    #[track_caller]
    pub fn refused_by_gateway(&self, code: u16) -> String {
        assert!(!self.is_from_api_server(), "the request reached the API server: {self:?}");
        self.refused(code)
    }

    pub fn is_from_api_server(&self) -> bool {
        self.header("strict-transport-security") == Some(REPLY_MARK)
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:.1000} {:?}", self.status, self.text().trim_end(), self.headers)
    }
}
