{{/* Binds the service account. Takes root, name, the role's kind and name, and a namespace for a Role. */}}
{{- define "propylon.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ quote .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "propylon.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .role | default .name | quote }}}
subjects:
- kind: ServiceAccount
  name: {{ include "propylon.serviceAccount" .root | quote }}
  namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{/* A binding, then its role up to the rules. Takes root, a suffix for the name, and a namespace for a Role. */}}
{{- define "propylon.boundRole" -}}
{{- $name := printf "%s:%s" (include "propylon.globalName" .root) .suffix -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
---
{{ include "propylon.binding" (dict "root" .root "name" $name "kind" $kind "namespace" .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ quote $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "propylon.labels" .root | nindent 4 }}
{{- end }}
