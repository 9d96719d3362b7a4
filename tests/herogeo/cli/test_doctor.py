import json

import torch

from herogeo.cli.doctor import _device_rows, doctor
from herogeo.engines import diagnosis
from herogeo.engines.gpu import check


def test_the_doctor_names_versions_and_the_engine_with_its_reason(capsys):
    doctor()
    out = capsys.readouterr().out
    assert torch.__version__.split("+")[0] in out and "features" in out
    assert "auto takes the fused engine: it is the fastest" in out


def test_the_doctor_times_every_engine_that_can_run(capsys, monkeypatch):
    monkeypatch.setattr(diagnosis, "_SECONDS_A_TIMING", 0)
    monkeypatch.setattr(diagnosis, "_WORDS_A_TREE", 10)
    doctor(time=True, as_json=True)
    report = json.loads(capsys.readouterr().out)
    assert {"scatter", "fused", report["devices"][0]["training"]["engine"]} <= {
        row["engine"] for row in report["timings"]
    }


def test_a_card_is_shown_with_its_checks_result(monkeypatch):
    card = {"card": "A Card", "capability": "9.0", "driver": "580"}
    monkeypatch.setattr(check, "describe_card", lambda _: card)
    monkeypatch.setattr(check, "check_card", lambda _: check.CardCheck(False, "it hung"))
    with torch._subclasses.FakeTensorMode():
        rows = dict(_device_rows(diagnosis._describe(torch.device("cuda", 0), check_again=False)))
    assert rows["cuda:0"] == "A Card, capability 9.0, driver 580" and rows["cuda:0 check"] == "it hung"
    assert rows["cuda:0 training"] == "auto takes the scatter engine: it hung"
