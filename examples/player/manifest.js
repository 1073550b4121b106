// Reads the DASH manifest, and fetches and demuxes its segments.
import { BufferSource, EncodedPacketSink, Input, MP4 } from "mediabunny";

const SRD = '[schemeIdUri="urn:mpeg:dash:srd:2014"]';

/** The grid, and `tracks[tile][quality]`: tiles row by row from the top left, and the lowest quality first. */
export async function readManifest(url) {
  const response = await fetch(url, { cache: "no-store" });
  if (!response.ok) throw new Error(`${url} answered ${response.status}; run cut.py first`);
  const text = await response.text();
  const { playlists } = mpdParser.parse(text, { manifestUri: response.url });
  const byId = new Map(playlists.map((track) => [track.attributes.NAME, track]));
  const manifest = { tracks: [] };
  // mpd-parser leaves out the SRD, which says where a tile lies. cut.py writes it in units of one tile.
  for (const set of mpdParser.stringToMpdXml(text).querySelectorAll("AdaptationSet")) {
    const [, column, row, , , columns, rows] = set.querySelector(SRD).getAttribute("value").split(",").map(Number);
    const tracks = [...set.querySelectorAll("Representation")].map(({ id }) => byId.get(id));
    tracks.sort((a, b) => a.attributes.RESOLUTION.width - b.attributes.RESOLUTION.width);
    manifest.tracks[row * columns + column] = tracks;
    Object.assign(manifest, { columns, rows });
  }
  const { attributes, segments } = manifest.tracks[0].at(-1);
  return { ...manifest, tileSize: attributes.RESOLUTION, segmentS: segments[0].duration, segments: segments.length };
}

async function fetchRange({ resolvedUri, byterange: { offset, length } }) {
  const headers = { Range: `bytes=${offset}-${offset + length - 1}` };
  const response = await fetch(resolvedUri, { headers, cache: "no-store" });
  if (response.status !== 206) throw new Error(`${resolvedUri} answered ${response.status} to a request for a range`);
  return new Uint8Array(await response.arrayBuffer());
}

/** A track's header, which is fetched once, and one of its segments. */
export function fetchSegment(track, number) {
  const segment = track.segments[number];
  track.header ??= fetchRange(segment.map);
  return Promise.all([track.header, fetchRange(segment)]);
}

/** What a `VideoDecoder` needs to play a fetched segment. */
export async function demux([header, segment]) {
  const file = new Uint8Array(header.length + segment.length);
  file.set(header);
  file.set(segment, header.length);
  const input = new Input({ source: new BufferSource(file), formats: [MP4] });
  const track = await input.getPrimaryVideoTrack();
  const chunks = [];
  for await (const packet of new EncodedPacketSink(track).packets()) chunks.push(packet.toEncodedVideoChunk());
  return { config: await track.getDecoderConfig(), chunks };
}
