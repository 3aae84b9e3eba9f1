"""One hook's or action's use of the cluster. Whatever goes wrong becomes a status here."""

import functools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from cluster_dns.kube.client import Cluster
from cluster_dns.kube.credentials import Credentials
from cluster_dns.kube.observe import Surroundings, observe
from cluster_dns.machine import replies
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import Message, StatusError
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Record, Request
from cluster_dns.model.status import summarise
from cluster_dns.options import delegation
from cluster_dns.options.settings import settings_of
from cluster_dns.reconcile import Outcome, Reconciler

logger = logging.getLogger(__name__)


@dataclass
class Session:
    intent: Intent
    credentials: Callable[[], Credentials]
    is_leader: Callable[[], bool]
    show_progress: Callable[[str], None]

    def __post_init__(self) -> None:
        self.intent, self._rulings = delegation.rule_on_requests(self.intent)

    @functools.cached_property
    def cluster(self) -> Cluster:
        return Cluster(self.credentials())

    def observe(self, intent: Intent | None = None) -> Observed:
        return observe(Surroundings(self.cluster), intent or self.intent)

    def reconcile(self, request: Request | None = None) -> Outcome:
        intent = replace(self.intent, request=request, asked_at=f"{time.time():.3f}")
        try:
            surroundings = Surroundings(self.cluster)
            outcome = Reconciler(surroundings, intent, self.is_leader, self.show_progress).run()
            if self._rulings and outcome.observed:
                outcome.replies = replies.to_requests(self._rulings, outcome.record or Record())
        except StatusError as error:
            outcome = Outcome(error.status)
        except Exception as error:  # DNS goes on serving; an error state would stop all repair
            logger.exception("unexpected fault")
            return Outcome(summarise(Message.BUG(error=type(error).__name__)))
        if not outcome.observed:
            try:
                settings_of(intent.options)  # what the operator just typed matters most to them
            except StatusError as error:
                outcome.status = error.status
        return outcome

    def release(self) -> None:
        self.reconcile(Request.RELEASE)
