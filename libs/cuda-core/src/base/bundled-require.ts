// Every entry point imports this first. Warpline is CommonJS, and where a bundler has made it part of an
// ES module, there is no `require` for Node's own modules or for koffi. esbuild's stand-in then looks for
// a global one, so that is defined here, and only in a program that would otherwise fail to start.

/** The file that this code is in now. */
function bundleFile(): string | undefined {
  const { prepareStackTrace } = Error;
  try {
    Error.prepareStackTrace = (_, [site]) => site?.getFileName();
    return new Error().stack;
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
  }
}

try {
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  require('node:module');
} catch {
  const { createRequire } = process.getBuiltinModule('node:module');
  globalThis.require = createRequire(bundleFile() ?? process.argv[1]);
}

export {};
