"""`calibrate serve` as its own process, and Chromium."""

import os
import re
import shutil
import subprocess
import sys

# Only so that a hang ends.
PATIENCE_MS = 600_000


class Server:
    def __init__(self, folder, **variables):
        self.folder, self.port, self.environment = folder, 0, os.environ | variables
        self.start()

    def start(self):
        command = ["serve", "--no-browser", "--port", str(self.port), "--folder", self.folder]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "calibrate", *command],
            env=self.environment,
            stderr=subprocess.PIPE,
            text=True,
        )
        said = self.process.stderr.readline()
        found = re.search(r"http://127\.0\.0\.1:(\d+)/[\w-]+", said)
        assert found, said + self.process.stderr.read()
        self.address, self.port = found[0], int(found[1])

    def kill(self):
        """Returns what it printed, which ends only once its worker has gone too."""
        self.process.kill()
        return self.process.communicate(timeout=PATIENCE_MS / 1000)[1]


def chromium(playwright):
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "install Chromium, or name its program in $CHROMIUM"
    return playwright.chromium.launch(executable_path=program)
