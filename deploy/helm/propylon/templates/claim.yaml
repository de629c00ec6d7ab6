{{- if and (eq .Values.store.backend "embedded") (not .Values.store.persistence.existingClaim) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "propylon.metadata" (list . "") | nindent 2 }}
  annotations:
    # Users and locks outlast an uninstall, as they do in the other back ends.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.store.persistence.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.store.persistence.size | quote }}}
{{- end }}
