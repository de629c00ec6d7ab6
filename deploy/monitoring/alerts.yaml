# Prometheus rules. The scrape job's name must hold "propylon" for PropylonDown to see it.
# Only a fleet's series have the label `cluster`, so the rules group by it and never select by it.
groups:
- name: propylon
  rules:
  - alert: PropylonDown
    expr: up{job=~".*propylon.*"} == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} does not answer scrapes."
      description: Read its log, and check that admin.bindAddress can be reached.

  - alert: PropylonHasNoUpstream
    expr: max by (job, instance, cluster) (propylon_upstream_healthy) == 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} has no healthy API server{{ with $labels.cluster }} for cluster {{ . }}{{ end }}."
      description: Run propylon doctor with its configuration.

  - alert: PropylonUpstreamUnhealthy
    expr: propylon_upstream_healthy == 0 and on (job, instance, cluster) propylon_upstream_healthy == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.server }} fails the check of {{ $labels.instance }}{{ with $labels.cluster }} for cluster {{ . }}{{ end }}."
      description: The other API servers carry its requests.

  - alert: PropylonMirrorStale
    expr: propylon_mirror_age_seconds > 30
    labels: {severity: critical}
    annotations:
      summary: "The {{ $labels.mirror }} mirror of {{ $labels.instance }}{{ with $labels.cluster }} for cluster {{ . }}{{ end }} is cut off."
      description: It stops granting access after upstream.maxStaleness. Check the gateway's RBAC and its store.

  - alert: PropylonClusterNotReady
    expr: propylon_cluster_ready == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} cannot serve cluster {{ $labels.cluster }}."
      description: /readyz passes while any cluster is ready. `kubectl get clusters -o yaml` and `propylon doctor` give the cause.

  - alert: PropylonClusterEntryBroken
    expr: propylon_cluster_entry_broken == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} cannot use the entry of cluster {{ $labels.cluster }}."
      description: Its last good version, if there is one, is in force until a restart. Run propylon check.

  - alert: PropylonStoreAlarm
    expr: propylon_store_alarms > 0
    labels: {severity: critical}
    annotations:
      summary: "The store of {{ $labels.instance }} is full or damaged."
      description: Sign-ins and locks fail once it takes no writes. The gateway's log and `propylon doctor` name the remedy.

  - alert: PropylonServerErrors
    expr: >-
      sum by (job, instance, cluster) (rate(propylon_requests_total{code=~"5.."}[5m]))
      / sum by (job, instance, cluster) (rate(propylon_requests_total[5m])) > 0.05
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} answers {{ $value | humanizePercentage }} of requests{{ with $labels.cluster }} for cluster {{ . }}{{ end }} with a 5xx."
      description: The refused label tells the gateway's own errors from the API server's.

  - alert: PropylonThrottling
    expr: sum by (job, instance, cluster) (rate(propylon_requests_total{code="429", refused="true"}[5m])) > 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} keeps refusing requests{{ with $labels.cluster }} for cluster {{ . }}{{ end }} with 429."
      description: Its log names the user and the limit. Watches also get 429 while no API server can be used.

  - alert: PropylonStageSlow
    expr: >-
      histogram_quantile(0.99, sum by (job, instance, stage, le) (rate(propylon_stage_duration_seconds_bucket[5m])))
      > 0.5
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "The {{ $labels.stage }} stage of {{ $labels.instance }} is slow."
      description: Check what it waits for, such as the API server, the store or a webhook.

  - alert: PropylonCertificateExpiring
    expr: propylon_certificate_expiry_timestamp_seconds - time() < 14 * 86400 >= 2 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "The {{ $labels.certificate }} certificate of {{ $labels.instance }}{{ with $labels.cluster }} for cluster {{ . }}{{ end }} expires within 14 days."
      description: Replace the file. No restart is needed.

  - alert: PropylonCertificateAboutToExpire
    expr: propylon_certificate_expiry_timestamp_seconds - time() < 2 * 86400
    labels: {severity: critical}
    annotations:
      summary: "The {{ $labels.certificate }} certificate of {{ $labels.instance }}{{ with $labels.cluster }} for cluster {{ . }}{{ end }} has under 2 days left."
      description: Replace the file. No restart is needed.

  - alert: PropylonReloadFailed
    # This series and the next three begin at the first failure, which increase() alone would miss.
    expr: >-
      increase(propylon_reloads_total{result="failure"}[15m]) > 0
      or (propylon_reloads_total{result="failure"} unless propylon_reloads_total{result="failure"} offset 15m)
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} refused a changed file."
      description: The last good version is in force, but a restart would fail. Run propylon check.

  - alert: PropylonArchiveFailing
    expr: >-
      increase(propylon_archive_failures_total[10m]) > 0
      or (propylon_archive_failures_total
      unless propylon_archive_failures_total offset 10m)
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} failed to {{ $labels.action }} in its archive."
      description: While writes fail, shells are refused or go unrecorded, and audit events queue. Run propylon doctor.

  - alert: PropylonShellsNotRecorded
    expr: >-
      increase(propylon_recordings_total{result=~"refused|failed|too_large|malformed|lost"}[10m]) > 0
      or (propylon_recordings_total{result=~"refused|failed|too_large|malformed|lost"}
      unless propylon_recordings_total{result=~"refused|failed|too_large|malformed|lost"} offset 10m)
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} could not record a shell: {{ $labels.result }}."
      description: Unless recording.onFailure is Continue, the shell was refused or ended. The log has the cause.

  - alert: PropylonWatchesTimedOut
    expr: >-
      increase(propylon_watch_resumptions_total{result="timed_out"}[10m]) > 0
      or (propylon_watch_resumptions_total{result="timed_out"}
      unless propylon_watch_resumptions_total{result="timed_out"} offset 10m)
    labels: {severity: warning}
    annotations:
      summary: "Watches of {{ $labels.instance }}{{ with $labels.cluster }} for cluster {{ . }}{{ end }} found no API server to go on from."
      description: None was ready within streams.resumeTimeout. Restart API servers one at a time, or raise it.

  - alert: PropylonAuditEventsDropped
    expr: increase(propylon_audit_events_total{result="dropped"}[10m]) > 0
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} loses audit events for its {{ $labels.sink }} sink."
      description: Mend the sink, raise audit.queueSize, or set audit.whenFull to Block.

  - alert: PropylonPasswordFailures
    expr: sum by (job) (rate(propylon_sign_ins_total{result=~"failure|throttled"}[5m])) > 0.5
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Many sign-ins fail.
      description: Someone may be guessing passwords. The log has the source addresses.
