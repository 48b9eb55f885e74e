import { defineSuite } from '../../case/suite';
import { eagerLoadingCases } from './eager-loading';
import { gb10Cases } from './gb10';
import { onDeviceCases } from './on-device';

export const kernelLifecycle = defineSuite('kernel-lifecycle', [
  ...eagerLoadingCases,
  ...onDeviceCases,
  ...gb10Cases,
]);
