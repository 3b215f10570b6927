import json
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbwm_gym import Problem, Strategy
from gbwm_gym.strategies import archive, equal_weights

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "plan.gbwm"
    equal_weights(Problem(), "abc").save(path)
    return path


def test_version_1_files_still_open_whole():
    strategy, expected = Strategy.load(FIXTURES / "v1.gbwm"), json.loads((FIXTURES / "v1.json").read_text())
    state = {"year": 2, "wealth": [60, 110, 200], "past": np.full((3, 3, 8), 0.03)}
    assert strategy.problem == Problem.load(FIXTURES / "v1.toml")
    assert strategy.chance(**state) == pytest.approx(expected["chance"], abs=1e-4)
    for name, each in {"strategy": strategy, **strategy.record.baselines}.items():
        decision = each.decide(**state)
        assert decision.weights == pytest.approx(np.array(expected[name]["weights"]), abs=1e-4)
        assert decision.funded.tolist() == expected[name]["funded"]
    assert strategy.record.split_sizes == (140, 30, 30) and len(strategy.record.curve["utility"])


@given(place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7), truncate=st.booleans())
def test_any_damage_is_refused(saved, place, bit, truncate):
    content = bytearray(saved.read_bytes())
    position = int(place * len(content))
    content[position] ^= 1 << bit
    (damaged := saved.with_name("damaged.gbwm")).write_bytes(content[:position] if truncate else content)
    with pytest.raises(ValueError, match=r"damaged\.gbwm"):
        Strategy.load(damaged)


def test_a_file_that_was_edited_and_zipped_again_is_refused(saved, tmp_path):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "edited.gbwm", "w") as new:
        new.comment = old.comment
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"400000", b"300000"))
    with pytest.raises(ValueError, match="altered"):
        Strategy.load(tmp_path / "edited.gbwm")


def test_a_newer_file_asks_for_an_upgrade(saved, monkeypatch):
    monkeypatch.setattr(archive, "FORMAT_VERSION", 0)
    with pytest.raises(ValueError, match=r"newer.*upgrade"):
        Strategy.load(saved)


def test_a_file_that_unpacks_too_large_is_refused(saved, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_STRATEGY_BYTES", 100)
    with pytest.raises(ValueError, match="too many bytes when unpacked"):
        Strategy.load(saved)


@pytest.mark.parametrize("fault", ["full disk", "kill"])
def test_a_failed_save_leaves_the_old_file(saved, tmp_path, fault):
    (target := tmp_path / "plan.gbwm").write_text("the old file")
    kill = "os.fsync = lambda _: os.kill(os.getpid(), 9);" * (fault == "kill")
    code = (
        f"import os, sys; from gbwm_gym import Strategy; {kill} Strategy.load(sys.argv[1]).save(sys.argv[2])"
    )
    limit = 200 if fault == "full disk" else resource.RLIM_INFINITY
    done = subprocess.run(
        [sys.executable, "-B", "-c", code, saved, target],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
    )
    assert done.returncode == -9 if kill else b"File too large" in done.stderr
    assert target.read_text() == "the old file"
    assert kill or list(tmp_path.iterdir()) == [target]
