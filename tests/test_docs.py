"""Runs the examples of the README and the docs.

A fenced block runs when its info string ends in `run`. A page's blocks run in order in one empty folder, with
a default server in place of 127.0.0.1:8000. A `json` block is posted to /predict, and an `html` block is opened
in Chromium and must get a prediction. In every shell block, the project's commands and their options must exist.
"""

import importlib
import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import httpx
import pytest
import typer

from tests.browser import chromium, program, site, tab
from tests.server import environment, serve

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DEFAULT = "127.0.0.1:8000"
FENCE = re.compile(r"^( *)```(\w*)( run)?\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
APPS = {"tilehalo": "tilehalo.cli", "tilehalo-train": "tilehalo_training.cli"}
COMMAND = re.compile(r"(?:^|[|;&(] *|bin/|=\S* )(tilehalo(?:-train)?) ([^|;&>)\n]*)", re.MULTILINE)


def blocks(page):
    """(language, whether it runs, code)"""
    found = FENCE.findall(page.read_text(encoding="utf-8"))
    return [(language, bool(run), textwrap.dedent(code)) for _, language, run, code in found]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def unknown_words(script):
    """The subcommands and options in a shell script that the project's commands do not have."""
    for name, line in COMMAND.findall(script.replace("\\\n", " ")):
        command = typer.main.get_command(importlib.import_module(APPS[name]).app)
        for word in shlex.split(line, comments=True):
            if word.startswith("--"):
                options = {option for param in command.params for option in param.opts + param.secondary_opts}
                if word.partition("=")[0] not in {*options, "--help"}:
                    yield word
            elif subcommands := getattr(command, "commands", None):
                if word not in subcommands:
                    yield word
                command = subcommands.get(word, command)


def open_page(html, folder):
    with (
        site(folder) as origin,
        serve("--origin", origin) as server,
        chromium(webgl=True) as browser,
        tab(browser) as page,
    ):
        (folder / "index.html").write_text(html.replace(DEFAULT, f"127.0.0.1:{server.port}"), encoding="utf-8")
        replies = []
        page.on("websocket", lambda socket: socket.on("framereceived", lambda text: replies.append(json.loads(text))))
        page.goto(origin)
        for _ in range(300):
            if len(replies) >= 2:
                break
            page.wait_for_timeout(200)
        assert replies
        assert all("tiles" in reply for reply in replies)


def run(language, code, server, folder):
    if language == "json":
        reply = httpx.post(f"{server.url}/predict", json=json.loads(code), timeout=60)
        assert reply.status_code == 200, f"{code}\n{reply.text}"
    elif language == "html":
        open_page(code, folder)
    else:
        runners = {
            "sh": ["bash", "-e", "-o", "pipefail", "-c"],
            "python": [sys.executable, "-c"],
            "js": ["node", "--experimental-websocket", "--input-type=module", "-e"],
        }
        runner, *arguments = runners[language]
        env = environment({"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"})
        command = [program(runner), *arguments, code.replace(DEFAULT, f"127.0.0.1:{server.port}")]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


@pytest.fixture(scope="module")
def server():
    with serve() as running:
        yield running


@each([page for page in PAGES if any(runs for _, runs, _ in blocks(page))])
def test_the_examples_run(page, server, tmp_path):
    for language, runs, code in blocks(page):
        if runs:
            run(language, code, server, tmp_path)


@each(PAGES)
def test_the_commands_exist(page):
    scripts = [code for language, _, code in blocks(page) if language == "sh"]
    assert not [word for script in scripts for word in unknown_words(script)]


@each(PAGES)
def test_the_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert not [target for target in targets if not (page.parent / target).exists()]


def test_a_wrong_example_is_noticed(server, tmp_path):
    script = "A=1 .venv/bin/tilehalo serve --port 1 \\\n --prot 2\ntilehalo models undo --help | cat --number"
    assert list(unknown_words(script)) == ["--prot", "undo"]
    for language, code in [("sh", "false | true"), ("python", "1 / 0"), ("json", '{"history": []}')]:
        with pytest.raises(AssertionError):
            run(language, code, server, tmp_path)
