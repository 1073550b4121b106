// A generated equirectangular landscape, so that the page needs no picture file.

export const WIDTH = 2880;
export const HEIGHT = 1440;
const DEGREE = WIDTH / 360;

// Whole numbers of waves, so that a ridge meets itself at ±180°.
const RIDGES = [
  { colour: "#8a6fae", baseDeg: 11, waves: [[3, 5], [8, 3.2], [19, 1.4], [47, 0.5]] },
  { colour: "#56549a", baseDeg: 4, waves: [[2, 3], [7, 2.6], [17, 1.1], [41, 0.4]] },
  { colour: "#2f4f80", baseDeg: -3, waves: [[4, 2], [9, 1.4], [23, 0.6]] },
  { colour: "#1f6068", baseDeg: -12, waves: [[3, 2.4], [5, 1.6]], treeDeg: 4 },
  { colour: "#1b7459", baseDeg: -27, waves: [[2, 3], [6, 1.6]], treeDeg: 8 },
  { colour: "#2a8a58", baseDeg: -48, waves: [[3, 3], [4, 2]] },
];
const BALLOONS = [
  [-150, 24, "#ff6b6b"], [-95, 34, "#ffd166"], [-38, 22, "#06d6a0"], [12, 30, "#ff8fab"],
  [96, 26, "#ffd166"], [140, 36, "#4cc9f0"],
];

/** Evenly scattered in 0 to 1, and the same on every load. */
const scatter = (index, salt) => Math.abs(Math.sin(index * 12.9898 + salt * 78.233) * 43758.5453) % 1;

function disc(pen, colour, yawDeg, pitchDeg, radiusDeg) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.ellipse(yawDeg, pitchDeg, radiusDeg / Math.cos((pitchDeg * Math.PI) / 180), radiusDeg, 0, 0, 2 * Math.PI);
  pen.fill();
}

function polygon(pen, colour, points) {
  pen.fillStyle = colour;
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.fill();
}

function paintSky(pen) {
  const sky = pen.createLinearGradient(0, 90, 0, 0);
  ["#141a4d", "#26357f", "#5a5bb0", "#d987a8", "#ffd09a"].forEach((colour, stop) => sky.addColorStop(stop / 4, colour));
  pen.fillStyle = sky;
  pen.fillRect(-180, -90, 360, 180);
  for (let star = 0; star < 260; star++) {
    disc(pen, "#ffffffb0", 356 * scatter(star, 1) - 178, 38 + 46 * scatter(star, 2) ** 2, 0.1 + 0.2 * scatter(star, 3));
  }
  for (const radiusDeg of [20, 15, 10]) disc(pen, "#fff0c028", 52, 22, radiusDeg);
  disc(pen, "#fff6d8", 52, 22, 6);
  for (const [yaw, pitch, colour] of BALLOONS) {
    polygon(pen, colour, [[yaw - 3.6, pitch - 2.4], [yaw + 3.6, pitch - 2.4], [yaw, pitch - 6.4]]);
    disc(pen, colour, yaw, pitch, 4);
    pen.fillStyle = "#3b2a3f";
    pen.fillRect(yaw - 0.8, pitch - 8, 1.6, 1.2);
  }
}

function paintLand(pen) {
  RIDGES.forEach(({ colour, baseDeg, waves, treeDeg }, layer) => {
    const top = (yaw) =>
      waves.reduce((sum, [count, size]) => sum + size * Math.sin((count * yaw * Math.PI) / 180 + count * layer), baseDeg);
    const skyline = Array.from({ length: 721 }, (_, index) => [index / 2 - 180, top(index / 2 - 180)]);
    polygon(pen, colour, [...skyline, [180, -90], [-180, -90]]);
    for (let tree = 0; treeDeg && tree < 400 / treeDeg; tree++) {
      const yaw = 352 * scatter(tree, layer) - 176;
      const size = treeDeg * (0.6 + 0.6 * scatter(tree, 9));
      const foot = top(yaw) - 1 - size * scatter(tree, 7);
      polygon(pen, "#12403f", [[yaw - size / 4, foot], [yaw + size / 4, foot], [yaw, foot + size]]);
    }
  });
  for (let flower = 0; flower < 300; flower++) {
    disc(pen, flower % 2 ? "#ffe9a8" : "#ffc2dc", 352 * scatter(flower, 4) - 176, -54 - 28 * scatter(flower, 5) ** 2, 0.35);
  }
}

/** The picture, and its pixels. */
export function paintPanorama() {
  const picture = Object.assign(document.createElement("canvas"), { width: WIDTH, height: HEIGHT });
  const pen = picture.getContext("2d", { willReadFrequently: true });
  pen.setTransform(DEGREE, 0, 0, -DEGREE, WIDTH / 2, HEIGHT / 2); // draw in yaw and pitch
  paintSky(pen);
  paintLand(pen);
  return { picture, pixels: new Uint32Array(pen.getImageData(0, 0, WIDTH, HEIGHT).data.buffer) };
}
