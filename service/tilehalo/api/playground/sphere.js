// Geometry for drawing. A view is [yaw, pitch] in degrees, right and up positive.

export const RADIANS = Math.PI / 180;
export const FOV_DEG = [100, 90];
/** Half the viewport's width and height, on a screen at distance 1. */
export const SCREEN = FOV_DEG.map((side) => Math.tan((side / 2) * RADIANS));

export const wrap = (yawDeg) => yawDeg - 360 * Math.round(yawDeg / 360);
export const upright = ([yawDeg, pitchDeg]) => [wrap(yawDeg), Math.min(Math.max(pitchDeg, -90), 90)];

/** Where a ray points that is given in the frame of a level view. */
export function cast([yawDeg, pitchDeg], ahead, right, up) {
  const cos = Math.cos(pitchDeg * RADIANS);
  const sin = Math.sin(pitchDeg * RADIANS);
  const level = ahead * cos - up * sin;
  const pitch = Math.atan2(ahead * sin + up * cos, Math.sqrt(level * level + right * right));
  return [yawDeg + Math.atan2(right, level) / RADIANS, pitch / RADIANS];
}

/** The ray to a point, in the frame of a level view: the inverse of `cast`. */
function rayTo([yawDeg, pitchDeg], point) {
  const [yaw, pitch, tilt] = [(point[0] - yawDeg) * RADIANS, point[1] * RADIANS, pitchDeg * RADIANS];
  const [level, height] = [Math.cos(pitch) * Math.cos(yaw), Math.sin(pitch)];
  return [
    level * Math.cos(tilt) + height * Math.sin(tilt),
    Math.cos(pitch) * Math.sin(yaw),
    height * Math.cos(tilt) - level * Math.sin(tilt),
  ];
}

export function distanceDeg(a, b) {
  const [ahead, right, up] = rayTo(a, b);
  return Math.atan2(Math.hypot(right, up), ahead) / RADIANS;
}

const away = (view, distance, bearing) =>
  cast(view, Math.cos(distance), Math.sin(distance) * Math.cos(bearing), Math.sin(distance) * Math.sin(bearing));

/** The view a `share` of the way from a to b along the shorter great circle. */
export function between(a, b, share) {
  const [, right, up] = rayTo(a, b);
  return upright(away(a, share * distanceDeg(a, b) * RADIANS, Math.atan2(up, right)));
}

const BEARINGS = Array.from({ length: 121 }, (_, index) => index * 3 * RADIANS);

/** A bearing of 0 is to the right, and one of 90 is up. */
export const pointOn = (view, radiusDeg, bearingDeg) => away(view, radiusDeg * RADIANS, bearingDeg * RADIANS);

export const circle = (view, radiusDeg) => BEARINGS.map((bearing) => away(view, radiusDeg * RADIANS, bearing));

/** The viewport's edge. */
export function frame(view) {
  return BEARINGS.map((bearing) => {
    const [right, up] = [Math.cos(bearing), Math.sin(bearing)];
    return cast(view, Math.max(Math.abs(right), Math.abs(up)), right * SCREEN[0], up * SCREEN[1]);
  });
}
