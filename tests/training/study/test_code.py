import sys

import pytest

from tilehalo_training.study import code

FILES = {
    "__init__": "from sample.rates import RATE\n",
    "fit": (
        "from sample import RATE, losses\n"
        "from sample.export import export as write\n"
        "def fit(x):\n"
        "    'Fits.'\n"
        "    return write(losses.square(x) * RATE)  # a comment\n"
    ),
    "rates": "RATE, OTHER = 0.1, 0.2\nUNUSED = 5\n",
    "losses": "abs(3)\nPOWER = 2\ndef square(x):\n    return x**POWER\ndef cube(x):\n    return x * x * x\n",
    "export": "def export(x):\n    return x + 1\n",
}


@pytest.fixture
def hash_after(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(code, "PACKAGES", ("sample",))
    (tmp_path / "sample").mkdir()

    def after(old="", new="", without=()):
        assert any(old in text for text in FILES.values())
        for name, text in FILES.items():
            (tmp_path / "sample" / f"{name}.py").write_text(text.replace(old, new))
        code._read.cache_clear()
        return code.code_hash.__wrapped__(("sample.fit", "fit"), without)

    yield after
    for module in [module for module in sys.modules if module.partition(".")[0] == "sample"]:
        del sys.modules[module]


@pytest.mark.parametrize(
    "edit", [("* RATE", "/ RATE"), ("0.1", "0.3"), ("POWER = 2", "POWER = 4"), ("x + 1", "x"), ("abs(3)", "abs(4)")]
)
def test_code_that_is_reached_changes_the_hash(hash_after, edit):
    assert hash_after() != hash_after(*edit)


@pytest.mark.parametrize("edit", [("Fits", "Trains"), ("a comment", "another"), ("= 5", "= 6"), ("x * x * x", "x**3")])
def test_words_and_unreached_code_do_not(hash_after, edit):
    assert hash_after() == hash_after(*edit)


def test_a_module_can_be_left_out(hash_after):
    assert hash_after(without=["sample.export"]) == hash_after("x + 1", "x", ["sample.export"])
