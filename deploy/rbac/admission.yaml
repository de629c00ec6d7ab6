# What ProjectNodeSelector, ImagePolicy and BuildByStrategy read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: propylon:admission
rules:
- apiGroups: [""]
  resources: [pods, nodes]
  verbs: [get]
- apiGroups: [build.openshift.io]
  resources: [builds, buildconfigs]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: propylon:admission
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "propylon:admission"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "propylon:gateways"}
