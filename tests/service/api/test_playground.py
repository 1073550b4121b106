"""The playground in Chromium, against a real server."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser import chromium, tab
from tests.server import serve

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
HEADER = "time_s,yaw_deg,pitch_deg\n"
LIVE = re.compile("^Live")


@pytest.fixture(scope="module")
def server():
    with serve() as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, server):
    """With reduced motion the generated viewer does not start, so the view stays where a test puts it."""
    with tab(browser, reduced_motion="reduce") as opened:
        opened.goto(server.url)
        expect(opened.locator("#status")).to_have_text(LIVE)
        yield opened


def until(page, element, condition):
    """Waits for a condition on the numbers `n` in an element's text."""
    numbers = f"(document.getElementById('{element}').textContent.match(/-?[\\d.]+/g) ?? []).map(Number)"
    page.wait_for_function(f"() => ((n) => {condition})({numbers})")


def replay(page, text, name="mine.csv"):
    page.set_input_files("[name=trace]", {"name": name, "mimeType": "text/csv", "buffer": text.encode()})


def test_draws_a_live_prediction_with_nothing_from_outside(browser, server):
    with tab(browser) as page:
        urls, complaints = [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("console", lambda message: complaints.append(message.text) if message.type == "error" else None)
        page.goto(server.url)
        until(page, "view", "Math.abs(n[0]) > 20")
        until(page, "count", "n[0] > 0 && n[0] <= n[1]")
        until(page, "range", "n[0] < n[2]")
        for colour in "path", "prediction", "halo", "tiles":
            page.wait_for_function(
                """(name) => {
                  const map = document.getElementById("map");
                  const hex = getComputedStyle(map).getPropertyValue(`--${name}`).match(/\\w\\w/g);
                  const wanted = new Uint32Array(new Uint8Array([...hex, "ff"].map((h) => parseInt(h, 16))).buffer)[0];
                  const { data } = map.getContext("2d").getImageData(0, 0, map.width, map.height);
                  return new Uint32Array(data.buffer).includes(wanted);
                }""",
                arg=colour,
                polling=300,
            )
        assert all(url.startswith(f"{server.url}/") for url in urls)
        assert not complaints


def test_turns_by_mouse_and_by_keyboard(page):
    picture = "() => document.getElementById('viewport').toDataURL()"
    before = page.evaluate(picture)
    box = page.locator("#viewport").bounding_box()
    x, y = box["x"] + box["width"] * 0.75, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x - box["width"] / 2, y)
    page.mouse.up()
    until(page, "view", "n[0] == 50 && n[1] == 5")
    assert page.evaluate(picture) != before

    page.reload()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(page.locator("#viewport")).to_be_focused()
    page.keyboard.down("ArrowLeft")
    page.keyboard.down("ArrowUp")
    until(page, "view", "n[0] < -10 && n[1] > 15")


def test_fits_a_phone_and_turns_by_touch(browser, server):
    with tab(browser, reduced_motion="reduce", **PHONE) as page:
        page.goto(server.url)
        expect(page.locator("#status")).to_have_text(LIVE)
        assert page.evaluate("() => document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
        box = page.locator("#viewport").bounding_box()
        screen = page.context.new_cdp_session(page)
        for kind, xs in ("touchStart", [100]), ("touchMove", [150]), ("touchMove", [200]), ("touchEnd", []):
            points = [{"x": x, "y": box["y"] + 50} for x in xs]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        until(page, "view", "n[0] < -20")


def test_the_controls_reach_the_server(browser, server):
    with tab(browser, reduced_motion="reduce") as page:
        with page.expect_websocket() as opened:
            page.goto(server.url)
        page.get_by_label("Grid").select_option("24x12")
        page.locator("[name=coverage]").press("Home")
        opened.value.wait_for_event("framesent", lambda text: json.loads(text)["coverage"] == 0.5)
        opened.value.wait_for_event(
            "framereceived", lambda text: len(json.loads(text)["tiles"][0]["probability"]) == 288
        )
        until(page, "tiles", "n[1] == 288")

        until(page, "confidence", "n[0] > 0.5")
        page.get_by_label("Tracker").select_option("jitter")
        until(page, "confidence", "n[0] < 0.5")
        expect(page.locator("#verdict")).to_contain_text("Strange")


def test_asks_for_the_key(browser):
    with (
        serve(env={"TILEHALO_API_KEY": "a-key-for-the-tests"}) as locked,
        tab(browser, reduced_motion="reduce") as page,
    ):
        page.goto(locked.url)
        expect(page.get_by_role("alert")).to_contain_text("key")
        expect(page.locator("#status")).to_contain_text("ring")
        page.get_by_label("API key").fill("a-key-for-the-tests")
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_have_text(LIVE)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_replays_a_trace_and_names_a_bad_one(page):
    replay(page, HEADER + "0,0,0\n0.2,0,95\n", name="<b>mine.csv")
    expect(page.get_by_role("alert")).to_have_text("Cannot replay <b>mine.csv: row 3: pitch_deg is outside -90 to 90.")
    replay(page, HEADER + "".join(f"{7 + step / 5},{-120 + step / 100},-30\n" for step in range(6)))
    expect(page.locator("#status")).to_have_text("The trace has ended")
    until(page, "view", "n[0] == -120 && n[1] == -30")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_reads_traces_as_people_save_them(page):
    def read(text):
        return page.evaluate(
            """async (text) => {
              const { readTrace } = await import("./playground/trace.js");
              return readTrace(new Blob([text])).catch((error) => error.message);
            }""",
            text,
        )

    for text in [
        HEADER + "1,10.5,0\n1.5,20,-5",
        "\ufeffTime_s, Yaw_deg, Pitch_deg\r\n1, 10.5, 0\r\n\r\n1.5, 20, -5\r\n,,\r\n",
        "sep=;\npitch_deg;time_s;yaw_deg\n0;1;10,5\n-5;1,5;20\n",
        "time_s\tyaw_deg\tpitch_deg\r1\t10.5\t0\r1.5\t20\t-5\r0\t0\t0\r",
        '"viewer",' + HEADER + '"a, ""b""\n",1,10.5,0\nc,1.2,0,0\n"a, ""b""\n","1.5",20,-5\n',
    ]:
        assert read(text) == [{"timeS": 0, "view": [10.5, 0]}, {"timeS": 0.5, "view": [20, -5]}], text
    for text, cause in [
        ("", "header names time_s, yaw_deg, pitch_deg"),
        ("time_s,yaw_deg\n0,0\n", "header names pitch_deg"),
        (HEADER + "0,0,0\n", "two times"),
        (HEADER + "0,0,0\n0.2,,0\n", "row 3: yaw_deg is not a number"),
        (HEADER + "0,0,0\n0,2,1,5,0\n", "row 3 has 5 cells"),
        (HEADER + "0,0,0\n200,1,0\n400,2,0\n", "milliseconds"),
    ]:
        assert cause in read(text)


def test_the_count_judges_each_step_at_its_own_time(page):
    counts = page.evaluate("""async () => {
      const { Tally } = await import("./playground/tally.js");
      const tally = new Tally();
      tally.check([170, 0], 0);
      tally.promise({ positions: Array(25).fill([170, 0]), halo_deg: Array(25).fill(21) }, 0);
      for (const timeS of [0.9, 1.7, 2.5, 3.1]) tally.check([170 + 10 * timeS, 0], timeS);
      tally.check([170, 0], 6); // after a gap, in which nothing is known
      return [tally.right, tally.checked];
    }""")
    assert counts == [10, 15]
