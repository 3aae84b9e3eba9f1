import contextlib
import os
import signal
import threading
from pathlib import Path


@contextlib.contextmanager
def controllers_stalled(seconds):
    """Pause the lab's controller manager for that long, or until the block ends."""
    pid = int(Path(os.environ["LAB_STATE"], "kube-controller-manager.pid").read_text())
    resume = threading.Timer(seconds, os.kill, (pid, signal.SIGCONT))
    os.kill(pid, signal.SIGSTOP)
    resume.start()
    try:
        yield
    finally:
        resume.cancel()
        os.kill(pid, signal.SIGCONT)
