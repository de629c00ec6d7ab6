apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "propylon.metadata" (list . "") | nindent 2 }}
data:
  {{- include "propylon.files" . | nindent 2 }}
