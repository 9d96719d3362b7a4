"""The command that describes this machine."""

import json
from typing import Annotated, Any

from typer import Option

from herogeo.cli import common
from herogeo.cli.common import AsJson, Threads


def doctor(
    time: Annotated[bool, Option("--time", help="Also time the engines on built-in trees.")] = False,
    check_again: Annotated[bool, Option("--check-again", help="Repeat each card's check.")] = False,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Show versions, processor features, and the engine that each device gets and why."""
    from herogeo.engines.diagnosis import diagnose

    common.use_threads(threads)
    report = diagnose(check_again=check_again, timings=time)
    if as_json:
        print(json.dumps(report))
        return
    processor = report["processor"]
    rows = [*report["versions"].items(), ("processor", processor["name"])]
    rows += [("features", " ".join(processor["features"]) or "none"), ("threads", processor["threads"])]
    rows += [row for device in report["devices"] for row in _device_rows(device)]
    if len(report["devices"]) == 1:
        rows.append(("card check", "not run, since PyTorch sees no CUDA card"))
    common.print_table(rows)
    if time:
        print("\nWords a second; training is the forward and the backward pass.")
        common.print_table((row.values() for row in report["timings"]), list(report["timings"][0]))


def _device_rows(device: dict[str, Any]) -> list[tuple[str, str]]:
    name = device["device"]
    rows = []
    if "card" in device:
        rows.append((name, "{card}, capability {capability}, driver {driver}".format(**device)))
        rows.append((f"{name} check", device["check"]["reason"]))
    for task in ("training", "inference"):
        rows.append((f"{name} {task}", "auto takes the {engine} engine: {reason}".format(**device[task])))
    return rows
