import { mathModule } from '../kernels/generated/math';

let definitions: Map<string, string> | undefined;

/** The functions and tables of `math.cu`, by name. */
function split(): Map<string, string> {
  const ptx = mathModule.ptx.replaceAll('.visible ', '');
  const items = /^\.global .*?([\w$]+)\[.*$|^\.func\s+(?:\(.*?\)\s*)?([\w$]+)\([^;{]*\{[^]*?^\}$/gm;
  return new Map(Array.from(ptx.matchAll(items), ([text, table, name]) => [table ?? name, text]));
}

/** The PTX of these functions, after that of all they use. The driver would parse the rest in vain. */
export function link(names: Iterable<string>): string {
  const all = (definitions ??= split());
  const [seen, texts] = [new Set<string>(), [] as string[]];
  const add = (name: string) => {
    const text = all.get(name);
    if (text === undefined || seen.has(name)) return;
    seen.add(name);
    text.match(/[\w$]+/g)?.forEach(add);
    texts.push(text);
  };
  [...names].forEach(add);
  return texts.join('\n');
}
