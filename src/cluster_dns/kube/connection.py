"""The API server, through lightkube. Every request is bounded in time, and every fault is typed."""

import contextlib
import logging
import signal
import ssl
import time
from collections.abc import Iterator
from typing import Any, NoReturn

import httpx2
import msgspec
from lightkube import ApiError, ConfigError, SingleConfig
from lightkube.config.client_adapter import ConnectionParams
from lightkube.core.generic_client import GenericSyncClient
from lightkube.types import PatchType

from cluster_dns.kube.credentials import Credentials, unusable
from cluster_dns.kube.kinds import KINDS, resource_for
from cluster_dns.model import names
from cluster_dns.model.messages import Message, StatusError, bad_option, shorten
from cluster_dns.model.names import Json, Key

TIMEOUT = 8
LIFETIME = 112  # seconds; however slow the server, a hook lets go of its machine in two minutes

# ops starts a process for each log line, and these write a dozen for every request.
for _logger in ("httpx2", "httpcore2", "httpx", "httpcore"):
    logging.getLogger(_logger).setLevel(logging.WARNING)


class TransientError(Exception):
    """Looking again and trying again may well work."""


class ConflictError(TransientError):
    """The object exists already, or has changed since it was read."""


class RefusedError(StatusError):
    def __init__(self, code: int, reason: str, error: StatusError) -> None:
        super().__init__(error.status)
        self.code, self.reason = code, reason


@contextlib.contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    """Socket time-outs cover neither a name lookup, a credential plugin nor a trickle of bytes."""

    def ring(*_: object) -> NoReturn:
        raise TransientError(f"no reply in {seconds:.0f} s")

    previous = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


class _GoLikeTrust(ConnectionParams):
    """Trust what kubectl trusts: the given CA need not be a root, nor strictly formed."""

    def httpx_params(self, config: SingleConfig) -> dict[str, Any]:
        parameters = super().httpx_params(config)
        parameters["verify"].verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        return parameters


class Connection:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._servers = [credentials.config.cluster.server, *credentials.other_servers]
        self._ends = time.monotonic() + LIFETIME
        self._connect()

    @property
    def time_left(self) -> float:
        return self._ends - time.monotonic()

    def _connect(self) -> None:
        config = self.credentials.config
        cluster = msgspec.structs.replace(config.cluster, server=self._servers[0])
        try:
            # Not through the machine's proxy: its no_proxy ranges mean nothing to this client.
            self._client = GenericSyncClient(
                _GoLikeTrust(httpx2.Timeout(None), trust_env=False),
                config._replace(cluster=cluster),
                names.NAMESPACE,
                field_manager=names.FIELD_MANAGER,
            )
        except (ConfigError, OSError, ValueError, httpx2.InvalidURL):
            fault = "its server, certificates or way of signing in cannot be loaded"
            cure = "use a token or a client certificate, written into the kubeconfig"
            raise unusable(self.credentials.source, fault, cure) from None

    def _refusal(self, error: ApiError, request: str) -> Exception:
        code = error.response.status_code
        reason = shorten(error.status.message or error.response.reason_phrase, 240)
        if code in (408, 409, 410, 429) or code >= 500:
            return (ConflictError if code == 409 else TransientError)(f"{code} on {request}")
        if code == 401:
            cause = unusable(self.credentials.source, "the API server rejects it (401)", "renew it")
        elif code == 403:
            cure = self.credentials.cure_for_403 if " cannot " in reason else "allow it"
            cause = StatusError(Message.FORBIDDEN(request=request, reason=reason, cure=cure))
        elif "spec.clusterIPs" in reason:
            fault = reason.rpartition("spec.clusterIPs")[2].partition("}: ")[2] or reason
            cause = bad_option("service-ip", fault, "pick a free address in the service range")
        else:
            cause = StatusError(Message.REJECTED(request=request, reason=reason))
        return RefusedError(code, error.status.reason or "", cause)

    @contextlib.contextmanager
    def _guarded(self, request: str, seconds: float = TIMEOUT) -> Iterator[None]:
        try:
            with _alarm(max(min(seconds, self.time_left), 0.001)):
                yield
        except ApiError as error:
            raise self._refusal(error, request) from None
        except (httpx2.HTTPError, TransientError, msgspec.MsgspecError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                fault = "its CA does not vouch for the API server's certificate"
                raise unusable(self.credentials.source, fault, "give it the cluster's CA") from None
            if len(self._servers) > 1:
                self._servers.append(self._servers.pop(0))
                self._connect()
            # A protocol error quotes the header that caused it, which may be the token.
            plain = isinstance(error, httpx2.NetworkError | TransientError)
            raise TransientError(str(error) if plain else type(error).__name__) from None
        except (ConfigError, OSError, KeyError, ValueError):
            fault, cure = "its token file or credential plugin fails", "use a plain token"
            raise unusable(self.credentials.source, fault, cure) from None

    def send(
        self,
        method: str,
        key: Key,
        body: Json | None = None,
        action: str | None = None,
        patch: PatchType | None = None,
        seconds: float = TIMEOUT,
        **params: object,
    ) -> Json:
        verb = "patch" if method == "post" else method  # lightkube's post wants a typed object
        request = self._client.prepare_request(
            verb,
            resource_for(key.kind, action),
            body,
            key.name,
            key.namespace if KINDS[key.kind][2] else None,
            params=params,
            headers={"Content-Type": patch.value if patch else "application/json"},
        )
        if method == "post":
            request.method = "POST"
            request.url = request.url if action else request.url.rpartition("/")[0]
        with self._guarded(f"{method} {key}".strip(), seconds):
            response = self._client.send(self._client.build_adapter_request(request))
            self._client.raise_for_status(response)  # type: ignore[no-untyped-call]
            result: Json = msgspec.json.decode(response.content)
            return result

    def watch(self, kind: str, seconds: int, query: Json) -> None:
        """Return at the first event, or when the time is up."""
        params = query | {"timeoutSeconds": seconds}
        request = self._client.prepare_request(
            "list", resource_for(kind), watch=True, params=params
        )
        with self._guarded(f"watch {kind}", seconds + 1):
            response = self._client.send(self._client.build_adapter_request(request), True)
            with contextlib.closing(response):
                event = next(response.iter_lines(), "")
        if response.is_error or event.startswith('{"type":"ERROR"'):
            time.sleep(1)
