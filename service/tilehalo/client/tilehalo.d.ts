/** Degrees: 0 is straight ahead, right and up are positive. */
export type Angles = readonly [yawDeg: number, pitchDeg: number];

/** A right-handed quaternion that looks along -z, as in WebXR and three.js, or two angles. */
export type Orientation =
  | { readonly x: number; readonly y: number; readonly z: number; readonly w: number }
  | readonly [x: number, y: number, z: number, w: number]
  | Angles;

/** An `HTMLVideoElement`, or anything with its clock. */
export interface VideoClock {
  readonly currentTime: number;
  readonly playbackRate?: number;
  readonly paused?: boolean;
  readonly readyState?: number;
}

export interface Grid {
  /** Tiles across the whole equirectangular picture, up to 64. */
  columns: number;
  /** Tiles down it, up to 32. */
  rows: number;
  /** The width and height of a level viewport. Default `[100, 90]`. */
  fovDeg?: readonly [number, number];
  /** How far the fallback ring reaches past the viewport's corners, along the horizon. Default 50. */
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
  /** Seconds between messages. Default 0.2. */
  intervalS?: number;
  /** How long a reply may be overdue before the ring takes over. Default 0.8. */
  lateS?: number;
  /** The reply fields wanted. Default `["tiles.halo", "confidence"]`; `"tiles"` adds the probabilities. */
  fields?: readonly (keyof Reply | "tiles.halo")[];
  /** Gets each reply, and the time of its last pose: `performance.now()` in seconds. */
  onPrediction?: (reply: Reply, timeS: number) => void;
  /** Hears why the server is not answering, once for each cause. Default `console.warn`. */
  onError?: (error: Error) => void;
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
  tiles: { start_s: number; end_s: number; halo: number[]; probability?: number[]; partial?: boolean }[];
  audience?: number;
}

export interface Choice {
  /** `"ring"` when the server is late or away, or the segment begins more than 5 s from now. */
  source: "server" | "ring";
  /** The tiles to fetch in high quality, likeliest first, numbered row by row from the top left. */
  tiles: number[];
  /** For every tile, the chance that it is seen. Only from the server, and when `fields` has `"tiles"`. */
  probability?: number[];
  /** Under 0.5 means motion unlike the training data. Only from the server. */
  confidence?: number;
}

export class Tilehalo {
  constructor(options: Options);
  /** Changes some options. The ring answers until the server has replied under the new ones. */
  configure(changes: Partial<Options>): void;
  /** Call it every frame, also while the video is paused. Pass null while tracking is lost. */
  update(orientation: Orientation | null | undefined, video?: VideoClock): void;
  /** Call it when the next orientation will jump although the head has not: on WebXR's `reset` event. */
  recentre(): void;
  /**
   * The tiles of the segment that begins at `startS` on the video's clock, or `startS` seconds from now
   * if `update` is given no video. It answers at once, from the last reply.
   */
  tiles(startS: number): Choice;
  /** Hangs up for good. */
  close(): void;
}

/** The fallback: the tiles near a view in the picture's frame, nearest first. */
export function ring(view: Angles, grid: Grid): number[];
