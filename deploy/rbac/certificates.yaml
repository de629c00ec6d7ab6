# What controllers.certificates needs, besides leases.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: propylon:certificates
rules:
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests]
  verbs: [get, list, watch, delete]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests/approval, certificatesigningrequests/status]
  verbs: [update]
- apiGroups: [certificates.k8s.io]
  resources: [signers]
  verbs: [approve, sign]
  # The signerName.
  resourceNames: [propylon.internal/client]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: propylon:certificates
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "propylon:certificates"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "propylon:gateways"}
---
# Bind it to those who may use `propylon login --cert`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: propylon:selfclient
rules:
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests]
  verbs: [create, get]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests/selfclient]
  verbs: [create]
