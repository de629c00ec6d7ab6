//! `docs/metrics.md` has what a gateway's `/metrics` says once every metric has a sample.

use std::time::Duration;

use regex::Regex;

use super::{listed, table};
use crate::base::telemetry::Metrics;

pub fn render() -> String {
    let metrics = Metrics::default().for_cluster("any");
    sample(&metrics);
    let text = metrics.render();
    let family = Regex::new(r"# HELP (\S+) (.*)\n# TYPE \S+ (\S+)\n(.*)").unwrap();
    let label = Regex::new(r#"(\w+)=""#).unwrap();
    let mut rows = Vec::new();
    for (_, [name, help, kind, first]) in family.captures_iter(&text).map(|found| found.extract()) {
        let suffix = if kind == "counter" { "_total" } else { "" };
        let labels = listed(label.captures_iter(first).map(|found| found[1].to_owned()));
        rows.push([format!("`{name}{suffix}`"), kind.to_owned(), labels, help.to_owned()]);
    }
    assert_eq!(rows.len(), metrics.registered(), "give each new metric a sample in {}", file!());
    rows.sort();
    table(["Metric", "Type", "Labels", "Meaning"], rows)
}

/// A metric shows its labels only with a sample.
fn sample(metrics: &Metrics) {
    metrics.count_request("get", 200, false, Duration::ZERO);
    metrics.stage_duration("any");
    metrics.time_admission("any", "any", "any", false, Duration::ZERO);
    metrics.cache("any");
    metrics.open_streams("any");
    metrics.evictions("any");
    metrics.leader("any");
    metrics.count_certificate_request("any");
    metrics.count_announcement("any");
    metrics.count_revocation(401);
    metrics.count_guardrail("any", "any".to_owned());
    metrics.audit("any");
    metrics.count_archive_failure("any");
    metrics.count_recording("any");
    metrics.count_resumption("any");
    metrics.count_reload(true);
    metrics.count_access_request("any");
    metrics.count_sign_in("any");
    metrics.count_retry("any");
    metrics.set_mirror_age("any", Duration::ZERO);
    metrics.set_server_health("any", true);
    metrics.set_cluster_state("any", true, false);
    metrics.set_certificate_expiry("any", Some(0));
}
