// What the JavaScript client's `plan` costs a page, and how near it comes to the optimum: node load_tests/plan.mjs
// The socket is a stand-in that answers at once, so the times are the client's own work.

import { Tilehalo, spread } from "../service/tilehalo/client/tilehalo.js";

const GRIDS = [
  { columns: 12, rows: 6 },
  { columns: 24, rows: 12 },
  { columns: 8, rows: 6, projection: "eac" },
  { columns: 64, rows: 32 },
];
const QUALITIES = 5;
const [WARM_UP, SEGMENTS] = [100, 400];

let seed = 1;
const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
const sum = (values) => values.reduce((total, value) => total + value);
const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];

let reply; // null while the server is away
globalThis.WebSocket = class {
  static OPEN = 1;
  readyState = 1;

  constructor() {
    if (reply === null) throw new Error("away");
  }

  send() {
    queueMicrotask(() => this.onmessage({ data: reply }));
  }

  close() {}
};

/** Tiles differ tenfold, each quality about doubles the bytes, and the budget is anywhere between the ends. */
function makeSegment(grid) {
  const view = [360 * random() - 180, 80 * random() - 40];
  const share = spread(view, 4 * random() ** 2, grid).map((part) => Number(part.toFixed(4)));
  const sizes = share.map(() => {
    const base = 500 * 10 ** random();
    return Array.from({ length: QUALITIES }, (_, quality) => Math.round(base * 2 ** quality * (0.7 + 0.6 * random())));
  });
  const totals = sizes[0].map((_, quality) => sum(sizes.map((row) => row[quality])));
  const budgetBytes = Math.round(totals[0] * (totals.at(-1) / totals[0]) ** (0.05 + 0.9 * random()));
  return { view, share, sizes, budgetBytes, gains: totals.map((total) => Math.log(total / totals[0])) };
}

/** No plan gains more than this: at any price of a byte, each tile's best net gain plus the budget's worth. */
function ceiling({ sizes, budgetBytes, gains }, share) {
  const best = (tile, price) => Math.max(...gains.map((gain, q) => share[tile] * gain - price * sizes[tile][q]));
  const at = (price) => price * budgetBytes + sum(sizes.map((_, tile) => best(tile, price)));
  let [low, high] = [-40, 0]; // logs of the price
  while (high - low > 1e-4) {
    const [left, right] = [(2 * low + high) / 3, (low + 2 * high) / 3];
    if (at(Math.exp(left)) < at(Math.exp(right)) - 1e-14) high = right;
    else low = left;
  }
  return at(Math.exp(low));
}

console.log("| tiles | source | median ms | p99 ms | worst shortfall |\n| --- | --- | --- | --- | --- |");
for (const grid of GRIDS) {
  const segments = Array.from({ length: WARM_UP + SEGMENTS }, () => makeSegment(grid));
  for (const away of [false, true]) {
    reply = away ? null : "";
    const halo = new Tilehalo({ url: "http://127.0.0.1", ...grid, onError: () => {} });
    const runs = [];
    for (const segment of segments) {
      if (!away) reply = JSON.stringify({ tiles: [{ share: segment.share }] });
      halo.update(segment.view);
      const startMs = performance.now();
      const plan = await halo.plan(2, { sizes: segment.sizes, budgetBytes: segment.budgetBytes });
      runs.push({ segment, plan, ms: performance.now() - startMs });
    }
    const times = runs.slice(WARM_UP).map(({ ms }) => ms);
    const shortfalls = runs.slice(0, WARM_UP).map(({ segment, plan: { quality, share } }) => {
      return 1 - sum(quality.map((chosen, tile) => share[tile] * segment.gains[chosen])) / ceiling(segment, share);
    });
    const tiles = `${segments[0].share.length}, ${grid.projection ?? "equirect"}`;
    const figures = [0.5, 0.99].map((share) => quantile(times, share).toFixed(2));
    const worst = `${(100 * Math.max(...shortfalls)).toFixed(3)}%`;
    console.log(`| ${[tiles, runs.at(-1).plan.source, ...figures, worst].join(" | ")} |`);
  }
}
