import type { Lexer } from './lexer';

/** Reads the `.version` and `.target` that every module starts with. */
export function parsePreamble(lexer: Lexer): { version: string; target: string; debug: boolean } {
  lexer.expect('.version');
  if (!/^\d+\.\d+$/.test(lexer.text)) lexer.unexpected('a version such as 8.0');
  const version = lexer.next();
  lexer.expect('.target');
  const at = lexer.position;
  const targets: string[] = [];
  do targets.push(lexer.take('word', 'a target such as sm_70'));
  while (lexer.accept(','));
  const target = targets.find((name) => /^(sm|compute)_\d+[a-z]?$/.test(name));
  if (!target) return lexer.fail('expected a target such as sm_70', at);
  return { version, target, debug: targets.includes('debug') };
}
