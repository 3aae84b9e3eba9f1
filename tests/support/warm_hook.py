"""A hook's process, forked from one that has the libraries loaded, which is most of a hook's CPU.

The charm's own code is loaded afresh each time. The demo, the packed charm and the benchmarks
start their hooks from nothing.
"""

import gc
import multiprocessing
import os
import runpy
import sys

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        *("dns.message", "dns.rdtypes.IN.A", "gzip", "httpcore2", "jinja2", "jinja2.ext"),
        *("lightkube", "lightkube.utils.quantity", "ops", "ops._main", "ops.hookcmds", "runpy"),
    ]
)


def _run(folder, env, output):
    gc.freeze()
    descriptor = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.path.insert(0, os.path.realpath("src"))
    runpy.run_path("src/charm.py", run_name="__main__")


class WarmHook:
    def __init__(self, folder, env, output):
        self._process = _context.Process(target=_run, args=(str(folder), env, str(output)))
        self._process.start()
        self.kill = self._process.kill

    def wait(self):
        self._process.join()
        return self._process.exitcode
