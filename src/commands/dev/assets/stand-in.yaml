# Nothing here runs. The node's kubelet is `dev` itself, which fills in its port.
apiVersion: v1
kind: Node
metadata: {name: stand-in}
status:
  addresses: [{type: InternalIP, address: 127.0.0.1}]
  daemonEndpoints: {kubeletEndpoint: {Port: KUBELET_PORT}}
---
# The pod needs this before the controller manager has started.
apiVersion: v1
kind: ServiceAccount
metadata: {name: default, namespace: sandbox}
---
apiVersion: v1
kind: Pod
metadata: {name: stand-in, namespace: sandbox}
spec:
  nodeName: stand-in
  automountServiceAccountToken: false
  # No kubelet would confirm a graceful deletion.
  terminationGracePeriodSeconds: 0
  # The node never reports, and its pod would be evicted for that.
  tolerations: [{operator: Exists}]
  containers: [{name: echo, image: runs-nothing}]
status: {phase: Running}
