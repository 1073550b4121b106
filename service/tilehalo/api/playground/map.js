// The whole sphere, unrolled: tiles, halos, places, the path and the prediction. Sizes are in CSS pixels.

import { BEST } from "./fetcher.js";
import { circle, frame, pointOn, wrap } from "./sphere.js";

const STEPS_PER_S = 5;
const FONT_PX = 12;
const LABELLED_PX = 22; // a smaller tile has no room for a number
const PLACE_DROP_PX = 16; // a place's badge hangs below it, clear of a view that rests there
const FULL_WIDTH_PX = 720; // a narrower map has thinner lines
const TIME_BEARINGS_DEG = [90, -55, 55, -125, 125]; // apart, so that rings that lie close do not hide each other's times
const DARK = "#0b1020";

/** The halo at each whole second. On a map, one of over 90° would look like a second target on the far side. */
export function ringsOf(reply) {
  if (!reply) return [];
  return [1, 2, 3, 4, 5].map((aheadS) => {
    const [centre, radiusDeg] = [reply.positions, reply.halo_deg].map((steps) => steps[aheadS * STEPS_PER_S - 1]);
    return { aheadS, centre, radiusDeg, drawn: radiusDeg <= 90 };
  });
}

export class SphereMap {
  #pen;
  #picture;
  #backdrop = document.createElement("canvas");
  #colours;
  #width;

  constructor(canvas, { picture }) {
    this.#pen = canvas.getContext("2d");
    this.#picture = picture;
    const style = getComputedStyle(canvas);
    this.#colours = Object.fromEntries(
      ["path", "prediction", "halo", "tiles", "places"].map((name) => [name, style.getPropertyValue(`--${name}`)]),
    );
  }

  /** `path` is what the tracker reported; `reply` is missing while the client falls back. */
  draw({ view, path, reply, places, segment }) {
    if (this.#pen.canvas.clientWidth < LABELLED_PX) return; // such as in a frame that is hidden
    this.#fit();
    this.#pen.globalAlpha = 1;
    this.#pen.drawImage(this.#backdrop, 0, 0, this.#width, this.#width / 2);
    if (segment) this.#tiles(segment);
    this.#line(frame(view), "path", 1.3, 0.8);
    const rings = ringsOf(reply).filter(({ drawn }) => drawn);
    for (const { aheadS, centre, radiusDeg } of rings) this.#line(circle(centre, radiusDeg), "halo", 2.8 - aheadS * 0.3, 1);
    this.#line(path, "path", 2, 0.9);
    if (reply) this.#line(reply.positions, "prediction", 4, 1);
    for (const { aheadS, centre, radiusDeg } of rings) {
      this.#tag(`${aheadS} s`, pointOn(centre, radiusDeg, TIME_BEARINGS_DEG[aheadS - 1]), "halo");
    }
    const belowDeg = (360 * PLACE_DROP_PX) / this.#width;
    for (const place of places) this.#tag(`${place.visits}×`, [place.view[0], place.view[1] - belowDeg], "places");
    this.#line([view, [view[0] + 0.01, view[1]]], "path", 9, 1);
  }

  /** Gives the canvas the screen's own pixels, so that text is sharp and of one size on any screen. */
  #fit() {
    const { canvas } = this.#pen;
    const pixels = Math.round(canvas.clientWidth * devicePixelRatio);
    if (this.#width === canvas.clientWidth && canvas.width === pixels) return;
    this.#width = canvas.clientWidth;
    for (const each of [canvas, this.#backdrop]) Object.assign(each, { width: pixels, height: pixels / 2 });
    const backdrop = Object.assign(this.#backdrop.getContext("2d"), { fillStyle: `${DARK}90` });
    backdrop.drawImage(this.#picture, 0, 0, canvas.width, canvas.height);
    backdrop.fillRect(0, 0, canvas.width, canvas.height);
    this.#pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(this.#pen, { lineJoin: "round", lineCap: "round", font: `600 ${FONT_PX}px system-ui, sans-serif` });
  }

  #place(yawDeg, pitchDeg) {
    return [(0.5 + yawDeg / 360) * this.#width, (0.25 - pitchDeg / 360) * this.#width];
  }

  /** A planned tile shows its quality, counted from 1. Any other shows its chance of being in view. */
  #tiles({ grid: { columns, rows }, quality, share, probability }) {
    const pen = Object.assign(this.#pen, { lineWidth: 1, textAlign: "left", textBaseline: "top" });
    const [width, height] = [this.#width / columns, this.#width / 2 / rows];
    pen.fillStyle = pen.strokeStyle = this.#colours.tiles;
    quality.forEach((own, tile) => {
      const [x, y] = [(tile % columns) * width, Math.floor(tile / columns) * height];
      const box = [x + 1, y + 1, width - 2, height - 2];
      pen.globalAlpha = 0.42 * (probability?.[tile] ?? own / BEST);
      pen.fillRect(...box);
      pen.globalAlpha = 0.12 + (0.78 * own) / BEST;
      pen.strokeRect(...box);
      const number = share ? own + 1 : Math.round(100 * probability?.[tile]);
      pen.globalAlpha = own ? 1 : 0.6;
      if (number && Math.min(width, height) >= LABELLED_PX) pen.fillText(number, x + 4, y + 4);
    });
  }

  /** A few characters on a badge, kept inside the map. */
  #tag(text, [yawDeg, pitchDeg], colour) {
    const pen = Object.assign(this.#pen, { globalAlpha: 1, textAlign: "center", textBaseline: "middle" });
    const half = [pen.measureText(text).width / 2 + 4, FONT_PX / 2 + 2];
    const [x, y] = this.#place(wrap(yawDeg), pitchDeg).map((at, axis) =>
      Math.min(Math.max(at, half[axis]), this.#width / (1 + axis) - half[axis]),
    );
    pen.fillStyle = this.#colours[colour];
    pen.beginPath();
    pen.roundRect(x - half[0], y - half[1], 2 * half[0], 2 * half[1], half[1]);
    pen.fill();
    pen.fillStyle = DARK;
    pen.fillText(text, x, y + 1);
  }

  /** A line that runs off one side comes back on the other, and never crosses the map the long way. */
  #line(views, colour, fullWidth, globalAlpha) {
    const lineWidth = fullWidth * Math.min(Math.sqrt(this.#width / FULL_WIDTH_PX), 1);
    const pen = Object.assign(this.#pen, { strokeStyle: this.#colours[colour], lineWidth, globalAlpha });
    pen.beginPath();
    let last;
    for (const [yaw, pitchDeg] of views) {
      const yawDeg = wrap(yaw);
      if (last && Math.abs(yawDeg - last[0]) > 180) {
        const turnDeg = 360 * Math.sign(last[0]);
        pen.lineTo(...this.#place(yawDeg + turnDeg, pitchDeg));
        pen.moveTo(...this.#place(last[0] - turnDeg, last[1]));
      }
      pen.lineTo(...this.#place(yawDeg, pitchDeg));
      last = [yawDeg, pitchDeg];
    }
    pen.stroke();
  }
}
