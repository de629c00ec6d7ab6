{{/* Short enough for the suffixes, within a Service's 63 characters. */}}
{{- define "propylon.name" -}}
{{- ternary .Release.Name (printf "%s-propylon" .Release.Name) (contains "propylon" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{/* For objects outside the release's namespace, where releases of one name would collide. */}}
{{- define "propylon.globalName" -}}
propylon:{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{- define "propylon.serviceAccount" -}}
{{- if not (or .Values.serviceAccount.create .Values.serviceAccount.name) -}}
{{- fail "serviceAccount.name is required when serviceAccount.create is false" -}}
{{- end -}}
{{- .Values.serviceAccount.name | default (include "propylon.name" .) -}}
{{- end }}

{{- define "propylon.tlsSecret" -}}
{{- if and .Values.tls.existingSecret .Values.tls.certManager.enabled -}}
{{- fail "tls.existingSecret and tls.certManager.enabled exclude each other; keep one" -}}
{{- end -}}
{{- $suffix := ternary "cert" "tls" .Values.tls.certManager.enabled -}}
{{- .Values.tls.existingSecret | default (printf "%s-%s" (include "propylon.name" .) $suffix) -}}
{{- end }}

{{- define "propylon.selector" -}}
app.kubernetes.io/name: propylon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "propylon.labels" -}}
{{ include "propylon.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{/* Takes the root, and a suffix for the name. */}}
{{- define "propylon.metadata" -}}
{{- $root := first . -}}
name: {{ print (include "propylon.name" $root) (last .) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "propylon.labels" $root | nindent 2 }}
{{- end }}
