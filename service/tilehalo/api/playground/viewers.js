// Who turns the head, and what a faulty tracker makes of it. A viewer is a function from seconds to a view.

import { FOV_DEG, between, distanceDeg, upright } from "./sphere.js";

const KEY_DEG_PER_S = 60;
const KEY_TAP_DEG = 3;
const TAKES_ARROWS = "select, input:not([type=file])";
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
// Where each turn ends, and the seconds of rest after it. Like a person, the tour has favourite places.
const TOUR = [
  [-45, 10, 1.5], [2, 2, 1], [55, 12, 2.5], [48, 4, 2], [-40, 6, 2], [-55, -6, 1], [52, 8, 3], [150, 10, 2], [125, -8, 1], [5, 0, 3],
];

const noise = (sizeDeg) => sizeDeg * (2 * Math.random() - 1);

/** Smooth turns and rests, with a head's slight sway. */
export function tour(start) {
  let turn = { from: start, to: start, startS: 0, lengthS: 0.3, restS: 0.3 };
  let count = 0;
  return (timeS) => {
    if (timeS > turn.startS + turn.lengthS + turn.restS) {
      const [yawDeg, pitchDeg, restS] = TOUR[count++ % TOUR.length];
      const to = [yawDeg, pitchDeg];
      turn = { from: turn.to, to, startS: timeS, lengthS: 1.2 + distanceDeg(turn.to, to) / 45, restS };
    }
    const share = Math.min(Math.max((timeS - turn.startS) / turn.lengthS, 0), 1);
    const [yaw, pitch] = between(turn.from, turn.to, share * share * (3 - 2 * share));
    return upright([yaw + 1.5 * Math.sin(1.3 * timeS), pitch + Math.sin(0.9 * timeS)]);
  };
}

/** Listens to drags on the canvas and to the arrow keys, and returns a maker of viewers that follow them. */
export function steering(canvas, onSteer) {
  const held = new Set();
  let owed = [0, 0]; // degrees of turn that no frame has shown yet
  let pointer = null;
  const turn = ([right, up], scale) => (owed = [owed[0] + right * scale, owed[1] + up * scale]);

  canvas.addEventListener("pointerdown", (event) => {
    pointer = event;
    canvas.setPointerCapture(event.pointerId);
    onSteer();
  });
  canvas.addEventListener("pointermove", (event) => {
    if (event.pointerId !== pointer?.pointerId) return;
    turn([pointer.clientX - event.clientX, event.clientY - pointer.clientY], FOV_DEG[0] / canvas.clientWidth);
    pointer = event;
  });
  canvas.addEventListener("lostpointercapture", () => (pointer = null));
  addEventListener("keydown", (event) => {
    if (!KEYS[event.key] || event.altKey || event.metaKey || event.target.matches(TAKES_ARROWS)) return;
    event.preventDefault();
    onSteer();
    if (!event.repeat) turn(KEYS[event.key], KEY_TAP_DEG);
    held.add(event.key);
  });
  addEventListener("keyup", (event) => held.delete(event.key));
  addEventListener("blur", () => held.clear());

  return (view) => {
    let lastS = 0;
    return (timeS) => {
      const passedS = timeS - lastS;
      lastS = timeS;
      for (const key of held) turn(KEYS[key], KEY_DEG_PER_S * passedS);
      view = upright([view[0] + owed[0], view[1] + owed[1]]);
      owed = [0, 0];
      return view;
    };
  };
}

export const FAULTS = {
  none: (view) => view,
  jitter: ([yaw, pitch]) => upright([yaw + noise(14), pitch + noise(14)]),
  spin: ([yaw, pitch], timeS) => upright([yaw + 180 * timeS, pitch]),
  jump: ([yaw, pitch], timeS) => upright([yaw + 130 * Math.floor(timeS / 1.5), pitch]),
};
