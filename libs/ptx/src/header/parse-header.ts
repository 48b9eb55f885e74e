import { parseDeclarator, parseQualifiers } from '../syntax/declarator';
import { Lexer } from '../syntax/lexer';
import { parsePreamble } from '../syntax/preamble';
import { type KernelParam, layOutParams } from './params';

/** A kernel's name and parameters. */
export interface KernelHeader {
  /** Its name in the PTX. */
  readonly name: string;
  /** Its parameters, in order. */
  readonly params: readonly KernelParam[];
}

/** What a module offers, as far as can be told without reading its code. */
export interface ModuleHeader {
  /** The ISA version, such as `8.0`. */
  readonly version: string;
  /** The architecture, such as `sm_70` or `sm_90a`. */
  readonly target: string;
  /** The kernels that it defines, in order. */
  readonly entries: readonly KernelHeader[];
}

/**
 * Reads the signatures of a module's kernels, in linear time. All else is skipped, so unknown
 * instructions and directives do no harm. Throws `PtxSyntaxError` if the text is not PTX at all.
 */
export function parseHeader(text: string): ModuleHeader {
  const lexer = new Lexer(text);
  const { version, target } = parsePreamble(lexer);
  const entries: KernelHeader[] = [];
  // An entry counts once its body is seen: one that ends in a semicolon is only a declaration.
  let pending: KernelHeader | undefined;
  while (!lexer.is('end')) {
    if (lexer.accept('.entry')) pending = parseSignature(lexer);
    else if (lexer.at('{')) {
      if (pending) entries.push(pending);
      pending = undefined;
      lexer.skipBraces();
    } else if (lexer.accept('.pragma')) {
      while (!lexer.is('end') && lexer.next() !== ';');
    } else if (lexer.next() === ';') pending = undefined;
  }
  return { version, target, entries };
}

function parseSignature(lexer: Lexer): KernelHeader {
  const name = lexer.take('word', "the kernel's name");
  const parseParam = () => {
    lexer.expect('.param');
    return parseDeclarator(lexer, parseQualifiers(lexer));
  };
  return { name, params: layOutParams(lexer.accept('(') ? lexer.list(')', parseParam) : []) };
}
