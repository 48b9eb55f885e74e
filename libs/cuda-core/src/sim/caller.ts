import { fileURLToPath } from 'node:url';

/** Gives the file, line and column of the JavaScript that asked for some work, if it can be told. */
export type Caller = () => string | undefined;

const FRAMES = 16;
const LAUNCHER = /^\s*at (Kernel\.launch|[^(]*cuLaunch\w+\]?) \(/;

/** Notes who is launching a kernel. The stack is formatted only if a report needs it. */
export function currentCaller(): Caller {
  const [holder, limit] = [{} as { stack?: unknown }, Error.stackTraceLimit];
  Error.stackTraceLimit = FRAMES;
  Error.captureStackTrace(holder, currentCaller);
  Error.stackTraceLimit = limit;
  return () => {
    const frames = String(holder.stack).split('\n');
    const launcher = frames.findLastIndex((frame) => LAUNCHER.test(frame));
    const place = /^\s*at (?:async )?(?:[^(]* \((.*)\)|(.*))$/.exec(frames[launcher + 1] ?? '');
    const text = launcher < 0 ? undefined : (place?.[1] ?? place?.[2]);
    return text?.startsWith('file://') ? fileURLToPath(text) : text;
  };
}
