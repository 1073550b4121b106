import pytest

from tests.server import environment
from tilehalo.engine.settings import Settings
from tilehalo.errors import TilehaloError


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setattr("os.environ", variables := environment())
    return variables


def test_an_option_wins_over_its_variable_and_an_empty_variable_is_unset(variables):
    variables |= {"TILEHALO_PORT": "1", "TILEHALO_QUEUE_S": "2", "TILEHALO_MODELS": "", "TILEHALO_API_KEY": "key\n"}
    assert Settings.read(port=3, api_key=None) == Settings(port=3, queue_s=2, api_key="key")


def test_settings_reach_another_process_whole(variables, tmp_path):
    settings = Settings(audience=tmp_path / "a b", learn=True, origin=["*", "http://a"], drain_s=0.5, api_key="a b")
    variables |= settings.variables()
    assert Settings.read() == settings


@pytest.mark.parametrize("key", ["", " ", "\n"])
def test_a_key_that_is_set_but_empty_is_refused(variables, key):
    with pytest.raises(TilehaloError, match="set but empty"):
        Settings.read(api_key=key)
    variables["TILEHALO_API_KEY"] = key
    with pytest.raises(TilehaloError, match="TILEHALO_API_KEY: it is set but empty"):
        Settings.read()


def test_origins_are_kept_as_browsers_write_them():
    written = Settings.read(origin="https://Player.example:443/, http://b.example:81 *").origin
    assert written == ("https://player.example", "http://b.example:81", "*")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"origin": "a.example"}, "--origin"),
        ({"origin": ["https://a.example/app"]}, "no path"),
        ({"learn": True}, "needs --audience"),
        ({"queue_s": float("nan")}, "--queue-s"),
        ({"apikey": "misspelt"}, "--apikey"),
    ],
)
def test_settings_that_would_not_do_what_was_meant_are_refused(options, cause):
    with pytest.raises(TilehaloError, match=cause):
        Settings.read(**options)
