module.exports = { ...require('../../jest.preset.js'), displayName: 'install-check' };
