module.exports = { ...require('../../jest.preset.js'), displayName: 'model-cache' };
