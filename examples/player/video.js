// Decodes the tiles with WebCodecs, and paints them in step. Separate <video> elements would drift apart.

const FRAMES_AHEAD = 6; // decoded frames are scarce, and a decoder stops when too many are held
const MICROSECONDS = 1e6;
const [HAVE_CURRENT_DATA, HAVE_ENOUGH_DATA] = [2, 4];

class Tile {
  frames = [];
  #waiting = [];
  #decoder;
  #onError;

  constructor(onError) {
    this.#onError = onError;
    this.#decoder = new VideoDecoder({ output: (frame) => this.frames.push(frame), error: onError });
  }

  append({ config, chunks }) {
    const last = chunks.length - 1;
    this.#waiting.push(...chunks.map((chunk, i) => ({ chunk, config: i === 0 && config, last: i === last })));
  }

  decodeAhead() {
    while (this.#waiting.length && this.frames.length + this.#decoder.decodeQueueSize < FRAMES_AHEAD) {
      const { chunk, config, last } = this.#waiting.shift();
      if (config) this.#decoder.configure({ ...config, optimizeForLatency: true }); // the quality may have changed
      this.#decoder.decode(chunk);
      if (last) this.#decoder.flush().catch(this.#onError);
    }
  }
}

/** Its clock has the names of a <video>'s, which is how the tilehalo client reads it. */
export class TiledVideo {
  currentTime = 0;
  readyState = HAVE_CURRENT_DATA;
  bufferedS = 0;
  #shownS = 0; // the end of the frame that is on the canvas
  #tiles;
  #manifest;
  #pen;

  constructor(manifest, canvas, onError) {
    canvas.width = manifest.columns * manifest.tileSize.width;
    canvas.height = manifest.rows * manifest.tileSize.height;
    this.#manifest = manifest;
    this.#pen = canvas.getContext("2d");
    this.#tiles = manifest.tracks.map(() => new Tile(onError));
  }

  /** Queues the next segment of every tile. */
  append(segments) {
    segments.forEach((segment, tile) => this.#tiles[tile].append(segment));
    const last = segments[0].chunks.at(-1);
    this.bufferedS = (last.timestamp + last.duration) / MICROSECONDS;
  }

  /** Plays on, as far as every tile has frames. Says whether the canvas changed. */
  advance(elapsedS) {
    const dueS = this.currentTime + elapsedS;
    let frames = null;
    while (this.#shownS <= dueS && this.#tiles.every((tile) => tile.frames.length)) {
      frames?.forEach((frame) => frame.close()); // too late to show
      frames = this.#tiles.map((tile) => tile.frames.shift());
      this.#shownS = (frames[0].timestamp + frames[0].duration) / MICROSECONDS;
    }
    this.currentTime = Math.min(dueS, this.#shownS);
    this.readyState = this.currentTime < this.bufferedS ? HAVE_ENOUGH_DATA : HAVE_CURRENT_DATA;

    const { columns, tileSize } = this.#manifest;
    const { width, height } = tileSize;
    frames?.forEach((frame, tile) => {
      this.#pen.drawImage(frame, (tile % columns) * width, Math.floor(tile / columns) * height, width, height);
      frame.close();
    });
    for (const tile of this.#tiles) tile.decodeAhead();
    return frames !== null;
  }

  get starved() {
    return this.readyState === HAVE_CURRENT_DATA;
  }
}
