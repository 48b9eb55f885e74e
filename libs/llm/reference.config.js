// The checks against other implementations, which need Python. docs/contributing.md describes them.
module.exports = {
  ...require('../../jest.preset.js'),
  displayName: 'reference',
  testMatch: ['<rootDir>/src/testing/checks/*.check.ts'],
  testTimeout: 600_000,
};
