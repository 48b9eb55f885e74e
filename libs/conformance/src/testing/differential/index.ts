// What tools/differential shares with the replay of its recordings.
export type { Case, Launch } from './case';
export { describeMismatch } from './compare';
export { Executor } from './executor';
export { casesOf, checkedInFamilies, type Family } from './families';
export { fingerprint, fixtureNames, readFixture, writeFixture } from './fixture';
