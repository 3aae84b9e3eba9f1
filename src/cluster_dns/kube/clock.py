"""The process's own time, behind a class so that a test can stand in for it."""

import threading
import time
from collections.abc import Callable


class Clock:
    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def repeat(self, seconds: float, work: Callable[[], bool]) -> None:
        """Call `work` in the background at this interval, until it returns False."""

        def run() -> None:
            self.sleep(seconds)
            while work():
                self.sleep(seconds)

        threading.Thread(target=run, daemon=True).start()
