module.exports = { ...require('../../jest.preset.js'), displayName: 'cuda-core' };
