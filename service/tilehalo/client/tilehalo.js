// The JavaScript client: give it the head's orientation each frame, and ask it what to fetch for a segment.
// The options and results are described in tilehalo.d.ts.
//
// It is one file so that a page can import or copy it with no build step. Its parts, each using only those before
// it: the sphere, tiles, the fallbacks, the allocator, the head, the playhead, the link, and the client itself.

// ---- The sphere. A view is [yaw, pitch] in degrees. A vector is [right, up, back], as in WebXR.

const RADIANS = Math.PI / 180;

const clock = () => performance.now() / 1000;
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const round = (value, decimals) => Number(value.toFixed(decimals));
const wrap = (deg) => deg - 360 * Math.round(deg / 360);
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const angleDeg = (a, b) => Math.acos(clamp(dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b)), -1, 1)) / RADIANS;
const isList = (value) => Array.isArray(value) || ArrayBuffer.isView(value);

function insist(holds, rule) {
  if (!holds) throw new TypeError(`tilehalo: ${rule}`);
}

function toVector([yawDeg, pitchDeg]) {
  const level = Math.cos(pitchDeg * RADIANS);
  return [level * Math.sin(yawDeg * RADIANS), Math.sin(pitchDeg * RADIANS), -level * Math.cos(yawDeg * RADIANS)];
}

function toView([right, up, back]) {
  return [Math.atan2(right, -back) / RADIANS, Math.atan2(up, Math.hypot(right, back)) / RADIANS];
}

/** The right, up and back of a level head. */
function levelAxes([yawDeg, pitchDeg]) {
  return [toVector([yawDeg + 90, 0]), toVector([yawDeg, pitchDeg + 90]), toVector([yawDeg + 180, -pitchDeg])];
}

/** The same of a quaternion of any length. */
function quaternionAxes(quaternion) {
  const length = Math.hypot(...quaternion);
  const [x, y, z, w] = quaternion.map((part) => part / length);
  return [
    [1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)],
    [2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)],
    [2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)],
  ];
}

/** The vector that has these parts along these axes. */
function along(axes, parts) {
  return [0, 1, 2].map((i) => parts[0] * axes[0][i] + parts[1] * axes[1][i] + parts[2] * axes[2][i]);
}

// ---- Tiles

const GRID = { columns: undefined, rows: undefined, projection: "equirect", fovDeg: [100, 90], marginDeg: 50 };
const FOV_DEG = { least: 10, most: 170 }; // what the server answers for
/** Each face's right, down and centre, in the order of FFmpeg's v360: right, left, up, down, front, back. */
const FACES = [
  [[0, 0, 1], [0, -1, 0], [1, 0, 0]],
  [[0, 0, -1], [0, -1, 0], [-1, 0, 0]],
  [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
  [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
  [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
  [[-1, 0, 0], [0, -1, 0], [0, 0, 1]],
];

function readGrid(given) {
  const grid = Object.fromEntries(Object.keys(GRID).map((name) => [name, given[name] ?? GRID[name]]));
  const { columns, rows, projection, fovDeg } = grid;
  insist([columns, rows].every((n) => Number.isInteger(n) && n > 0), "columns and rows must be whole numbers above 0");
  insist(["equirect", "cubemap", "eac"].includes(projection), 'projection is "equirect", "cubemap" or "eac"');
  const inDegrees = isList(fovDeg) && fovDeg.length === 2 && Math.max(...fovDeg) > Math.PI;
  insist(inDegrees, "fovDeg is the viewport's [width, height] in degrees, not radians");
  return { ...grid, fovDeg: Array.from(fovDeg, (side) => clamp(side, FOV_DEG.least, FOV_DEG.most)) };
}

const countTiles = ({ columns, rows, projection }) => columns * rows * (projection === "equirect" ? 1 : FACES.length);
const halfSides = (fovDeg) => fovDeg.map((side) => Math.tan((side / 2) * RADIANS));

/** Which of `count` equal parts of -1 to 1 holds `place`. */
const partOf = (place, count) => clamp(Math.floor(((place + 1) * count) / 2), 0, count - 1);

/** The tile that lies `level` out at a yaw and `up` above the horizon. */
function tileAt({ columns, rows, projection }, yawDeg, level, up) {
  if (projection === "equirect") {
    return partOf(-Math.atan(up / level) / (Math.PI / 2), rows) * columns + partOf(wrap(yawDeg) / 180, columns);
  }
  const vector = [level * Math.sin(yawDeg * RADIANS), up, -level * Math.cos(yawDeg * RADIANS)];
  let face = 0;
  for (let next = 1; next < FACES.length; next++) {
    if (dot(vector, FACES[next][2]) > dot(vector, FACES[face][2])) face = next;
  }
  const depth = dot(vector, FACES[face][2]);
  const column = partOf(inPicture(projection, dot(vector, FACES[face][0]) / depth), columns);
  const row = partOf(inPicture(projection, dot(vector, FACES[face][1]) / depth), rows);
  return (face * rows + row) * columns + column;
}

/** From a place on a cube's face to the place in the face's picture, both from -1 to 1; and back. */
const inPicture = (projection, place) => (projection === "eac" ? Math.atan(place) / (Math.PI / 4) : place);
const onCube = (projection, place) => (projection === "eac" ? Math.tan((place * Math.PI) / 4) : place);

// ---- The fallbacks. ring.py and spread.py do the same.

const FADE_DEG = 60; // heads turn far more than they tilt, so the ring's margin is gone this far from the horizon
const TURN_S = 7; // the median turn grows towards 90°, and is half of that after this long
const LEVEL_S = 3.2; // a head has come half of the way back to the horizon after this long
const [TILT_DEG, TILT_S] = [9.5, 1]; // the logistic scale of the pitch about that course, and when it is half of that
const FARTHEST_S = 30;
const RAYS = { least: 1024, perTile: 4 };
const LATTICE = [0.8191725134, 0.6710436067, 0.5497004779]; // their multiples fill a cube evenly

export function ring(view, options) {
  const grid = readGrid(options);
  const cornerDeg = Math.atan(Math.hypot(...halfSides(grid.fovDeg))) / RADIANS;
  const measure = grid.projection === "equirect" ? measureEquirectTile : measureCubeTile;
  const near = [];
  for (let tile = 0; tile < countTiles(grid); tile++) {
    const { apartDeg, offHorizonDeg } = measure(view, grid, tile);
    const distanceDeg = round(apartDeg, 3);
    const fade = clamp(1 - offHorizonDeg / FADE_DEG, 0, 1);
    if (distanceDeg <= cornerDeg + grid.marginDeg * fade) near.push({ tile, distanceDeg });
  }
  return near.sort((a, b) => a.distanceDeg - b.distanceDeg).map(({ tile }) => tile);
}

function measureEquirectTile([yawDeg, pitchDeg], { columns, rows }, tile) {
  const centreDeg = (((tile % columns) + 0.5) * 360) / columns - 180;
  const asideDeg = Math.max(Math.abs(wrap(yawDeg - centreDeg)) - 180 / columns, 0);
  const top = Math.PI * (0.5 - Math.floor(tile / columns) / rows);
  const bottom = top - Math.PI / rows;
  // The tile's nearest point is on its nearest meridian: at one end, or where that passes closest.
  const up = Math.sin(pitchDeg * RADIANS);
  const ahead = Math.cos(pitchDeg * RADIANS) * Math.cos(asideDeg * RADIANS);
  const pitches = [top, bottom, clamp(Math.atan2(up, ahead), bottom, top)];
  const cosine = Math.max(...pitches.map((pitch) => up * Math.sin(pitch) + ahead * Math.cos(pitch)));
  return { apartDeg: Math.acos(clamp(cosine, -1, 1)) / RADIANS, offHorizonDeg: Math.max(bottom, -top) / RADIANS };
}

/** Measures to a circle around the tile. */
function measureCubeTile(view, { columns, rows, projection }, tile) {
  const face = FACES[Math.floor(tile / (columns * rows))];
  const edges = (part, count) => [part, part + 1].map((edge) => onCube(projection, (2 * edge) / count - 1));
  const [across, down] = [edges(tile % columns, columns), edges(Math.floor(tile / columns) % rows, rows)];
  const centre = along(face, [across[0] + across[1], down[0] + down[1], 2]);
  const radiusDeg = Math.max(...across.flatMap((x) => down.map((y) => angleDeg(centre, along(face, [x, y, 1])))));
  const offHorizonDeg = Math.abs(toView(centre)[1]) - radiusDeg;
  return { apartDeg: angleDeg(toVector(view), centre) - radiusDeg, offHorizonDeg };
}

export function spread([yawDeg, pitchDeg], aheadS, options) {
  const grid = readGrid(options);
  const share = new Array(countTiles(grid)).fill(0);
  const rays = Math.max(RAYS.least, RAYS.perTile * share.length);
  const [wide, tall] = halfSides(grid.fovDeg);
  const timeS = clamp(aheadS, 0, FARTHEST_S);
  const courseDeg = (pitchDeg * LEVEL_S) / (timeS + LEVEL_S);
  const tiltDeg = (TILT_DEG * timeS) / (timeS + TILT_S);
  // Each ray has a quantile of the turn, one of the tilt and a place on the screen, and is cast both ways.
  for (let ray = 0; ray < rays; ray++) {
    const turn = (ray + 0.5) / rays;
    const odds = ((timeS / (timeS + 2 * TURN_S)) * turn) / (1 - turn);
    const tilt = quantile(ray, 0);
    const pitch = clamp(courseDeg + tiltDeg * Math.log(tilt / (1 - tilt)), -90, 90) * RADIANS;
    const x = wide * (2 * quantile(ray, 1) - 1);
    const y = tall * (2 * quantile(ray, 2) - 1);
    const sine = Math.sin(pitch);
    const cosine = Math.sqrt(1 - sine * sine);
    const ahead = cosine - y * sine;
    const level = Math.sqrt(x * x + ahead * ahead);
    const asideDeg = (180 * odds) / (1 + odds) + Math.atan2(x, ahead) / RADIANS;
    share[tileAt(grid, yawDeg + asideDeg, level, sine + y * cosine)] += 0.5 / rays;
    share[tileAt(grid, yawDeg - asideDeg, level, sine + y * cosine)] += 0.5 / rays;
  }
  return share;
}

function quantile(ray, axis) {
  const place = 0.5 + ray * LATTICE[axis];
  return place - Math.floor(place);
}

// ---- The allocator. allocate.py makes the same choices, and explains the method.

const LEAST_SHARE = 1e-9; // bytes that nothing else wants go to tiles whose share was rounded to 0
const SEARCH_EFFORT = 100_000;
const SAME_WORTH = 1e-12;

const isAmount = (value) => Number.isFinite(value) && value >= 0;

export function allocate(share, offer) {
  insist(isList(share) && share.every(isAmount), "share needs a number from 0 up for each tile");
  return choose(share, readMenu(share.length, offer));
}

/** A checked copy, in which each tile's rung r is its cheapest quality from r up. Arrays are [tile * rungs + r]. */
function readMenu(tiles, { sizes, budgetBytes, utility, held }) {
  const rungs = sizes?.[0]?.length;
  const shaped = isList(sizes) && sizes.length === tiles && sizes.every((row) => isList(row) && row.length === rungs);
  insist(shaped && rungs > 0, `sizes needs a row for each of the ${tiles} tiles, with the bytes of each quality`);
  insist(sizes.every((row) => row.every(isAmount)), "each of sizes must be a number of bytes, 0 or more");
  insist(typeof budgetBytes === "number" && !Number.isNaN(budgetBytes), "budgetBytes must be a number of bytes");
  utility ??= logBitrate(sizes);
  const rises = (value, quality) => Number.isFinite(value) && !(value < utility[quality - 1]);
  const rising = isList(utility) && utility.length === rungs && utility.every(rises);
  insist(rising, `utility needs a number for each of the ${rungs} qualities, none below the one before`);
  const isQuality = (quality) => Number.isInteger(quality ?? -1) && (quality ?? -1) >= -1 && (quality ?? -1) < rungs;
  const named = held == null || (isList(held) && held.length === tiles && held.every(isQuality));
  insist(named, `held needs a quality from 0 to ${rungs - 1}, or null, for each of the ${tiles} tiles`);

  const [cost, quality] = [new Float64Array(tiles * rungs), new Int32Array(tiles * rungs)];
  for (let tile = 0; tile < tiles; tile++) {
    for (let rung = rungs - 1, at = tile * rungs + rung; rung >= 0; rung--, at--) {
      const bytes = rung <= (held?.[tile] ?? -1) ? 0 : sizes[tile][rung];
      const cheapest = rung === rungs - 1 || bytes < cost[at + 1];
      cost[at] = cheapest ? bytes : cost[at + 1];
      quality[at] = cheapest ? rung : quality[at + 1];
    }
  }
  return { tiles, rungs, cost, quality, utility: Array.from(utility), budgetBytes };
}

/** The log of each quality's bytes over all tiles, rounded so that NumPy's is the same. It never falls. */
function logBitrate(sizes) {
  let most = 1;
  return Array.from(sizes[0], (_, quality) => {
    most = Math.max(most, sizes.reduce((sum, row) => sum + row[quality], 0));
    return Math.round(Math.log(most) * 1e9) / 1e9;
  });
}

function choose(share, menu) {
  const { rungs, cost, quality, utility } = menu;
  const worth = new Float64Array(cost.length);
  for (let at = 0; at < worth.length; at++) {
    worth[at] = Math.max(share[Math.floor(at / rungs)], LEAST_SHARE) * utility[quality[at]];
  }
  const { climbed, price, overBudget } = climb(menu, worth);
  const places = overBudget || price === 0 ? climbed : refine(menu, worth, climbed, price);
  return { quality: places.map((at) => quality[at]), bytes: Math.round(total(cost, places)), overBudget };
}

const total = (values, places) => places.reduce((sum, at) => sum + values[at], 0);

/** The worth per byte of the step up from each rung. A poor step that leads to a good one shares its return. */
function findReturns({ rungs, cost }, worth) {
  const returns = new Float64Array(cost.length);
  for (let foot = 0; foot < cost.length; foot += rungs) {
    for (let top = foot + 1; top < foot + rungs; top++) {
      let slope = Infinity;
      for (let at = foot; at < top; at++) {
        if (cost[top] > cost[at]) slope = Math.min(slope, (worth[top] - worth[at]) / (cost[top] - cost[at]));
        returns[at] = Math.max(returns[at], slope);
      }
    }
  }
  return returns;
}

/** Takes each step that fits, best return first. `price` is the return of the first that does not. */
function climb(menu, worth) {
  const { tiles, rungs, cost, budgetBytes } = menu;
  const returns = findReturns(menu, worth);
  const climbed = Array.from({ length: tiles }, (_, tile) => tile * rungs);
  const steps = [];
  for (let at = 0; at < cost.length; at++) if ((at + 1) % rungs) steps.push(at);
  steps.sort((a, b) => (returns[a] > returns[b] ? -1 : returns[a] < returns[b] ? 1 : 0));
  let left = budgetBytes - total(cost, climbed);
  let price = 0;
  for (const at of steps) {
    const tile = Math.floor(at / rungs);
    if (climbed[tile] !== at) continue;
    if (cost[at + 1] - cost[at] > left) {
      price = Math.max(price, returns[at]);
    } else {
      left -= cost[at + 1] - cost[at];
      climbed[tile]++;
    }
  }
  return { climbed, price, overBudget: left < 0 };
}

/** Each tile's best rung when bytes are charged at `price`, and what each other rung loses against it. */
function findLosses({ tiles, rungs, cost }, worth, price) {
  const [start, leastLoss, loss] = [[], [], new Float64Array(cost.length)];
  for (let foot = 0; foot < tiles * rungs; foot += rungs) {
    let [best, least] = [foot, Infinity];
    for (let at = foot; at < foot + rungs; at++) {
      if (worth[at] - price * cost[at] > worth[best] - price * cost[best]) best = at;
    }
    for (let at = foot; at < foot + rungs; at++) {
      const repeated = cost[at] === cost[best] || (at > foot && cost[at] === cost[at - 1]);
      loss[at] = repeated ? Infinity : price * (cost[at] - cost[best]) - (worth[at] - worth[best]);
      least = Math.min(least, loss[at]);
    }
    start.push(best);
    leastLoss.push(least);
  }
  return { start, leastLoss, loss };
}

/** The best rungs, if the search ends within its effort, and never worse ones than `climbed`. */
function refine(menu, worth, climbed, price) {
  const { tiles, rungs, cost, budgetBytes } = menu;
  const { start, leastLoss, loss } = findLosses(menu, worth, price);
  const left = budgetBytes - total(cost, start);
  // A trial is a plan, as its difference from `start`: one more move than the trial that it came from.
  let best = { worth: climbed.reduce((sum, at, tile) => sum + (worth[at] - worth[start[tile]]), 0), climbed };
  let front = [{ cost: 0, worth: 0 }];
  let effort = Math.floor(SEARCH_EFFORT / tiles);
  const doubtful = [...start.keys()].filter((tile) => leastLoss[tile] < price * left - best.worth);
  for (const tile of doubtful.sort((a, b) => leastLoss[a] - leastLoss[b])) {
    const gap = price * left - best.worth;
    const moves = Array.from({ length: rungs }, (_, rung) => tile * rungs + rung).filter((at) => loss[at] < gap);
    effort -= front.length * moves.length;
    if (!moves.length || effort < 0) break;
    const trials = [...front];
    for (const at of moves) {
      const [extra, gain] = [cost[at] - cost[start[tile]], worth[at] - worth[start[tile]]];
      for (const from of front) trials.push({ cost: from.cost + extra, worth: from.worth + gain, tile, at, from });
    }
    front = undominated(trials.filter((trial) => price * trial.cost - trial.worth < gap));
    const affordable = front.findLast((trial) => trial.cost <= left);
    if (affordable?.worth > best.worth + SAME_WORTH) best = affordable;
  }
  for (let move = best; move.from; move = move.from) start[move.tile] = move.at;
  return best.climbed ?? start;
}

/** By rising cost, the trials that are worth more than every cheaper one. */
function undominated(trials) {
  const front = [];
  for (const trial of trials.sort((a, b) => a.cost - b.cost || b.worth - a.worth)) {
    if (!front.length || trial.worth > front.at(-1).worth) front.push(trial);
  }
  return front;
}

// ---- The head

const MEMORY_S = 60;
const POSE_S = 0.095; // about two poses for each of the model's steps, at any frame rate
const ROUNDING_DEG = 0.01;

/** `{view, axes}` in the player's frame, or null for a frame in which tracking is lost. */
function readOrientation(orientation) {
  if (!orientation) return null;
  const { x, y, z, w } = orientation;
  const values = isList(orientation) ? Array.from(orientation) : [x, y, z, w];
  const numbers = (values.length === 2 || values.length === 4) && values.every((value) => typeof value === "number");
  insist(numbers, "an orientation is a quaternion, or [yaw, pitch] in degrees, as numbers");
  if (!values.every(Number.isFinite)) return null;
  if (values.length === 4) {
    if (!Math.hypot(...values)) return null;
    const axes = quaternionAxes(values);
    return { axes, view: toView(along(axes, [0, 0, -1])) };
  }
  // Some engines write a pitch of -13 as 347. One that is still past the pole has gone over it.
  const [yawDeg, pitchDeg] = values.map(wrap);
  const over = Math.abs(pitchDeg) > 90 + ROUNDING_DEG;
  const view = over ? [yawDeg + 180, wrap(180 - pitchDeg)] : [yawDeg, clamp(pitchDeg, -90, 90)];
  return { view, axes: levelAxes([yawDeg, pitchDeg]) };
}

/** The last minute of poses, thinned, in the player's frame. */
class Head {
  latest = null; // {timeS, view, axes}
  recentring = false; // the next pose will jump although the head has not
  #poses = []; // {timeS, view}

  add({ view, axes }, timeS) {
    if (this.recentring && this.latest) this.#turn(this.latest.axes, axes);
    this.recentring = false;
    this.latest = { timeS, view, axes };
    if (!this.#poses.length || timeS - this.#poses.at(-1).timeS >= POSE_S) this.#poses.push({ timeS, view });
    while (timeS - this.#poses[0].timeS > MEMORY_S) this.#poses.shift();
  }

  /** Those after `sinceS`, and always the latest. */
  since(sinceS) {
    return [...this.#poses.filter(({ timeS }) => timeS > sinceS && timeS < this.latest.timeS), this.latest];
  }

  forget() {
    this.#poses = [];
  }

  /** Each pose stays where it was as seen from the head, which is now said to have other axes. */
  #turn(before, after) {
    for (const pose of this.#poses) {
      const vector = toVector(pose.view);
      pose.view = toView(along(after, before.map((axis) => dot(axis, vector))));
    }
  }
}

// ---- The playhead

const SEEK_S = 0.5; // a video's clock is never this far from where playing would have put it
const HAVE_FUTURE_DATA = 3;
const MAX_RATE = 16;
const MILLISECONDS = { ticks: 8, leastSpeed: 500, mostSpeed: 2000 };

/** The video's clock. With no video it stands at 0, so that a segment's start counts from now. */
class Playhead {
  video = null;
  timeS = 0;
  rate = 1;
  readS = 0; // when `timeS` was true
  steadyS = -Infinity; // since when it has played without a seek or a change of rate
  #tickedS = 0;
  #racing = 0; // the ticks in a row at which it ran about a thousand times too fast

  get inMilliseconds() {
    return this.#racing >= MILLISECONDS.ticks;
  }

  /** Gives "seek", "rate" or nothing, for what has happened since the last reading. */
  read(video, nowS) {
    const properties = video && [video.currentTime, video.playbackRate, video.paused, video.readyState];
    insist(
      !video || (typeof video.currentTime === "number" && !properties.some((value) => typeof value === "function")),
      "pass the <video> element, or an object whose currentTime is a number of seconds. " +
        "With video.js, pass player.el().querySelector('video')",
    );
    if (!Number.isFinite(video?.currentTime)) video = null;
    const before = { ...this };
    const stopped = video?.paused || video?.readyState < HAVE_FUTURE_DATA;
    const rate = stopped ? 0 : clamp(video?.playbackRate ?? 1, 0, MAX_RATE) || 0;
    Object.assign(this, { video, rate, timeS: video?.currentTime ?? 0, readS: nowS });
    if (!video || !before.video) return undefined;

    const [playedS, passedS] = [this.timeS - before.timeS, nowS - before.readS];
    if (playedS) this.#tick(playedS, nowS);
    const sought = Math.abs(playedS - passedS * before.rate) > SEEK_S;
    if (!sought && rate === before.rate) return undefined;
    this.steadyS = nowS;
    return sought ? "seek" : "rate";
  }

  #tick(playedS, nowS) {
    const speed = playedS / (nowS - this.#tickedS) / this.rate;
    this.#tickedS = nowS;
    this.#racing = speed > MILLISECONDS.leastSpeed && speed < MILLISECONDS.mostSpeed ? this.#racing + 1 : 0;
  }

  /** What the clock said at a moment of the steady stretch. */
  at(momentS) {
    return this.timeS - Math.max(this.readS - Math.max(momentS, this.steadyS), 0) * this.rate;
  }

  /** A segment's start on the clock as it would run on, past a loop. Infinity if it is behind for all we know. */
  unwrap(startS, segmentS) {
    const { duration, loop } = this.video ?? {};
    const pastS = this.timeS - startS - segmentS;
    if (pastS < 0) return startS;
    // Players that use Media Source Extensions often loop by seeking, and leave `loop` false.
    if (duration > 0 && duration < Infinity && (loop || pastS > SEEK_S)) return startS + duration;
    return pastS > SEEK_S ? Infinity : startS;
  }

  /** The real seconds from now to a time on the clock. A paused video may resume at once. */
  until(videoS) {
    return (videoS - this.timeS) / (this.rate || 1);
  }
}

// ---- The link

const MAX_UNANSWERED = 4;
const SILENCE_S = 3; // a connection that owes an answer for this long is dead
const RETRY_S = { first: 0.25, most: 8 };
const CLOSED = { idle: 1001, abnormally: 1006, restarting: 1012, overloaded: 1013 };
const UNAUTHORISED = 401;

/** One character for each byte of the key's UTF-8, as `btoa` and HTTP headers need. */
const keyBytes = (key) => String.fromCharCode(...new TextEncoder().encode(key));

/** Browsers set no headers on a WebSocket, so the key travels as a subprotocol. */
function subprotocols(key) {
  if (!key) return ["tilehalo"];
  return ["tilehalo", `bearer.${btoa(keyBytes(key)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")}`];
}

/** The server's folder, which keeps a gateway's or a mounted app's prefix. */
function readUrl(url) {
  const here = import.meta.url; // not written in place, where bundlers would take it for an asset
  const base = url === undefined ? new URL(".", here) : new URL(url, globalThis.location?.href);
  insist(/^(http|ws)s?:$/.test(base.protocol), "url must be the server's http(s) URL");
  base.protocol = base.protocol.replace("ws", "http");
  base.pathname = base.pathname.replace(/\/?$/, "/");
  base.hash = "";
  return base.href;
}

/** A WebSocket that comes back. It has no timers: `tend` does the work, so a hidden page costs the server nothing. */
class Link {
  #socket = null;
  #opened = false;
  #dialledS = 0;
  #retryS = 0;
  #failures = 0;
  #routine = false; // the server closed the last connection in good order
  #unanswered = []; // {sentS, onReply}, in the order of the replies
  #lastCause = null;
  #listener; // {onReady, onLost, onError}

  constructor(base, key, listener) {
    Object.assign(this, { base, key });
    this.#listener = listener;
  }

  get down() {
    return !this.#socket;
  }

  get ready() {
    return this.#open && this.#unanswered.length < MAX_UNANSWERED;
  }

  get #open() {
    return this.#socket !== null && this.#socket.readyState === WebSocket.OPEN;
  }

  /** After a routine close, someone who is `waiting` for an answer need not sit out the pause before a retry. */
  tend(nowS, { waiting = false } = {}) {
    if (!this.#socket && (nowS >= this.#retryS || (waiting && this.#routine))) this.#dial(nowS);
    if (!this.#socket) return;
    this.#opened ||= this.#open;
    const waitingSinceS = this.#opened ? this.#unanswered[0]?.sentS : this.#dialledS;
    if (nowS - waitingSinceS > SILENCE_S) this.#lose("silent", "the server is silent");
  }

  send(message, onReply) {
    this.#socket.send(JSON.stringify(message));
    this.#unanswered.push({ sentS: clock(), onReply });
  }

  close() {
    this.#hangUp(Infinity);
  }

  /** Says each cause once, until the server has answered again. */
  report(code, cause) {
    if (cause === this.#lastCause) return;
    this.#lastCause = cause;
    this.#listener.onError(Object.assign(new Error(`tilehalo: ${cause}`), { code }));
  }

  #route(name) {
    const url = new URL(this.base);
    url.pathname += name;
    return url.href;
  }

  #dial(nowS) {
    [this.#dialledS, this.#opened] = [nowS, false];
    try {
      this.#socket = new WebSocket(this.#route("stream").replace("http", "ws"), subprotocols(this.key));
    } catch (error) {
      // Such as ws: from an https: page. That must not stop the player's frame.
      this.#lose("unreachable", error.message);
      return;
    }
    this.#socket.onopen = () => {
      this.#opened = true;
      this.#listener.onReady();
    };
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = ({ code }) => this.#closed(code);
    // Node.js ends a failed handshake with no close event.
    this.#socket.onerror = () => this.#closed(CLOSED.abnormally);
  }

  #receive(reply) {
    const { onReply } = this.#unanswered.shift();
    if (reply.detail) {
      onReply(null);
      this.report("refused", `the server refused a message: ${JSON.stringify(reply.detail)}`);
    } else {
      [this.#failures, this.#lastCause] = [0, null];
      onReply(reply);
    }
    this.#listener.onReady();
  }

  async #closed(code) {
    if (code === CLOSED.overloaded) return this.#lose("overloaded", "the server is overloaded");
    if (code === CLOSED.idle) this.#failures = 0; // a long pause must not make the way back longer
    this.#lose();
    this.#routine = code === CLOSED.idle || code === CLOSED.restarting;
    if (this.#routine) return;
    const unauthorised = !this.#opened && (await this.#isUnauthorised());
    if (this.#retryS === Infinity || this.#open) return; // it no longer matters
    if (unauthorised && this.key) this.report("key-refused", "that key was refused");
    else if (unauthorised) this.report("key-needed", "the server needs a key");
    else this.report("unreachable", `the connection closed (${code}): check the server, its URL and its --origin`);
  }

  /** A browser hides why a handshake failed, but shows the status of a request that takes the same key. */
  async #isUnauthorised() {
    try {
      const headers = this.key ? { authorization: `Bearer ${keyBytes(this.key)}` } : {};
      const signal = AbortSignal.timeout(1000 * SILENCE_S);
      return (await fetch(this.#route("model"), { headers, signal, cache: "no-store" })).status === UNAUTHORISED;
    } catch {
      return false;
    }
  }

  #lose(code, cause) {
    // Jitter keeps a server's viewers from all coming back at once.
    const waitS = Math.min(RETRY_S.first * 2 ** this.#failures++, RETRY_S.most) * (0.5 + Math.random());
    this.#hangUp(clock() + waitS);
    if (cause) this.report(code, cause);
  }

  #hangUp(retryS) {
    const socket = this.#socket;
    [this.#socket, this.#unanswered, this.#retryS, this.#routine] = [null, [], retryS, false];
    if (socket) {
      socket.onopen = socket.onmessage = socket.onclose = socket.onerror = null;
      socket.close();
    }
    this.#listener.onLost();
  }
}

// ---- The client

const STEP_S = 0.2;
const FUTURE_S = 5;
const MAX_GAP_S = 1;
const MAX_DURATION_S = 60; // a longer segment or deadline is in milliseconds
const ENOUGH = 0.7; // the share of a segment that an answer must hold to stand for it

const DEFAULTS = {
  ...GRID,
  url: undefined,
  key: undefined,
  segmentS: 1,
  yawOffsetDeg: 0,
  coverage: 0.9,
  videoId: undefined,
  viewer: undefined,
  deadlineS: 0.25,
  intervalS: 0.2,
  lateS: 0.8,
  fields: ["tiles.halo", "confidence"],
  onPrediction: undefined,
  onError: (error) => console.warn(error),
};
/** A change of one of these makes the answers so far wrong. */
const FRAMING = ["columns", "rows", "projection", "fovDeg", "segmentS", "yawOffsetDeg", "videoId", "fields"];

const isDuration = (seconds) => isAmount(seconds) && seconds <= MAX_DURATION_S;

// `crypto.randomUUID` is missing from pages on plain http.
const randomName = () => crypto.getRandomValues(new Uint32Array(4)).reduce((name, n) => name + n.toString(36), "");

/** The server's segments from `fromS` to `toS` after the last pose, or as near as it answers. */
function askFor({ columns, rows, projection, fovDeg }, fromS, toS) {
  const startS = clamp(Math.round(fromS / STEP_S) * STEP_S, 0, FUTURE_S - STEP_S);
  const lengthS = fromS < FUTURE_S ? clamp(toS - Math.max(fromS, 0), STEP_S, FUTURE_S) : STEP_S;
  return { columns, rows, projection, fov_deg: fovDeg, start_s: round(startS, 1), segment_s: round(lengthS, 3) };
}

/** Of answers with `fromS` and `toS`: the one that stands for a stretch of time, or those that share it, or none. */
function answersFor(answers, fromS, toS) {
  const part = (answer) => (Math.min(answer.toS, toS) - Math.max(answer.fromS, fromS)) / (toS - fromS);
  const within = answers.filter((answer) => part(answer) > 0).sort((a, b) => part(b) - part(a));
  if (within.length && part(within[0]) >= ENOUGH) return [within[0]];
  return within.reduce((sum, answer) => sum + part(answer), 0) >= ENOUGH ? within : [];
}

/** One answer that holds what any of several holds. */
function merge(answers) {
  const ranked = answers.flatMap(({ halo }) => halo.map((tile, rank) => ({ tile, rank })));
  const tiles = [...new Set(ranked.sort((a, b) => a.rank - b.rank).map(({ tile }) => tile))];
  const combine = (name, join) => answers[0][name]?.map((_, tile) => join(answers.map((answer) => answer[name][tile])));
  const probability = combine("probability", (values) => Math.max(...values));
  const share = combine("share", (values) => values.reduce((sum, value) => sum + value) / values.length);
  return { tiles, probability, share, confidence: answers[0].confidence };
}

export class Tilehalo {
  #options = DEFAULTS;
  #name = randomName();
  #head = new Head();
  #playhead = new Playhead();
  #link = null;
  #closed = false;
  #sentS = null; // the server has the poses up to this time; null when it must start afresh
  #era = 0; // counts the changes after which a reply on its way is wrong
  #plans = new Set(); // {startS, grid, sent, settle} of each `plan` that waits for shares

  #polling = false;
  #dueS = 0;
  #answers = { ahead: [], playing: [] }; // the last polls' segments, with their times on the real clock
  #anchorS = 0; // the start of the segment last asked for, on which the polls' segments are laid
  #playingUntilS = -Infinity; // the segment in play is polled too, until the video's clock reaches this

  constructor(options) {
    this.configure(options);
  }

  configure(changes) {
    const before = this.#options;
    const options = { ...before };
    for (const [name, value] of Object.entries(changes)) {
      insist(Object.hasOwn(DEFAULTS, name), `unknown option "${name}"`);
      options[name] = value ?? DEFAULTS[name];
    }
    Object.assign(options, readGrid(options));
    insist(isDuration(options.segmentS) && options.segmentS > 0, "segmentS is a segment's length in seconds");
    insist(isDuration(options.deadlineS), "deadlineS is in seconds");
    insist(Number.isFinite(options.yawOffsetDeg), "yawOffsetDeg must be a number of degrees");
    const [base, key] = [readUrl(options.url), options.key?.trim() ?? ""];

    this.#options = options;
    this.#dueS = 0;
    if (!this.#link || base !== this.#link.base || key !== this.#link.key) this.#connect(base, key);
    if (FRAMING.some((name) => String(options[name]) !== String(before[name]))) this.#forgetAnswers();
    if (options.yawOffsetDeg !== before.yawOffsetDeg) this.recentre();
    if (options.videoId !== before.videoId) {
      this.#head.forget();
      if (!options.videoId) this.#sentS = null; // the server forgets the places only when another video is named
    }
  }

  update(orientation, video) {
    const pose = readOrientation(orientation);
    const nowS = clock();
    this.#follow(video, nowS);
    if (!pose) return;
    if (this.#head.recentring) this.#sentS = null;
    this.#head.add(pose, nowS);
    this.#link.tend(nowS);
    this.#sendPlans();
    if ((this.#polling || this.#options.onPrediction) && this.#link.ready && nowS >= this.#dueS) this.#poll(nowS);
  }

  recentre() {
    this.#head.recentring = true;
    this.#forgetAnswers();
  }

  async plan(startS, offer) {
    insist(Number.isFinite(startS), "plan() needs the segment's start in seconds");
    const { deadlineS = this.#options.deadlineS, sizes, budgetBytes, utility, held, ...rest } = offer ?? {};
    insist(!Object.keys(rest).length, `unknown option "${Object.keys(rest)[0]}"`);
    insist(isDuration(deadlineS), "deadlineS is in seconds");
    const grid = this.#options;
    const menu = readMenu(countTiles(grid), { sizes, budgetBytes, utility, held });
    const predicted = await this.#askForShares(startS, grid, deadlineS);
    const [fromS, toS] = this.#timesOf(startS, grid);
    const share = predicted ?? spread(this.#view, (Math.max(fromS, 0) + toS) / 2, grid);
    return { ...choose(share, menu), source: predicted ? "server" : "spread", share };
  }

  tiles(startS) {
    insist(Number.isFinite(startS), "tiles() needs the segment's start in seconds");
    const { intervalS, lateS, segmentS } = this.#options;
    const [fromS, toS] = this.#timesOf(startS, this.#options);
    const nowS = clock();
    this.#polling = true;
    if (this.#playhead.video && fromS < FUTURE_S) {
      this.#anchorS = this.#playhead.unwrap(startS, segmentS);
      if (fromS < 0) this.#playingUntilS = startS + segmentS;
    }
    const { playing, ahead } = this.#answers;
    const fresh = [...playing, ...ahead].filter(({ askedS }) => nowS - askedS <= intervalS + lateS);
    const horizonS = Math.max(...fresh.map((answer) => answer.toS));
    const beginS = nowS + Math.max(fromS, 0);
    const endS = Math.min(Math.max(nowS + toS, beginS + STEP_S), horizonS);
    const answers = beginS < endS ? answersFor(fresh, beginS, endS) : [];
    if (!answers.length) return { source: "ring", tiles: ring(this.#view, this.#options) };
    return { source: "server", ...merge(answers) };
  }

  close() {
    this.#closed = true;
    this.#link.close();
    this.#forgetAnswers();
  }

  /** The latest view, in the picture's frame. */
  get #view() {
    return this.#inPicture(this.#head.latest?.view ?? [0, 0]);
  }

  #inPicture([yawDeg, pitchDeg]) {
    return [round(wrap(yawDeg + this.#options.yawOffsetDeg), 2), round(pitchDeg, 2)];
  }

  #connect(base, key) {
    this.#link?.close();
    this.#link = new Link(base, key, {
      onReady: () => this.#sendPlans(),
      onError: (error) => this.#options.onError(error),
      onLost: () => {
        [this.#sentS, this.#dueS] = [null, 0];
        for (const plan of this.#plans) plan.settle(null);
      },
    });
    if (this.#closed) this.#link.close();
    this.#forgetAnswers();
  }

  /** Reads the video's clock, and polls again at once after a seek, a pause or a change of speed. */
  #follow(video, nowS) {
    const [starting, warned] = [!this.#playhead.video, this.#playhead.inMilliseconds];
    const change = this.#playhead.read(video, nowS);
    if (change) this.#dueS = 0;
    if (this.#playhead.inMilliseconds && !warned) this.#link.report("clock", "currentTime is in milliseconds");
    if (change !== "seek" && !starting) return;
    // With an empty buffer, a player's next fetch is of the segment in play.
    this.#playingUntilS = this.#nextBoundaryS();
    // Head motion outlasts a seek, but what the audience did in the scene left behind says nothing.
    if (change && this.#options.videoId) this.#forgetAnswers();
  }

  #nextBoundaryS() {
    const { segmentS } = this.#options;
    return this.#anchorS + Math.ceil((this.#playhead.timeS - this.#anchorS) / segmentS) * segmentS;
  }

  /** The real seconds from now to a segment's start and end. */
  #timesOf(startS, { segmentS }) {
    // A player that seeks asks at once, before the next frame has shown the seek.
    const { video, timeS } = this.#playhead;
    if (video && video.currentTime !== timeS) this.#follow(video, clock());
    const videoS = this.#playhead.unwrap(startS, segmentS);
    return [this.#playhead.until(videoS), this.#playhead.until(videoS + segmentS)];
  }

  #forgetAnswers() {
    this.#answers = { ahead: [], playing: [] };
    this.#era++;
    this.#dueS = 0;
  }

  /** Resolves to the server's shares, or to null when they cannot come in time. */
  #askForShares(startS, grid, deadlineS) {
    if (!this.#head.latest) return null;
    this.#link.tend(clock(), { waiting: true });
    if (this.#link.down) return null;
    return new Promise((resolve) => {
      const timer = setTimeout(() => plan.settle(null), 1000 * deadlineS);
      const settle = (share) => {
        clearTimeout(timer);
        this.#plans.delete(plan);
        resolve(share);
      };
      const plan = { startS, grid, sent: false, settle };
      this.#plans.add(plan);
      this.#sendPlans();
    });
  }

  #sendPlans() {
    for (const plan of this.#plans) {
      if (plan.sent || !this.#link.ready || this.#head.recentring) continue;
      const ageS = clock() - this.#head.latest.timeS;
      const [fromS, toS] = this.#timesOf(plan.startS, plan.grid);
      const tiles = { ...askFor(plan.grid, Math.max(fromS, 0) + ageS, toS + ageS), segments: 1 };
      plan.sent = true;
      this.#send({ tiles, fields: ["tiles.share"] }, (reply, outdated) => {
        if (outdated) plan.sent = false;
        else plan.settle(reply?.tiles[0].share ?? null);
      });
    }
  }

  #poll(nowS) {
    const { segmentS, intervalS } = this.#options;
    const playhead = this.#playhead;
    const untilS = playhead.video ? playhead.until(this.#nextBoundaryS()) : 0;
    const ahead = askFor(this.#options, untilS, untilS + segmentS / (playhead.rate || 1));
    if (ahead.start_s > 0 && playhead.timeS < this.#playingUntilS) {
      this.#pollFor("playing", { ...askFor(this.#options, 0, ahead.start_s), segments: 1 }, nowS);
    }
    this.#pollFor("ahead", ahead, nowS);
    this.#dueS = nowS + intervalS - 0.005; // so that a frame a hair early is not passed over
  }

  #pollFor(part, tiles, askedS) {
    const { coverage, fields } = this.#options;
    const withHalo = fields.includes("tiles") || fields.includes("tiles.halo") ? fields : [...fields, "tiles.halo"];
    this.#send({ tiles, coverage, fields: withHalo }, (reply, outdated) => {
      if (!reply || outdated) return;
      this.#answers[part] = reply.tiles.map((segment, index) => ({
        ...segment,
        confidence: reply.confidence,
        askedS,
        fromS: askedS + tiles.start_s + index * tiles.segment_s,
        toS: askedS + segment.end_s,
      }));
      if (part === "ahead") this.#options.onPrediction?.(reply, askedS);
    });
  }

  /** Sends a question with the poses that the server lacks. */
  #send(question, onReply) {
    const playhead = this.#playhead;
    let poses = this.#head.since(this.#sentS ?? -Infinity);
    // The server takes a stream's first poses for steady playback. Those from before a seek or a pause were not.
    const steady = poses.findIndex(({ timeS }) => timeS >= playhead.steadyS);
    if (this.#sentS === null && this.#options.videoId && playhead.steadyS - poses[0].timeS > MAX_GAP_S && steady > 0) {
      this.#sendPoses(poses.slice(0, steady), 0, { fields: ["step_s"] }, () => {});
      poses = poses.slice(steady);
    }
    this.#sendPoses(poses, playhead.rate, question, onReply);
  }

  #sendPoses(poses, rate, question, onReply) {
    const { videoId, viewer } = this.#options;
    const [era, lastS] = [this.#era, poses.at(-1).timeS];
    const named = videoId && this.#playhead.video && !this.#playhead.inMilliseconds;
    const message = {
      history: poses.map(({ view }) => this.#inPicture(view)),
      times_s: poses.map(({ timeS }) => round(timeS, 3)),
      reset: this.#sentS === null,
      viewer: viewer || this.#name,
      video: named ? { id: videoId, time_s: round(this.#playhead.at(lastS), 3), rate } : undefined,
      ...question,
    };
    this.#sentS = lastS;
    this.#link.send(message, (reply) => {
      if (!reply) this.#sentS = null; // a refused message's poses were not kept
      onReply(reply, era !== this.#era);
    });
  }
}
