"""Trains the emulators that ship with `contagion`: those of the readings named, or all."""

import sys
from pathlib import Path

from calibrate.models.contagion.emulator import SHIPPED, domain_holding, trained_over

if __name__ == "__main__":
    for reading in sys.argv[1:] or SHIPPED:
        emulator = trained_over(domain_holding({}), reading)
        Path(str(SHIPPED[reading])).write_bytes(emulator.to_bytes())
        print(f"{reading}: {emulator.accuracy.text}")
