// What the viewer sees: the panorama in perspective, with each tile in the quality that was fetched.

import { BEST } from "./fetcher.js";
import { HEIGHT, WIDTH } from "./panorama.js";
import { SCREEN, cast } from "./sphere.js";

/** Each quality is drawn in blocks of this many of the panorama's pixels, and the lowest in grey. */
const BLOCKS = [32, 16, 4, 1];
const UNTILED = { grid: { columns: 1, rows: 1 }, quality: [BEST] };

const grey = (colour) => 0xff000000 | (((colour >> 8) & 0xff) * 0x010101);

export class Viewport {
  #pen;
  #panorama;
  #image;
  #rays; // the panorama's column and row under each pixel, at yaw 0: turning only shifts the columns
  #pitchDeg;
  #drawn;

  constructor(canvas, panorama) {
    this.#pen = canvas.getContext("2d");
    this.#panorama = panorama;
    this.#image = new ImageData(canvas.width, canvas.height);
    this.#rays = new Uint16Array(2 * canvas.width * canvas.height);
  }

  draw([yawDeg, pitchDeg], { grid: { columns, rows }, quality } = UNTILED) {
    const shift = Math.round((yawDeg / 360 + 1) * WIDTH);
    this.#tilt(Math.round(pitchDeg * 10) / 10);
    const scene = `${shift} ${this.#pitchDeg} ${quality}`;
    if (scene === this.#drawn) return;
    this.#drawn = scene;

    const source = this.#panorama.pixels;
    const pixels = new Uint32Array(this.#image.data.buffer);
    const rays = this.#rays;
    for (let pixel = 0; pixel < pixels.length; pixel++) {
      const x = (rays[2 * pixel] + shift) % WIDTH;
      const y = rays[2 * pixel + 1];
      const tile = Math.floor((y * rows) / HEIGHT) * columns + Math.floor((x * columns) / WIDTH);
      const corner = -BLOCKS[quality[tile]]; // as a mask, it rounds down to the block
      const colour = source[(y & corner) * WIDTH + (x & corner)];
      pixels[pixel] = quality[tile] ? colour : grey(colour);
    }
    this.#pen.putImageData(this.#image, 0, 0);
  }

  #tilt(pitchDeg) {
    if (pitchDeg === this.#pitchDeg) return;
    this.#pitchDeg = pitchDeg;
    const { width, height } = this.#image;
    const view = [0, pitchDeg];
    for (let y = 0; y < height; y++) {
      const up = (1 - (2 * y + 1) / height) * SCREEN[1];
      // The right half mirrors the left.
      for (let x = 0; x < width / 2; x++) {
        const ray = cast(view, 1, ((2 * x + 1) / width - 1) * SCREEN[0], up);
        const left = 2 * (y * width + x);
        const right = 2 * (y * width + width - 1 - x);
        this.#rays[left] = (0.5 + ray[0] / 360) * WIDTH;
        this.#rays[right] = (0.5 - ray[0] / 360) * WIDTH;
        this.#rays[left + 1] = this.#rays[right + 1] = Math.min((0.5 - ray[1] / 180) * HEIGHT, HEIGHT - 1);
      }
    }
  }
}
