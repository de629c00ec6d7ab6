# Optional: what `propylon doctor` needs for its check api-server-node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: propylon:doctor
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: propylon:doctor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "propylon:doctor"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "propylon:gateways"}
