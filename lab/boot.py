"""Start `lab.main` from any directory without touching the caller's environment."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    from lab.main import main

    main()
