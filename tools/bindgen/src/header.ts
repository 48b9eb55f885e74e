/** A C declaration: a parameter or a member. */
export interface Declaration {
  name: string;
  /** The base type, without qualifiers or stars. */
  type: string;
  isConst: boolean;
  pointerDepth: number;
  isArray: boolean;
}

/** A member of a struct. One that is itself an inline struct or union has members of its own. */
export interface Member extends Declaration {
  members?: Member[];
}

/** What the preprocessed `cuda.h` declares. */
export interface Header {
  macros: Map<string, string>;
  /** Typedefs that are neither enums nor structs. */
  aliases: Map<string, Declaration>;
  enums: Map<string, string[]>;
  structs: Map<string, Member[]>;
  /** Parameters, by exported symbol. */
  functions: Map<string, Declaration[]>;
}

/** Splits at the semicolons that are outside all braces. */
function statements(text: string): string[] {
  const found: string[] = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of text.matchAll(/[{};]/g)) {
    if (token === '{') depth++;
    else if (token === '}') depth--;
    else if (depth === 0) {
      found.push(text.slice(start, index).trim());
      start = index + 1;
    }
  }
  return found;
}

function parseDeclaration(text: string): Declaration {
  const callback = /\(\s*\*\s*(\w+)\s*\)\s*\(/.exec(text);
  if (callback) {
    return { name: callback[1], type: 'void', isConst: false, pointerDepth: 1, isArray: false };
  }
  const words = text.replace(/\[.*\]|\b(const|struct|enum|union)\b/g, ' ').match(/\w+/g);
  if (!words || words.length < 2 || /[,:]/.test(text)) {
    throw new Error(`Cannot read the declaration "${text}"`);
  }
  return {
    name: words[words.length - 1],
    type: words.slice(0, -1).join(' '),
    isConst: /^\s*const\b/.test(text),
    pointerDepth: text.split('*').length - 1,
    isArray: text.includes('['),
  };
}

function parseMembers(body: string): Member[] {
  return statements(body).flatMap((statement): Member[] => {
    const inline = /^(?:struct|union)[^{]*\{(.*)\}(.*)$/.exec(statement);
    if (!inline) return [parseDeclaration(statement)];
    const members = parseMembers(inline[1]);
    return inline[2].trim() ? [{ ...parseDeclaration(`inline ${inline[2]}`), members }] : members;
  });
}

function addStatement(header: Header, statement: string): void {
  const compound = /^(?:typedef )?(enum|struct|union) ?(\w*) ?\{(.*)\} ?(\w*)$/.exec(statement);
  const prototype = /^CUresult (\w+) ?\((.*)\)$/.exec(statement);
  if (compound) {
    const [, kind, tag, body, typedef] = compound;
    if (kind === 'enum') {
      const members = body.split(',').flatMap((member) => /\w+/.exec(member)?.[0] ?? []);
      header.enums.set(typedef || tag, members);
    } else header.structs.set(typedef || tag, parseMembers(body));
  } else if (prototype) {
    const list = prototype[2].trim();
    const parameters = ['', 'void'].includes(list) ? [] : list.split(',').map(parseDeclaration);
    header.functions.set(prototype[1], parameters);
  } else if (statement.startsWith('typedef ')) {
    const alias = parseDeclaration(statement.slice('typedef '.length));
    header.aliases.set(alias.name, alias);
  } else throw new Error(`Cannot read the statement "${statement}"`);
}

/** Reads preprocessed C. It knows the forms that `cuda.h` uses, and refuses any other. */
export function parseHeader(text: string): Header {
  const defines = text.matchAll(/^#define (\w+) (.*)$/gm);
  const header: Header = {
    macros: new Map([...defines].map(([, name, value]) => [name, value.trim()])),
    aliases: new Map(),
    enums: new Map(),
    structs: new Map(),
    functions: new Map(),
  };
  const code = text
    .replace(/^\s*#.*$/gm, '')
    .replace(/__attribute__\(\(\w+\)\)|_Alignas\(\d+\)/g, '')
    .replace(/\s+/g, ' ');
  for (const statement of statements(code)) addStatement(header, statement);
  return header;
}

/** Follows typedefs down to a built-in type, an enum, a struct or a pointer. */
export function resolveType(header: Header, type: string): string {
  const alias = header.aliases.get(type);
  return alias && alias.pointerDepth === 0 ? resolveType(header, alias.type) : type;
}
