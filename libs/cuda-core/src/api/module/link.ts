import { invalid } from '../../base/checks';
import { CUjitInputType } from '../../driver/generated/enums';
import { Output } from '../../engine/caller';
import { viewAt } from '../../native/host-memory';
import type { Context } from '../context';
import { imageFor, type KnownImage, type ModuleImage, PreparedImage } from './image';
import { JitOptions } from './jit-options';

const INPUT_TYPES = {
  ptx: CUjitInputType.CU_JIT_INPUT_PTX,
  cubin: CUjitInputType.CU_JIT_INPUT_CUBIN,
  fatbin: CUjitInputType.CU_JIT_INPUT_FATBINARY,
};

/** Every part's kernels. Those that share a name go by their symbols, as within one source. */
function kernelsOf(parts: readonly KnownImage[]): KnownImage['kernels'] {
  const all = parts.flatMap(({ kernels = {} }) => Object.entries(kernels));
  const last = new Map(all);
  const shared = new Set(
    all.filter(([name, { symbol }]) => last.get(name)?.symbol !== symbol).map(([name]) => name),
  );
  return Object.fromEntries(
    all.map(([name, kernel]) => [shared.has(name) ? kernel.symbol : name, kernel]),
  );
}

/** @internal Links relocatable code into one image, which keeps what is known of each part's kernels. */
export function link(
  context: Context,
  images: readonly ModuleImage[],
  maxRegisters?: number,
): KnownImage {
  const { state, device } = context;
  state.assertCanCreate('link a module');
  if (!Array.isArray(images) || images.length === 0) {
    throw invalid('The images to link', 'an array of at least one', images);
  }
  const parts = images.map((image: ModuleImage) => imageFor(image, [device]));
  const jit = new JitOptions(maxRegisters);
  const out = new Output();
  state.call('cuLinkCreate', jit.keys.length, jit.keys, jit.values, out.memory);
  const linker = out.value;
  try {
    parts.forEach((part, index) => {
      const { kind, code } = new PreparedImage(part);
      const subject = `image ${index + 1}`;
      const input = [INPUT_TYPES[kind], code, code.length, subject] as const;
      const result = state.attempt('cuLinkAddData', linker, ...input, 0, null, null);
      state.check(result, 'cuLinkAddData', { subject, log: jit.log });
    });
    const [address, size] = [new Output(), new Output()];
    const result = state.attempt('cuLinkComplete', linker, address.memory, size.memory);
    state.check(result, 'cuLinkComplete', { log: jit.log });
    return {
      // A copy, since the linker owns the image.
      image: new Uint8Array(viewAt(address.value, size.value)).slice(),
      names: new Map(parts.flatMap(({ names = [] }) => [...names])),
      kernels: kernelsOf(parts),
    };
  } finally {
    state.attempt('cuLinkDestroy', linker);
  }
}
