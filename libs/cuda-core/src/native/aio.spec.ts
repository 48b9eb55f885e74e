import { spawnSync } from 'node:child_process';
import { AIOCB, bindAio, EAGAIN, EINPROGRESS, LIO_NOWAIT, LIO_WAIT, SIGEV_NONE } from './aio';
import { UCONTEXT } from './copy-thread';

const usable = bindAio() !== undefined && spawnSync('cc', ['--version']).status === 0;

(usable ? it : it.skip)(
  'lays out aiocb and ucontext_t as the C compiler does (needs glibc and cc)',
  () => {
    const facts = [
      `sizeof(struct aiocb) == ${AIOCB.size}`,
      `LIO_WAIT == ${LIO_WAIT} && LIO_NOWAIT == ${LIO_NOWAIT} && LIO_READ == 0`,
      `SIGEV_NONE == ${SIGEV_NONE}`,
      `EAGAIN == ${EAGAIN} && EINPROGRESS == ${EINPROGRESS}`,
      ...Object.entries(AIOCB.offsets).map(
        ([name, at]) => `offsetof(struct aiocb, ${name}) == ${at}`,
      ),
      `sizeof(ucontext_t) <= ${UCONTEXT.size}`,
      ...Object.entries(UCONTEXT.offsets).map(
        ([name, at]) => `offsetof(ucontext_t, ${name}) == ${at}`,
      ),
    ];
    const input = [
      ...['aio', 'errno', 'stddef', 'ucontext'].map((header) => `#include <${header}.h>`),
      ...facts.map((fact) => `_Static_assert(${fact}, "${fact}");`),
    ].join('\n');
    const { status, stderr } = spawnSync('cc', ['-fsyntax-only', '-xc', '-'], {
      input,
      encoding: 'utf8',
    });
    expect([status, stderr]).toEqual([0, '']);
  },
);
