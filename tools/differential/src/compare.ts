import { columnsOf, type Case, type Column, type Tolerance } from './cases/case';
import {
  decodeFloat,
  formatValue,
  lanesOf,
  layoutOf,
  readValue,
  unitInLastPlace,
  type FloatFormat,
} from './cases/value-types';

const EXAMPLES = 3;

/**
 * Says where the simulator's outputs differ from the GPU's by more than the case allows: how many
 * values do, and the first few with their operands. Returns nothing if they agree.
 */
export function describeMismatch(
  testCase: Case,
  gpu: Uint8Array,
  simulator: Uint8Array,
  examples = EXAMPLES,
): string | undefined {
  if (Buffer.compare(gpu, simulator) === 0) return undefined;
  if (gpu.length !== simulator.length) {
    return `${testCase.id}: the GPU gave ${gpu.length} bytes, the simulator ${simulator.length}`;
  }
  let start = 0;
  const mismatches = columnsOf(testCase, 'output').flatMap((column) => {
    const end = start + column.data.length;
    const found = mismatchesIn(
      testCase,
      column,
      gpu.subarray(start, end),
      simulator.subarray(start, end),
    );
    start = end;
    return found;
  });
  if (mismatches.length === 0) return undefined;
  const heading = `${testCase.id}: ${mismatches.length} of its values differ`;
  return [heading, ...mismatches.slice(0, examples)].join('\n  ');
}

function mismatchesIn(testCase: Case, column: Column, gpu: Uint8Array, simulator: Uint8Array) {
  const { name, type } = column;
  const { bytes, float } = layoutOf(type);
  const inputs = testCase.rowWise ? columnsOf(testCase, 'input') : [];
  const mismatches: string[] = [];
  for (let row = 0; row < gpu.length / bytes; row++) {
    const [expected, actual] = [readValue(gpu, type, row), readValue(simulator, type, row)];
    if (expected === actual) continue;
    const operands = inputs.map((input) => readValue(input.data, input.type, row));
    if (testCase.exclusion?.when(operands)) continue;
    const actualLanes = lanesOf(actual, type);
    const agrees = (lane: bigint, index: number) =>
      lane === actualLanes[index] ||
      (float && closeEnough(lane, actualLanes[index], float, testCase.tolerance));
    if (lanesOf(expected, type).every(agrees)) continue;
    const given = operands.map((bits, index) => formatValue(bits, inputs[index].type)).join(', ');
    mismatches.push(
      `${name}[${row}]${given && ` of ${given}`}: ` +
        `GPU ${formatValue(expected, type)}, simulator ${formatValue(actual, type)}`,
    );
  }
  return mismatches;
}

function closeEnough(
  expectedBits: bigint,
  actualBits: bigint,
  format: FloatFormat,
  tolerance?: Tolerance,
): boolean {
  const [expected, actual] = [decodeFloat(expectedBits, format), decodeFloat(actualBits, format)];
  // NaNs, infinities and the sign of zero are the ISA's special cases, which have no error.
  if (!tolerance || ![expected, actual].every(Number.isFinite) || expected === actual) return false;
  const { ulps = 0, relative = 0, absolute = 0 } = tolerance;
  const magnitude = Math.max(Math.abs(expected), Math.abs(actual));
  const ulp = unitInLastPlace(magnitude, format);
  // The bounds are on the distance from the exact result, which the simulator has to round.
  return (
    Math.abs(expected - actual) <= Math.max(ulps * ulp, relative * magnitude, absolute) + ulp / 2
  );
}
