// What the make-believe player fetches. A segment lasts 1 s. It is fixed when it enters the buffer, and seen when it plays.

import { allocate } from "../tilehalo.js";

/** The whole sphere's Mbit/s in each quality. Tiles share it equally. */
export const LADDER_MBITS = [2, 6, 18, 50];
export const BEST = LADDER_MBITS.length - 1;
const BYTES_PER_MBIT = 125_000;

const countTiles = ({ columns, rows }) => columns * rows;

function offer({ grid, mbits }) {
  const ladder = LADDER_MBITS.map((whole) => Math.floor((whole * BYTES_PER_MBIT) / countTiles(grid)));
  return { sizes: Array(countTiles(grid)).fill(ladder), budgetBytes: mbits * BYTES_PER_MBIT };
}

export class Fetcher {
  /** The segment last decided: `{grid, quality}`, with `share` if it was planned, or the halo's `probability`. */
  next;
  /** The segment in play, unless it began before the buffer had filled. */
  playing;
  #client;
  #buffer = new Map(); // a segment's start → the segment
  #question; // what `next` is being decided for

  /** `shown` stands in as `next` until the first segment is decided. */
  constructor(client, shown) {
    [this.#client, this.next] = [client, shown];
  }

  update(currentTime, settings) {
    const playingS = Math.floor(currentTime);
    const startS = playingS + settings.bufferS;
    const question = JSON.stringify([startS, settings.fetching, settings.grid]);
    const asking = question !== this.#question;
    this.#question = question;
    if (settings.fetching === "halo") this.#fetchHalo(startS, settings.grid, asking);
    else if (asking) this.#plan(startS, settings, question);
    else if (this.next?.share && settings.mbits !== this.next.mbits) this.#spend(startS, this.next, settings.mbits);

    this.playing = this.#buffer.get(playingS);
    for (const heldS of this.#buffer.keys()) if (heldS < playingS) this.#buffer.delete(heldS);
  }

  async #plan(startS, settings, question) {
    const { share, quality } = await this.#client.plan(startS, offer(settings));
    const segment = { grid: settings.grid, mbits: settings.mbits, share, quality };
    this.#buffer.set(startS, segment);
    if (question === this.#question) this.next = segment;
  }

  /** The same shares under another budget, so that the plan follows the slider with no wait. */
  #spend(startS, { grid, share }, mbits) {
    this.next = { grid, mbits, share, quality: allocate(share, offer({ grid, mbits })).quality };
    this.#buffer.set(startS, this.next);
  }

  #fetchHalo(startS, grid, entering) {
    const { tiles, probability } = this.#client.tiles(startS);
    const quality = Array(countTiles(grid)).fill(0);
    for (const tile of tiles) quality[tile] = BEST;
    this.next = { grid, quality, probability };
    if (entering) this.#buffer.set(startS, this.next);
  }
}
