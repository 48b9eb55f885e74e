/**
 * What sharing and loading memory need of Linux, and Node does not offer.
 *
 * @module
 */
/// <reference lib="esnext.disposable" preserve="true" />
export {
  type DescriptorMessage,
  type DescriptorServer,
  receiveDescriptors,
  serveDescriptors,
} from './descriptor-socket';
export { watchWrites, type WriteWatch } from './write-watch';
export { availableHostBytes } from '../native/pages';
