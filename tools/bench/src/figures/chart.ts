import { type Figure, peerWins, times } from './figure';

const [WIDTH, LINE, LABELS, LEVEL, DOUBLING, LONGEST] = [920, 20, 500, 660, 45, 2.5];

const text = (x: number, y: number, anchor: string, words: string) =>
  `<text x="${x}" y="${y + 14}" text-anchor="${anchor}">${words.replace(/[&<]/g, (c) => `&#${c.charCodeAt(0)};`)}</text>`;

/** An SVG with a bar for each ratio to a peer, on a scale of doublings. A range is drawn at its low end. */
export function chart(figures: readonly Figure[]): string {
  const bars = figures.flatMap(({ title, peers }) => peers.map((peer) => ({ title, ...peer })));
  const marks = bars.map(({ title, name, ratios }, index) => {
    const y = LINE * (index + 1.5);
    const doublings = Math.log2(Math.min(...ratios));
    const length = Math.round(DOUBLING * Math.max(-LONGEST, Math.min(2 * LONGEST, doublings)));
    const fill = peerWins(ratios) ? '#d1742f' : '#1f6feb';
    return [
      text(LABELS, y, 'end', `${title}, beside ${name}`),
      `<rect x="${LEVEL + Math.min(length, 0)}" y="${y + 3}" width="${Math.abs(length)}" height="14" fill="${fill}"/>`,
      text(LEVEL + Math.max(length, 0) + 4, y, 'start', times(ratios)),
    ].join('');
  });
  const height = LINE * (bars.length + 2);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="11">`,
    '<rect width="100%" height="100%" fill="white"/>',
    text(LEVEL - 8, 4, 'end', '← the peer is ahead'),
    text(LEVEL + 8, 4, 'start', 'Warpline is ahead →'),
    `<path d="M${LEVEL} 6V${height - 6}" stroke="gray"/>`,
    ...marks,
    '</svg>\n',
  ].join('\n');
}
