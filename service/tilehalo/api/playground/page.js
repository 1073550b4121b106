// The playground: a make-believe tiled player, wired to the real client. Every URL is relative to the page.

import { Tilehalo } from "../tilehalo.js";
import { Controls } from "./controls.js";
import { Fetcher } from "./fetcher.js";
import { element, showFigures, showFileNote, showPlayback, showStatus } from "./figures.js";
import { SphereMap } from "./map.js";
import { paintPanorama } from "./panorama.js";
import { Places } from "./places.js";
import { FOV_DEG } from "./sphere.js";
import { Tally } from "./tally.js";
import { readTrace } from "./trace.js";
import { FAULTS, steering, tour } from "./viewers.js";
import { Viewport } from "./viewport.js";

const PATH_S = 6;
const CHART_S = 0.06; // the map is the costliest thing to draw, and need not keep up with the viewport
const FRESH_S = 2; // a reply is shown for this long, which carries the page over a change of its controls
const MAX_FRAME_S = 1; // a page that was hidden goes on from where it was
const FIELDS = ["model", "positions", "halo_deg", "confidence", "tiles"];
const clock = () => performance.now() / 1000;

const controls = new Controls(element("controls"));
const panorama = paintPanorama();
const viewport = new Viewport(element("viewport"), panorama);
const map = new SphereMap(element("map"), panorama);
const steered = steering(element("viewport"), () => controls.choose("you"));
const VIEWERS = { tour: () => tour(view), you: () => steered(view), trace: () => (timeS) => trace.viewAt(timeS) };

let view = [0, 5];
let settings = {}; // those in use
let trace; // the user's own, once one has been read
let viewing; // what starts afresh with each viewer
let tally;
let latest; // {reply, timeS}
let problem; // the client's last error, until a reply comes
let framedS = clock();
let chartedS = -Infinity;

function onPrediction(reply, askedS) {
  latest = { reply, timeS: clock() };
  problem = undefined;
  tally.promise(reply, askedS);
}

/** Starts a new viewing, with no history. */
function begin() {
  viewing?.client.close();
  const onError = (error) => (problem = error);
  const client = new Tilehalo({ ...clientOptions(), fovDeg: FOV_DEG, fields: FIELDS, onPrediction, onError });
  const fetcher = new Fetcher(client, viewing?.fetcher.next);
  viewing = { client, fetcher, viewer: VIEWERS[settings.viewer](), currentTime: 0, path: [], places: new Places() };
  tally = new Tally(clock());
}

function clientOptions() {
  return { ...settings.grid, coverage: settings.coverage, key: settings.key };
}

/** Does what the controls show. They are read each frame, since a browser restores them with no event. */
function obey(nowS) {
  if (controls.viewer === "trace" && !trace) controls.choose("tour");
  const before = settings;
  settings = controls.read(nowS);
  const changed = (...names) => names.some((name) => JSON.stringify(settings[name]) !== JSON.stringify(before[name]));
  if (changed("key")) problem = undefined;
  if (changed("viewer")) begin();
  else if (changed("grid", "coverage", "key")) viewing.client.configure(clientOptions());
  if (changed("coverage", "fault")) tally = new Tally(nowS);
}

function frame() {
  requestAnimationFrame(frame);
  const nowS = clock();
  obey(nowS);
  const { client, fetcher, viewer, places } = viewing;
  const currentTime = (viewing.currentTime += Math.min(nowS - framedS, MAX_FRAME_S));
  framedS = nowS;

  const pose = viewer(currentTime);
  const tracked = pose && FAULTS[settings.fault](pose, currentTime);
  client.update(tracked, { currentTime });
  if (pose) {
    view = pose;
    tally.check(view, nowS);
    places.see(view, currentTime);
    viewing.path = [...viewing.path.filter(({ timeS }) => nowS - timeS < PATH_S), { timeS: nowS, view: tracked }];
    fetcher.update(currentTime, settings);
  } else {
    viewing.path = [];
  }
  viewport.draw(view, fetcher.playing);
  if (nowS - chartedS >= CHART_S) chart(nowS);
}

function chart(nowS) {
  chartedS = nowS;
  const { currentTime, fetcher, path } = viewing;
  const playing = settings.viewer === "trace" ? trace : undefined;
  const interlude = playing?.interludeAt(currentTime);
  const reply = !problem && !interlude && nowS - latest?.timeS < FRESH_S ? latest.reply : undefined;
  const places = viewing.places.returnedTo;
  map.draw({ view, path: path.map((point) => point.view), reply, places, segment: fetcher.next });
  showStatus({ reply, problem, interlude });
  showFigures({ settings, view, reply, tally, places, segment: fetcher.next });
  showPlayback(trace, playing ? currentTime : 0);
}

function playTrace() {
  controls.choose("trace");
  if (settings.viewer === "trace") begin();
  showFileNote();
}

async function openTrace(picker) {
  const [file] = picker.files;
  if (!file) return;
  showFileNote(`Reading ${file.name}…`);
  try {
    trace = await readTrace(file, controls.key);
    playTrace();
  } catch (error) {
    showFileNote(`Cannot play ${file.name}: ${error.message}.`, { bad: true });
  }
  picker.value = ""; // so that the same file can be picked again
}

element("controls").addEventListener("change", ({ target }) => (target.files ? openTrace(target) : showFileNote()));
element("controls").addEventListener("click", ({ target }) => target.value === "you" && element("viewport").focus());
element("again").addEventListener("click", playTrace);
// A page that the browser kept for its Back button has lost its connection.
addEventListener("pagehide", () => viewing.client.close());
addEventListener("pageshow", ({ persisted }) => persisted && begin());

if (matchMedia("(prefers-reduced-motion: reduce)").matches && controls.viewer === "tour") controls.choose("you");
frame();
