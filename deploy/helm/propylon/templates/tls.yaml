{{- $names := include "propylon.certificateNames" . | fromYaml }}
{{- $secret := include "propylon.tlsSecret" . }}
{{- if .Values.tls.certManager.enabled }}
{{- $_ := required "tls.certManager.issuerRef.name is required" .Values.tls.certManager.issuerRef.name -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "propylon.metadata" (list . "") | nindent 2 }}
spec:
  secretName: {{ quote $secret }}
  issuerRef: {{ toJson .Values.tls.certManager.issuerRef }}
  {{- with $names.dns }}
  dnsNames: {{ toJson . }}
  {{- end }}
  {{- with $names.ips }}
  ipAddresses: {{ toJson . }}
  {{- end }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  usages: [digital signature, server auth]
{{- else if not .Values.tls.existingSecret }}
{{- /* The CA is kept apart and unmounted, so that a new name needs no new trust from clients. */}}
{{- $name := include "propylon.name" . }}
{{- $ca := dict }}
{{- with (lookup "v1" "Secret" .Release.Namespace (print $name "-ca")).data }}
  {{- $ca = buildCustomCert (get . "tls.crt") (get . "tls.key") }}
{{- else }}
  {{- $ca = genCA (print $name "-ca") 3650 }}
{{- end }}
{{- $old := lookup "v1" "Secret" .Release.Namespace $secret }}
{{- $data := $old.data | default dict }}
{{- $notes := ($old.metadata).annotations | default dict }}
{{- $wanted := concat $names.dns $names.ips | join "," }}
{{- $renewAfter := get $notes "propylon.internal/renew-after" }}
{{- $isDue := ge (now | date "2006-01-02") $renewAfter }}
{{- if or $isDue (ne (get $notes "propylon.internal/names") $wanted) (ne (get $data "ca.crt") (b64enc $ca.Cert)) }}
  {{- /* macOS accepts no longer life. */}}
  {{- $leaf := genSignedCert $name $names.ips $names.dns 825 $ca }}
  {{- $data = dict "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) "ca.crt" (b64enc $ca.Cert) }}
  {{- $renewAfter = now | dateModify "8760h" | date "2006-01-02" }}
{{- end -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "propylon.metadata" (list . "-ca") | nindent 2 }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $ca.Cert | quote }}
  tls.key: {{ b64enc $ca.Key | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "propylon.metadata" (list . "-tls") | nindent 2 }}
  annotations:
    propylon.internal/names: {{ quote $wanted }}
    propylon.internal/renew-after: {{ quote $renewAfter }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
