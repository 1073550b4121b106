// A user's trace file as a viewer. The server reads the file, with the reader of `tilehalo predict`.

import { between } from "./sphere.js";

const MAX_BYTES = 16 * 2 ** 20;
const BREAK_S = 1.5; // any gap or cut is played as this long, which is enough to break the motion
const HOLD_S = 0.2; // a stretch's last pose is held, so that a frame shows it

/** Throws an error that says what is wrong with the file. */
export async function readTrace(file, key) {
  // The server would hang up on a larger one, and a browser then hides its answer.
  if (file.size > MAX_BYTES) throw new Error("it is over 16 MiB; save one viewer's rows on their own");
  const headers = key ? { authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};
  const response = await fetch("trace", { method: "POST", body: file, headers }).catch(() => {
    throw new Error("the server cannot be reached");
  });
  const { stretches, detail } = await response.json().catch(() => ({}));
  if (!stretches) throw new Error(detail ?? `the server answered ${response.status}`);
  return new Trace(file.name, stretches);
}

/** The index of the last item whose time has come. The first one's always has. */
function lastBegun(items, timeOf, timeS) {
  let [low, high] = [0, items.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (timeOf(items[middle]) <= timeS) low = middle;
    else high = middle;
  }
  return low;
}

/** Unbroken stretches of [time, yaw, pitch], played one after another from time 0. */
class Trace {
  name;
  lengthS;
  #stretches; // {poses, startS, endS}

  constructor(name, stretches) {
    this.name = name;
    this.lengthS = -BREAK_S;
    this.#stretches = stretches.map((poses) => {
      const startS = this.lengthS + BREAK_S;
      this.lengthS = startS + poses.at(-1)[0] - poses[0][0] + HOLD_S;
      return { poses, startS, endS: this.lengthS };
    });
  }

  /** Null between stretches and after the end, as from a lost tracker. */
  viewAt(timeS) {
    const { poses, startS, endS } = this.#stretches[this.#indexAt(timeS)];
    if (timeS > endS) return null;
    const ownS = poses[0][0] + timeS - startS;
    const index = lastBegun(poses, ([poseS]) => poseS, ownS);
    const [[fromS, ...from], [toS, ...to]] = [poses[index], poses[index + 1] ?? poses[index]];
    return between(from, to, toS > fromS ? (ownS - fromS) / (toS - fromS) : 0);
  }

  /** Why there is no view at this time, if there is none. */
  interludeAt(timeS) {
    const index = this.#indexAt(timeS);
    const [{ poses, endS }, next] = this.#stretches.slice(index, index + 2);
    if (timeS <= endS) return undefined;
    if (!next) return "The trace has ended";
    const gapS = Math.round(next.poses[0][0] - poses.at(-1)[0]);
    return gapS > 0 ? `Skipping a gap of ${gapS} s in the trace` : "The trace pauses or steps back";
  }

  #indexAt(timeS) {
    return lastBegun(this.#stretches, ({ startS }) => startS, timeS);
  }
}
