module.exports = { ...require('../../jest.preset.js'), displayName: 'gpu-bundle' };
