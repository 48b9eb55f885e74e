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
  const [seen, texts] = [new Set<string>(), [] as string[]];
  const add = (name: string) => {
    const text = (definitions ??= split()).get(name);
    if (text === undefined || seen.has(name)) return;
    seen.add(name);
    text.match(/[\w$]+/g)?.forEach(add);
    texts.push(text);
  };
  [...names].forEach(add);
  return texts.join('\n');
}

const MAX_INLINED_LINES = 90;

/**
 * A short function's body as a block that works on the caller's registers, the result first. ptxas
 * does not inline a function that is called several times. `tag` keeps the block's labels apart.
 */
export function inline(
  name: string,
  [result, ...inputs]: string[],
  tag: number,
): string | undefined {
  const text = (definitions ??= split()).get(name) as string;
  if (text.split('\n').length > MAX_INLINED_LINES || /\.local|\.global|call/.test(text))
    return undefined;
  return text
    .slice(text.indexOf('{'))
    .replace(/%(?=[a-z]+[<\d])/g, '%_')
    .replaceAll('$L__', () => `$L${tag}_`)
    .replace(/ld\.param(\.\w+\s+\S+) \[\w+_param_(\d)\]/g, (_, to, i) => `mov${to} ${inputs[i]}`)
    .replace(/st\.param(\.\w+)\s+\[func_retval0\+0\](.*)\s+ret;/, `mov$1 ${result}$2`);
}
