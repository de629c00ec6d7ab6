# yaml-language-server: $schema=/usr/share/propylon/gateway.schema.json
#
# Relative paths start at this file's folder, and the user propylon must be able to read them.
# /usr/share/propylon/gateway.full.yaml shows every key. After a change: systemctl reload propylon
apiVersion: propylon/v1
kind: GatewayConfiguration

serving:
  bindAddress: 127.0.0.1:8443         # "[::]:8443" lets other machines in; it needs a restart
  certFile: pki/gateway/server.crt
  keyFile: pki/gateway/server.key

admin:                                # /livez, /readyz and /metrics, in plain HTTP
  bindAddress: 127.0.0.1:8081

upstream:
  # The gateway's own identity. It needs gateway.yaml and impersonation.yaml of /usr/share/propylon/rbac.
  kubeconfig: upstream.kubeconfig

store:
  embedded: {path: /var/lib/propylon}

# recording: {}                       # records every shell
# archive:                            # needed with it: the service cannot write beside this file
#   folder: /var/lib/propylon/archive

authentication:
  x509:
    clientCAFile: pki/gateway/client-ca.crt
  tokenReview: {}                     # the cluster's own tokens, whatever their issuer
