// The check with OpenAI's Python client.
module.exports = {
  ...require('../../jest.preset.js'),
  displayName: 'server reference',
  testMatch: ['<rootDir>/src/testing/*.check.ts'],
};
