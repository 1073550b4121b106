"""The playground in Chromium and Firefox, against a real server."""

import re
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from fastapi import FastAPI
from playwright.sync_api import expect

from tests import server as servers
from tests.browser import chromium, firefox, tab
from tilehalo.api import create_app

PHONE = {"width": 360, "height": 740}
HEADER = "time_s,yaw_deg,pitch_deg\n"
LIVE = re.compile("^Live")
KEY = "a-key-for-the-tests"
SPY = """
  window.spied = { sent: [], texts: new Map(), alarms: 0, statuses: new Set() };
  const { send } = WebSocket.prototype;
  WebSocket.prototype.send = function (text) {
    spied.sent.push(JSON.parse(text));
    send.call(this, text);
  };
  const { fillText } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    const onScreen = (this.getTransform().a * this.canvas.clientWidth) / this.canvas.width;
    spied.texts.set(String(text), parseFloat(this.font.match(/[\\d.]+px/)) * onScreen);
    fillText.call(this, text, x, y);
  };
  new MutationObserver(() => {
    const status = document.getElementById("status");
    spied.statuses.add(status?.textContent);
    spied.alarms += status?.dataset.state === "bad" || /No prediction/.test(document.body?.textContent);
  }).observe(document, { subtree: true, childList: true });
"""
"""Keeps what the page sends, draws and says, so that a test can see what lasted only a moment."""


@contextmanager
def mounted(**options):
    """The app at a prefix of someone else's."""
    host = FastAPI()
    host.mount("/vr/halo", create_app(**options))
    running = uvicorn.Server(uvicorn.Config(host, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=running.run, args=[[listener]])
        thread.start()
        try:
            servers.until(lambda: running.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/vr/halo/"
        finally:
            running.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def url():
    with servers.serve() as server:
        yield f"{server.url}/"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with chromium() if request.param == "chromium" else firefox(**{"ui.prefersReducedMotion": 1}) as started:
        yield started


@pytest.fixture
def blank(browser):
    """With reduced motion the generated viewer does not start, so the view stays where a test puts it."""
    with tab(browser, reduced_motion="reduce") as opened:
        opened.add_init_script(SPY)
        yield opened


@pytest.fixture
def page(blank, url):
    blank.goto(url)
    expect(blank.locator("#status")).to_have_text(LIVE)
    return blank


def wait(page, condition):
    page.wait_for_function(f"() => {condition}", polling=50)


def until(page, element, condition):
    """Waits for a condition on the numbers `n` in an element's text."""
    numbers = f"(document.getElementById('{element}').textContent.match(/-?[\\d.]+/g) ?? []).map(Number)"
    wait(page, f"((n) => {condition})({numbers})")


def pick(page, text, name="mine.csv"):
    page.set_input_files("[name=trace]", {"name": name, "mimeType": "text/csv", "buffer": text.encode()})


def wait_for_messages(page, count):
    wait(page, f"spied.sent.length >= {page.evaluate('spied.sent.length') + count}")


def test_explains_itself_and_draws_with_nothing_from_outside(page, url):
    for word in "Tiles", "halo", "coverage":
        expect(page.locator("#words p", has=page.locator("dfn", has_text=word))).to_be_in_viewport()
    page.get_by_label("Generated").check()
    until(page, "view", "n[0] < -20")
    until(page, "count", "n[0] > 0 && n[0] <= n[1]")
    until(page, "range", "n[0] < n[2]")
    wait(page, "spied.texts.has('1 s') && spied.texts.has('4')")  # a ring's time, and a tile in the top quality
    loaded = page.evaluate("performance.getEntriesByType('resource').map(({ name }) => name)")
    assert loaded
    assert all(name.startswith(url) for name in loaded)


def test_turns_by_mouse_and_by_keys_after_choosing_you(page):
    picture = "document.getElementById('viewport').toDataURL()"
    before = page.evaluate(picture)
    box = page.locator("#viewport").bounding_box()
    x, y = box["x"] + box["width"] * 0.75, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x - box["width"] / 2, y)
    page.mouse.up()
    until(page, "view", "n[0] == 50 && n[1] == 5")
    assert page.evaluate(picture) != before

    page.get_by_label("Generated").check()
    page.get_by_text("You", exact=True).click()
    page.keyboard.down("ArrowUp")
    until(page, "view", "n[1] > 30")
    expect(page.get_by_label("You", exact=True)).to_be_checked()


def test_a_key_steers_the_fresh_page_with_nothing_added_and_a_faulty_tracker_shows(page):
    page.keyboard.down("ArrowRight")
    wait(page, "spied.sent.at(-1).history.at(-1)[0] > 20")
    page.keyboard.up("ArrowRight")
    assert page.evaluate("[...new Set(spied.sent.flatMap(({ history }) => history.map((view) => view[1])))]") == [5]
    page.get_by_label("Tracker").select_option("jitter")
    expect(page.locator("#verdict")).to_contain_text("Strange")


def test_presses_of_two_seconds_and_the_generated_viewer_are_familiar_motion(blank, url):
    blank.goto(f"{url}healthz")  # the modules alone, on a made-up clock that a busy machine cannot disturb
    strange = blank.evaluate("""async () => {
      const { steering, tour } = await import(new URL("playground/viewers.js", location));
      const you = steering(document.createElement("canvas"), () => {})([0, 5]);
      const pressing = (timeS, tenth) => {
        const type = { 10: "keydown", 30: "keyup" }[tenth % 40];
        if (type) document.body.dispatchEvent(new KeyboardEvent(type, { key: "ArrowLeft", bubbles: true }));
        return you(timeS);
      };
      const shareOf = async (viewer) => {
        const views = Array.from({ length: 300 }, (_, tenth) => viewer(tenth / 10, tenth));
        const requests = Array.from({ length: 50 }, (_, index) => {
          const history = views.slice(0, 6 * (index + 1));
          return { history, times_s: history.map((_, tenth) => tenth / 10), fields: ["confidence"] };
        });
        const response = await fetch("predict/batch", { method: "POST", body: JSON.stringify({ requests }) });
        return (await response.json()).results.filter(({ confidence }) => !(confidence >= 0.5)).length / 50;
      };
      return [await shareOf(pressing), await shareOf(tour([0, 5]))];
    }""")
    assert max(strange) <= 0.1


def test_each_control_takes_effect_with_no_alarm(page):
    slider = page.locator("[name=coverage]")
    slider.scroll_into_view_if_needed()
    box = slider.bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + box["height"] / 2)
    page.mouse.down()
    expect(page.locator("#count")).to_contain_text("asked for 50%")
    wait(page, "spied.sent.at(-1).coverage == 0.5")  # while the slider is still held
    page.mouse.up()

    until(page, "fetched", "n[0] > 11 && n[0] <= 12")
    page.locator("[name=bandwidth]").press("End")
    until(page, "tiles", "n[0] == 72")
    page.locator("[name=bandwidth]").press("Home")
    until(page, "fetched", "n[0] == 2")
    page.get_by_label("Grid").select_option("24x12")
    until(page, "tiles", "n[1] == 288")
    page.get_by_label("Fetch the halo").check()
    until(page, "tiles", "n[0] > 0 && n[0] < 288")
    page.locator("[name=buffer]").press("End")
    until(page, "segment", "n[0] == 4")
    page.get_by_label("Generated").check()
    page.get_by_label("Tracker").select_option("jump")
    wait_for_messages(page, 3)
    assert page.evaluate("spied.alarms") == 0


def test_does_what_the_controls_show_after_going_back(page):
    page.get_by_label("Grid").select_option("6x4")
    page.locator("[name=coverage]").press("Home")
    page.get_by_role("link", name="API").click()
    page.wait_for_url("**/docs")
    page.evaluate("history.back()")
    expect(page.locator("#count")).to_contain_text("asked for 50%")
    wait_for_messages(page, 2)
    wait(page, "spied.sent.at(-1).coverage == 0.5 && spied.sent.at(-1).tiles.columns == 6")
    expect(page.locator("#status")).to_have_text(LIVE)


def test_at_a_prefix_tells_a_missing_key_from_a_wrong_one_and_a_stopped_server(blank):
    problem, key = blank.get_by_role("alert"), blank.get_by_label("API key")
    with mounted(api_key=KEY) as url:
        blank.goto(url)
        expect(problem).to_contain_text("needs a key.")
        pick(blank, HEADER + "0,70,0\n0.2,70,0\n")
        expect(blank.locator("#file-note")).to_contain_text("API key")
        key.fill("another")
        expect(problem).to_contain_text("that key was refused")
        key.fill(f" {KEY} ")
        expect(blank.locator("#status")).to_have_text(LIVE)
        expect(problem).to_be_hidden()
        pick(blank, HEADER + "0,70,0\n0.2,70,0\n")
        until(blank, "view", "n[0] == 70")
        blank.get_by_text("You", exact=True).click()
    expect(problem).to_contain_text("check the server")


def test_plays_a_trace_to_its_end_and_again(page):
    rows = [(7, -100), (7.2, -105), (7.4, -110), (47.4, -115), (47.6, -120)]
    text = "Log of yaw_deg;;\nTime (s);Yaw (deg);Pitch (deg)\n" + "".join(f"{t};{yaw};-30\n" for t, yaw in rows[::-1])
    pick(page, text.replace(".", ","), name="<i>walk.csv")
    expect(page.locator("#status")).to_have_text("The trace has ended")
    expect(page.locator("#playing")).to_have_text("<i>walk.csv: 0:02 of 0:02")
    assert page.evaluate("[document.getElementById('progress').value, spied.alarms]") == [1, 0]
    until(page, "view", "n[0] <= -115 && n[1] == -30")
    assert page.evaluate("spied.statuses.has('Skipping a gap of 40 s in the trace')")
    page.get_by_role("button", name="Play again").click()
    until(page, "view", "n[0] >= -110")


def test_a_phone_has_readable_tiles_and_a_message_by_the_picker(page):
    page.set_viewport_size(PHONE)
    wait(page, "document.getElementById('map').width < 400")
    page.evaluate("spied.texts.clear()")
    wait(page, "spied.texts.has('4')")
    assert page.evaluate("Math.min(...spied.texts.values())") > 11.9
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

    page.locator("[name=trace]").scroll_into_view_if_needed()
    pick(page, HEADER + "0,0,0\n0.2,0,95\n", name="<b>mine.csv")
    note = page.locator("#file-note")
    expect(note).to_contain_text("Cannot play <b>mine.csv: line 3: pitch_deg is 95")
    expect(note).to_be_in_viewport()
    expect(page.locator("[name=trace]")).to_be_in_viewport()
    page.get_by_label("Generated").check()
    expect(note).not_to_contain_text("Cannot")


def test_turns_by_touch(browser, url):
    if browser.browser_type.name != "chromium":
        pytest.skip("Playwright drags a finger only through Chromium's own protocol")
    with tab(browser, reduced_motion="reduce", viewport=PHONE, has_touch=True, is_mobile=True) as page:
        page.goto(url)
        box = page.locator("#viewport").bounding_box()
        screen = page.context.new_cdp_session(page)
        for kind, xs in ("touchStart", [100]), ("touchMove", [150]), ("touchMove", [200]), ("touchEnd", []):
            points = [{"x": x, "y": box["y"] + 50} for x in xs]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        until(page, "view", "n[0] < -20")


def test_the_count_the_places_and_the_rings(blank, url):
    blank.goto(f"{url}healthz")  # the modules alone, with no page running
    found = blank.evaluate("""async () => {
      const [{ Tally }, { Places }, { ringsOf }] = await Promise.all(
        ["tally", "places", "map"].map((name) => import(new URL(`playground/${name}.js`, location))),
      );
      const reply = { positions: Array(25).fill([170, 0]), halo_deg: Array(25).fill(21) };
      const tally = new Tally(0);
      tally.check([170, 0], 0);
      tally.promise(reply, -0.1); // asked for under other settings
      tally.promise(reply, 0);
      for (const timeS of [0.9, 1.7, 2.5, 3.1]) tally.check([170 + 10 * timeS, 0], timeS);
      tally.check([170, 0], 6); // after a gap, in which nothing is known

      const places = new Places();
      // A second at each yaw, and only a glance at 90.
      [178, 0, -178, 90, 0, 0, 90, 180, -90].forEach((yawDeg, second) => {
        for (const timeS of yawDeg === 90 ? [0] : [0, 0.8]) places.see([yawDeg, 0], second + timeS);
      });

      const rings = ringsOf({ ...reply, halo_deg: reply.halo_deg.map((_, step) => 5 * (step + 1)) });
      return {
        count: [tally.right, tally.checked],
        places: places.returnedTo.map(({ view, visits }) => [Math.abs(Math.round(view[0])), visits]),
        rings: rings.filter(({ drawn }) => drawn).map(({ aheadS, radiusDeg }) => [aheadS, radiusDeg]),
      };
    }""")
    assert found == {"count": [10, 15], "places": [[180, 3], [0, 2]], "rings": [[1, 25], [2, 50], [3, 75]]}
