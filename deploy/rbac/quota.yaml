# What ClusterResourceQuota needs. Add a rule for each further kind that a quota counts. Secrets are
# left out: the gateway asks only for their metadata, but the right to list them covers their content.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: propylon:quota
rules:
- apiGroups: [quota.openshift.io]
  resources: [clusterresourcequotas]
  verbs: [get, list, watch]
- apiGroups: [quota.openshift.io]
  resources: [clusterresourcequotas/status]
  verbs: [update, patch]
- apiGroups: [""]
  resources: [pods, services, persistentvolumeclaims, configmaps, replicationcontrollers, resourcequotas]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets, daemonsets]
  verbs: [get, list, watch]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: propylon:quota
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "propylon:quota"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "propylon:gateways"}
