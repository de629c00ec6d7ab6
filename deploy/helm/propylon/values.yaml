# docs/deploy-managed.md says how to install the chart. A value that is not listed here is refused.

image:
  repository: propylon          # no registry has it: build it as docs/install.md says, and name your own
  tag: ""                       # default: the chart's appVersion
  digest: ""                    # sha256:…, in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []            # as in a pod: [{name: registry}]

replicas: 2

# The address that clients use. Sign-in needs it, and the certificate gets its host.
# Default: https:// and ingress.host, if there is an Ingress.
publicURL: ""

# Accept each token that the cluster itself does: those of service accounts and of the cloud's own sign-in.
tokenReview: true

# Any key of docs/configuration.md, merged over what the chart generates. The RBAC, the ports and the
# grace period follow from the result. A change rolls the pods.
config: {}

# Text by file name, put beside the configuration, which can name it by a relative path. Not for secrets.
files: {}
# Names of Secrets in the release's namespace, each mounted at /etc/propylon/secrets/NAME.
secretMounts: []

# Further clusters, by the names of Secrets in the release's namespace. The Secret NAME holds its entry under
# the key NAME.yaml, and its kubeconfig under NAME.kubeconfig. No other key is mounted, so none can replace
# another's files. A change to this list rolls the pods. It cannot stand beside config.clusterFolder.
clusterSecrets: []

store:
  backend: kubernetes           # or etcd, with config.store.etcd; embedded, for one replica; or none
  persistence:                  # for embedded
    existingClaim: ""
    storageClassName: ""
    size: 1Gi

# For config.recording, config.audit.archive and config.archive. Without config.archive.s3 the archive is a
# volume, which serves one replica.
archive:
  credentialsSecret: ""         # for S3: a Secret of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Or annotate serviceAccount
  persistence:
    existingClaim: ""
    storageClassName: ""
    size: 10Gi

# With neither existingSecret nor certManager, the chart makes a CA and a certificate, and keeps them.
tls:
  existingSecret: ""            # of type kubernetes.io/tls
  certManager:
    enabled: false
    issuerRef: {}               # {kind: ClusterIssuer, name: corp}
  extraNames: []                # further DNS names and IP addresses for the certificate

service:
  type: ClusterIP
  port: 443
  annotations: {}
  loadBalancerClass: ""
  loadBalancerSourceRanges: []
  externalTrafficPolicy: ""     # Local keeps clients' addresses, by which failures are limited
  ipFamilyPolicy: ""            # PreferDualStack gives it an address in each family that the cluster has

# The gateway speaks only TLS, so the annotations must ask the controller to pass through or re-encrypt.
ingress:
  enabled: false
  className: ""
  host: ""
  annotations: {}
  tlsSecret: ""                 # the controller's own certificate, when it re-encrypts

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

serviceAccount:
  create: true
  name: ""                      # default: that of the Deployment
  annotations: {}

rbac:
  create: true
  doctor: false                 # also list nodes and read the front-proxy settings, for `propylon doctor`
  extraRules: []                # cluster-wide, such as for further kinds that a quota counts

podDisruptionBudget:
  enabled: true                 # left out with one replica, so that its node can be drained
  maxUnavailable: 1

# No CPU limit, since throttling would delay every request.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532              # set these three to null on OpenShift, which assigns its own
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

log:
  level: info
  format: json

topologySpreadConstraints: []   # default: over nodes and zones, where there is room
affinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
