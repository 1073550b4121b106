// Shows the video on a sphere, tells tilehalo where the viewer looks, and fetches what it plans.
import * as THREE from "three";
import { OrbitControls } from "three/addons/controls/OrbitControls.js";
import { Tilehalo } from "tilehalo";
import { demux, fetchSegment, readManifest } from "./manifest.js";
import { TiledVideo } from "./video.js";

const BUFFER_S = 2; // a segment is fetched when it begins this soon
const SAFETY = 0.8; // the share of the estimated throughput that a segment may use
const RECENT = 3; // the downloads behind that estimate
const WIDEST_DEG = 90; // the viewport's longer side
const BYTES_PER_MBIT = 125_000;

const element = (id) => document.getElementById(id);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

/** The view from inside a sphere that wears `picture`. `onResize` gets the viewport's sides in degrees. */
function createView(picture, onResize) {
  const renderer = new THREE.WebGLRenderer({ canvas: element("view") });
  const texture = new THREE.CanvasTexture(picture);
  Object.assign(texture, { colorSpace: THREE.SRGBColorSpace, generateMipmaps: false, minFilter: THREE.LinearFilter });
  const geometry = new THREE.SphereGeometry(100, 64, 32).scale(-1, 1, 1);
  const sphere = new THREE.Mesh(geometry, new THREE.MeshBasicMaterial({ map: texture }));
  const camera = new THREE.PerspectiveCamera();
  camera.position.x = 0.01; // the controls look at the origin, and so begin at the picture's centre
  const controls = new OrbitControls(camera, renderer.domElement);
  Object.assign(controls, { enablePan: false, enableZoom: false, rotateSpeed: -0.25 });
  let moved = true;
  controls.addEventListener("change", () => (moved = true));

  function resize() {
    const sides = [innerWidth, innerHeight];
    const focal = Math.max(...sides) / Math.tan(THREE.MathUtils.degToRad(WIDEST_DEG / 2));
    const fovDeg = sides.map((side) => Math.max(2 * THREE.MathUtils.radToDeg(Math.atan(side / focal)), 10));
    Object.assign(camera, { aspect: innerWidth / innerHeight, fov: fovDeg[1] }).updateProjectionMatrix();
    renderer.setSize(...sides, false);
    moved = true;
    onResize(fovDeg);
  }
  addEventListener("resize", resize);
  resize();

  function draw(pictureChanged) {
    if (pictureChanged) texture.needsUpdate = true;
    if (pictureChanged || moved) renderer.render(sphere, camera);
    moved = false;
  }
  return { camera, draw };
}

/** From the first request to the last byte, by the browser's own record: a busy page would see them end late. */
function secondsOnLink(timings) {
  return (Math.max(...timings.map((t) => t.responseEnd)) - Math.min(...timings.map((t) => t.startTime))) / 1000;
}

/** Fetches every segment, each in the qualities that tilehalo plans for it. */
async function download(manifest, video, halo, log) {
  const secondsPerByte = [];
  for (let number = 0; number < manifest.segments; number++) {
    const startS = number * manifest.segmentS;
    while (startS - video.currentTime > BUFFER_S) await sleep(0.02);

    // The harmonic mean of the last throughputs. With none yet, the budget is 0 and buys the lowest qualities.
    const recent = secondsPerByte.slice(-RECENT);
    const estimate = recent.length ? recent.length / sum(recent) : 0;
    const given = element("mbps").valueAsNumber * BYTES_PER_MBIT;
    const budgetBytes = manifest.segmentS * SAFETY * (given >= 0 ? given : estimate);
    const sizes = manifest.tracks.map((tracks) => tracks.map((track) => track.segments[number].byterange.length));

    const { quality, source } = await halo.plan(startS, { sizes, budgetBytes });

    performance.clearResourceTimings();
    const files = await Promise.all(manifest.tracks.map((tracks, tile) => fetchSegment(tracks[quality[tile]], number)));
    const bytes = sum(sizes.map((ladder, tile) => ladder[quality[tile]]));
    video.append(await Promise.all(files.map(demux)));
    const timings = performance.getEntriesByType("resource");
    if (timings.length) secondsPerByte.push(secondsOnLink(timings) / bytes);
    log.push({ quality, source, bytes, topBytes: sum(sizes.map((ladder) => ladder.at(-1))) });
  }
}

/** What is playing, and the bytes saved against the whole sphere in the top quality. */
function report(manifest, video, log) {
  if (!log.length) return;
  const playing = log[Math.min(Math.floor(video.currentTime / manifest.segmentS), log.length - 1)];
  const state = !video.starved ? "Playing" : log.length < manifest.segments ? "Waiting" : "Ended";
  const [bytes, topBytes] = [sum(log.map((one) => one.bytes)), sum(log.map((one) => one.topBytes))];
  const megabytes = (count) => (count / 1e6).toFixed(2);
  element("status").textContent = `${state} at ${Math.floor(video.currentTime)} s. Planned by: ${playing.source}`;
  element("saved").textContent =
    `Saved ${Math.round(100 * (1 - bytes / topBytes))}%: fetched ${megabytes(bytes)} MB, ` +
    `where the whole sphere in top quality takes ${megabytes(topBytes)} MB.`;
  const endsRow = (tile) => (tile + 1) % manifest.columns === 0;
  element("qualities").textContent = playing.quality.map((q, tile) => q + (endsRow(tile) ? "\n" : " ")).join("");
}

function fail(error) {
  element("error").textContent ||= error.message;
}

async function play() {
  if (!globalThis.VideoDecoder) throw new Error("This page needs WebCodecs, which needs https or localhost.");
  const manifest = await readManifest("tiles/video.mpd");
  const { columns, rows, segmentS } = manifest;
  const video = new TiledVideo(manifest, element("picture"), fail);
  // On this sphere a camera with no rotation faces 90° to the right of the picture's centre.
  const halo = new Tilehalo({ columns, rows, segmentS, yawOffsetDeg: 90 });
  const { camera, draw } = createView(element("picture"), (fovDeg) => halo.configure({ fovDeg }));
  const log = [];

  let lastMs = null;
  requestAnimationFrame(function frame(nowMs) {
    draw(video.advance((nowMs - (lastMs ?? nowMs)) / 1000));
    lastMs = nowMs;
    halo.update(camera.quaternion, video);
    report(manifest, video, log);
    requestAnimationFrame(frame);
  });
  await download(manifest, video, halo, log);
}

play().catch(fail);
