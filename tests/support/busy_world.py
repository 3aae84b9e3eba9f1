"""A model cluster whose clients ask for a name that only one resolver knows."""

from cluster_dns.dns.questions import Answer
from support.world import World

INSIDE, PUBLIC = "10.0.0.53", "10.0.0.54"
DENIED = Answer("NXDOMAIN", is_recursive=True)


def found(question, address="192.0.2.1"):
    return Answer("NOERROR", (address,) * (question.kind == "A"), is_recursive=True)


class BusyWorld(World):
    """Clients ask for `db.corp.example`, which only the resolver INSIDE knows."""

    def __init__(self, installed=(), is_direct=True, **options):
        self.options, self.caches, self.samplers = {"upstreams": INSIDE} | options, {}, set()
        super().__init__(installed)
        self.reaches_pods, self.may_forward_ports = is_direct, True
        self.behaviours = {"example.com": found}
        if not installed:
            self.hook(self.options)
        self.traffic = {"db.corp.example": 40, "example.com": 7}

    def run_controllers(self):
        super().run_controllers()
        self.samplers |= {
            each["metadata"]["name"] for each in self.all("Job") if "log" in str(each)
        }

    def answer(self, process, question):
        usual = super().answer(process, question)
        if not usual.is_recursive:
            return usual
        if question.name == "db.corp.example":
            return found(question) if INSIDE in process.upstreams else DENIED
        if question not in self.caches:  # which holds the pod's address and the flags
            self.caches[question] = self.behaviours.get(question.name, lambda _: DENIED)(question)
        return self.caches[question]

    def change(self, **changes):
        self.options |= {name.replace("_", "-"): value for name, value in changes.items()}
        return self.hook(self.options)
