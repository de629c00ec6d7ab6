//! Every Prometheus metric is declared here. No label takes its value from a client. The help texts become
//! `docs/metrics.md`, and the registry ends each with a full stop.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

use super::sharded::{Durations, ShardedCounter};

type Labels<const N: usize> = [(&'static str, &'static str); N];
/// The values of such a label come from the configuration.
type Named = [(&'static str, String); 1];
/// In a fleet, such labels are followed by the cluster's name.
type AtCluster<L> = (L, Vec<(&'static str, String)>);
type Histograms<L> = Family<L, Durations, fn() -> Durations>;

const VERBS: [&str; 9] =
    ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "proxy"];

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct RequestLabels {
    verb: &'static str,
    code: u16,
    refused: bool,
}

/// Clones share every family, and may differ in the cluster that they count for.
#[derive(Clone)]
pub struct Metrics {
    pub cluster: Option<Arc<str>>,
    registry: Arc<Registry>,
    requests: Family<AtCluster<RequestLabels>, ShardedCounter>,
    request_duration: Histograms<AtCluster<Labels<1>>>,
    /// Each verb's count of 200s and its durations are looked up only once. The last is for other verbs.
    by_verb: [(OnceLock<ShardedCounter>, OnceLock<Durations>); VERBS.len() + 1],
    stage_duration: Histograms<Labels<1>>,
    admission_duration: Histograms<Labels<4>>,
    cache_lookups: Family<Labels<2>, ShardedCounter>,
    reloads: Family<Labels<1>, Counter>,
    sign_ins: Family<Labels<1>, Counter>,
    access_requests: Family<Labels<1>, Counter>,
    retries: Family<AtCluster<Labels<1>>, Counter>,
    evictions: Family<Labels<1>, Counter>,
    mirror_age: Family<AtCluster<Labels<1>>, Gauge>,
    cluster_ready: Family<Named, Gauge>,
    cluster_faults: Family<Named, Gauge>,
    store_alarms: Gauge,
    leader: Family<Labels<1>, Gauge>,
    open_streams: Family<AtCluster<Labels<1>>, Gauge>,
    revoked_streams: Family<AtCluster<[(&'static str, u16); 1]>, Counter>,
    guardrail_matches: Family<AtCluster<[(&'static str, String); 2]>, Counter>,
    certificate_requests: Family<Labels<1>, Counter>,
    announcements: Family<Labels<1>, Counter>,
    audit_events: Family<Labels<2>, Counter>,
    audit_queued: Family<Labels<1>, Gauge>,
    archive_failures: Family<Labels<1>, Counter>,
    recordings: Family<Labels<1>, Counter>,
    /// A recording counts until the last of it is in the archive.
    pub open_recordings: Gauge,
    watch_resumptions: Family<AtCluster<Labels<1>>, Counter>,
    upstream_healthy: Family<AtCluster<Named>, Gauge>,
    certificate_expiry: Family<AtCluster<Named>, Gauge>,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("propylon");
        let r = &mut registry;
        let requests = add(
            r,
            "requests",
            "Requests answered. `refused` marks the gateway's own refusals. `verb` is `other` for an \
             unusual verb, and for a request refused before it was parsed, such as a 401",
        );
        let request_duration = Histograms::new_with_constructor(|| {
            Durations::new(&[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0])
        });
        r.register("request_duration_seconds", "Time until the reply's headers", request_duration.clone());
        let stage_duration =
            Histograms::new_with_constructor(|| Durations::new(&[0.000_01, 0.000_1, 0.001, 0.01, 0.1, 1.0]));
        r.register(
            "stage_duration_seconds",
            "Time in `loaded`, `sanitize`, `authenticate`, `request_info`, `audit`, `impersonate`, \
             `flow_control`, `authorize` and `admit`. A stage with nothing to do is not timed, such as \
             `impersonate` without `--as`, or `flow_control` with no rule",
            stage_duration.clone(),
        );
        // These are the API server's buckets, so that the two can share a dashboard.
        let admission_duration =
            Histograms::new_with_constructor(|| Durations::new(&[0.005, 0.025, 0.1, 0.5, 1.0, 2.5]));
        r.register(
            "admission_duration_seconds",
            "Time in each admission plugin, less the wait for the client's body. `type` is `admit` for \
             its changes and `validate` for its checks. `rejected` also counts what a plugin that is \
             not enforced would have refused",
            admission_duration.clone(),
        );
        Self {
            cluster: None,
            requests,
            request_duration,
            by_verb: Default::default(),
            stage_duration,
            admission_duration,
            cache_lookups: add(
                r,
                "cache_lookups",
                "Each `hit` or `miss` of the caches `tokens`, `delegate` and `webhook`",
            ),
            reloads: add(
                r,
                "reloads",
                "Each `success` or `failure` in reloading a file or the configuration",
            ),
            sign_ins: add(
                r,
                "sign_ins",
                "Attempts to sign in: a `success`, a password's `failure`, an attempt `throttled`, or a \
                 person `refused` for their name, groups or lock",
            ),
            access_requests: add(
                r,
                "access_requests",
                "Steps of access requests that this replica stored: `Requested`, `Approved` (by one of \
                 several), `Granted`, `SelfApproved`, `Denied`, `Ended`, `Expired` or `Lapsed`",
            ),
            retries: add(
                r,
                "upstream_retries",
                "Requests sent again after `connect`, `not_processed` or `no_reply`",
            ),
            evictions: add(
                r,
                "evictions",
                "Connections and bodies dropped for want of `memory`, or of places: `connections`, `admin` \
                 or `webhook`",
            ),
            mirror_age: add(
                r,
                "mirror_age_seconds",
                "How long a mirror has been cut off. It is 0 while the mirror is current, and absent before \
                 its first sync",
            ),
            cluster_ready: add(
                r,
                "cluster_ready",
                "In a fleet, 1 while a cluster's mirrors are current and one of its servers is healthy",
            ),
            cluster_faults: add(
                r,
                "cluster_entry_broken",
                "In a fleet, 1 while a cluster's entry cannot be used as written. The last good version may \
                 still be served",
            ),
            store_alarms: add(r, "store_alarms", "Alarms that the store has raised. The log names them"),
            leader: add(r, "leader", "1 on the replica that runs `certificates` or `quota`"),
            open_streams: add(r, "open_streams", "Open streams: `watch`, `tunnel` or `other`"),
            certificate_requests: add(
                r,
                "certificate_requests",
                "CertificateSigningRequests `approved`, `issued`, `failed` or `removed`",
            ),
            revoked_streams: add(
                r,
                "revoked_streams",
                "Streams ended with 401 or 403, or with 503 or 500 if they could not be checked. One killed \
                 by hand counts as a 403",
            ),
            guardrail_matches: add(
                r,
                "guardrail_matches",
                "Requests that a guardrail refused, narrowed or masked, or with `Warn` or `Audit` would \
                 have",
            ),
            announcements: add(
                r,
                "announcements",
                "Posts to the webhook for access requests: `sent`, `retried` or `dropped`",
            ),
            audit_events: add(r, "audit_events", "Audit events `written` or `dropped`"),
            audit_queued: add(r, "audit_queued_events", "Audit events waiting for a sink"),
            archive_failures: add(
                r,
                "archive_failures",
                "Calls on the archive that failed: `write`, `read`, `list` or `delete`",
            ),
            recordings: add(
                r,
                "recordings",
                "Shells by what became of their recording: `complete`, `refused`, `failed`, `too_large`, \
                 `malformed` or `lost`",
            ),
            open_recordings: add(r, "open_recordings", "Recordings that are not yet wholly in the archive"),
            watch_resumptions: add(
                r,
                "watch_resumptions",
                "Watches whose API server went away: `resumed`, `expired` (410), `refused`, `timed_out` or \
                 `impossible`",
            ),
            upstream_healthy: add(r, "upstream_healthy", "1 while a server passes its check"),
            certificate_expiry: add(
                r,
                "certificate_expiry_timestamp_seconds",
                "When a certificate in use expires. `certificate` is its place in the configuration, such \
                 as `serving`; `authentication.x509` is the first client CA to expire, and \
                 `controllers.certificates` the signing CA. CRLs, upstream CAs, and etcd's and exec \
                 plugins' certificates have no metric",
            ),
            registry: registry.into(),
        }
    }
}

impl Metrics {
    pub fn for_cluster(&self, name: &str) -> Arc<Self> {
        Arc::new(Self { cluster: Some(name.into()), by_verb: Default::default(), ..self.clone() })
    }

    fn here<L>(&self, labels: L) -> AtCluster<L> {
        (labels, self.cluster.iter().map(|name| ("cluster", name.to_string())).collect())
    }

    /// `refused` tells the gateway's own refusals from the upstream's replies.
    pub fn count_request(&self, verb: &str, code: u16, refused: bool, took: Duration) {
        let index = VERBS.iter().position(|known| *known == verb).unwrap_or(VERBS.len());
        let verb = VERBS.get(index).copied().unwrap_or("other");
        let counter = |code, refused| {
            self.requests.get_or_create_owned(&self.here(RequestLabels { verb, code, refused }))
        };
        let (served, duration) = &self.by_verb[index];
        match (code, refused) {
            (200, false) => served.get_or_init(|| counter(code, refused)).inc(),
            _ => counter(code, refused).inc(),
        };
        duration
            .get_or_init(|| self.request_duration.get_or_create_owned(&self.here([("verb", verb)])))
            .observe(took);
    }

    pub fn stage_duration(&self, stage: &'static str) -> Durations {
        self.stage_duration.get_or_create_owned(&[("stage", stage)])
    }

    pub fn time_admission(
        &self,
        plugin: &'static str,
        phase: &'static str,
        operation: &'static str,
        rejected: bool,
        took: Duration,
    ) {
        let rejected = if rejected { "true" } else { "false" };
        let labels = [("name", plugin), ("type", phase), ("operation", operation), ("rejected", rejected)];
        self.admission_duration.get_or_create(&labels).observe(took);
    }

    pub fn cache(&self, cache: &'static str) -> CacheMetrics {
        let counter =
            |result| self.cache_lookups.get_or_create_owned(&[("cache", cache), ("result", result)]);
        CacheMetrics { hits: counter("hit"), misses: counter("miss") }
    }

    pub fn open_streams(&self, kind: &'static str) -> Gauge {
        self.open_streams.get_or_create_owned(&self.here([("kind", kind)]))
    }

    pub fn evictions(&self, limit: &'static str) -> Counter {
        self.evictions.get_or_create_owned(&[("limit", limit)])
    }

    pub fn leader(&self, controller: &'static str) -> Gauge {
        self.leader.get_or_create_owned(&[("controller", controller)])
    }

    pub fn count_certificate_request(&self, result: &'static str) {
        self.certificate_requests.get_or_create(&[("result", result)]).inc();
    }

    pub fn count_announcement(&self, result: &'static str) {
        self.announcements.get_or_create(&[("result", result)]).inc();
    }

    pub fn count_revocation(&self, code: u16) {
        self.revoked_streams.get_or_create(&self.here([("code", code)])).inc();
    }

    /// The exposition format would take a quote or a backslash in the name for its own.
    pub fn count_guardrail(&self, rule: &str, enforcement: String) {
        let rule = rule.replace('\\', "\\\\").replace('"', "\\\"");
        self.guardrail_matches
            .get_or_create(&self.here([("rule", rule), ("enforcement", enforcement)]))
            .inc();
    }

    pub fn audit(&self, sink: &'static str) -> AuditMetrics {
        let counter = |result| self.audit_events.get_or_create_owned(&[("sink", sink), ("result", result)]);
        AuditMetrics {
            written: counter("written"),
            dropped: counter("dropped"),
            queued: self.audit_queued.get_or_create_owned(&[("sink", sink)]),
        }
    }

    /// Looks across all sinks, those of replaced configurations too.
    pub fn has_queued_audit_events(&self) -> bool {
        ["file", "stdout", "webhook", "archive"]
            .into_iter()
            .any(|sink| self.audit_queued.get(&[("sink", sink)]).is_some_and(|queued| queued.get() > 0))
    }

    pub fn count_archive_failure(&self, action: &'static str) {
        self.archive_failures.get_or_create(&[("action", action)]).inc();
    }

    pub fn count_recording(&self, result: &'static str) {
        self.recordings.get_or_create(&[("result", result)]).inc();
    }

    pub fn count_resumption(&self, result: &'static str) {
        self.watch_resumptions.get_or_create(&self.here([("result", result)])).inc();
    }

    pub fn count_reload(&self, succeeded: bool) {
        self.reloads.get_or_create(&[("result", if succeeded { "success" } else { "failure" })]).inc();
    }

    pub fn set_store_alarms(&self, count: usize) {
        self.store_alarms.set(count.try_into().unwrap_or(i64::MAX));
    }

    pub fn count_access_request(&self, outcome: &'static str) {
        self.access_requests.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn count_sign_in(&self, result: &'static str) {
        self.sign_ins.get_or_create(&[("result", result)]).inc();
    }

    pub fn count_retry(&self, cause: &'static str) {
        self.retries.get_or_create(&self.here([("cause", cause)])).inc();
    }

    /// Empties the gauges that describe the gateway as it is configured now, before they are set anew.
    pub fn clear_state(&self) {
        self.mirror_age.clear();
        self.upstream_healthy.clear();
        self.cluster_ready.clear();
        self.cluster_faults.clear();
    }

    pub fn set_mirror_age(&self, mirror: &'static str, age: Duration) {
        self.mirror_age.get_or_create(&self.here([("mirror", mirror)])).set(age.as_secs().cast_signed());
    }

    pub fn set_server_health(&self, server: &str, is_up: bool) {
        self.upstream_healthy.get_or_create(&self.here([("server", server.to_owned())])).set(is_up.into());
    }

    pub fn set_cluster_state(&self, name: &str, is_ready: bool, is_broken: bool) {
        let labels = [("cluster", name.to_owned())];
        self.cluster_ready.get_or_create(&labels).set(is_ready.into());
        self.cluster_faults.get_or_create(&labels).set(is_broken.into());
    }

    /// Drops the expiry of a removed cluster's certificates, which would otherwise raise an alert for ever.
    pub fn forget_certificates(&self) {
        for section in ["serving", "authentication.x509", "upstream.kubeconfig", "upstream.requestHeader"] {
            self.certificate_expiry.remove(&self.here([("certificate", section.to_owned())]));
        }
    }

    /// `section` is the part of the configuration that names the certificate.
    pub fn set_certificate_expiry(&self, section: &str, unix_second: Option<i64>) {
        if let Some(second) = unix_second {
            self.certificate_expiry
                .get_or_create(&self.here([("certificate", section.to_owned())]))
                .set(second);
        }
    }

    /// The registry renders only metrics that have a sample, and shows the others only in its `Debug`.
    #[cfg(test)]
    pub fn registered(&self) -> usize {
        format!("{:?}", self.registry).matches("Descriptor {").count()
    }

    /// Renders all metrics in the OpenMetrics text format.
    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

pub struct CacheMetrics {
    pub hits: ShardedCounter,
    pub misses: ShardedCounter,
}

pub struct AuditMetrics {
    pub written: Counter,
    pub dropped: Counter,
    pub queued: Gauge,
}
