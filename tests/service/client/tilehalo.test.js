// The client's timing and recovery, on a clock and a socket that the test drives. test_javascript.py runs this file.

import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";

const { Tilehalo, ring, spread } = await import(process.env.TILEHALO_JS);
const GRID = { columns: 12, rows: 6 };
const OFFER = { sizes: Array(72).fill([100, 300]), budgetBytes: 7400 }; // room for one upgrade
let nowS, sockets, errors;

performance.now = () => 1000 * nowS;
globalThis.fetch = () => Promise.reject(new TypeError("no server"));

globalThis.WebSocket = class {
  static OPEN = 1;
  readyState = 1;
  sent = [];
  answered = 0;

  constructor(url, protocols) {
    Object.assign(this, { url, protocols, dialledS: nowS });
    sockets.push(this);
  }

  send(text) {
    this.sent.push(JSON.parse(text));
  }

  close() {
    this.readyState = 3;
  }

  /** A halo is the segment's start in fifths of a second on the video's clock, and the share is all tile 7's. */
  answer(reply) {
    while (this.answered < this.sent.length) {
      const { tiles: asked, video } = this.sent[this.answered++];
      const { start_s, segment_s, segments = Math.ceil((5 - start_s) / segment_s) } = asked ?? {};
      const tiles = Array.from({ length: segments }, (_, index) => ({
        end_s: Math.min(start_s + (index + 1) * segment_s, 5),
        halo: [Math.round(5 * ((video?.time_s ?? 0) + (start_s + index * segment_s) * (video?.rate || 1)))],
        share: Array.from({ length: 72 }, (_, tile) => Number(tile === 7)),
      }));
      this.onmessage?.({ data: JSON.stringify(reply ?? { tiles, confidence: 0.9 }) });
    }
  }
};

beforeEach(() => {
  [nowS, sockets, errors] = [100, [], []];
});

const planner = (options) =>
  new Tilehalo({ url: "http://127.0.0.1:8000", ...GRID, onError: (error) => errors.push(error.message), ...options });
const connect = (options) => planner({ onPrediction: () => {}, ...options });
const startsOf = ({ tiles }) => tiles.map((fifths) => fifths / 5);
const near = (value, expected, slack) => assert.ok(Math.abs(value - expected) <= slack, `${value} for ${expected}`);
const spanS = ({ times_s }) => times_s.at(-1) - times_s[0];
const answered = (plan) => (sockets.at(-1).answer(), plan);
const lastSent = () => sockets.at(-1).sent.at(-1);

function frames(client, seconds, { hz = 100, pose = () => [0, 0], video, server = (socket) => socket.answer() } = {}) {
  for (let frame = 0; frame < Math.round(seconds * hz); frame++) {
    nowS += 1 / hz;
    if (video && !video.paused) video.currentTime += (video.playbackRate ?? 1) / hz;
    client.update(pose(), video);
    if (sockets.length) server(sockets.at(-1));
  }
}

for (const hz of [24, 60, 72, 90, 120, 1000]) {
  test(`thins ${hz} frames a second, and sends each pose once`, () => {
    frames(connect(), 10, { hz });
    const { sent } = sockets[0];
    const times = sent.flatMap((message) => message.times_s);
    assert.ok(sent.length >= 45 && sent.length <= 52, `${sent.length} messages`);
    assert.ok(times.length >= 80 && times.length <= 160, `${times.length} poses`);
    assert.ok(times.slice(1).every((time, index) => time > times[index]));
    assert.equal(sent.filter((message) => message.reset).length, 1);
  });
}

test("answers with a ring before any pose or reply", () => {
  const client = connect({ yawOffsetDeg: 90 });
  assert.deepEqual(client.tiles(2), { source: "ring", tiles: ring([90, 0], GRID) });
});

test("falls back to a ring around the newest view while the server is late, and comes back", () => {
  const client = connect();
  frames(client, 1);
  frames(client, 0.5, { server: () => {} });
  assert.equal(client.tiles(2).source, "server");
  frames(client, 1, { server: () => {}, pose: () => [170, 20] });
  assert.deepEqual(client.tiles(2), { source: "ring", tiles: ring([170, 20], GRID) });
  assert.ok(sockets[0].sent.length - sockets[0].answered <= 4, "messages pile up behind a slow server");
  frames(client, 0.1);
  assert.equal(client.tiles(2).source, "server");
});

test("hangs up on a silent server, and on one that never opens", () => {
  const client = connect();
  frames(client, 3.8, { server: () => {} });
  assert.deepEqual(sockets.map((socket) => socket.readyState), [3, 1]);
  sockets[1].readyState = 0;
  frames(client, 4, { server: () => {} });
  assert.equal(sockets[1].readyState, 3);
  assert.deepEqual(errors, ["tilehalo: the server is silent"]);
});

for (const hz of [10, 1000]) {
  test(`after a drain it reconnects quietly, as the same viewer, with the last minute of ${hz} Hz poses`, () => {
    const client = connect();
    frames(client, 90, { hz });
    sockets[0].onclose({ code: 1012 });
    assert.equal(client.tiles(2).source, "server");
    frames(client, 0.5, { hz });
    const [first] = sockets[1].sent;
    assert.ok(first.reset && first.history.length < 700 && first.viewer.length > 15);
    near(spanS(first), 60, 0.11);
    assert.deepEqual([first.viewer, errors], [sockets[0].sent[0].viewer, []]);
  });
}

test("each client has a name of its own, unless the page gives one", () => {
  for (const viewer of [undefined, undefined, "ada"]) connect({ viewer }).update([0, 0]);
  const [first, second, third] = sockets.map(({ sent }) => sent[0].viewer);
  assert.deepEqual([first === second, third], [false, "ada"]);
});

test("a new video needs no reset, and the places of the old one are not sent again", () => {
  const client = connect({ videoId: "reef" });
  frames(client, 10, { video: { currentTime: 0 }, pose: () => [120, 0] });
  client.configure({ videoId: "dunes" });
  const video = { currentTime: 0 };
  frames(client, 3, { video });
  assert.equal(sockets[0].sent.filter(({ reset }) => reset).length, 1);
  sockets[0].onclose({ code: 1012 });
  frames(client, 0.5, { video });
  assert.ok(spanS(sockets[1].sent[0]) > 3 && sockets[1].sent[0].history.every(([yaw]) => yaw === 0));
});

test("poses from before a seek are not sent again as if they led up to the new scene", () => {
  const client = connect({ videoId: "reef" });
  frames(client, 10, { video: { currentTime: 0 } });
  const video = { currentTime: 80 };
  frames(client, 5, { video });
  sockets[0].onclose({ code: 1012 });
  frames(client, 0.5, { video });
  const [before, after] = sockets[1].sent;
  assert.deepEqual([before.reset, before.video.rate, after.reset, after.video.rate], [true, 0, false, 1]);
  near(spanS(before), 10, 0.2);
  near(after.video.time_s - spanS(after), 80, 0.2);
});

test("backs off from an overloaded server, says so once, and starts afresh after a reply", () => {
  const client = connect();
  frames(client, 60, { server: (socket) => socket.onclose?.({ code: 1013 }) });
  assert.ok(sockets.length >= 8 && sockets.length <= 20, `${sockets.length} tries`);
  assert.deepEqual(errors, ["tilehalo: the server is overloaded"]);
  frames(client, 13);
  const tries = sockets.length;
  sockets.at(-1).onclose({ code: 1006 });
  frames(client, 0.4);
  assert.equal(sockets.length, tries + 1);
});

test("a socket that the browser forbids costs no frame", (context) => {
  context.mock.method(globalThis, "WebSocket", function () {
    throw new Error("mixed content");
  });
  const client = connect();
  frames(client, 1);
  assert.equal(client.tiles(2).source, "ring");
  assert.deepEqual(errors, ["tilehalo: mixed content"]);
});

test("sends the poses of a refused message again", () => {
  const client = connect();
  frames(client, 1);
  frames(client, 0.5, { server: (socket) => socket.answer({ detail: [{ msg: "bad coverage" }] }) });
  assert.ok(lastSent().reset && lastSent().history.length > 10);
  assert.equal(errors.length, 1);
  assert.match(errors[0], /bad coverage/);
});

for (const [segmentS, playbackRate] of [[1, 1], [1, 2], [1, 0.5], [2, 1], [0.5, 1]]) {
  test(`finds ${segmentS} s segments on a clock that plays at ${playbackRate}`, () => {
    const client = connect({ segmentS, videoId: "reef" });
    const video = { currentTime: 30.013, playbackRate };
    for (let frame = 0; frame < 300; frame++) {
      frames(client, 0.01, { video });
      const startS = Math.ceil(video.currentTime / segmentS + 1) * segmentS;
      const starts = startsOf(client.tiles(startS));
      assert.equal(starts.length, 1);
      near(starts[0], startS, 0.21);
    }
  });
}

for (const loop of [true, false]) {
  test(`at 29.2 s of 30, with loop ${loop}, segment 2 is 2.8 s ahead`, async () => {
    const client = connect({ videoId: "reef" });
    frames(client, 1.2, { video: { currentTime: 28, duration: 30, loop } });
    assert.deepEqual(startsOf(client.tiles(2)), [32]);
    await answered(client.plan(2, OFFER));
    assert.equal(lastSent().tiles.start_s, 2.8);
  });
}

test("a segment that is behind the playhead of a video of unknown length gets the ring", () => {
  const client = connect();
  frames(client, 1.2, { video: { currentTime: 28 } });
  assert.equal(client.tiles(2).source, "ring");
});

test("after a seek, the segment in play gets its own tiles", () => {
  const client = connect({ videoId: "reef", segmentS: 2 });
  frames(client, 1, { video: { currentTime: 0 } });
  frames(client, 0.1, { video: { currentTime: 80.4 } });
  assert.deepEqual([80, 82].map((startS) => startsOf(client.tiles(startS))), [[80.4], [82]]);
});

test("the segment in play never gets the next one's tiles, and is polled once it is asked for", () => {
  const client = connect({ videoId: "reef" });
  const video = { currentTime: 0 };
  frames(client, 5.2, { video });
  assert.equal(client.tiles(5).source, "ring");
  frames(client, 0.25, { video });
  near(startsOf(client.tiles(5))[0], 5.4, 0.01);
});

test("a 2 s segment that begins at 15 gets both that it overlaps, and then its own", () => {
  const client = connect({ videoId: "reef", segmentS: 2 });
  const video = { currentTime: 12 };
  frames(client, 0.5, { video });
  assert.deepEqual(startsOf(client.tiles(15)).sort(), [14, 16]);
  frames(client, 0.25, { video });
  assert.deepEqual(startsOf(client.tiles(15)), [15]);
});

test("without a video, a segment's start counts from now; past 5 s there is only the ring", () => {
  const client = connect();
  frames(client, 1);
  assert.deepEqual([0, 2, 4, 4.7].map((startS) => startsOf(client.tiles(startS))), [[0], [2], [4], [4]]);
  assert.equal(client.tiles(5).source, "ring");
});

for (const stopped of [{ paused: true }, { readyState: 2 }]) {
  test(`a video with ${JSON.stringify(stopped)} has rate 0, and its segments stay put`, () => {
    const client = connect({ videoId: "reef" });
    frames(client, 1, { video: { currentTime: 9.4 } });
    client.update([0, 0], { currentTime: 10.4, ...stopped });
    assert.deepEqual(lastSent().video, { id: "reef", time_s: 10.4, rate: 0 });
    frames(client, 3, { video: { currentTime: 10.4, paused: true } });
    assert.deepEqual(startsOf(client.tiles(12)), [12]);
  });
}

test("a seek keeps the motion, and drops what was said about the old scene", () => {
  const client = connect({ videoId: "reef" });
  const video = { currentTime: 10 };
  frames(client, 1, { video });
  frames(client, 0.3, { video, server: () => {} });
  const { answered, sent } = sockets[0];
  const owed = sent.length - answered;
  client.update([0, 0], { currentTime: 80 });
  assert.deepEqual([lastSent().video.time_s, lastSent().reset], [80, false]);
  const late = { data: JSON.stringify({ tiles: [{ end_s: 5, halo: [7] }] }) };
  for (let reply = 0; reply < owed; reply++) sockets[0].onmessage(late);
  assert.equal(client.tiles(81).source, "ring");
  sockets[0].onmessage(late);
  assert.deepEqual(client.tiles(81).tiles, [7]);
});

for (const lost of [null, [NaN, 0], { x: 0, y: 0, z: 0, w: 0 }]) {
  test(`frames with ${JSON.stringify(lost)} send nothing, and a long loss keeps the server's memory`, () => {
    const client = connect();
    frames(client, 2);
    const sent = sockets[0].sent.length;
    frames(client, 2, { pose: () => lost });
    assert.deepEqual([sockets[0].sent.length, client.tiles(1).source], [sent, "ring"]);
    client.update([50, 0]);
    assert.deepEqual([lastSent().reset, lastSent().history.at(-1)], [false, [50, 0]]);
  });
}

for (const [name, change, yawDeg] of [
  ["a recentred headset", (client) => client.recentre(), 0],
  ["a turned picture", (client) => client.configure({ yawOffsetDeg: -120 }), 120],
]) {
  test(`${name} is not taken for a jump of the head`, () => {
    const client = connect();
    frames(client, 3, { pose: () => [40 * (nowS - 100), 5] });
    change(client);
    assert.equal(client.tiles(1).source, "ring");
    frames(client, 0.01, { pose: () => [yawDeg, 5] });
    const { reset, history, times_s } = lastSent();
    assert.ok(reset && history.length > 25);
    history.forEach(([yaw], index) => assert.ok(Math.abs(yaw - 40 * (times_s[index] - nowS)) < 0.5));
  });
}

const pitched = (pitchDeg, yawDeg) => {
  // A head that looks up by pitchDeg, and then turns right about its own neck.
  const [p, y] = [pitchDeg, -yawDeg].map((deg) => (deg * Math.PI) / 360);
  return [Math.sin(p) * Math.cos(y), Math.cos(p) * Math.sin(y), Math.sin(p) * Math.sin(y), Math.cos(p) * Math.cos(y)];
};

test("recentring while lying down lays the whole past along the new horizon", () => {
  const client = connect({ yawOffsetDeg: 90 });
  frames(client, 40, { pose: () => pitched(80, 2 * (nowS - 100)) });
  client.recentre();
  frames(client, 0.01, { pose: () => pitched(0, 0) });
  const { reset, history, times_s } = lastSent();
  assert.ok(reset && spanS(lastSent()) > 39);
  history.forEach(([yaw, pitch], index) => near(Math.hypot(yaw - 90 - 2 * (times_s[index] - nowS), pitch), 0, 0.1));
});

test("recentring from angles undoes pitch too, also after tracking was lost", () => {
  const client = connect();
  frames(client, 3, { pose: () => [40, 70] });
  frames(client, 3, { pose: () => null });
  client.recentre();
  frames(client, 0.01);
  assert.ok(lastSent().history.length > 25 && lastSent().history.flat().every((deg) => deg === 0));
});

for (const [given, view] of [
  [[10, 347], [10, -13]],
  [[350, -347], [-10, 13]],
  [[10, 270], [10, -90]],
  [[10, 90.001], [10, 90]],
  [[10, 100], [-170, 80]],
  [new Float32Array([10, -100]), [-170, -80]],
]) {
  test(`reads [${given}] as [${view}]`, () => {
    connect().update(given);
    assert.deepEqual(lastSent().history, [view]);
  });
}

test("says once that a video's clock is in milliseconds, and does not name the video by it", () => {
  const client = connect({ videoId: "reef" });
  frames(client, 3, { video: { get currentTime() { return 1000 * nowS; }, set currentTime(_) {} } });
  assert.deepEqual([errors, lastSent().video], [["tilehalo: currentTime is in milliseconds"], undefined]);
});

test("a page that only plans sends one message for each segment, with each pose once", async () => {
  const client = planner({ videoId: "reef" });
  const video = { currentTime: 0 };
  for (let startS = 3; startS < 13; startS++) {
    frames(client, 1, { video });
    const { quality, source, bytes, overBudget } = await answered(client.plan(startS, OFFER));
    assert.deepEqual([quality.indexOf(1), source, bytes, overBudget], [7, "server", 7400, false]);
    const { tiles, fields, video: named } = lastSent();
    assert.deepEqual([tiles.start_s, tiles.segment_s, tiles.segments, fields], [2, 1, 1, ["tiles.share"]]);
    assert.deepEqual(named, { id: "reef", time_s: startS - 2, rate: 1 });
  }
  const times = sockets[0].sent.flatMap((message) => message.times_s);
  assert.equal(sockets[0].sent.length, 10);
  assert.ok(times.slice(1).every((time, index) => time > times[index] && time < times[index] + 0.11));
  client.tiles(14);
  frames(client, 1, { video });
  assert.deepEqual([sockets[0].sent.length, client.tiles(14).source], [15, "server"]);
});

for (const [name, startS, asked] of [["in play", 10, [0, 0.6]], ["over 5 s ahead", 30, [4.8, 0.2]]]) {
  test(`plans a segment that is ${name}`, async () => {
    const client = planner();
    frames(client, 0.4, { video: { currentTime: 10 } });
    assert.equal((await answered(client.plan(startS, OFFER))).source, "server");
    assert.deepEqual([lastSent().tiles.start_s, lastSent().tiles.segment_s], asked);
  });
}

test("a plan sees a seek that no frame has shown yet", async () => {
  const client = planner({ videoId: "reef" });
  const video = { currentTime: 10 };
  frames(client, 1, { video });
  video.currentTime = 80;
  await answered(client.plan(81, OFFER));
  assert.deepEqual([lastSent().video.time_s, lastSent().tiles.start_s], [80, 1]);
});

test("a late server costs the deadline, and its reply is not given to the next plan", async (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const client = planner({ yawOffsetDeg: 90 });
  frames(client, 1, { pose: () => [10, 20] });
  let late;
  client.plan(2, { ...OFFER, deadlineS: 0.1 }).then((plan) => (late = plan));
  for (const [ms, source] of [[99, undefined], [1, "spread"]]) {
    context.mock.timers.tick(ms);
    await new Promise(setImmediate);
    assert.equal(late?.source, source);
  }
  assert.deepEqual(late.share, spread([100, 20], 2.5, GRID));
  const next = client.plan(3, OFFER);
  sockets[0].onmessage({ data: JSON.stringify({ tiles: [{ share: late.share }] }) });
  sockets[0].answered++;
  assert.equal((await answered(next)).quality.indexOf(1), 7);
});

for (const [name, mishap] of [
  ["hangs up", () => sockets[0].onclose({ code: 1013 })],
  ["fails", () => sockets[0].answer({ detail: "the model failed" })],
  ["is let go", (client) => client.close()],
]) {
  test(`a plan waits no longer for a server that ${name}`, async (context) => {
    context.mock.timers.enable({ apis: ["setTimeout"] });
    const client = planner();
    assert.equal((await client.plan(2, OFFER)).source, "spread"); // there is no pose yet
    frames(client, 1);
    const plan = client.plan(2, OFFER);
    mishap(client);
    assert.deepEqual([(await plan).source, (await plan).bytes], ["spread", 7400]);
  });
}

for (const [code, source] of [[1001, "server"], [1012, "server"], [1013, "spread"]]) {
  test(`a plan just after a close with ${code} comes from the ${source}`, async () => {
    const client = planner();
    frames(client, 1);
    sockets[0].onclose({ code });
    assert.equal((await answered(client.plan(2, OFFER))).source, source);
  });
}

test("plans wait for a socket that is opening, and many are answered in turn", async () => {
  const client = planner();
  client.update([0, 0]);
  sockets[0].readyState = 0;
  const plans = Array.from({ length: 9 }, (_, startS) => client.plan(startS, OFFER));
  sockets[0].readyState = 1;
  sockets[0].onopen();
  assert.equal(sockets[0].sent.length, 4);
  assert.ok((await answered(Promise.all(plans))).every(({ source }) => source === "server"));
});

test("a plan that a recentring overtakes is asked again in the new frame", async () => {
  const client = planner();
  frames(client, 1, { pose: () => [90, 0] });
  const plan = client.plan(2, OFFER);
  client.recentre();
  sockets[0].answer();
  frames(client, 0.01);
  assert.deepEqual([(await plan).source, sockets[0].sent.length, lastSent().history[0]], ["server", 2, [0, 0]]);
});

test("options that leave the answers right do not drop them", () => {
  const client = connect();
  frames(client, 1);
  client.configure({ ...GRID, fovDeg: [100, 90], coverage: 0.8, key: "" });
  assert.equal(client.tiles(2).source, "server");
  client.configure({ projection: "eac" });
  assert.equal(client.tiles(2).source, "ring");
});

test("keeps a gateway's path, and offers the key as a subprotocol only", () => {
  const key = "a/b+c=ü???>>>";
  connect({ url: "https://127.0.0.1/halo", key: ` ${key}\n` }).update([0, 0]);
  assert.equal(sockets[0].url, "wss://127.0.0.1/halo/stream");
  assert.deepEqual(sockets[0].protocols, ["tilehalo", `bearer.${Buffer.from(key).toString("base64url")}`]);
});

test("stays closed", () => {
  const client = connect();
  frames(client, 1);
  client.close();
  client.configure({ key: "another" });
  frames(client, 10);
  assert.deepEqual([sockets.length, sockets[0].readyState, client.tiles(1).source], [1, 3, "ring"]);
});

test("refuses mistakes by name", async () => {
  assert.throws(() => connect({ fov_deg: [90, 90] }), /unknown option "fov_deg"/);
  assert.throws(() => connect({ rows: undefined }), /columns and rows/);
  assert.throws(() => connect({ url: "localhost:8000" }), /http\(s\) URL/);
  assert.throws(() => connect().update([1, 2, 3]), /quaternion/);
  assert.throws(() => connect().update({ x: 0, y: 1, z: 0, order: "XYZ" }), /quaternion/);
  assert.throws(() => connect().tiles(), /start/);
  assert.throws(() => connect().update(["10", "5"]), /as numbers/);
  assert.throws(() => connect({ fovDeg: [1.7, 1.5] }), /radians/);
  assert.throws(() => connect({ segmentS: 2000 }), /seconds/);
  assert.throws(() => connect({ projection: "cube" }), /cubemap/);
  for (const video of [{ currentTime: () => 3 }, { currentTime: 3, paused: () => false }, { current: {} }, 3]) {
    assert.throws(() => connect().update([0, 0], video), /<video> element.*video\.js/);
  }
  for (const [name, value] of [
    ["sizes", [[1, 2]]],
    ["sizes", Array(72).fill([1, undefined])],
    ["sizes", Array(72).fill([1, 2]).fill([1], 9)],
    ["budgetBytes", undefined],
    ["budget_bytes", 9],
    ["utility", [2, 1]],
    ["held", Array(72).fill(2)],
    ["deadlineS", 250],
  ]) {
    await assert.rejects(connect().plan(2, { ...OFFER, [name]: value }), new RegExp(name));
  }
});
