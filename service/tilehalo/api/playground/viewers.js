// Who turns the head, and what a faulty tracker makes of it. A viewer is a function from seconds to a view.

import { FOV_DEG, upright } from "./sphere.js";

const KEY_DEG_PER_S = 50;
const KEY_TAP_DEG = 3;
const TAKES_ARROWS = "select, input:not([type=file])";
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const GLIDE_S = 0.12; // the view follows a hand with this lag, as most players' do
// The yaw at which each pan ends, and the seconds of rest after it. Like a person, the tour has favourite places.
const TOUR = [[-45, 2], [5, 1.5], [55, 3], [-40, 2.5], [50, 3], [140, 2], [60, 1.5], [0, 3]];

const noise = (sizeDeg) => sizeDeg * (2 * Math.random() - 1);
const glided = (passedS) => 1 - Math.exp(-passedS / GLIDE_S);

/** Someone who looks around with the arrow keys. */
export function tour([yawDeg, pitchDeg]) {
  let [aimDeg, count, lastS, restUntilS] = [yawDeg, 0, 0, 0.5];
  return (timeS) => {
    const passedS = timeS - lastS;
    lastS = timeS;
    if (timeS > restUntilS) {
      const [endDeg, restS] = TOUR[count % TOUR.length];
      const [leftDeg, mostDeg] = [endDeg - aimDeg, KEY_DEG_PER_S * passedS];
      aimDeg += Math.min(Math.max(leftDeg, -mostDeg), mostDeg);
      if (Math.abs(leftDeg) <= mostDeg) [count, restUntilS] = [count + 1, timeS + restS];
    }
    yawDeg += glided(passedS) * (aimDeg - yawDeg);
    return [yawDeg, pitchDeg];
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
      const share = glided(passedS);
      view = upright([view[0] + share * owed[0], view[1] + share * owed[1]]);
      turn(owed, -share);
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
