// The playground: a make-believe tiled player, wired to the real client.

import { Tilehalo } from "../tilehalo.js";
import { SphereMap } from "./map.js";
import { paintPanorama } from "./panorama.js";
import { FOV_DEG } from "./sphere.js";
import { Tally } from "./tally.js";
import { playing, readTrace } from "./trace.js";
import { FAULTS, steering, tour, tremble } from "./viewers.js";
import { Viewport } from "./viewport.js";

const PATH_S = 6;
const CHART_S = 0.045; // the map is the costliest thing to draw, and need not keep up with the viewport
const element = (id) => document.getElementById(id);
const clock = () => performance.now() / 1000;
const percent = (share) => `${Math.round(100 * share)}%`;

const controls = element("controls").elements;
const panorama = paintPanorama();
const viewport = new Viewport(element("viewport"), panorama);
const map = new SphereMap(element("map"), panorama);
const bars = Array.from({ length: 25 }, () => element("radii").appendChild(document.createElement("span")));

let view = [0, 5];
let chartedS = -Infinity;
let poses; // of the user's trace
let client, viewer, startS, path; // set by `begin`
let grid, tally, fetched, reply; // set by `configure`

const steered = steering(element("viewport"), () => controls.viewer.value !== "you" && begin("you"));
const VIEWERS = { tour: () => tour(view), you: () => steered(view), trace: () => playing(poses) };

function write(id, text) {
  // Writing the same text again would make a screen reader repeat it.
  if (element(id).textContent !== text) element(id).textContent = text;
}

function complain(about, text) {
  write("problem", text);
  Object.assign(element("problem"), { hidden: !text }).dataset.about = about;
}

function onPrediction(latest, timeS) {
  reply = latest;
  tally.promise(reply, timeS);
  if (element("problem").dataset.about === "server") complain("", "");
}

/** Starts a new viewing, with no history. */
function begin(name) {
  controls.viewer.value = name;
  viewer = VIEWERS[name]();
  startS = clock();
  path = [];
  client?.close();
  client = new Tilehalo({
    columns: 1,
    rows: 1,
    fovDeg: FOV_DEG,
    fields: ["model", "positions", "halo_deg", "confidence", "tiles"],
    onPrediction,
    onError: (error) => complain("server", error.message),
  });
  configure();
}

function configure() {
  const [columns, rows] = controls.grid.value.split("x").map(Number);
  grid = { columns, rows };
  tally = new Tally();
  fetched = new Map(); // a segment's start → its tiles
  reply = undefined;
  client.configure({ ...grid, coverage: controls.coverage.valueAsNumber, key: controls.key.value });
}

function showFigures(choice, ended) {
  const live = choice.source === "server";
  element("status").dataset.source = ended ? "" : choice.source;
  write("status", ended ? "The trace has ended" : live ? `Live: ${reply.model}` : "No prediction: using a ring");
  write("view", `${Math.round(view[0])}°, ${Math.round(view[1])}°`);
  write("share", percent(controls.coverage.value));
  write("seconds", `${controls.buffer.value} s`);
  write("segment", `Tiles for the segment that plays in ${controls.buffer.value} s`);
  write("right", tally.checked ? percent(tally.right / tally.checked) : "–");
  write("count", `${tally.right} of ${tally.checked} steps; asked for ${percent(controls.coverage.value)}`);
  write("fetched", percent(choice.tiles.length / (grid.columns * grid.rows)));
  write("tiles", `${choice.tiles.length} of ${grid.columns * grid.rows} tiles`);
  write("confidence", live ? reply.confidence.toFixed(2) : "–");
  const strange = live && reply.confidence < 0.5;
  element("confidence").classList.toggle("low", strange);
  write("verdict", !live ? "No prediction" : strange ? "Strange motion: a wider halo" : "Familiar motion");
  const radii = live ? reply.halo_deg : [];
  bars.forEach((bar, step) => (bar.style.height = percent((radii[step] ?? 0) / 180)));
  write("range", live ? `${Math.round(radii[0])}° at 0.2\u00a0s, ${Math.round(radii.at(-1))}° at 5\u00a0s` : "No prediction");
}

function frame() {
  requestAnimationFrame(frame);
  const nowS = clock();
  const currentTime = nowS - startS;
  const pose = viewer(currentTime);
  const head = controls.viewer.value === "trace" ? pose : tremble(pose);
  const tracked = head && FAULTS[controls.fault.value](head, currentTime);
  client.update(tracked, { currentTime });
  if (pose) {
    view = pose;
    tally.check(view, nowS);
    path = [...path.filter(({ timeS }) => nowS - timeS < PATH_S), { timeS: nowS, view: tracked }];
  }

  // A segment's tiles are fixed when it enters the buffer, and are seen when it plays.
  const playingS = Math.floor(currentTime);
  const nextS = playingS + controls.buffer.valueAsNumber;
  const choice = client.tiles(nextS);
  if (!fetched.has(nextS)) fetched.set(nextS, choice.tiles);
  fetched.delete(playingS - 1);

  viewport.draw(view, grid, fetched.get(playingS));
  if (nowS - chartedS < CHART_S) return;
  chartedS = nowS;
  const shown = choice.source === "server" ? reply : undefined;
  map.draw({ view, path: path.map((point) => point.view), reply: shown, grid, choice });
  showFigures(choice, pose === undefined);
}

async function openTrace([file]) {
  if (!file) return;
  try {
    poses = await readTrace(file);
  } catch (error) {
    complain("trace", `Cannot replay ${file.name}: ${error.message}.`);
    return;
  } finally {
    controls.trace.value = ""; // so that the same file can be picked again
  }
  complain("", "");
  document.querySelector("[value=trace]").disabled = false;
  begin("trace");
}

element("controls").addEventListener("submit", (event) => event.preventDefault());
element("controls").addEventListener("change", ({ target }) => {
  if (target.name === "trace") openTrace(target.files);
  else if (target.name === "viewer") begin(target.value);
  else configure();
});

begin(matchMedia("(prefers-reduced-motion: reduce)").matches ? "you" : "tour");
frame();
