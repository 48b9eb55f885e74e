/// <reference lib="esnext.disposable" preserve="true" />
/**
 * Groups of contexts, copies between them, and memory that they share. Start from {@link openGroup}.
 *
 * @packageDocumentation
 */

// First, for the `require` that it gives an ES module bundle.
import '@warpline/cuda-core';

export { type GroupOptions, openGroup } from './open-group';
export type { Group } from './group';
export type { GroupModule } from './group-module';
export type { Link, LinkStatus } from './topology/topology';
export type { CopyOptions, CopyResult, FanOutOptions, GatherOptions } from './copy/options';
export { GroupError, type MemberFailure } from './group-error';
