{{- if .Values.serviceMonitor.enabled -}}
{{- $config := include "propylon.config" . | fromYaml -}}
# A Service of its own, so that no load balancer publishes the admin listener.
apiVersion: v1
kind: Service
metadata:
  {{- include "propylon.metadata" (list . "-metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- include "propylon.selector" . | nindent 4 }}
  ports:
  - {name: admin, port: {{ include "propylon.port" $config.admin }}, targetPort: admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "propylon.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "propylon.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # The job is `propylon`, whatever the release is called.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "propylon.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
  - {port: admin, path: /metrics, interval: {{ .Values.serviceMonitor.interval | quote }}}
{{- end }}
