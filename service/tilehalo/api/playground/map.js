// The whole sphere, unrolled: tiles, halos, the path and the prediction.

import { circle, frame, outside, wrap } from "./sphere.js";

const LABELLED_COLUMNS = 12; // finer grids have no room for numbers

export class SphereMap {
  #pen;
  #backdrop;
  #colours;

  constructor(canvas, { picture }) {
    this.#pen = canvas.getContext("2d");
    this.#pen.lineJoin = this.#pen.lineCap = "round";
    this.#backdrop = Object.assign(document.createElement("canvas"), { width: canvas.width, height: canvas.height });
    const backdrop = this.#backdrop.getContext("2d");
    backdrop.drawImage(picture, 0, 0, canvas.width, canvas.height);
    backdrop.fillStyle = "#0b102070";
    backdrop.fillRect(0, 0, canvas.width, canvas.height);
    const style = getComputedStyle(canvas);
    this.#colours = Object.fromEntries(
      ["path", "prediction", "halo", "tiles"].map((name) => [name, style.getPropertyValue(`--${name}`)]),
    );
  }

  /** `path` is what the tracker reported; `reply` is missing while the client falls back. */
  draw({ view, path, reply, grid, choice }) {
    this.#pen.globalAlpha = 1;
    this.#pen.drawImage(this.#backdrop, 0, 0);
    const halos = reply ? [4, 9, 14, 19, 24].map((step) => [reply.positions[step], reply.halo_deg[step]]) : [];
    // On a map, a halo of over 90° looks like a circle around the far side. The shade tells which side is in.
    for (const halo of halos) this.#shade(outside(...halo));
    this.#tiles(grid, choice);
    this.#line(frame(view), "path", 2.5, 0.8);
    halos.forEach((halo, index) => this.#line(circle(...halo), "halo", 4.5 - index * 0.6, 1 - index * 0.17));
    this.#line(path, "path", 4, 0.9);
    if (reply) this.#line(reply.positions, "prediction", 8, 1);
    this.#line([view, [view[0] + 0.01, view[1]]], "path", 18, 1);
  }

  #place(yawDeg, pitchDeg) {
    const { width, height } = this.#pen.canvas;
    return [(0.5 + yawDeg / 360) * width, (0.5 - pitchDeg / 180) * height];
  }

  #shade(outline) {
    const pen = Object.assign(this.#pen, { fillStyle: "#0b102040" });
    for (const turnDeg of [-360, 0]) {
      pen.beginPath();
      for (const [yawDeg, pitchDeg] of outline) pen.lineTo(...this.#place(yawDeg + turnDeg, pitchDeg));
      pen.fill();
    }
  }

  #tiles({ columns, rows }, { tiles, probability }) {
    const pen = this.#pen;
    const [width, height] = [pen.canvas.width / columns, pen.canvas.height / rows];
    const fetched = new Set(tiles);
    pen.font = "20px system-ui, sans-serif";
    pen.fillStyle = pen.strokeStyle = this.#colours.tiles;
    for (let tile = 0; tile < columns * rows; tile++) {
      const [x, y] = [(tile % columns) * width, Math.floor(tile / columns) * height];
      const box = [x + 2, y + 2, width - 4, height - 4];
      pen.globalAlpha = 0.3 * (probability?.[tile] ?? fetched.has(tile) / 2);
      pen.fillRect(...box);
      pen.globalAlpha = fetched.has(tile) ? 0.9 : 0.12;
      pen.lineWidth = fetched.has(tile) ? 2 : 1;
      pen.strokeRect(...box);
      if (columns <= LABELLED_COLUMNS && probability?.[tile] >= 0.01) {
        pen.globalAlpha = fetched.has(tile) ? 1 : 0.55;
        pen.fillText(Math.round(100 * probability[tile]), x + 10, y + 26);
      }
    }
  }

  /** A line that runs off one side comes back on the other, and never crosses the map the long way. */
  #line(views, colour, lineWidth, globalAlpha) {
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
