"""The proxies that the gateway is compared with. None authenticates or logs requests."""

from __future__ import annotations

import json
from collections.abc import Callable

from . import haproxy
from .lab import Lab
from .processes import LOOPBACK, Server, free_port, program


def nginx(lab: Lab, upstream: Server) -> Server:
    port = free_port()
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    temporary = " ".join(f"{kind}_temp_path nginx-{kind};" for kind in kinds)
    # Without a master, the one process is the worker. proxy_pass has no HTTP/2 in nginx 1.22.
    config = f"""
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 1000; }}
http {{
    {temporary}
    access_log off;
    keepalive_requests 1000000000;
    upstream api {{
        server {LOOPBACK}:{upstream.port};
        keepalive 256;
        keepalive_requests 1000000000;
    }}
    server {{
        listen {LOOPBACK}:{port} ssl http2;
        ssl_protocols TLSv1.3;
        ssl_certificate server.crt;
        ssl_certificate_key server.key;
        location / {{
            proxy_pass https://api;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_ssl_protocols TLSv1.3;
            proxy_ssl_verify on;
            proxy_ssl_name localhost;
            proxy_ssl_trusted_certificate ca.crt;
        }}
    }}
}}
"""
    file = lab.write("nginx.conf", config)
    command = [program("nginx"), "-e", "stderr", "-p", str(lab.folder), "-c", file]
    return lab.when_ready(Server(lab.start("nginx", command, measured=True), port))


def traefik(lab: Lab, upstream: Server) -> Server:
    port = free_port()
    transport = {"rootCAs": ["ca.crt"], "maxIdleConnsPerHost": 256, "disableHTTP2": True}
    balancer = {"servers": [{"url": upstream.url()}], "serversTransport": "api"}
    certificate = {"certFile": "server.crt", "keyFile": "server.key"}
    routes = {
        "http": {
            "routers": {"api": {"rule": "PathPrefix(`/`)", "service": "api", "tls": {}}},
            "services": {"api": {"loadBalancer": balancer}},
            "serversTransports": {"api": transport},
        },
        "tls": {"stores": {"default": {"defaultCertificate": certificate}}},
    }
    config = {
        "global": {"checkNewVersion": False, "sendAnonymousUsage": False},
        "entryPoints": {"main": {"address": f"{LOOPBACK}:{port}"}},
        "providers": {"file": {"filename": lab.write("routes.yaml", json.dumps(routes))}},
        # The fast proxy works only with an HTTP/1.1 upstream.
        "experimental": {"fastProxy": {"debug": False}},
    }
    command = [program("traefik"), f"--configFile={lab.write('static.yaml', json.dumps(config))}"]
    child = lab.start("traefik", command, measured=True, env={"GOGC": "400", "GOMAXPROCS": "1"})
    return lab.when_ready(Server(child, port))


PEERS: dict[str, Callable[[Lab, Server], Server]] = {
    "haproxy": haproxy.peer,
    "nginx": nginx,
    "traefik": traefik,
}
