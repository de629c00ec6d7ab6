# What store.kubernetes needs. The namespace is store.kubernetes.namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: propylon:store
  namespace: propylon
rules:
- apiGroups: [store.propylon.internal]
  resources: [storeentries]
  verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: propylon:store
  namespace: propylon
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "propylon:store"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "propylon:gateways"}
