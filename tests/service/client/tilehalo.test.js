// The client's timing and recovery, on a clock and a socket that the test drives. test_javascript.py runs this file.

import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";

const { Tilehalo, ring } = await import(process.env.TILEHALO_JS);
const GRID = { columns: 12, rows: 6 };
let nowS, sockets, errors;

performance.now = () => 1000 * nowS;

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

  /** Each segment's halo is its own number, so that a test can tell which one was picked. */
  answer(reply) {
    while (this.answered < this.sent.length) {
      const { start_s, segment_s } = this.sent[this.answered++].tiles;
      const tiles = Array.from({ length: Math.ceil((5 - start_s) / segment_s) }, (_, index) => ({
        end_s: Math.min(start_s + (index + 1) * segment_s, 5),
        halo: [index],
      }));
      this.onmessage?.({ data: JSON.stringify(reply ?? { tiles, confidence: 0.9 }) });
    }
  }
};

beforeEach(() => {
  [nowS, sockets, errors] = [100, [], []];
});

const connect = (options) =>
  new Tilehalo({ url: "http://127.0.0.1:8000", ...GRID, onError: (error) => errors.push(error.message), ...options });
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

test("after a drain it reconnects without complaint and sends the last 6 s again", () => {
  const client = connect();
  frames(client, 20);
  sockets[0].onclose({ code: 1012 });
  assert.equal(client.tiles(2).source, "server");
  frames(client, 0.5);
  const { reset, times_s } = sockets[1].sent[0];
  assert.ok(reset && Math.abs(times_s.at(-1) - times_s[0] - 6.15) <= 0.1);
  assert.deepEqual(errors, []);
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
    const client = connect({ segmentS });
    const video = { currentTime: 30.013, playbackRate };
    frames(client, 0.1, { video });
    let askedAtS = video.currentTime;
    for (let frame = 0; frame < 300; frame++) {
      const before = sockets[0].sent.length;
      frames(client, 0.01, { video });
      if (sockets[0].sent.length > before) askedAtS = video.currentTime;
      const firstS = Math.ceil(askedAtS / segmentS) * segmentS;
      assert.deepEqual(client.tiles(firstS + segmentS).tiles, [1]);
    }
  });
}

test("without a video, a segment's start counts from now; past 5 s there is only the ring", () => {
  const client = connect();
  frames(client, 1);
  assert.deepEqual([0, 2, 4, 4.7].map((startS) => client.tiles(startS).tiles[0]), [0, 2, 4, 4]);
  assert.equal(client.tiles(5).source, "ring");
});

for (const stopped of [{ paused: true }, { readyState: 2 }]) {
  test(`a video with ${JSON.stringify(stopped)} has rate 0, and its segments stay put`, () => {
    const client = connect({ videoId: "reef" });
    frames(client, 1, { video: { currentTime: 9.4 } });
    client.update([0, 0], { currentTime: 10.4, ...stopped });
    assert.deepEqual(lastSent().video, { id: "reef", time_s: 10.4, rate: 0 });
    frames(client, 3, { video: { currentTime: 10.4, paused: true } });
    assert.deepEqual(client.tiles(12).tiles, [1]);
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
  test(`frames with ${JSON.stringify(lost)} send nothing, and a long loss starts a new history`, () => {
    const client = connect();
    frames(client, 2);
    const sent = sockets[0].sent.length;
    frames(client, 2, { pose: () => lost });
    assert.deepEqual([sockets[0].sent.length, client.tiles(1).source], [sent, "ring"]);
    client.update([50, 0]);
    assert.deepEqual([lastSent().reset, lastSent().history], [true, [[50, 0]]]);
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

test("keeps a gateway's path, and offers the key as a subprotocol only", () => {
  const key = "a/b+c=ü???>>>";
  connect({ url: "https://127.0.0.1/halo", key }).update([0, 0]);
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

test("refuses mistakes by name", () => {
  assert.throws(() => connect({ fov_deg: [90, 90] }), /unknown option "fov_deg"/);
  assert.throws(() => connect({ rows: undefined }), /columns and rows/);
  assert.throws(() => connect({ url: "localhost:8000" }), /http\(s\) URL/);
  assert.throws(() => connect().update([1, 2, 3]), /quaternion/);
  assert.throws(() => connect().update({ x: 0, y: 1, z: 0, order: "XYZ" }), /quaternion/);
  assert.throws(() => connect().tiles(), /start/);
});
