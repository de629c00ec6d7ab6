"""How soon streams end, and what unrelated changes cost, among many open watches."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial

from . import cluster, gateway, identities, watches
from .cluster import Admin
from .http2 import Connection
from .identities import NAMESPACE, RBAC
from .lab import Lab
from .processes import PATIENCE, BenchError, Server
from .results import Result, Row, at_most, below, quantile

BINDINGS = f"/apis/{RBAC}/v1/namespaces/{NAMESPACE}/rolebindings"
ACCOUNTS = f"{cluster.CORE}/serviceaccounts"
WATCHES_EACH = 10
CHANGES_PER_SECOND = 100


def revocation(lab: Lab) -> Result:
    upstream, etcd = cluster.start(lab), cluster.etcd(lab)
    stored = identities.oauth_tokens(lab, etcd, lab.sizes.revocations)
    server = gateway.start(lab, upstream.api, etcd=etcd, mirrors=True)
    result, count = Result(), lab.sizes.watches
    with ExitStack() as stack:
        bystanders = watches.open_all(lab, server, upstream.tokens[identities.ACCOUNT], stack)
        admin = stack.enter_context(closing(Admin(lab, upstream.api)))
        # Each makes a user, and gives their token and what revokes it.
        causes: dict[str, Callable[[int], tuple[str, Callable[[], object]]]] = {
            "binding": lambda index: _account(lab, admin, f"unbound-{index}", BINDINGS),
            "service account": lambda index: _account(lab, admin, f"deleted-{index}", ACCOUNTS),
            "token in etcd": lambda index: (
                stored[index],
                partial(identities.delete_oauth_token, lab, etcd, stored[index]),
            ),
        }
        for what, prepare in causes.items():
            times = []
            for index in range(lab.sizes.revocations):
                times.append(_time_to_end(lab, server, *prepare(index)))
                watches.check_open(bystanders)
            measure = f"p99 from deleting a {what} to the end of its watches, among {count:,}"
            detail = f"median {quantile([times], 0.5):.1f} ms, of {len(times)}"
            result.rows.append(Row(measure, quantile([times], 0.99), "ms", at_most(100), detail))
            result.samples[f"{what}_ms"] = times
        result.rows.append(_churn(lab, server, admin, bystanders))
    return result


def _account(lab: Lab, admin: Admin, name: str, collection: str) -> tuple[str, Callable[[], None]]:
    uid = admin.create(ACCOUNTS, {"metadata": {"name": name}})
    admin.create(BINDINGS, identities.account_binding(name))
    token = identities.service_account_token(lab, name, uid)
    return token, partial(admin.delete, f"{collection}/{name}")


def _time_to_end(lab: Lab, server: Server, token: str, revoke: Callable[[], object]) -> float:
    """Milliseconds from sending the deletion, which is before the gateway can see it."""
    headers = identities.bearer(token)
    server.child.wait_until(lambda: lab.call(server, cluster.CONFIG_MAP, headers=headers)[0] == 200)
    with closing(Connection(lab, server, watches.WATCH, token)) as connection:
        watches.open_some(connection, WATCHES_EACH)
        started, ended = time.monotonic(), 0
        revoke()
        while ended < WATCHES_EACH:
            if time.monotonic() > started + PATIENCE:
                raise BenchError(f"only {ended} of the revoked watches ended")
            ended += len(connection.poll(1))
        return round((time.monotonic() - started) * 1e3, 3)


def _churn(lab: Lab, server: Server, admin: Admin, bystanders: Sequence[Connection]) -> Row:
    """Binds and unbinds other accounts, in the watches' own namespace and to their own role."""
    before = server.child.cpu_seconds()
    time.sleep(lab.sizes.churn_seconds)
    quiet_share = (server.child.cpu_seconds() - before) / lab.sizes.churn_seconds
    watches.check_open(bystanders)

    changes = round(CHANGES_PER_SECOND * lab.sizes.churn_seconds)
    started, before = time.monotonic(), server.child.cpu_seconds()
    for index in range(changes):
        time.sleep(max(0, started + index / CHANGES_PER_SECOND - time.monotonic()))
        name = f"unrelated-{index // 2}"
        if index % 2:
            admin.delete(f"{BINDINGS}/{name}")
        else:
            admin.create(BINDINGS, identities.account_binding(name))
    seconds, used = time.monotonic() - started, server.child.cpu_seconds() - before
    watches.check_open(bystanders)
    # By the change, in case the API server could not keep the rate.
    share = 100 * (used - quiet_share * seconds) / changes * CHANGES_PER_SECOND
    measure = f"CPU for {CHANGES_PER_SECOND} unrelated binding changes a second"
    detail = f"{changes} changes in {seconds:.1f} s; beyond {quiet_share:.1%} with none"
    return Row(measure, share, "% of a core", below(5), detail)
