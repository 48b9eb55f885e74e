import type { Arrays } from '@warpline/array';

const [WIDTH, HEIGHT] = [76, 21];
/** The point of the top left character, and how far apart characters are. */
const [LEFT, TOP, ACROSS, DOWN] = [-2.2, -1.1, 0.04, 0.11];
/** A character for each number of steps that a point survives. */
const SHADES = '    ...,,,:::;;==++**%%%@';
const STEPS = SHADES.length - 1;

function stepsOnHost(index: number): number {
  const [cx, cy] = [(index % WIDTH) * ACROSS + LEFT, Math.floor(index / WIDTH) * DOWN + TOP];
  let [x, y, survived] = [cx, cy, 0];
  for (let step = 0; step < STEPS; step++) {
    if (x * x + y * y < 4) survived++;
    [x, y] = [x * x - y * y + cx, x * y * 2 + cy];
  }
  return survived;
}

/** Draws the Mandelbrot set with arrays, and throws if a plain loop would draw another. */
export async function mandelbrot(np: Arrays): Promise<string[]> {
  const steps = await np.scope(() => {
    const axis = (length: number) => np.arange(length).astype('float64');
    const cx = axis(WIDTH).mul(ACROSS).add(LEFT);
    const cy = axis(HEIGHT).mul(DOWN).add(TOP).reshape([HEIGHT, 1]);
    let [x, y, survived] = [cx, cy, np.zeros([HEIGHT, WIDTH])];
    for (let step = 0; step < STEPS; step++) {
      const [xx, yy] = [x.square(), y.square()];
      survived = survived.add(xx.add(yy).less(4)).evaluate();
      [x, y] = [xx.sub(yy).add(cx).evaluate(), x.mul(y).mul(2).add(cy).evaluate()];
    }
    return survived.data();
  });
  const picture = Array.from(steps as Float32Array, (count, index) => {
    if (count === stepsOnHost(index)) return SHADES[count];
    throw new Error(`Point ${index} took ${count} steps on the device, not ${stepsOnHost(index)}`);
  }).join('');
  return Array.from({ length: HEIGHT }, (_, row) =>
    picture.slice(row * WIDTH, (row + 1) * WIDTH).trimEnd(),
  );
}
