"""The link to the API server. Every request is bounded in time, and every error is typed."""

import email.utils
import logging
import math
import ssl
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import httpx2
import lightkube
import msgspec
from lightkube import ApiError, ConfigError, SingleConfig
from lightkube.config.client_adapter import ConnectionParams, user_cert

from cluster_dns.authentication.credentials import Credentials, unusable
from cluster_dns.kube.time_limit import OutOfTimeError, alarm
from cluster_dns.model.findings.messages import (
    Message,
    StatusError,
    bad_option,
    short_reason,
    shorten,
)
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.objects import names

READ_TIMEOUT = 8
WRITE_TIMEOUT = 12  # a webhook gets 10 s by default, and then the server says which one it was
MAX_REFUSALS = 3  # of one request, by a server that says to come back later
LONGEST_PAUSE = 5
_CLOCKS_AGREE_WITHIN = 2  # seconds
T = TypeVar("T")
LIFETIME = 112  # seconds; however slow the server, a hook lets go of its machine in two minutes

# ops starts a process for each log line, and these write a dozen for every request.
for _logger in ("httpx2", "httpcore2", "httpx", "httpcore"):
    logging.getLogger(_logger).setLevel(logging.WARNING)


class TransientError(StatusError):
    """An error that a later try may not meet. If it lasts, its finding is what to report."""

    def __init__(self, reason: str, finding: Finding | None = None) -> None:
        super().__init__(finding or Message.API_SERVER_UNREACHABLE(reason=reason))


class ConflictError(TransientError):
    """The object exists already, or has changed since it was read."""


class RefusedError(StatusError):
    """The API server has refused the request, and would do so again."""

    def __init__(self, code: int, finding: Finding) -> None:
        super().__init__(finding)
        self.code = code


class _Transport(httpx2.HTTPTransport):
    server_name = ""  # a kubeconfig's `tls-server-name`, which lightkube does not read
    headers: tuple[tuple[str, str], ...] = ()
    clock_offset = 0.0  # how far the API server's clock is ahead of this machine's

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        if self.server_name:
            request.extensions["sni_hostname"] = self.server_name
        request.headers.update(httpx2.Headers(self.headers, "utf-8"))
        response = super().handle_request(request)
        if date := email.utils.parsedate_tz(response.headers.get("Date", "")):
            offset = email.utils.mktime_tz(date) + 0.5 - time.time()  # it has whole seconds
            self.clock_offset = offset if abs(offset) > _CLOCKS_AGREE_WITHIN else 0
        return response


def _open(
    config: SingleConfig, credentials: Credentials
) -> tuple[lightkube.Client, httpx2.Client, _Transport]:
    """Return lightkube's client, and a plain one on the same connection for `raw.py`."""
    timeout = httpx2.Timeout(30)  # for other threads; in the main one, the alarm comes first
    # Only through the credentials' proxy, as no_proxy's ranges mean nothing to this client.
    # `Client` has no setting for TLS, so this borrows the way in which it reads a kubeconfig.
    parameters = ConnectionParams(timeout, trust_env=False).httpx_params(config)
    cluster = config.cluster
    if not (cluster.certificate_auth or cluster.certificate_auth_data or cluster.insecure):
        # The system's CAs, or those of SSL_CERT_FILE and SSL_CERT_DIR.
        parameters["verify"] = ssl.create_default_context()
        if config.user and (certificate := user_cert(config.user, config.abs_file)):
            parameters["verify"].load_cert_chain(*certificate)
    # Trust what kubectl trusts: the given CA need not be a root, nor strictly formed.
    parameters["verify"].verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    parameters["transport"] = _Transport(
        verify=parameters["verify"], trust_env=False, proxy=credentials.proxy or None
    )
    parameters["transport"].server_name = credentials.server_name
    parameters["transport"].headers = credentials.headers
    client = lightkube.Client(
        config,
        names.NAMESPACE,
        timeout,
        field_manager=names.FIELD_MANAGER,
        trust_env=False,
        transport=parameters["transport"],
    )
    return client, httpx2.Client(**parameters), parameters["transport"]


class Connection:
    """Sends requests to one of the cluster's API servers, and moves on when that fails."""

    def __init__(self, credentials: Credentials, lifetime: float = LIFETIME) -> None:
        self._credentials, self._expires_at = credentials, math.inf
        self._servers = [credentials.config.cluster.server, *credentials.other_servers]
        self._ends, self._logging_in = time.monotonic() + lifetime, threading.Lock()
        if not self._log_in(credentials):
            self._connect()

    def _log_in(self, used: Credentials) -> bool:
        """Run any credential plugin, unless another thread has since `used`. Say if one exists."""
        if not used.plugin:
            return False
        from cluster_dns.authentication import credential_plugin  # which few kubeconfigs have

        with self._logging_in:
            if self._credentials is used:
                user, self._expires_at = credential_plugin.log_in(used, used.plugin)
                self._credentials = used._replace(config=used.config._replace(user=user))
                self._connect()
        return True

    @property
    def time_left(self) -> float:
        return self._ends - time.monotonic()

    def now(self) -> float:
        """Return the time by the API server's clock, which all its clients can agree on."""
        return time.time() + self._transport.clock_offset

    def _unusable(self, problem: str, remedy: str) -> StatusError:
        return unusable(self._credentials.source, problem, remedy)

    def _connect(self) -> None:
        config = self._credentials.config
        cluster = msgspec.structs.replace(config.cluster, server=self._servers[0])
        try:
            self.client, self.http, self._transport = _open(
                config._replace(cluster=cluster), self._credentials
            )
        except (ConfigError, ImportError, OSError, ValueError, httpx2.InvalidURL):
            problem = "its server or credentials cannot be loaded"
            remedy = "write a token or a client certificate into it"
            raise self._unusable(problem, remedy) from None

    def _explain(self, error: ApiError, request: str) -> StatusError:
        code = error.response.status_code
        reason = shorten(error.status.message or error.response.reason_phrase, 240)
        said = {
            "request": request,
            "reason": reason,
            "short_reason": shorten(short_reason(reason), 85),
        }
        if code == 500:  # it is up, and says what is not
            return TransientError(reason, Message.API_SERVER_ERROR(**said))
        if code in (408, 409, 410, 429) or code > 500:
            kind = ConflictError if code == 409 else TransientError
            return kind(f"{code} on {request}: {reason}")
        if code == 401:
            finding = self._unusable("the API server rejects it (401)", "renew it").finding
        elif code == 403:
            remedy = self._credentials.remedy_for_403 if " cannot " in reason else "allow it"
            finding = Message.FORBIDDEN(request=request, reason=reason, remedy=remedy)
        elif "spec.clusterIPs" in reason:
            problem = reason.rpartition("spec.clusterIPs")[2].partition("}: ")[2] or reason
            remedy = "pick a free address in the service range"
            finding = bad_option("service-ip", problem, remedy).finding
        else:
            finding = Message.REQUEST_REJECTED(**said)
        return RefusedError(code, finding)

    def _failure(self, error: Exception, description: str) -> StatusError:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            if "mismatch" in str(error):
                problem = "the API server's certificate is for another name"
                return self._unusable(problem, "correct server or tls-server-name")
            return self._unusable(
                "its CA does not vouch for the API server", "give it the cluster's CA"
            )
        if isinstance(error, httpx2.LocalProtocolError):
            return self._unusable("its token cannot be sent", "put it on one line")
        if isinstance(error, httpx2.ProxyError):
            return self._unusable(
                "its proxy refuses the connection", "correct proxy-url or HTTPS_PROXY"
            )
        # A protocol error quotes the header that caused it, which may be the token.
        is_safe_to_show = isinstance(error, httpx2.NetworkError | OutOfTimeError)
        return TransientError(
            f"{description}: {error if is_safe_to_show else type(error).__name__}"
        )

    def try_next_server(self) -> None:
        if len(self._servers) > 1:
            self._servers.append(self._servers.pop(0))
            self._connect()

    def _pause_for(self, error: ApiError) -> float | None:
        """Return how long to wait before sending a request again, or None if it must not be.

        A 429 has done nothing, so even a write may be sent again.
        """
        asked = error.response.headers.get("Retry-After", "")
        seconds = min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else 0.1
        return seconds if error.response.status_code == 429 and seconds < self.time_left else None

    def read(self, description: str, send: Callable[[], T]) -> T:
        """Send a request that is safe to repeat."""
        return self._request(description, send, READ_TIMEOUT, may_repeat=True)

    def write(self, description: str, send: Callable[[], T], seconds: float = WRITE_TIMEOUT) -> T:
        """Send a write. It goes to the next server only if it has reached none."""
        return self._request(description, send, seconds, may_repeat=False)

    def once(self, description: str, send: Callable[[], T], seconds: float = READ_TIMEOUT) -> T:
        """Send a request, and never again."""
        return self._request(description, send, seconds, may_repeat=False, tries_again=False)

    def _request(
        self,
        description: str,
        send: Callable[[], T],
        seconds: float,
        may_repeat: bool,
        tries_again: bool = True,
    ) -> T:
        """Send a request. A plugin's credential is renewed when it has expired or is rejected."""
        if time.time() > self._expires_at:
            self._log_in(self._credentials)
        used = self._credentials
        try:
            return self._send(description, send, seconds, may_repeat, tries_again)
        except RefusedError as error:
            if error.code != 401 or not self._log_in(used):
                raise
        return self._send(description, send, seconds, may_repeat, tries_again)

    def _send(
        self,
        description: str,
        send: Callable[[], T],
        seconds: float,
        may_repeat: bool,
        tries_again: bool,
    ) -> T:
        """Bound one request in time, and turn whatever goes wrong into one of the errors above."""
        servers_left, refusals_left = len(self._servers) - 1, MAX_REFUSALS - 1
        while True:
            try:
                with alarm(max(min(seconds, self.time_left), 0.001)):
                    return send()
            except ApiError as error:
                if not (tries_again and refusals_left) or (pause := self._pause_for(error)) is None:
                    if error.response.status_code > 500:
                        self.try_next_server()
                    raise self._explain(error, description) from None
                refusals_left -= 1
                time.sleep(pause)
            except (httpx2.HTTPError, OutOfTimeError, msgspec.MsgspecError) as error:
                self.try_next_server()
                is_safe = may_repeat or isinstance(error, httpx2.ConnectError)
                if not (tries_again and servers_left and is_safe):
                    raise self._failure(error, description) from None
                servers_left -= 1
            except (ConfigError, OSError, KeyError, ValueError):
                problem = "its token file cannot be read"
                raise self._unusable(problem, "use a plain token") from None
