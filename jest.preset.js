module.exports = {
  testEnvironment: 'node',
  testMatch: ['<rootDir>/src/**/*.spec.ts'],
  transform: { '\\.ts$': ['ts-jest', { tsconfig: '<rootDir>/tsconfig.spec.json' }] },
  // Inside jest, reading a global is some hundred times slower than reading these copies of them.
  sandboxInjectedGlobals: [
    ...['Math', 'Number', 'BigInt', 'String', 'Array', 'Object', 'Map', 'Set', 'DataView'],
    ...['Uint8Array', 'Uint32Array', 'Int32Array', 'Float32Array', 'Float64Array'],
  ],
  testTimeout: 60_000,
};
