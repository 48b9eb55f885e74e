import { u32, u8 } from '@warpline/cuda-core';
import { ModelCache, openModel } from '@warpline/model-cache';
import { execFile } from 'node:child_process';
import { closeSync } from 'node:fs';
import { promisify } from 'node:util';
import { check, checkEqual } from '../case/checks';
import { needs } from '../case/needs';
import { defineSuite } from '../case/suite';
import { step } from '../fixtures/basics';
import { stepped } from '../reference/words';

const WORDS = 1024;
const exportable = [needs.attribute('HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED')];

export const sharing = defineSuite('sharing', [
  {
    id: 'outlives-maker',
    name: 'Exported memory keeps its contents once its maker has freed it',
    needs: exportable,
    async run(rig) {
      const { context, own } = rig;
      const words = rig.random.bits(u32, WORDS);
      const [made, imported] = [0, 1].map(() => own(context.reserve(u32, WORDS)));
      const physical = own(context.allocPhysical(made.bytes));
      made.map(physical);
      await made.upload(words);
      const fd = physical.export();
      own({ [Symbol.dispose]: () => closeSync(fd) });
      await Promise.all([made[Symbol.asyncDispose](), physical[Symbol.asyncDispose]()]);

      imported.map(own(context.importPhysical(fd, physical.bytes)), 0, { readOnly: true });
      const out = rig.zeros(u32, WORDS);
      step(rig, out, imported, 1);
      checkEqual(await out.download(), stepped(words, 1), 'The imported words');
    },
  },
  {
    id: 'other-process',
    name: 'Another process attaches to cached weights, and reads the same bytes',
    needs: exportable,
    async run({ context, cuda, device, random }) {
      const bytes = random.bits(u8, WORDS);
      await using model = await openModel(bytes, { raw: true });
      await using cache = new ModelCache(model, context);
      using offer = await cache.share({ offset: 0, bytes: bytes.length });
      const args = [
        require.resolve('../fixtures/attach-main'),
        offer.name,
        `${device.ordinal}`,
        cuda.backend,
      ];
      const { stdout } = await promisify(execFile)(process.execPath, args);
      check(stdout === Buffer.from(bytes).toString('hex'), 'The other process read other bytes');
    },
  },
]);
