# RBAC objects for authorization.policyFiles, as kubectl reads or prints them.
# They count at the gateway only: an API server behind it still applies its own RBAC.

# A role that collects the rules of every role with this label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: example:observer
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {rbac.example/aggregate-to-observer: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: example:read-pods
  labels: {rbac.example/aggregate-to-observer: "true"}
rules:
- apiGroups: [""]
  resources: [pods, pods/log]
  verbs: [get, list, watch]
---
# The group observers has that role in every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: example:observers
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "example:observer"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: observers}
---
# The group developers may change one config map in one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edit-settings
  namespace: sandbox
rules:
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [settings]
  verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edit-settings
  namespace: sandbox
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edit-settings}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: developers}
