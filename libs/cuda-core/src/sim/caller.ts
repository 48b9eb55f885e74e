import { fileURLToPath } from 'node:url';

const FRAMES = 16;
const KNOWN_PLACES = 4096;

/** Formatting a stack is slow, and is what applies source maps, so it is done once for each place. */
const places = new Map<string, string | undefined>();

/** The stack of whoever called `currentCaller`, as a formatter gives it. */
function stack(format: typeof Error.prepareStackTrace): unknown {
  const holder: { stack?: unknown } = {};
  const { prepareStackTrace, stackTraceLimit } = Error;
  Error.prepareStackTrace = format;
  Error.stackTraceLimit = FRAMES;
  Error.captureStackTrace(holder, currentCaller);
  const formatted = holder.stack;
  Error.prepareStackTrace = prepareStackTrace;
  Error.stackTraceLimit = stackTraceLimit;
  return formatted;
}

const isKernelLaunch = (frame: NodeJS.CallSite) =>
  frame.getFunctionName() === 'launch' && frame.getTypeName() === 'Kernel';
const isDriverLaunch = (frame: NodeJS.CallSite) => /^cuLaunch/.test(frame.getMethodName() ?? '');

/**
 * The file, line and column of the JavaScript that is launching a kernel, if that can be told. It is
 * text, because a stack that was kept would keep alive the `this` of each frame.
 */
export function currentCaller(): string | undefined {
  const frames = stack((_, callSites) => callSites) as NodeJS.CallSite[];
  const index = frames.findIndex(isKernelLaunch) + 1 || frames.findLastIndex(isDriverLaunch) + 1;
  const frame = index > 0 ? frames.at(index) : undefined;
  if (!frame) return undefined;
  const key = `${frame.getFileName()}:${frame.getLineNumber()}:${frame.getColumnNumber()}`;
  if (!places.has(key)) {
    const lines = String(stack(Error.prepareStackTrace)).match(/^\s+at .*/gm);
    const place = lines?.[index]?.replace(/^\s+at (?:[^(]* \((.*)\)$)?/, '$1');
    if (places.size === KNOWN_PLACES) places.clear();
    places.set(key, place?.startsWith('file:///') ? fileURLToPath(place) : place);
  }
  return places.get(key);
}
