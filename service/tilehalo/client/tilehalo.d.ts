/** Degrees: 0 is straight ahead, right and up are positive. */
export type Angles = readonly [yawDeg: number, pitchDeg: number];

/** A right-handed quaternion that looks along -z, as in WebXR and three.js, or two angles. */
export type Orientation =
  | { readonly x: number; readonly y: number; readonly z: number; readonly w: number }
  | readonly [x: number, y: number, z: number, w: number]
  | Angles;

/** An `HTMLVideoElement`, or anything with its clock. */
export interface VideoClock {
  /** Seconds. */
  readonly currentTime: number;
  /** With it, a segment behind the playhead is taken to play after the video has looped. */
  readonly duration?: number;
  readonly loop?: boolean;
  readonly playbackRate?: number;
  readonly paused?: boolean;
  readonly readyState?: number;
}

export interface Grid {
  /** Tiles across the whole equirectangular picture or across each face of a cube, up to 64. */
  columns: number;
  /** Tiles down it, up to 32. */
  rows: number;
  /** A cube's faces are right, left, up, down, front and back, as in FFmpeg's `v360`. Default `"equirect"`. */
  projection?: "equirect" | "cubemap" | "eac";
  /** The width and height of a level viewport. Default `[100, 90]`. */
  fovDeg?: readonly [number, number];
  /** How far the ring reaches past the viewport's corners, along the horizon. Default 50. */
  marginDeg?: number;
}

export interface Options extends Grid {
  /** The server. Default: the one that this module was loaded from. */
  url?: string | URL;
  /** The server's API key, if it has one. */
  key?: string;
  /** A segment's length on the video's clock. Default 1. */
  segmentS?: number;
  /** Added to the player's yaw to get the picture's: 90 for a three.js or A-Frame sphere. Default 0. */
  yawOffsetDeg?: number;
  /** The share of the tiles seen that `tiles` should hold on average, 0.5 to 0.99. Default 0.9. */
  coverage?: number;
  /** Names the video, so that the server can use its audience. */
  videoId?: string;
  /** An opaque name for the viewer, up to 256 characters. Default: a random one, kept across reconnects. */
  viewer?: string;
  /** How long `plan` waits for the server. Default 0.25. */
  deadlineS?: number;
  /** Seconds between polls, which `tiles` and `onPrediction` start. Default 0.2. */
  intervalS?: number;
  /** How long a reply may be overdue before the ring takes over. Default 0.8. */
  lateS?: number;
  /** The fields that polls ask for. Default `["tiles.halo", "confidence"]`; `"tiles"` adds the probabilities. */
  fields?: readonly (keyof Reply | "tiles.halo" | "tiles.share")[];
  /** Gets each poll's reply, and the time of its last pose: `performance.now()` in seconds. */
  onPrediction?: (reply: Reply, timeS: number) => void;
  /** Hears why the server is not answering, once for each cause. Default `console.warn`. */
  onError?: (error: ServerError) => void;
}

export interface ServerError extends Error {
  /** `"unreachable"` is a stopped server, a wrong URL or a forbidden origin. `"clock"` is one in milliseconds. */
  code: "key-needed" | "key-refused" | "unreachable" | "overloaded" | "silent" | "refused" | "clock";
}

/** What a segment costs, and what may be spent on it. */
export interface Offer {
  /** `sizes[tile][quality]` in bytes, lowest quality first. */
  sizes: readonly ArrayLike<number>[];
  budgetBytes: number;
  /** What each quality is worth. Default: the log of its bytes over all tiles. */
  utility?: ArrayLike<number>;
  /** For each tile, the quality already fetched, or null. It costs nothing, and is never lowered. */
  held?: ArrayLike<number | null | undefined>;
}

export interface Allocation {
  /** For each tile, an index into its sizes. */
  quality: number[];
  /** What is left to fetch. */
  bytes: number;
  /** Even the cheapest qualities pass the budget. `quality` then names those. */
  overBudget: boolean;
}

export interface Plan extends Allocation {
  /** `"spread"` when the server is late or away, and the plan is made from the current view. */
  source: "server" | "spread";
  /** For each tile, the expected share of the viewport. */
  share: number[];
}

/** The server's reply, with the fields that were asked for. Positions are in the picture's frame. */
export interface Reply {
  model?: string;
  step_s?: number;
  positions?: Angles[];
  aleatoric_variance?: number[];
  epistemic_variance?: number[];
  rate?: { h: number; c: number };
  confidence?: number;
  halo_deg?: number[];
  tiles: {
    start_s: number;
    end_s: number;
    halo: number[];
    probability?: number[];
    share?: number[];
    partial?: boolean;
  }[];
  audience?: number;
}

export interface Choice {
  /** `"ring"` when the server is late or away, or has not answered for that time: it sees 5 s ahead. */
  source: "server" | "ring";
  /** The tiles to fetch in high quality, likeliest first, numbered row by row from the top left. */
  tiles: number[];
  /** For every tile, the chance that it is seen. Only from the server, and when `fields` has `"tiles"`. */
  probability?: number[];
  /** For every tile, its expected share of the viewport. Only from the server, when `fields` has `"tiles.share"`. */
  share?: number[];
  /** Under 0.5 means motion unlike the training data. Only from the server. */
  confidence?: number;
}

export class Tilehalo {
  constructor(options: Options);
  /** Changes some options. After a change of grid, video or server, `tiles` gives the ring until the next reply. */
  configure(changes: Partial<Options>): void;
  /** Call it every frame, also while the video is paused. Pass null while tracking is lost. */
  update(orientation: Orientation | null | undefined, video?: VideoClock): void;
  /** Call it when the next orientation will jump although the head has not: on WebXR's `reset` event. */
  recentre(): void;
  /**
   * A quality for each tile of the segment that begins at `startS` on the video's clock, or `startS` seconds from
   * now if `update` is given no video. It settles by the deadline, and rejects only a bad argument.
   */
  plan(startS: number, offer: Offer & { deadlineS?: number }): Promise<Plan>;
  /** The tiles of that segment that are likely to be seen. It answers at once, from the last poll. */
  tiles(startS: number): Choice;
  /** Hangs up for good. */
  close(): void;
}

/** The qualities that maximise the sum of share times utility within the budget. */
export function allocate(share: ArrayLike<number>, offer: Offer): Allocation;

/** The fallback of `plan`: each tile's expected share, `aheadS` seconds after a view in the picture's frame. */
export function spread(view: Angles, aheadS: number, grid: Grid): number[];

/** The fallback of `tiles`: those near a view in the picture's frame, nearest first. */
export function ring(view: Angles, grid: Grid): number[];
