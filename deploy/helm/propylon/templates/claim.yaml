{{- $claims := dict }}
{{- if eq .Values.store.backend "embedded" }}{{ $_ := set $claims "" .Values.store.persistence }}{{ end }}
{{- if ((include "propylon.config" . | fromYaml).archive).folder }}{{ $_ := set $claims "-archive" .Values.archive.persistence }}{{ end }}
{{- range $suffix, $persistence := $claims }}
{{- if not $persistence.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "propylon.metadata" (list $ $suffix) | nindent 2 }}
  annotations:
    # Users, locks and recordings outlast an uninstall, as they do in the other back ends.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $persistence.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $persistence.size | quote }}}
{{- end }}
{{- end }}
