"""The link to the API server. Every request is bounded in time, and every fault is typed."""

import contextlib
import logging
import signal
import ssl
import time
from collections.abc import Iterator
from typing import NoReturn

import httpx2
import lightkube
import msgspec
from lightkube import ApiError, ConfigError, SingleConfig
from lightkube.config.client_adapter import ConnectionParams

from cluster_dns.kube.credentials import Credentials, unusable
from cluster_dns.model import names
from cluster_dns.model.messages import Message, StatusError, bad_option, shorten
from cluster_dns.model.status import Finding

READ_TIMEOUT = 8
WRITE_TIMEOUT = 12  # a webhook gets 10 s by default, and then the server says which one it was
LIFETIME = 112  # seconds; however slow the server, a hook lets go of its machine in two minutes

# ops starts a process for each log line, and these write a dozen for every request.
for _logger in ("httpx2", "httpcore2", "httpx", "httpcore"):
    logging.getLogger(_logger).setLevel(logging.WARNING)


class TransientError(Exception):
    """Looking again and trying again may well work. If it does not, `finding` is what to say."""

    def __init__(self, reason: str, finding: Finding | None = None) -> None:
        super().__init__(reason)
        self.finding = finding or Message.UNREACHABLE(reason=reason)


class ConflictError(TransientError):
    """The object exists already, or has changed since it was read."""


class RefusedError(StatusError):
    def __init__(self, code: int, finding: Finding) -> None:
        super().__init__(finding)
        self.code = code


class _OutOfTimeError(Exception):
    pass


@contextlib.contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    """Socket time-outs cover neither a name lookup, a credential plugin nor a trickle of bytes."""

    def ring(*_: object) -> NoReturn:
        raise _OutOfTimeError(f"no reply in {seconds:.0f} s")

    previous = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _open(config: SingleConfig) -> tuple[lightkube.Client, httpx2.Client]:
    """Return lightkube's client, and a plain one on the same connection for `raw.py`."""
    no_limit = httpx2.Timeout(None)  # the alarm is the limit
    # Not through the machine's proxy, whose no_proxy ranges mean nothing to this client.
    # `Client` has no setting for TLS, so this borrows the way in which it reads a kubeconfig.
    parameters = ConnectionParams(no_limit, trust_env=False).httpx_params(config)
    # Trust what kubectl trusts: the given CA need not be a root, nor strictly formed.
    parameters["verify"].verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    parameters["transport"] = httpx2.HTTPTransport(verify=parameters["verify"], trust_env=False)
    client = lightkube.Client(
        config,
        names.NAMESPACE,
        no_limit,
        field_manager=names.FIELD_MANAGER,
        trust_env=False,
        transport=parameters["transport"],
    )
    return client, httpx2.Client(**parameters)


class Connection:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._servers = [credentials.config.cluster.server, *credentials.other_servers]
        self._ends = time.monotonic() + LIFETIME
        self._connect()

    @property
    def time_left(self) -> float:
        return self._ends - time.monotonic()

    def _unusable(self, fault: str, cure: str) -> StatusError:
        return unusable(self._credentials.source, fault, cure)

    def _connect(self) -> None:
        config = self._credentials.config
        cluster = msgspec.structs.replace(config.cluster, server=self._servers[0])
        try:
            self.client, self.http = _open(config._replace(cluster=cluster))
        except (ConfigError, OSError, ValueError, httpx2.InvalidURL):
            fault = "its server, certificates or way of signing in cannot be loaded"
            cure = "use a token or a client certificate, written into the kubeconfig"
            raise self._unusable(fault, cure) from None

    def _explain(self, error: ApiError, request: str) -> Exception:
        code = error.response.status_code
        reason = shorten(error.status.message or error.response.reason_phrase, 240)
        if code == 500:  # it is up, and says what is not
            return TransientError(reason, Message.SERVER_FAILS(request=request, reason=reason))
        if code in (408, 409, 410, 429) or code > 500:
            kind = ConflictError if code == 409 else TransientError
            return kind(f"{code} on {request}: {reason}")
        if code == 401:
            finding = self._unusable("the API server rejects it (401)", "renew it").finding
        elif code == 403:
            cure = self._credentials.cure_for_403 if " cannot " in reason else "allow it"
            finding = Message.FORBIDDEN(request=request, reason=reason, cure=cure)
        elif "spec.clusterIPs" in reason:
            fault = reason.rpartition("spec.clusterIPs")[2].partition("}: ")[2] or reason
            cure = "pick a free address in the service range"
            finding = bad_option("service-ip", fault, cure).finding
        else:
            finding = Message.REJECTED(request=request, reason=reason)
        return RefusedError(code, finding)

    @contextlib.contextmanager
    def request(self, description: str, seconds: float = READ_TIMEOUT) -> Iterator[None]:
        """Bound one request in time, and turn whatever goes wrong into one of the errors above."""
        try:
            with _alarm(max(min(seconds, self.time_left), 0.001)):
                yield
        except ApiError as error:
            raise self._explain(error, description) from None
        except (httpx2.HTTPError, _OutOfTimeError, msgspec.MsgspecError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                fault = "its CA does not vouch for the API server's certificate"
                raise self._unusable(fault, "give it the cluster's CA") from None
            if len(self._servers) > 1:
                self._servers.append(self._servers.pop(0))
                self._connect()
            # A protocol error quotes the header that caused it, which may be the token.
            is_safe_to_show = isinstance(error, httpx2.NetworkError | _OutOfTimeError)
            reason = str(error) if is_safe_to_show else type(error).__name__
            raise TransientError(f"{description}: {reason}") from None
        except (ConfigError, OSError, KeyError, ValueError):
            fault = "its token file or credential plugin fails"
            raise self._unusable(fault, "use a plain token") from None
