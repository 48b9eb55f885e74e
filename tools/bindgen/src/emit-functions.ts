import type { ArgumentKind, Binding } from './bindings';
import type { Evaluator } from './emit-data';

const TYPES: Readonly<Partial<Record<ArgumentKind, string>>> = {
  u64: 'Integer64',
  handle: 'Handle',
  ptr: 'Pointer',
  text: 'Text',
  struct: 'ArrayBufferView',
};

const RESERVED_WORDS = new Set(['function', 'in', 'new', 'var']);

function versionText(version: number): string {
  return `${Math.floor(version / 1000)}.${(version % 1000) / 10}`;
}

/** The `DriverFunctions` interface. */
export function emitFunctions(bindings: readonly Binding[]): string {
  const methods = bindings.map(({ name, symbol, since, parameters }) => {
    const list = parameters.map(
      ({ name, kind }) =>
        `${RESERVED_WORDS.has(name) ? `${name}_` : name}: ${TYPES[kind] ?? 'number'}`,
    );
    return `/** \`${symbol}\`, from CUDA ${versionText(since)}. */\n${name}(${list.join(', ')}): Status;`;
  });
  return `import type { Handle, Integer64, Pointer, Status, Text } from '../abi';

/** The CUDA driver API. A struct that is passed by value is given as its bytes. */
export interface DriverFunctions {
${methods.join('\n')}
}

/** The name of a driver function. */
export type DriverFunctionName = keyof DriverFunctions;`;
}

/** The table from which the native driver binds each function. */
export function emitPrototypes(bindings: readonly Binding[], value: Evaluator): string {
  const rows = bindings.map(({ name, symbol, since, parameters }) => {
    const kinds = parameters
      .map(({ kind, type }) => (kind === 'struct' ? `struct${value(`sizeof(${type})`)}` : kind))
      .join(' ');
    return `${name}: ['${symbol}', '${versionText(since)}', '${kinds}'],`;
  });
  return `import type { Prototype } from '../prototype';
import type { DriverFunctionName } from './functions';

/** How each driver function is exported and called. */
export const driverPrototypes: Readonly<Record<DriverFunctionName, Prototype>> = {
${rows.join('\n')}
};`;
}
