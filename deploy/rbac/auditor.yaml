# For people, not for the gateway: reads every recording and everyone's activity, in every cluster of a fleet.
# A shell's output can hold secrets, so this is no part of view, edit or admin. Bind it at the home cluster:
#
#   kubectl create clusterrolebinding auditors --clusterrole propylon:auditor --group auditors
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: propylon:auditor
rules:
# `list` shows who ran what, and where. `get` also plays and searches the output.
- apiGroups: [access.propylon.internal]
  resources: [recordings]
  verbs: [get, list]
- apiGroups: [access.propylon.internal]
  resources: [activities]
  verbs: [list]
