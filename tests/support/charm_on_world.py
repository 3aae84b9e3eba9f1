"""The whole charm in `ops.testing`, over the model cluster."""

import json
from dataclasses import replace
from unittest import mock

from ops import testing

from charm import ClusterDnsCharm
from juju_charm import leader
from support.findings import Findings, Status
from support.world import World


class Deployed:
    def __init__(self, options=None, relations=(), world=None):
        self.world, self.context = world or World(), testing.Context(ClusterDnsCharm)
        self.on = self.context.on
        relations = {testing.PeerRelation("peers"), *relations}
        self.state = testing.State(leader=True, config=options or {}, relations=relations)
        self.fire(self.on.install())

    def fire(self, event=None, **changes):
        """Change the state, run a hook or an action, and return the unit's status."""
        self.world.writes = []
        with mock.patch.object(leader, "connect", return_value=self.world.connect()):
            state = replace(self.state, **changes)
            self.state = self.context.run(event or self.on.update_status(), state)
        return self.status

    @property
    def status(self):
        shown = {"status": self.state.unit_status.name, "message": self.state.unit_status.message}
        return Status.of({**self.relation("peers").local_app_data, **shown})

    def config(self, options):
        return self.fire(self.on.config_changed(), config=self.state.config | options)

    def run(self, action, **parameters):
        self.fire(self.on.action(action, params=parameters))
        return dict(self.context.action_results)

    def relation(self, endpoint):
        return self.state.get_relations(endpoint)[0]

    def ask_for(self, payload):
        tenant = self.relation("dns-record")
        changed = replace(tenant, remote_app_data={"dns_entries": payload})
        others = {each for each in self.state.relations if each.id != tenant.id}
        self.state = replace(self.state, relations={*others, changed})

    @property
    def findings(self):
        return Findings.of(self.relation("peers").local_app_data)


def tenant(entries, name="shop"):
    data = {"dns_entries": json.dumps(entries)}
    return testing.Relation("dns-record", remote_app_name=name, remote_app_data=data)
