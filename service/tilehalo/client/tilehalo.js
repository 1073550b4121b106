// The JavaScript client: give it the head's orientation each frame, and ask it for a segment's tiles.
// The options and results are described in tilehalo.d.ts.

const STEP_S = 0.2;
const PAST_S = 6;
const FUTURE_S = 5;
const MAX_GAP_S = 1;
const POSE_S = 0.095; // about two poses a step, at any frame rate
const SEEK_S = 0.5; // a video's clock is never this far from where playing would have put it
const MAX_UNANSWERED = 4;
const SILENCE_S = 3; // a connection that owes an answer for this long is dead
const RETRY_S = { first: 0.25, most: 8 };
const ROUTINE_CLOSES = [1001, 1012]; // idle; draining or too old
const TRY_AGAIN_LATER = 1013;
const HAVE_FUTURE_DATA = 3;
const FADE_DEG = 60; // heads turn far more than they tilt, so the ring's margin is gone this far from the horizon
const RADIANS = Math.PI / 180;

const DEFAULTS = {
  url: undefined,
  key: undefined,
  columns: undefined,
  rows: undefined,
  fovDeg: [100, 90],
  segmentS: 1,
  yawOffsetDeg: 0,
  coverage: 0.9,
  videoId: undefined,
  marginDeg: 50,
  intervalS: 0.2,
  lateS: 0.8,
  fields: ["tiles.halo", "confidence"],
  onPrediction: () => {},
  onError: (error) => console.warn(error),
};

const clock = () => performance.now() / 1000;
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const round = (value, decimals) => Number(value.toFixed(decimals));
const wrap = (yawDeg) => yawDeg - 360 * Math.round(yawDeg / 360);

export function ring([yawDeg, pitchDeg], { columns, rows, fovDeg = DEFAULTS.fovDeg, marginDeg = DEFAULTS.marginDeg }) {
  const cornerDeg = Math.atan(Math.hypot(...fovDeg.map((side) => Math.tan((side / 2) * RADIANS)))) / RADIANS;
  const near = [];
  for (let tile = 0; tile < columns * rows; tile++) {
    const centreDeg = (((tile % columns) + 0.5) * 360) / columns - 180;
    const asideDeg = Math.max(Math.abs(wrap(yawDeg - centreDeg)) - 180 / columns, 0);
    const top = Math.PI * (0.5 - Math.floor(tile / columns) / rows);
    const bottom = top - Math.PI / rows;
    // The tile's nearest point is on its nearest meridian: at one end, or where that passes closest.
    const up = Math.sin(pitchDeg * RADIANS);
    const ahead = Math.cos(pitchDeg * RADIANS) * Math.cos(asideDeg * RADIANS);
    const pitches = [top, bottom, clamp(Math.atan2(up, ahead), bottom, top)];
    const cosine = Math.max(...pitches.map((pitch) => up * Math.sin(pitch) + ahead * Math.cos(pitch)));
    const distanceDeg = round(Math.acos(clamp(cosine, -1, 1)) / RADIANS, 3);
    const fade = clamp(1 - Math.max(bottom, -top) / RADIANS / FADE_DEG, 0, 1);
    if (distanceDeg <= cornerDeg + marginDeg * fade) near.push({ tile, distanceDeg });
  }
  return near.sort((a, b) => a.distanceDeg - b.distanceDeg).map(({ tile }) => tile);
}

/** `[yaw, pitch]` in the player's frame, or null for a frame in which tracking is lost. */
function toAngles(orientation) {
  if (!orientation) return null;
  const values = "w" in orientation ? [orientation.x, orientation.y, orientation.z, orientation.w] : orientation;
  if (values.length !== 2 && values.length !== 4) {
    throw new TypeError("tilehalo: an orientation is a quaternion, or [yaw, pitch] in degrees");
  }
  if (!values.every(Number.isFinite)) return null;
  if (values.length === 2) return [values[0], clamp(values[1], -90, 90)];
  const [x, y, z, w] = values;
  // Where the rotation takes -z, in a form that holds for a quaternion of any length.
  const [right, up, ahead] = [-2 * (x * z + w * y), 2 * (w * x - y * z), w * w + z * z - x * x - y * y];
  if (!right && !up && !ahead) return null;
  return [Math.atan2(right, ahead) / RADIANS, Math.atan2(up, Math.hypot(right, ahead)) / RADIANS];
}

/** Browsers set no headers on a WebSocket, so the key travels as a subprotocol. */
function subprotocols(key) {
  if (!key) return ["tilehalo"];
  const base64 = btoa(String.fromCharCode(...new TextEncoder().encode(key)));
  return ["tilehalo", `bearer.${base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")}`];
}

// There are no timers: `update` does all the sending and reconnecting, so a hidden page costs the server nothing.
export class Tilehalo {
  #options = DEFAULTS;
  #address;
  #poses = []; // {timeS, view}: the last 6 s, thinned, in the picture's frame
  #latest = null; // the last frame's pose
  #video = null; // {timeS, rate} at the last frame
  #recentred = false;
  #prediction = null; // {reply, timeS of its last pose}
  #socket = null;
  #dialledS = 0;
  #retryS = 0;
  #failures = 0;
  #unanswered = []; // {timeS, outdated} of each message, in the order of the replies
  #sentS = null; // the server has the poses up to this time; null when it must start afresh
  #dueS = 0;
  #lastError = null;
  #closed = false;

  constructor(options) {
    this.configure(options);
  }

  configure(changes) {
    const options = { ...this.#options };
    for (const [name, value] of Object.entries(changes)) {
      if (!Object.hasOwn(DEFAULTS, name)) throw new TypeError(`tilehalo: unknown option "${name}"`);
      options[name] = value ?? DEFAULTS[name];
    }
    if (![options.columns, options.rows].every((count) => Number.isInteger(count) && count > 0)) {
      throw new TypeError("tilehalo: columns and rows must be whole numbers above 0");
    }
    const address = new URL(options.url ?? new URL(".", import.meta.url), globalThis.location?.href);
    if (!/^(http|ws)s?:$/.test(address.protocol)) throw new TypeError("tilehalo: url must be the server's http(s) URL");
    address.pathname = address.pathname.replace(/\/?$/, "/stream");
    address.protocol = address.protocol.replace("http", "ws");

    if (address.href !== this.#address || options.key !== this.#options.key) this.#hangUp(0);
    if (options.yawOffsetDeg !== this.#options.yawOffsetDeg) this.#recentred = true;
    this.#address = address.href;
    this.#options = options;
    this.#forgetPrediction();
  }

  update(orientation, video) {
    const angles = toAngles(orientation);
    const timeS = clock();
    this.#follow(video, timeS);
    if (!angles) return;
    const view = [round(wrap(angles[0] + this.#options.yawOffsetDeg), 2), round(angles[1], 2)];
    if (this.#latest && timeS - this.#latest.timeS > MAX_GAP_S) {
      this.#poses = [];
      this.#sentS = null;
    } else if (this.#latest && this.#recentred) {
      // The picture turned and the head did not: turn the past with it, so that the motion stays unbroken.
      const turnDeg = view[0] - this.#latest.view[0];
      for (const pose of this.#poses) pose.view = [round(wrap(pose.view[0] + turnDeg), 2), pose.view[1]];
      this.#sentS = null;
    }
    this.#recentred = false;
    this.#latest = { timeS, view };
    if (!this.#poses.length || timeS - this.#poses.at(-1).timeS >= POSE_S) this.#poses.push({ timeS, view });
    while (timeS - this.#poses[0].timeS > PAST_S + STEP_S) this.#poses.shift();
    this.#talk(timeS);
  }

  recentre() {
    this.#recentred = true;
    this.#forgetPrediction();
  }

  tiles(startS) {
    if (!Number.isFinite(startS)) throw new TypeError("tilehalo: tiles() needs the segment's start in seconds");
    const { segmentS, intervalS, lateS, yawOffsetDeg } = this.#options;
    const ageS = this.#prediction ? clock() - this.#prediction.timeS : Infinity;
    const rate = this.#video?.rate || 1; // a paused video may resume at once
    const fromS = (startS - (this.#video?.timeS ?? 0)) / rate + ageS;
    if (ageS > intervalS + lateS || fromS >= FUTURE_S) {
      return { source: "ring", tiles: ring(this.#latest?.view ?? [yawOffsetDeg, 0], this.#options) };
    }
    const { tiles: segments, confidence } = this.#prediction.reply;
    const middleS = fromS + segmentS / rate / 2;
    const { halo, probability } = segments.find((segment) => middleS <= segment.end_s) ?? segments.at(-1);
    return { source: "server", tiles: [...halo], probability, confidence };
  }

  close() {
    this.#closed = true;
    this.#hangUp(0);
    this.#forgetPrediction();
  }

  /** Reads the video's clock, and asks again at once after a seek, a pause or a change of speed. */
  #follow(video, nowS) {
    const before = this.#video;
    const stopped = video?.paused || video?.readyState < HAVE_FUTURE_DATA;
    const rate = stopped ? 0 : clamp(video?.playbackRate ?? 1, 0, 16);
    this.#video = video ? { timeS: video.currentTime, rate, nowS } : null;
    if (!before || !video) return;
    const sought = Math.abs(video.currentTime - before.timeS - (nowS - before.nowS) * before.rate) > SEEK_S;
    if (sought || rate !== before.rate) this.#dueS = 0;
    // Head motion outlasts a seek, but what the audience did in the scene left behind says nothing.
    if (sought && this.#options.videoId) this.#forgetPrediction();
  }

  #forgetPrediction() {
    this.#prediction = null;
    for (const message of this.#unanswered) message.outdated = true;
    this.#dueS = 0;
  }

  #talk(nowS) {
    if (!this.#socket) {
      if (!this.#closed && nowS >= this.#retryS) this.#dial(nowS);
      return;
    }
    const open = this.#socket.readyState === WebSocket.OPEN;
    const waitingSinceS = open ? this.#unanswered[0]?.timeS : this.#dialledS;
    if (nowS - waitingSinceS > SILENCE_S) this.#lose("the server is silent");
    else if (open && nowS >= this.#dueS && this.#unanswered.length < MAX_UNANSWERED) this.#send(nowS);
  }

  #dial(nowS) {
    this.#dialledS = nowS;
    try {
      this.#socket = new WebSocket(this.#address, subprotocols(this.#options.key));
    } catch (error) {
      // Such as ws: from an https: page. That must not stop the player's frame.
      this.#lose(error.message);
      return;
    }
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = ({ code }) => {
      if (ROUTINE_CLOSES.includes(code)) this.#lose();
      else if (code === TRY_AGAIN_LATER) this.#lose("the server is overloaded");
      else this.#lose(`the connection closed (${code}): check the server, its --origin and the key`);
    };
  }

  #send(nowS) {
    const { columns, rows, fovDeg, segmentS, coverage, videoId, fields, intervalS } = this.#options;
    const reset = this.#sentS === null;
    const poses = [...this.#poses.filter(({ timeS }) => timeS < nowS && (reset || timeS > this.#sentS)), this.#latest];
    // The server's segments are laid on the video's own, which begin at multiples of segmentS.
    const { timeS: videoS, rate } = this.#video ?? { timeS: 0, rate: 1 };
    const untilS = (Math.ceil(videoS / segmentS) * segmentS - videoS) / (rate || 1);
    const tiles = {
      columns,
      rows,
      fov_deg: fovDeg,
      segment_s: clamp(segmentS / (rate || 1), STEP_S, FUTURE_S),
      start_s: clamp(round(Math.round(untilS / STEP_S) * STEP_S, 1), 0, FUTURE_S - STEP_S),
    };
    const message = {
      history: poses.map(({ view }) => view),
      times_s: poses.map(({ timeS }) => round(timeS, 3)),
      reset,
      coverage,
      tiles,
      video: videoId && this.#video ? { id: videoId, time_s: round(videoS, 3), rate } : undefined,
      fields: fields.some((field) => field.startsWith("tiles")) ? fields : [...fields, "tiles.halo"],
    };
    this.#socket.send(JSON.stringify(message));
    this.#unanswered.push({ timeS: nowS, outdated: false });
    this.#sentS = nowS;
    this.#dueS = nowS + intervalS - 0.005; // so that a frame a hair early is not passed over
  }

  #receive(reply) {
    const { timeS, outdated } = this.#unanswered.shift();
    if (reply.detail) {
      this.#sentS = null; // a refused message's poses were not kept
      this.#report(`the server refused a message: ${JSON.stringify(reply.detail)}`);
      return;
    }
    this.#failures = 0;
    this.#lastError = null;
    if (outdated) return;
    this.#prediction = { reply, timeS };
    this.#options.onPrediction(reply, timeS);
  }

  #lose(cause) {
    // Jitter keeps a server's viewers from all coming back at once.
    const waitS = Math.min(RETRY_S.first * 2 ** this.#failures++, RETRY_S.most) * (0.5 + Math.random());
    this.#hangUp(clock() + waitS);
    if (cause) this.#report(cause);
  }

  #hangUp(retryS) {
    if (this.#socket) {
      this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
    }
    this.#socket = this.#sentS = null;
    this.#unanswered = [];
    this.#dueS = 0;
    this.#retryS = retryS;
  }

  #report(cause) {
    if (cause === this.#lastError) return;
    this.#lastError = cause;
    this.#options.onError(new Error(`tilehalo: ${cause}`));
  }
}
