{{/* The gateway's configuration. The other templates read it back, so they cannot disagree with it. */}}
{{- define "propylon.config" -}}
{{- $own := deepCopy (.Values.config | default dict) -}}
{{- if or (dig "kubeconfig" "" ($own.upstream | default dict)) (dig "requestHeader" "" ($own.upstream | default dict)) -}}
  {{- fail "config.upstream takes no kubeconfig or requestHeader: the chart impersonates, as its service account" -}}
{{- end -}}

{{- $serving := dict "bindAddress" "[::]:8443" "shutdownDelay" "5s" "shutdownTimeout" "10s" -}}
{{- $_ := set $serving "certFile" "/etc/propylon/tls/tls.crt" -}}
{{- $_ = set $serving "keyFile" "/etc/propylon/tls/tls.key" -}}
{{- if .Values.publicURL -}}
  {{- $_ = set $serving "publicURL" (trimSuffix "/" .Values.publicURL) -}}
{{- else if .Values.ingress.enabled -}}
  {{- $_ = set $serving "publicURL" (print "https://" (required "ingress.host is required" .Values.ingress.host)) -}}
{{- end -}}

{{- $config := dict "apiVersion" "propylon/v1" "kind" "GatewayConfiguration" "serving" $serving -}}
{{- $_ = set $config "admin" (dict "bindAddress" "[::]:8081") -}}
{{- $_ = set $config "upstream" (dict "inCluster" true) -}}
{{- $_ = set $config "controllers" (dict "leaseNamespace" .Release.Namespace) -}}
{{- if .Values.tokenReview -}}
  {{- $_ = set $config "authentication" (dict "tokenReview" dict) -}}
{{- end -}}

{{- if .Values.clusterSecrets -}}
  {{- if hasKey $own "clusterFolder" -}}
    {{- fail "clusterSecrets and config.clusterFolder exclude each other; keep one" -}}
  {{- end -}}
  {{- $_ = set $config "clusterFolder" "/etc/propylon/clusters" -}}
{{- end -}}

{{- $backend := .Values.store.backend -}}
{{- range $named := without (keys ($own.store | default dict)) $backend -}}
  {{- fail (printf "config.store.%s needs store.backend: %s, not %s" $named $named $backend) -}}
{{- end -}}
{{- if eq $backend "kubernetes" -}}
  {{- $_ = set $config "store" (dict "kubernetes" (dict "namespace" .Release.Namespace)) -}}
{{- else if eq $backend "embedded" -}}
  {{- if gt (int .Values.replicas) 1 -}}
    {{- fail "the embedded store serves one replica: set replicas to 1, or store.backend to kubernetes or etcd" -}}
  {{- end -}}
  {{- $_ = set $config "store" (dict "embedded" (dict "path" "/var/lib/propylon/store")) -}}
{{- else if and (eq $backend "etcd") (not (($own.store).etcd).urls) -}}
  {{- fail "store.backend: etcd needs config.store.etcd.urls" -}}
{{- end -}}

{{- if ($own.archive).folder -}}
  {{- fail "config.archive takes no folder: the chart mounts one that outlives the pod, from archive.persistence" -}}
{{- else if kindIs "map" ($own.archive).s3 -}}
  {{- if not $own.archive.s3.bucket -}}
    {{- fail "config.archive.s3.bucket is required" -}}
  {{- end -}}
{{- else if .Values.archive.credentialsSecret -}}
  {{- fail "archive.credentialsSecret needs config.archive.s3" -}}
{{- else if or (kindIs "map" $own.archive) (kindIs "map" $own.recording) ($own.audit).archive -}}
  {{- if gt (int .Values.replicas) 1 -}}
    {{- fail "an archive on a volume serves one replica: set config.archive.s3, or replicas to 1" -}}
  {{- end -}}
  {{- $_ = set $own "archive" (set ($own.archive | default dict) "folder" "/var/lib/propylon-archive/archive") -}}
{{- end -}}

{{- if kindIs "map" ($own.admission).webhook -}}
  {{- $webhook := dict "bindAddress" "[::]:9443" -}}
  {{- if not $own.admission.webhook.url -}}
    {{- $_ = set $webhook "service" (dict "namespace" .Release.Namespace "name" (include "propylon.name" .) "port" 9443) -}}
  {{- end -}}
  {{- if not (or $own.admission.webhook.certFile .Values.tls.existingSecret) -}}
    {{- $_ = set $webhook "caFile" "/etc/propylon/tls/ca.crt" -}}
  {{- end -}}
  {{- $_ = set $config "admission" (dict "webhook" $webhook) -}}
{{- end -}}

{{- $config = mergeOverwrite $config $own -}}
{{- if kindIs "map" $config.oauth -}}
  {{- if not $config.serving.publicURL -}}
    {{- fail "config.oauth needs publicURL, the address that clients use" -}}
  {{- else if eq $backend "none" -}}
    {{- fail "config.oauth needs a store: set store.backend" -}}
  {{- end -}}
{{- end -}}
{{- toYaml $config -}}
{{- end }}

{{- define "propylon.files" -}}
{{- if hasKey .Values.files "gateway.yaml" -}}
  {{- fail "files cannot hold gateway.yaml, which the chart generates; use config" -}}
{{- end -}}
{{- toYaml (merge (dict "gateway.yaml" (print (include "propylon.config" .) "\n")) .Values.files) -}}
{{- end }}

{{/* Of a listener's section. */}}
{{- define "propylon.port" -}}
{{- splitList ":" .bindAddress | last | int -}}
{{- end }}

{{/* The delay and the drain, and 5 s for rounding and the last audit events. Only dates can add durations. */}}
{{- define "propylon.gracePeriod" -}}
{{- $start := toDate "2006-01-02" "2000-01-01" -}}
{{- $end := $start | mustDateModify (toString .shutdownDelay) | mustDateModify (toString .shutdownTimeout) -}}
{{- sub (unixEpoch $end) (unixEpoch $start) | add 5 -}}
{{- end }}

{{/* The certificate's `dns` and `ips`. A public issuer would refuse the Service's names, so it gets them only at need. */}}
{{- define "propylon.certificateNames" -}}
{{- $config := include "propylon.config" . | fromYaml -}}
{{- $names := .Values.tls.extraNames -}}
{{- with $config.serving.publicURL }}{{ $names = append $names (urlParse .).hostname }}{{ end -}}
{{- if .Values.ingress.enabled }}{{ $names = append $names .Values.ingress.host }}{{ end -}}
{{- $service := printf "%s.%s.svc" (include "propylon.name" .) .Release.Namespace -}}
{{- $webhook := ($config.admission).webhook | default dict -}}
{{- if not .Values.tls.certManager.enabled -}}
  {{- $names = concat $names (list $service (print $service ".cluster.local") "localhost" "127.0.0.1") -}}
{{- else if or (not $names) (and $webhook.service (not $webhook.certFile)) -}}
  {{- $names = append $names $service -}}
{{- end -}}
{{- $sorted := dict "dns" list "ips" list -}}
{{- range $names | uniq | sortAlpha -}}
  {{- $kind := ternary "ips" "dns" (regexMatch "^[0-9.]+$|:" .) -}}
  {{- $_ := set $sorted $kind (append (get $sorted $kind) .) -}}
{{- end -}}
{{- toYaml $sorted -}}
{{- end }}
