"""The watcher's pace, what it makes of the API server's replies, and when a hook relies on it."""

import itertools
import json
import types

import httpx2
import pytest

from cluster_dns.kube import watch
from cluster_dns.kube.watch import EventType
from cluster_dns.model.objects.names import Key
from cluster_dns.watcher import config, pacing
from cluster_dns.watcher.pacing import Pacing
from juju_charm import watcher_manager


def calls_in(seconds, pace, causes, succeeds=True):
    """`causes` holds how often each occurs. Return when the watcher calls."""
    times = []
    for tenths in range(seconds * 10):
        now = tenths / 10
        for cause, period in causes.items():
            if tenths % (period * 10) == 0:
                pace.notice(cause, now)
        if pace.next_call() <= now:
            pace.called(succeeds, now)
            times.append(now)
    return times


@pytest.mark.parametrize("succeeds", [True, False])
@pytest.mark.parametrize(
    "causes", [{"reverted": 1}, {"crashes": 10}, {"a": 1, "b": 3, "c": 7}], ids=str
)
def test_the_watcher_backs_off_from_whatever_keeps_happening_and_never_gives_up(causes, succeeds):
    times = calls_in(3600, Pacing(), causes, succeeds)
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert min(gaps) >= pacing.MIN_GAP - 0.01
    assert max(gaps) <= pacing.LONGEST_GAP + 0.2 < watcher_manager.OVERDUE
    assert len(times) < 70  # in an hour


def test_one_cause_does_not_delay_another_nor_new_work():
    pace = Pacing()
    last = calls_in(600, pace, {"crashes": 1})[-1]
    assert pace.next_call() > 600
    pace.notice("deleted", 600)
    assert pace.next_call() == last + pacing.MIN_GAP
    pace.called(True, 600)
    pace.notice("crashes", 601)
    pace.notice("crashes", 601, afresh=True)
    assert pace.next_call() <= 601


SERVICE = {"kind": "Service", "metadata": {"name": "kube-dns"}, "spec": {"selector": {"a": "b"}}}
SLICE = {"kind": "EndpointSlice", "metadata": {"name": "s"}, "endpoints": [{"conditions": {}}]}


@pytest.mark.parametrize(
    ("kind", "manifest", "is_outage"),
    [
        (EventType.DELETED, SERVICE, True),
        (EventType.CHANGED, SERVICE | {"spec": {"selector": {"a": "c"}}}, True),
        (EventType.CHANGED, SLICE | {"endpoints": [{"conditions": {"ready": False}}]}, True),
        (EventType.CHANGED, SLICE | {"endpoints": None}, True),
        (EventType.CHANGED, SERVICE, False),
        (EventType.CHANGED, SLICE, False),
    ],
)
def test_only_an_outage_skips_the_back_off(kind, manifest, is_outage):
    pace, each = Pacing(), config.Watch(Key("Service", "kube-dns"), carries_queries=True)
    for known in (SERVICE, SLICE):
        pace.notice_event(each, watch.WatchEvent(EventType.CHANGED, known), 0)
    calls_in(600, pace, {each: 1})
    pace.notice_event(each, watch.WatchEvent(kind, manifest), 600)
    assert (pace.next_call() <= 600) == is_outage


def test_what_happens_now_and_then_is_called_for_at_once():
    assert calls_in(3600, Pacing(), {"deleted": 60}) == list(range(0, 3600, 60))


def event(kind, version):
    return json.dumps({"type": kind, "object": {"metadata": {"resourceVersion": version}}}) + "\n"


def test_a_watch_goes_on_where_it_was_and_starts_anew_if_that_has_expired(monkeypatch):
    listing = json.dumps({"metadata": {"resourceVersion": "1"}})
    script = iter(
        [
            (None, 200, listing),
            ("1", 200, event("MODIFIED", "2") + event("BOOKMARK", "3")),
            ("3", 503, ""),
            ("3", 200, '{"type": "ERROR", "object": {"code": 410}}'),
            (None, 200, listing),
            ("1", 200, ""),
            ("1", 401, ""),
            *[(None, 403, "")] * 3,
        ]
    )

    def serve(request):
        version, code, text = next(script)
        assert (request.method, request.url.params.get("resourceVersion")) == ("GET", version)
        return httpx2.Response(code, text=text)

    monkeypatch.setattr(watch.time, "sleep", lambda _: None)
    http = httpx2.Client(base_url="http://mock", transport=httpx2.MockTransport(serve))
    signs = watch.follow(types.SimpleNamespace(http=http), Key("Pod", ""), "", False)
    assert [each.type for each in itertools.islice(signs, 5)] == [
        *[EventType.CHANGED] * 3,
        EventType.UNAUTHORISED,
        EventType.FORBIDDEN,
    ]


def test_a_hook_waits_by_itself_while_the_watchers_calls_do_not_come(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher_manager.shutil, "which", lambda _: "juju-exec")
    assert watcher_manager.WatcherManager(tmp_path, "app/0").can_be_relied_on
    config.write(tmp_path / ".watcher.json", config.WakeRequest(wake_at=1))
    unheard = watcher_manager.WatcherManager(tmp_path, "app/0")
    assert (unheard.can_be_relied_on, len(unheard.problems())) == (False, 1)
    monkeypatch.setenv("CLUSTER_DNS_WOKEN", "")
    assert watcher_manager.WatcherManager(tmp_path, "app/0").can_be_relied_on
