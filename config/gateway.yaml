# A gateway in front of one cluster, with every key shown. Only `serving` and `upstream` are required.
# Relative paths start at this file's folder; these are the names that `propylon dev` generates.
# Validate it with: propylon check --config gateway.yaml
# Keys commented out at the margin need further files or the otlp feature.
# docs/configuration.md has every default.
apiVersion: propylon/v1
kind: GatewayConfiguration

serving:
  bindAddress: 127.0.0.1:8443
  publicURL: https://127.0.0.1:8443   # the address that clients use
  certFile: pki/gateway/server.crt
  keyFile: pki/gateway/server.key
  minTLSVersion: VersionTLS12         # or VersionTLS13
  allowedOrigins:                     # other sites whose pages may call the gateway or open websockets
  - https://dashboard.example
  requireClientCertificate: false     # true fails the handshake without a trusted one
  trustedProxies: []                  # addresses or CIDR ranges that may name the client
  proxyProtocol: false                # true requires a PROXY v2 header from those
  maxConnections: 50000               # at the limit, connections that have not authenticated make room
  threads: 2                          # the default is one for each core
  handshakeTimeout: 10s
  idleTimeout: 120s                   # for a connection that carries no request
  keepAliveInterval: 20s              # keep it below a load balancer's idle timeout
  shutdownDelay: 3s                   # from failing /readyz to draining
  shutdownTimeout: 10s                # for the drain

admin:                                # /livez, /readyz and /metrics, in plain HTTP
  bindAddress: 127.0.0.1:8081

upstream:
  name: home                          # this cluster's name, if there are more
  kubeconfig: gateway.kubeconfig      # the gateway's own identity, which needs deploy/rbac/gateway.yaml
  # context: production               # default: the kubeconfig's current context
  inCluster: false                    # true takes the pod's service account in place of a kubeconfig
  servers: [https://127.0.0.1:6443]   # default: the kubeconfig's. Requests are balanced across these
  caFile: pki/ca.crt                  # default: the kubeconfig's
  serverName: localhost               # the name to verify, if the URLs' hosts are not in the certificate
  requestHeader:                      # without this, the gateway forwards by impersonation
    certFile: pki/front-proxy-client.crt
    keyFile: pki/front-proxy-client.key
    usernameHeader: X-Remote-User     # these four must match the API server's --requestheader-* flags
    uidHeader: X-Remote-Uid
    groupHeader: X-Remote-Group
    extraHeaderPrefix: X-Remote-Extra-
  forwardExtras: []                   # further extra keys to send when impersonating; each needs a grant
  stripHeaders: [X-Forwarded-User]    # further headers that no client may send upstream
  requestTimeout: 65s                 # not for watches, logs or exec
  maxStaleness: 60s                   # how long mirrored state grants access once its watch is cut off

# clusters:                           # further clusters, at /clusters/NAME/ and at their serverNames
# - name: prod
#   upstream: {kubeconfig: prod.kubeconfig}
#   serverNames: [prod.gateway.example]
#   authentication: {tokenReview: {}} # good at this cluster alone
# clusterFolder: clusters.d           # one such entry in each file, followed with no signal

store:                                # turns OAuth tokens and user locks on. Name one back end
  strictLocks: false                  # true: a replica that is cut off from the store serves only the cluster itself
  embedded: {path: store}             # for one gateway
  # kubernetes: {namespace: propylon} # for replicas; needs its CRD, and deploy/rbac/store.yaml
  # etcd:                             # for replicas too
  #   urls: [https://127.0.0.1:2379]
  #   prefix: /openshift.io
  #   caFile: pki/etcd/ca.crt
  #   certFile: pki/apiserver-etcd-client.crt
  #   keyFile: pki/apiserver-etcd-client.key

authentication:
  serviceAccounts:
    issuers: [https://kubernetes.default.svc.cluster.local]
    audiences: [https://kubernetes.default.svc.cluster.local]   # default: the issuers
    keyFiles: [pki/sa.pub]            # default: the keys that the upstream publishes
    lookup: true                      # refuse a token whose account or bound object is gone
  oauthTokens:
    inactivityTimeout: 5m             # how far a use extends a token that has such a timeout
  x509:
    clientCAFile: pki/gateway/client-ca.crt   # best a CA that the API server does not trust
#   crlFiles: [client-ca.crl]
#   denyListFile: denied.txt          # SHA-256 fingerprints, one a line
  # jwt:                              # OIDC issuers, as in Kubernetes' AuthenticationConfiguration
  # - issuer:                         # also discoveryURL, and certificateAuthority as PEM text
  #     url: https://id.example
  #     audiences: [kubernetes]
  #     audienceMatchPolicy: MatchAny
  #     egressSelectorType: cluster   # accepted with a warning; HTTPS_PROXY chooses the route
  #   claimValidationRules:
  #   - {claim: tenant, requiredValue: example}
  #   claimMappings:
  #     username: {claim: sub, prefix: "id:"}
  #     groups: {claim: groups, prefix: "id:"}
  #     uid: {claim: sub}
  #     extra:
  #     - {key: example.com/team, valueExpression: claims.team}
  #   userValidationRules:
  #   - {expression: size(user.groups) > 0, message: the user is in no group}
# staticTokens: {file: tokens.csv}
  # tokenReview:                      # ask the cluster about tokens that nothing here knows
  #   audiences: []
  #   strictRevocation: false         # true ends shells when an opaque token is refused, even for its age
  anonymous:
    enabled: true
    # conditions: [{path: /version}]  # the only paths open to anonymous callers; default: all
  failureLimit: {perSecond: 20, burst: 200}   # failed authentications for each source address
  allowedSystemNames: []              # the system:, kubeadm: and propylon: names that an issuer or the store may give
  reviewInterval: 10s                 # how long a TokenReview's answer is reused

# oauth:                              # sign-in. Needs store; leave it out in front of OpenShift
#   accessTokenMaxAge: 24h
#   robotTokenMaxAge: 8784h           # the longest --ttl of a robot's token
#   recheckInterval: 5m               # how often a provider is asked again about someone signed in
#   maxUnconfirmed: 1h                # then the tokens of someone about whom it does not answer get 503
#   hiddenAPIGroups: []               # such as project.openshift.io, if charts take the cluster for OpenShift
#   escalationCheck: false            # true: adding to a group or minting for a robot takes its rights, or bind
#   passwordLimits:                   # failed attempts, on each replica
#     perUser: {perSecond: 0.1, burst: 10}
#     perAddress: {perSecond: 1, burst: 50}
#   identityProviders:                # each has one of htpasswd, openID, github and ldap
#   - name: staff
#     htpasswd: {file: users.htpasswd}   # bcrypt
#   - name: corp
#     usernamePrefix: corp-           # these two keep its names apart from all others
#     groupPrefix: "corp:"
#     openID:                         # its redirect URI is publicURL + /oauth/callback/corp
#       issuer: https://id.example
#       clientID: propylon
#       clientSecretFile: oidc.secret
#       caFile: id-ca.crt             # default: the system's CAs
#       scopes: [profile, email, groups, offline_access]   # default: those of these that it offers
#       claims: {username: preferred_username, name: name, groups: groups}
#       extraAuthorizeParameters: {prompt: select_account}
#       claimValidationRules:         # as in authentication.jwt
#       - {claim: hd, requiredValue: example.com}
#   - name: github
#     groupPrefix: "github:"          # groups are ORGANIZATION and ORGANIZATION:TEAM
#     github:
#       clientID: propylon
#       clientSecretFile: oidc.secret
#       organizations: [acme]         # who may sign in; or teams: [acme/ops]
#       hostname: github.example      # default: github.com
#       ca: id-ca.crt                 # default: the system's CAs
#   - name: directory
#     ldap:
#       url: ldaps://ldap.example     # or ldap:// for StartTLS
#       caFile: ldap-ca.crt
#       bindDN: cn=propylon,ou=services,dc=example,dc=com   # default: search anonymously
#       bindPasswordFile: ldap.password
#       users:
#         baseDN: ou=people,dc=example,dc=com
#         filter: (objectClass=inetOrgPerson)   # it should leave out disabled accounts
#         usernameAttribute: uid
#         idAttribute: entryUUID      # default: dn
#         nameAttribute: cn
#       groups:
#         baseDN: ou=groups,dc=example,dc=com
#         filter: (objectClass=groupOfNames)
#         memberAttribute: member
#         userAttribute: dn           # the user's attribute that stands in memberAttribute
#         nameAttribute: cn
#   clients:                          # besides the built-in ones
#   - name: dashboard
#     secretFile: dashboard.secret    # without it, the client is public and must use PKCE
#     redirectURIs: [https://dashboard.example/callback]
#     grantMethod: prompt             # or auto, which shows no consent page
#     deviceFlow: false
#     scopeRestrictions:              # default: any scope
#     - literals: ["user:info", "user:list-projects"]
#     - clusterRole: {roleNames: [view], namespaces: ["*"], allowEscalation: false}

authorization:
  modes: [RBAC, Delegate]             # in order; the first allow or deny decides
  policyFiles: [policy.yaml]          # RBAC objects besides the cluster's
  delegate:                           # how long the upstream's answers are reused
    authorizedTTL: 10s
    unauthorizedTTL: 1s
# abac: {policyFile: abac.jsonl}      # with the mode ABAC
# webhook:                            # with the mode Webhook
#   kubeconfig: webhook.kubeconfig
#   timeout: 3s
#   authorizedTTL: 10s
#   unauthorizedTTL: 1s
#   failurePolicy: Deny               # or NoOpinion, which lets a later mode answer
  accessHint: Ask for access at https://wiki.example/cluster-access   # added to the authorizers' 403s
  filterNamespaces: false             # true shows whoever may not list namespaces those that they may get

guardrails:                           # these refuse what RBAC allows; default: none. See guardrails/ for more
- name: contractors-see-no-secrets
  match:                              # also users, agents, verbs, apiGroups, namespaces, clusters and streams
    groups: [contractors]
    resources: [secrets]
  except: [{groups: [on-call]}]       # a list of matches
  action: Deny                        # or MaskSecrets
  enforcement: Deny                   # or Warn or Audit, to try the rule
  message: Ask in the platform channel.

# accessRequests:                     # groups that people may ask for. Offers need store
#   offers:
#   - name: prod-admin
#     description: Administer production
#     group: prod-admins              # bind it in RBAC beforehand
#     clusters: []                    # default: all
#     eligible: {users: [], groups: [developers]}
#     approvers: {users: [], groups: [leads]}
#     approvals: 1
#     selfApproved: false             # true grants at once, for emergencies
#     maxDuration: 4h
#   lapseAfter: 1h                    # an unanswered request lapses
#   retention: 2160h
#   maxPending: 5                     # for each person
#   webhook: {urlFile: slack.url, caFile: slack-ca.crt}   # or url

admission:
  plugins:
  - name: NamespaceLifecycle
    runIn: Gateway                    # or, for the plugins on pods, builds and quota, Webhook
    enforcement: Deny                 # or Warn, or Audit
    skipRunLevel: Never               # 0 or 1 skips it in namespaces of that OpenShift run level or a lower one
    timeout: 13s
    # namespaceSelector: {matchLabels: {tenancy: strict}}
  # - name: UserAgent
  #   requiredClients: [{regex: .}]
  #   deniedClients: [{regex: ^kubectl/v1\.1, httpVerbs: [POST, PUT, PATCH], rejectionMessage: upgrade kubectl}]
  #   defaultRejectionMessage: send a User-Agent
  # - name: ProjectNodeSelector       # these three need deploy/rbac/admission.yaml
  #   defaultNodeSelector: pool=shared
  # - name: ImagePolicy
  #   allowedRegistries: [registry.internal, docker.io/library, "*.example.com"]
  #   requireDigest: false
  #   externalRegistryHostnames: [registry.example]
  #   internalRegistryHostname: registry.internal
  # - name: BuildByStrategy
  # - name: ClusterResourceQuota      # needs its CRD, and deploy/rbac/quota.yaml and leases.yaml
# webhook:                            # for plugins with runIn: Webhook
#   bindAddress: "[::]:9443"
#   certFile: webhook.crt             # default: those of serving
#   keyFile: webhook.key
#   clientCAFile: pki/ca.crt          # who may call it: these two, the secret path, or both
#   allowedNames: [kube-apiserver-webhook-client]
#   secretFile: webhook.secret
#   url: https://gateway.example:9443 # or service: {namespace: propylon, name: propylon, port: 443}
#   caFile: pki/gateway/ca.crt
#   exemptNamespaces: []

console:                              # the web console; `console: {}` is enough
  path: /console/
# caFile: pki/gateway/ca.crt          # for the kubeconfigs that it hands out
# bindAddress: 127.0.0.1:8444         # a listener, and so an origin, of its own
# publicURL: https://127.0.0.1:8444
# folder: dashboard                   # another dashboard in its place, and that one's settings:
# hashedFiles: ^assets/
# contentSecurityPolicy: default-src 'self'

controllers:
  leaseNamespace: kube-system
  leaseDuration: 15s
  # certificates:                     # short-lived client certificates; see docs/certificates.md
  #   caCertFile: pki/gateway/client-ca.crt
  #   caKeyFile: pki/gateway/client-ca.key
  #   duration: 8h

flowControl:
  maxStreamsPerUser: 20000            # open watches, logs and tunnels
  rules:                              # every rule that matches applies; default: none
  - name: everyone
    perUser: true
    rate: {perSecond: 100, burst: 200}
  - name: shells
    match:                            # also users, groups, agents, verbs, namespaces and clusters
      apiGroups: [""]
      resources: [pods/exec]
      streams: true                   # without this, streams take no concurrency slot
    perUser: true
    concurrency: 20

streams:
  idleTimeout: 0s                     # closes a stream on which nothing moves; 0s is never
  endAllOnExpiry: false               # true ends shells and logs with their credential, like watches
  reviewInterval: 10s                 # how often the API server is asked if it now denies a stream; 0s is never
  resumeWatches: true                 # carries a watch to another API server when its own goes away
  resumeTimeout: 30s                  # how long it waits for one

archive:                              # holds recordings and archived audit events; replicas must share it
  folder: archive
# s3:                                 # in place of folder; the credentials come from the environment
#   bucket: propylon
#   prefix: production
#   region: eu-west-1
#   endpoint: https://s3.example      # default: Amazon's
  retention: 2160h                    # 0s keeps everything

recording:                            # records exec and attach; `recording: {}` is enough
  match: {}                           # as a guardrail's; default: every shell
  onFailure: Refuse                   # or Continue, which lets a shell run unrecorded
  input: false                        # true keeps what is typed, passwords included
  maxSizeMiB: 1024                    # a recording that reaches this has failed

# audit:                              # needs at least one of file, stdout, webhook and archive
#   policyFile: audit-policy.yaml
#   file: {path: audit.log, maxSizeMiB: 100, maxBackups: 5}
#   stdout: false
#   webhook: {kubeconfig: audit.kubeconfig}
#   archive: false                    # true keeps events for `propylon activity`
#   queueSize: 10000                  # events that may wait for each sink
#   whenFull: Drop                    # or Block, which holds requests back

# tracing:
#   endpoint: http://127.0.0.1:4317
#   sampleRatio: 0.01
