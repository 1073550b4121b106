// The page's text. Whatever comes from a file or a server is only ever written as text.

import { BEST, LADDER_MBITS } from "./fetcher.js";
import { ringsOf } from "./map.js";

const STEPS = 25;
const STRANGE = 0.5; // the confidence under which motion is unlike a viewer's
const KEY_PROBLEMS = {
  "key-needed": "This server needs a key.",
  "key-refused": "This server needs a key, and that key was refused.",
};

export const element = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
const minutes = (timeS) => `${Math.floor(timeS / 60)}:${String(Math.floor(timeS % 60)).padStart(2, "0")}`;

const bars = Array.from({ length: STEPS }, () => element("radii").appendChild(document.createElement("span")));
const fileHint = element("file-note").textContent;

function write(id, text) {
  // Writing the same text again would make a screen reader repeat it.
  if (element(id).textContent !== text) element(id).textContent = text;
}

/** Only an error is an alarm: a reply that is on its way, or a gap in a trace, is not. */
export function showStatus({ reply, problem, interlude }) {
  element("status").dataset.state = problem ? "bad" : reply ? "live" : "";
  write("status", problem ? "No prediction: following the view" : (interlude ?? (reply ? `Live: ${reply.model}` : "Connecting")));
  element("problem").hidden = !problem;
  element("to-key").hidden = !KEY_PROBLEMS[problem?.code];
  write("cause", KEY_PROBLEMS[problem?.code] ?? problem?.message ?? "");
}

export function showFigures({ settings, view, reply, tally, places, segment }) {
  write("view", `${Math.round(view[0])}°, ${Math.round(view[1])}°`);
  write("share", percent(settings.coverage));
  write("seconds", `${settings.bufferS} s`);
  write("mbits", settings.fetching === "plan" ? `${settings.mbits} Mbit/s` : "for plans only");
  write("segment", `Tiles for the segment that plays in ${settings.bufferS} s`);
  write("right", tally.checked ? percent(tally.right / tally.checked) : "–");
  write("count", `${tally.right} of ${tally.checked} steps; asked for ${percent(settings.coverage)}`);
  write("places", places.length ? "Places returned to, and their visits" : "Places returned to: none yet");
  showPrediction(reply);
  if (segment) showSegment(segment);
}

function showPrediction(reply) {
  const strange = reply?.confidence < STRANGE;
  write("confidence", reply?.confidence.toFixed(2) ?? "–");
  element("confidence").classList.toggle("low", strange);
  write("verdict", !reply ? "–" : strange ? "Strange motion: a wider halo" : "Familiar motion");
  const radii = reply?.halo_deg ?? [];
  bars.forEach((bar, step) => (bar.style.height = percent((radii[step] ?? 0) / 180)));
  write("range", reply ? `${Math.round(radii[0])}° at 0.2\u00a0s, ${Math.round(radii.at(-1))}° at 5\u00a0s` : "–");
  const wide = ringsOf(reply).find((ring) => !ring.drawn);
  write("rings", wide ? `Halo by second; at ${wide.aheadS} s it is over half the sphere, and not drawn` : "Halo by second");
}

function showSegment({ quality, share }) {
  const mbits = quality.reduce((sum, own) => sum + LADDER_MBITS[own], 0) / quality.length;
  const best = quality.filter((own) => own === BEST).length;
  write("fetched", mbits.toFixed(1));
  write("tiles", `${best} of ${quality.length} tiles in top quality`);
  write("numbers", share ? `Planned quality, 1 to ${BEST + 1}` : "The halo's tiles; chance in view, %");
}

/** With no text, it goes back to the hint. */
export function showFileNote(text = fileHint, { bad = false } = {}) {
  write("file-note", text);
  element("file-note").classList.toggle("bad", bad);
  if (bad) element("file-note").scrollIntoView({ block: "nearest" });
}

export function showPlayback(trace, timeS) {
  element("playback").hidden = !trace;
  if (!trace) return;
  const playedS = Math.min(timeS, trace.lengthS);
  write("playing", `${trace.name}: ${minutes(playedS)} of ${minutes(trace.lengthS)}`);
  element("progress").value = playedS / trace.lengthS;
}
