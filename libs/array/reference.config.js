module.exports = { ...require('./jest.config.js'), testMatch: ['<rootDir>/src/**/*.check.ts'] };
