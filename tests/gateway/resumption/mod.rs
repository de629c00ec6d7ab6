//! Watches that outlive their API server.

mod endings;
mod outages;
mod real_servers;
mod rules;
mod seeded;

use std::io::Read;

use flate2::read::MultiGzDecoder;

use crate::support::*;

const JSON: [(&str, &str); 1] = [("content-type", "application/json")];
const HELD: &str = "/api/v1/held?watch=1";
/// With a deadline that is far off, a clean end is a break too, and loses no byte before it.
const FROM_FIVE: &str = "&resourceVersion=5&timeoutSeconds=300";

fn event(kind: &str, version: u32) -> String {
    let metadata = json!({"name": "a", "resourceVersion": version.to_string()});
    format!(
        "{}\n",
        json!({"type": kind, "object": {"kind": "Pod", "apiVersion": "v1", "metadata": metadata}})
    )
}

fn end_of_initial_events(version: &str) -> String {
    let metadata = json!({"resourceVersion": version, "annotations": {"k8s.io/initial-events-end": "true"}});
    format!("{}\n", json!({"type": "BOOKMARK", "object": {"metadata": metadata}}))
}

/// The first value, which is the one that the API server reads.
fn parameter(target: &str, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(target.split_once('?')?.1.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn resumptions(gateway: &Gateway, result: &str) -> f64 {
    gateway.metric("propylon_watch_resumptions_total", &[("result", result)])
}

/// What can be decoded so far, and whether the bytes end as gzip must.
fn unzipped(bytes: &[u8]) -> (Vec<u8>, bool) {
    let mut plain = Vec::new();
    let is_whole = MultiGzDecoder::new(bytes).read_to_end(&mut plain).is_ok();
    (plain, is_whole)
}

/// Asserts that these bytes are one `ERROR` event with this code, and gives its `Status`.
#[track_caller]
fn only_error(rest: &[u8], code: u16) -> Value {
    let text = String::from_utf8_lossy(rest);
    let mut event: Value = serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {text:?}"));
    assert!(event["type"] == "ERROR" && event["object"]["code"] == code, "{event}");
    event["object"].take()
}

/// An audited gateway before a stand-in API server.
struct Scene {
    upstream: StandIn,
    gateway: Gateway,
    client: Client,
    log: AuditLog,
}

impl Scene {
    fn new(mode: Mode, patch: Value) -> Self {
        let (upstream, (log, audited)) = (StandIn::start(mode), AuditLog::at_level("Metadata", &[]));
        let gateway = upstream.gateway(patched(audited, patch));
        Self { client: gateway.client(&staff_certificate()), upstream, gateway, log }
    }

    /// Gives the upstream's end, the client's, and the target that went up.
    #[track_caller]
    fn open(&self, query: &str) -> (Feed, Pieces, String) {
        let pending = self.client.get(&format!("{HELD}{query}")).start();
        let (feed, target) = self.accept();
        (feed, pending.stream(), target)
    }

    /// Answers the next watch that reaches the upstream, and gives its target too.
    #[track_caller]
    fn accept(&self) -> (Feed, String) {
        let held = self.upstream.held();
        let target = held.seen.target.clone();
        (held.stream_with(&JSON), target)
    }

    /// Waits until a watch has ended with this annotation, and gives its value.
    #[track_caller]
    fn annotation(&self, name: &str) -> Value {
        let key = format!("audit.propylon.internal/{name}");
        eventually("the watch is audited", || self.log.events(&key).pop())["annotations"][&key].clone()
    }
}

#[track_caller]
fn assert_passes(feed: &Feed, watch: &mut Pieces, text: &str) {
    feed.send(text);
    watch.expect(text);
}
