// The running count of how often the halo was right.

import { between, distanceDeg } from "./sphere.js";

const STEP_S = 0.2;
const MAX_GAP_S = 1;

export class Tally {
  right = 0;
  checked = 0;
  #promises = []; // {dueS, position, radiusDeg} of each step that is still to come
  #last = null;
  #sinceS;

  /** Halos that were asked for before `sinceS` had other settings, and do not count. */
  constructor(sinceS) {
    this.#sinceS = sinceS;
  }

  promise({ positions, halo_deg }, timeS) {
    if (timeS < this.#sinceS) return;
    positions.forEach((position, step) => {
      this.#promises.push({ dueS: timeS + (step + 1) * STEP_S, position, radiusDeg: halo_deg[step] });
    });
  }

  /** Settles the steps that have come, against the true view. Those that passed unseen count for neither side. */
  check(view, timeS) {
    const last = this.#last;
    for (const { dueS, position, radiusDeg } of this.#promises) {
      if (dueS > timeS || !last || dueS < last.timeS || timeS - last.timeS > MAX_GAP_S) continue;
      const truth = between(last.view, view, (dueS - last.timeS) / (timeS - last.timeS));
      this.checked += 1;
      this.right += distanceDeg(position, truth) <= radiusDeg;
    }
    this.#promises = this.#promises.filter(({ dueS }) => dueS > timeS);
    this.#last = { view, timeS };
  }
}
