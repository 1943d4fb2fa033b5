"""Trains the emulator that ships with `contagion`, and replaces the old file."""

from pathlib import Path

from calibrate.models.contagion.emulator import SHIPPED, domain_holding, trained_over

if __name__ == "__main__":
    emulator = trained_over(domain_holding({}))
    Path(str(SHIPPED)).write_bytes(emulator.to_bytes())
    print(emulator.accuracy.text)
