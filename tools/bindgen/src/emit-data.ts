import { type Header, type Member, resolveType } from './header';

/** Gives the value of a C integer expression. */
export type Evaluator = (expression: string) => number;

function constantObject(name: string, comment: string, members: string[], value: Evaluator) {
  const rows = members.map((member) => `${member}: ${value(member)},`);
  return `/** ${comment} */\nexport const ${name} = {\n${rows.join('\n')}\n} as const;`;
}

/** One object per enum, and one for the integer macros. */
export function emitEnums(header: Header, value: Evaluator): string {
  const macros = [...header.macros]
    .filter(([name, body]) => /^CU(DA)?_/.test(name) && body !== '')
    .map(([name]) => name);
  return [
    ...[...header.enums].map(([name, members]) =>
      constantObject(name, `The C enum \`${name}\`.`, members, value),
    ),
    constantObject('CUconstants', 'The integer macros of `cuda.h`.', macros, value),
  ].join('\n\n');
}

function memberPaths(header: Header, members: readonly Member[]): string[] {
  return members
    .filter(({ name }) => !/^(_|reserved|pad)/.test(name))
    .flatMap(({ name, type, members: inline, isArray, pointerDepth }) => {
      const nested = inline ?? header.structs.get(resolveType(header, type));
      const inner = nested && !isArray && pointerDepth === 0 ? memberPaths(header, nested) : [];
      return [name, ...inner.map((path) => `${name}.${path}`)];
    });
}

/** One layout per struct or union, under each of its typedef names that has no version suffix. */
export function emitStructs(header: Header, value: Evaluator): string {
  const names = new Set([...header.structs.keys(), ...header.aliases.keys()]);
  const layouts = [...names].sort().flatMap((name) => {
    const members = header.structs.get(resolveType(header, name));
    const hasPlainName = header.aliases.get(name.replace(/_v\d$/, ''))?.type === name;
    if (!members || hasPlainName) return [];
    const fields = memberPaths(header, members).map((path) => {
      const offset = value(`offsetof(${name}, ${path})`);
      return `'${path}': { offset: ${offset}, size: ${value(`sizeof(((${name} *)0)->${path})`)} },`;
    });
    return `/** The layout of \`${name}\`. */
export const ${name} = {
size: ${value(`sizeof(${name})`)},
align: ${value(`_Alignof(${name})`)},
fields: {
${fields.join('\n')}
},
} as const satisfies StructLayout;`;
  });
  return [`import type { StructLayout } from '../abi';`, ...layouts].join('\n\n');
}
