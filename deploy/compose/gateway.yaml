# The gateway of docker-compose.yml. Paths and host names are those inside its containers.
apiVersion: propylon/v1
kind: GatewayConfiguration

serving:
  bindAddress: 0.0.0.0:8443
  certFile: /pki/gateway/server.crt
  keyFile: /pki/gateway/server.key

admin:                                # not published: for a Prometheus on the same network
  bindAddress: 0.0.0.0:8081

upstream:
  kubeconfig: /pki/gateway/upstream.kubeconfig
  requestHeader:
    certFile: /pki/front-proxy-client.crt
    keyFile: /pki/front-proxy-client.key

store:
  etcd:
    urls: ["https://etcd:2379"]
    caFile: /pki/etcd/ca.crt
    certFile: /pki/apiserver-etcd-client.crt
    keyFile: /pki/apiserver-etcd-client.key

# To record shells, uncomment these, and the volume `archive` in docker-compose.yml.
# recording: {}
# archive: {folder: /var/lib/propylon/data/archive}

authentication:
  x509:
    clientCAFile: /pki/gateway/client-ca.crt
  serviceAccounts:
    issuers: ["https://kubernetes.default.svc.cluster.local"]
