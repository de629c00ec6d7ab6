"""The scenarios for costs that must not grow with the store, the policy or the uptime."""

from __future__ import annotations

import json
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from http.client import HTTPSConnection
from statistics import median

from . import cluster, gateway, haproxy, identities
from .lab import Lab
from .processes import LOOPBACK, PATIENCE, BenchError, Server
from .results import Result, Row, at_most, below

OWN_TOKENS = "/apis/oauth.openshift.io/v1/useroauthaccesstokens"
USERS = "/apis/user.openshift.io/v1/users"
# A replaced configuration is dropped within 15 s, and sooner if it has no request.
SETTLE_SECONDS = 5
EDITS = 5


def token_lists(lab: Lab) -> Result:
    etcd, count = cluster.etcd(lab), lab.sizes.token_lists
    policy = identities.as_documents([*identities.policy(1), *identities.user_administration()])
    server = gateway.start(
        lab,
        haproxy.static_upstream(lab),
        etcd=etcd,
        sign_in=True,
        policy_file=lab.write("policy.yaml", policy),
    )
    administrator = identities.service_account_token(lab)
    costs: dict[str, list[float]] = {"listing one's own token": [], "deleting a user": []}
    stored = 0
    for others in lab.sizes.others_tokens:
        identities.oauth_tokens(lab, etcd, others - stored)
        stored, users = others, [f"leaver-{others}-{index}" for index in range(count // 5)]
        own = identities.oauth_tokens(lab, etcd, len(users), users)[-1]
        server.child.wait_until(partial(_lists_one, lab, server, own))
        cost = partial(_milliseconds_each, lab, server, etcd)
        costs["listing one's own token"].append(cost("GET", [OWN_TOKENS] * count, own))
        deletions = [f"{USERS}/{user}" for user in users]
        costs["deleting a user"].append(cost("DELETE", deletions, administrator))
    few, many = lab.sizes.others_tokens
    result = Result(samples={f"{what}_ms": each for what, each in costs.items()})
    for what, (before, after) in costs.items():
        measure = f"CPU with etcd's for {what} among {many:,} tokens, to {few:,}"
        detail = f"{after:.2f} ms against {before:.2f}"
        result.rows.append(Row(measure, after / before, "x", at_most(1.5), detail))
    return result


def _lists_one(lab: Lab, server: Server, token: str) -> bool:
    status, body = lab.call(server, OWN_TOKENS, headers=identities.bearer(token))
    return status == 200 and len(json.loads(body)["items"]) == 1


def _milliseconds_each(
    lab: Lab, server: Server, etcd: Server, method: str, paths: Sequence[str], token: str
) -> float:
    before = server.child.cpu_seconds() + etcd.child.cpu_seconds()
    connection = HTTPSConnection(LOOPBACK, server.port, timeout=PATIENCE, context=lab.tls())
    with closing(connection):
        for path in paths:
            connection.request(method, path, headers=identities.bearer(token))
            reply = connection.getresponse()
            body = reply.read()
            if reply.status != 200:
                raise BenchError(f"the gateway answered {method} {path} with {body!r}")
    used = server.child.cpu_seconds() + etcd.child.cpu_seconds() - before
    if used <= 0:
        raise BenchError(f"{len(paths)} requests used too little CPU to measure")
    return used / len(paths) * 1e3


def reloads(lab: Lab) -> Result:
    server = gateway.start(lab, haproxy.static_upstream(lab))
    child, is_served = server.child, _answers(lab, server, 200)
    child.wait_until(is_served)
    time.sleep(SETTLE_SECONDS)
    before = child.resident_kib() / 1024

    def has_reloaded(times: int) -> bool:
        return child.log.read_text().count("reloaded the configuration") == times and is_served()

    for done in range(1, lab.sizes.reloads + 1):
        child.process.send_signal(signal.SIGHUP)
        child.wait_until(partial(has_reloaded, done))
    time.sleep(SETTLE_SECONDS)
    after = child.resident_kib() / 1024
    measure = f"memory {SETTLE_SECONDS} s after {lab.sizes.reloads} SIGHUPs, to before"
    detail = f"{after:.1f} MiB against {before:.1f}; at most {child.peak_kib() / 1024:.1f}"
    return Result([Row(measure, after / before, "x", below(2), detail)])


def policy_edits(lab: Lab) -> Result:
    upstream, result = haproxy.static_upstream(lab), Result()
    objects = list(identities.policy(lab.sizes.edited_bindings))
    for form, write in (("documents", identities.as_documents), ("a List", identities.as_list)):
        # The caller's binding is the last.
        texts = {200: write(objects), 403: write(objects[:-1])}
        file = lab.write("edited.yaml", texts[200])
        server = gateway.start(lab, upstream, policy_file=file)
        seconds: dict[int, list[float]] = {403: [], 200: []}
        for status in [403, 200] * EDITS:
            has_bound = _answers(lab, server, status)
            os.replace(lab.write("next.yaml", texts[status]), file)
            started = time.monotonic()
            server.child.wait_until(has_bound, interval=0.02)
            seconds[status].append(time.monotonic() - started)
        server.child.stop()
        measure = f"slowest removal of one of {len(objects) - 1:,} bindings in {form}"
        detail = f"median {median(seconds[403]) * 1e3:.0f} ms, of {EDITS}"
        result.rows.append(Row(measure, max(seconds[403]) * 1e3, "ms", at_most(1000), detail))
        result.samples[form] = seconds[403]
    return result


def _answers(lab: Lab, server: Server, status: int) -> Callable[[], bool]:
    headers = identities.bearer(identities.service_account_token(lab))
    return lambda: lab.call(server, identities.PODS, headers=headers)[0] == status
