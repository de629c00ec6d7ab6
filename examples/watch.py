"""Watch Kubernetes objects over a websocket, with the token in the query as a browser sends it.

Needs `pip install websockets` (15 or later), and the token in PROPYLON_TOKEN.
With `?endless=true` in the URL, the watch outlasts the API server's time-outs.
"""

import argparse
import asyncio
import json
import os
import ssl
import sys
from urllib.parse import parse_qsl, quote_plus, urlencode, urlsplit

from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus, WebSocketException


class WatchError(Exception):
    """The server refused the watch or ended it with an error."""


def refusal(error: InvalidStatus) -> WatchError:
    try:
        return WatchError(json.loads(error.response.body or b"")["message"])
    except (ValueError, KeyError, TypeError):
        return WatchError(error)  # Not a Status: perhaps a load balancer answered.


async def watch(url: str, token: str, ca_file: str, count: int, show_kind: bool) -> None:
    parts = urlsplit(url)
    ours = {"watch": "true", "access_token": token}
    kept = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0] not in ours]
    try:
        async with connect(
            parts._replace(query=urlencode([*kept, *ours.items()])).geturl(),
            ssl=ssl.create_default_context(cafile=ca_file),
            # kube-apiserver refuses a handshake that has no Origin.
            additional_headers={"Origin": f"https://{parts.netloc}"},
            # As in kubectl, loopback is never reached through HTTPS_PROXY.
            proxy=None if parts.hostname in ("localhost", "127.0.0.1", "::1") else True,
            max_size=None,  # An object may exceed the default of 1 MiB.
        ) as socket:
            seen = 0
            async for message in socket:
                event = json.loads(message)
                subject = event["object"]
                if event["type"] == "ERROR":
                    raise WatchError(subject.get("message", "the watch failed"))
                kind = [subject.get("kind", "-")] if show_kind else []
                # A BOOKMARK has no name.
                print(event["type"], *kind, subject["metadata"].get("name", "-"), flush=True)
                seen += 1
                if seen == count:
                    break
    except InvalidStatus as error:
        raise refusal(error) from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as wss://127.0.0.1:8443/api/v1/namespaces")
    parser.add_argument("--ca-file", required=True, help="the CA of the gateway's certificate")
    parser.add_argument("--count", type=int, default=0, metavar="N", help="stop after N events")
    parser.add_argument("--show-kind", action="store_true", help="print each object's kind too")
    args = parser.parse_args()
    token = os.environ.get("PROPYLON_TOKEN", "").strip()
    if not token:
        parser.error("set PROPYLON_TOKEN to a bearer token")
    if not args.url.startswith("wss://"):
        parser.error("the URL must start with wss://")
    if not os.path.exists(args.ca_file):
        parser.error(f"--ca-file: no such file: {args.ca_file}")
    if args.count < 0:
        parser.error("--count cannot be negative")
    try:
        asyncio.run(watch(args.url, token, args.ca_file, args.count, args.show_kind))
    except asyncio.TimeoutError:
        sys.exit("the gateway did not answer in time")
    except (WatchError, WebSocketException, OSError, ValueError) as error:
        # Some errors quote the URL, and so the token.
        sys.exit(str(error).replace(quote_plus(token), "***").replace(token, "***"))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
