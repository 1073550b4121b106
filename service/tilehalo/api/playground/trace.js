// A user's CSV trace as a viewer. The file never leaves the browser; only its poses are streamed.

import { between } from "./sphere.js";

const MAX_BYTES = 64 * 2 ** 20;
const MAX_GAP_S = 1;
const NEEDED = ["time_s", "yaw_deg", "pitch_deg"];

/** Each row's cells. A quoted cell may hold the delimiter, a line break or a doubled quote. */
function* rows(text, delimiter) {
  const cells = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|([^${delimiter}\\r\\n]*))(${delimiter}|\\r\\n?|\\n|$)`, "gy");
  let row = [];
  for (const [, quoted, bare, end] of text.matchAll(cells)) {
    row.push((quoted ?? bare).trim());
    if (end === delimiter) continue;
    yield row;
    row = [];
  }
}

/** The file's first trace, as `{timeS, view}` from time 0. Throws an error that says what is wrong with it. */
export async function readTrace(file) {
  if (file.size > MAX_BYTES) throw new Error("it is over 64 MiB; save one viewer's rows on their own");
  const text = await file.text();
  const header = text.match(/^.*yaw_deg.*$/im) ?? text.match(/.*/); // a title may stand above it
  const delimiter = ["\t", ";"].find((mark) => header[0].includes(mark)) ?? ",";
  const table = rows(text.slice(header.index), delimiter);
  const names = table.next().value.map((name) => name.toLowerCase());
  const missing = NEEDED.filter((name) => !names.includes(name));
  if (missing.length) throw new Error(`it must be a UTF-8 CSV file whose header names ${missing.join(", ")}`);

  const poses = [];
  let number = text.slice(0, header.index).split("\n").length;
  let owner;
  for (const row of table) {
    number += 1;
    if (!row.some(Boolean)) continue;
    const cell = (name) => row[names.indexOf(name)];
    const who = JSON.stringify([cell("video"), cell("viewer")]);
    owner ??= who;
    if (who !== owner) continue;
    if (row.length !== names.length) throw new Error(`row ${number} has ${row.length} cells, not ${names.length}`);
    const [timeS, yawDeg, pitchDeg] = NEEDED.map((name) => {
      // Spreadsheets in much of the world write a decimal comma.
      const value = Number(cell(name).replace(",", ".") || NaN);
      if (!Number.isFinite(value)) throw new Error(`row ${number}: ${name} is not a number`);
      return value;
    });
    if (Math.abs(pitchDeg) > 90) throw new Error(`row ${number}: pitch_deg is outside -90 to 90`);
    if (timeS < poses.at(-1)?.timeS) break; // another viewing
    poses.push({ timeS, view: [yawDeg, pitchDeg] });
  }
  const gapsS = poses.slice(1).map(({ timeS }, index) => timeS - poses[index].timeS);
  if (!gapsS.some((gapS) => gapS > 0)) throw new Error("it needs poses at two times or more");
  if (!gapsS.some((gapS) => gapS > 0 && gapS <= MAX_GAP_S)) {
    throw new Error("its poses are all over 1 s apart; time_s must be in seconds, not milliseconds");
  }
  return poses.map(({ timeS, view }) => ({ timeS: timeS - poses[0].timeS, view }));
}

/** Plays the poses in real time. Gives null in a gap, as a lost tracker does, and undefined after the end. */
export function playing(poses) {
  let next = 1;
  return (timeS) => {
    while (poses[next]?.timeS <= timeS) next += 1;
    const [before, after] = [poses[next - 1], poses[next]];
    if (!after) return undefined;
    const gapS = after.timeS - before.timeS;
    return gapS > MAX_GAP_S ? null : between(before.view, after.view, (timeS - before.timeS) / gapS);
  };
}
