import type { Position } from '../errors';
import { LIMITS } from '../limits';
import {
  type Definition,
  type Instruction,
  type LineInfo,
  type ModuleSyntax,
  type Routine,
  STATE_SPACES,
  type StateSpace,
  type Variable,
} from './ast';
import { parseCount } from './constants';
import { parseAttribute, parseDeclarator, parseQualifiers } from './declarator';
import { parseInitialiser } from './initialiser';
import { Lexer } from './lexer';
import { parseName, parseOperand } from './operands';
import { parsePreamble } from './preamble';
import { Scope } from './scope';

const LINKAGES = ['.visible', '.extern', '.weak', '.common'];

/** Compilers write each byte of a name that is not ASCII in octal. */
function unquote(text: string): string {
  const bytes = Buffer.from(text.slice(1, -1))
    .toString('latin1')
    .replace(/\\([0-3][0-7]{2}|[\\"])/g, (_, code: string) =>
      code.length === 1 ? code : String.fromCharCode(parseInt(code, 8)),
    );
  return Buffer.from(bytes, 'latin1').toString();
}

/** Parses a whole module. Instructions are checked for form only, whatever their opcode. */
export function parseSyntax(text: string): ModuleSyntax {
  return new Parser(text).parseModule();
}

class Parser {
  private readonly lexer: Lexer;
  private readonly scope = new Scope();
  private readonly variables: { variable: Variable; scope: Scope }[] = [];
  private readonly routines: Routine[] = [];
  private readonly files = new Map<number, string>();
  /** The latest `.loc` of each place, through which a chain of inlined calls is followed. */
  private readonly lineInfos = new Map<string, LineInfo>();
  private lineInfo: LineInfo | undefined;

  constructor(text: string) {
    this.lexer = new Lexer(text);
    this.lexer.limit('the length of the text', text.length, LIMITS.textLength);
  }

  parseModule(): ModuleSyntax {
    const { lexer, scope, variables, routines, files } = this;
    const preamble = parsePreamble(lexer);
    let addressBits = 32;
    while (!lexer.is('end')) {
      if (lexer.accept('.address_size')) addressBits = parseCount(lexer);
      else if (lexer.accept('.alias')) this.parseAlias();
      else if (!this.parseAnnotation()) this.parseDefinition();
    }
    return { ...preamble, addressBits, scope, variables, routines, files };
  }

  private parseDefinition(): void {
    const { lexer } = this;
    const extern = LINKAGES.includes(lexer.text) && lexer.next() === '.extern';
    if (lexer.at('.entry') || lexer.at('.func')) return this.parseRoutine();
    const space = this.acceptSpace() ?? lexer.unexpected('a kernel, a function or a variable');
    if (space === 'reg' || space === 'param' || space === 'local') {
      lexer.fail(`a .${space} variable must be inside a function`);
    }
    this.parseVariables(space, this.scope, extern);
  }

  /** Reads a directive that has no effect on what the code does, if one is next. */
  private parseAnnotation(): boolean {
    const { lexer } = this;
    if (lexer.accept('.pragma')) lexer.list(';', () => lexer.take('string', 'a string'));
    else if (lexer.accept('.loc')) this.parseLineInfo();
    else if (lexer.accept('.file')) {
      const index = parseCount(lexer);
      const quoted = lexer.take('string', 'a file name');
      this.files.set(index, unquote(quoted));
      while (lexer.accept(',')) parseCount(lexer);
    } else if (lexer.accept('.section')) {
      while (lexer.is('directive') || lexer.is('word')) lexer.next();
      if (!lexer.at('{')) lexer.unexpected("'{'");
      lexer.skipBraces();
    } else return false;
    return true;
  }

  private parseLineInfo(): void {
    const { lexer } = this;
    const parsePlace = () => [parseCount(lexer), parseCount(lexer), parseCount(lexer)];
    const place = parsePlace();
    let inlinedAt: LineInfo | undefined;
    while (lexer.accept(',')) {
      if (lexer.accept('inlined_at')) {
        const caller = parsePlace();
        const outer = this.lineInfos.get(caller.join())?.inlinedAt;
        inlinedAt = outer ?? { file: caller[0], line: caller[1] };
      } else {
        lexer.expect('function_name');
        lexer.next();
        if (lexer.accept('+')) parseCount(lexer);
      }
    }
    this.lineInfo = { file: place[0], line: place[1], inlinedAt };
    this.lineInfos.set(place.join(), this.lineInfo);
  }

  private parseAlias(): void {
    const { lexer, scope } = this;
    const alias = lexer.take('word', 'a function');
    lexer.expect(',');
    const target = scope.find(lexer.text);
    if (target?.kind !== 'routine') return lexer.unexpected('a function');
    scope.definitions.set(alias, target);
    lexer.next();
    lexer.expect(';');
  }

  private acceptSpace(): StateSpace | undefined {
    return STATE_SPACES.find((space) => this.lexer.accept(`.${space}`));
  }

  /** A definition replaces a mere declaration, whichever comes first. */
  private define(scope: Scope, name: string, definition: Definition, at: Position): void {
    const earlier = scope.definitions.get(name);
    if (earlier && isDeclaration(definition)) return;
    if (earlier && !isDeclaration(earlier)) this.lexer.fail(`${name} is defined twice`, at);
    scope.definitions.set(name, definition);
  }

  private parseVariables(space: StateSpace, scope: Scope, extern = false): void {
    const { lexer } = this;
    const qualifiers = parseQualifiers(lexer);
    const needsMemory = (space === 'global' || space === 'const') && !extern && !qualifiers.opaque;
    lexer.list(';', () => {
      let variable: Variable = {
        ...parseDeclarator(lexer, qualifiers),
        kind: 'variable',
        space,
        extern,
      };
      if (space === 'reg' && lexer.accept('<')) {
        scope.ranges.set(variable.name, { ...variable, count: parseCount(lexer) });
        return lexer.expect('>');
      }
      if (qualifiers.opaque && lexer.accept('=') && lexer.at('{')) lexer.skipBraces();
      if (needsMemory && lexer.accept('=')) {
        const initialiser = parseInitialiser(lexer, variable);
        variable = { ...variable, initialiser, size: initialiser.size };
      }
      this.define(scope, variable.name, variable, variable.position);
      if (needsMemory) this.variables.push({ variable, scope });
    });
  }

  private parseParams(scope: Scope): Variable[] {
    const { lexer } = this;
    if (!lexer.accept('(')) return [];
    return lexer.list(')', () => {
      if (!lexer.at('.param') && !lexer.at('.reg')) lexer.unexpected("'.param'");
      const space = lexer.next() === '.reg' ? 'reg' : 'param';
      const declared = parseDeclarator(lexer, parseQualifiers(lexer));
      const param: Variable = { ...declared, kind: 'variable', space };
      this.define(scope, param.name, param, param.position);
      return param;
    });
  }

  private parseRoutine(): void {
    const { lexer } = this;
    const isKernel = lexer.next() === '.entry';
    if (lexer.accept('.attribute') && lexer.accept('(')) {
      lexer.list(')', () => parseAttribute(lexer));
    }
    const scope = new Scope(this.scope);
    const results = isKernel ? [] : this.parseParams(scope);
    const { position } = lexer;
    const name = lexer.take('word', 'a name');
    const params = this.parseParams(scope);
    const tuning = this.parseTuning();
    this.lineInfo = undefined;
    let body: Instruction[] | undefined;
    if (!lexer.accept(';')) this.parseBlock(scope, (body = []), 1);
    const signature = { name, position, isKernel, results, params, tuning };
    const routine: Routine = { kind: 'routine', ...signature, scope, body };
    this.define(this.scope, name, routine, position);
    if (body) this.routines.push(routine);
  }

  private parseTuning(): Map<string, number[]> {
    const { lexer } = this;
    const tuning = new Map<string, number[]>();
    while (lexer.is('directive')) {
      if (this.parseAnnotation()) continue;
      const values: number[] = [];
      tuning.set(lexer.next().slice(1), values);
      if (!lexer.is('number')) continue;
      do values.push(parseCount(lexer));
      while (lexer.accept(','));
    }
    return tuning;
  }

  private parseBlock(parent: Scope, body: Instruction[], depth: number): void {
    const { lexer } = this;
    lexer.limit('the nesting of scopes', depth, LIMITS.nesting);
    lexer.expect('{');
    const scope = new Scope(parent);
    while (!lexer.accept('}')) {
      if (lexer.at('{')) this.parseBlock(scope, body, depth + 1);
      else if (lexer.accept(';')) continue;
      else if (!lexer.is('directive')) this.parseStatement(scope, body);
      else if (!this.parseAnnotation()) {
        const extern = lexer.accept('.extern');
        this.parseVariables(this.acceptSpace() ?? lexer.unexpected('a declaration'), scope, extern);
      }
    }
  }

  private parseStatement(scope: Scope, body: Instruction[]): void {
    const { lexer, lineInfo } = this;
    const { position } = lexer;
    const guard = lexer.accept('@') ? parseName(lexer) : undefined;
    const opcode = lexer.take('word', "an instruction or '}'");
    if (!guard && lexer.accept(':')) {
      const label = { kind: 'label', index: body.length, targets: this.parseTargets() } as const;
      return this.define(scope, opcode, label, position);
    }
    const modifiers: string[] = [];
    while (lexer.is('directive')) modifiers.push(lexer.next().slice(1));
    const operands = lexer.list(';', () => parseOperand(lexer, opcode));
    body.push({ opcode, modifiers, operands, guard, scope, position, lineInfo });
  }

  /** Reads what a label names when that is not an instruction. */
  private parseTargets(): string[] | undefined {
    const { lexer } = this;
    if (lexer.accept('.branchtargets') || lexer.accept('.calltargets')) {
      return lexer.list(';', () => lexer.take('word', 'a name'));
    }
    if (lexer.accept('.callprototype')) {
      while (!lexer.is('end') && !lexer.at(';')) lexer.next();
    }
    return undefined;
  }
}

function isDeclaration(definition: Definition): boolean {
  if (definition.kind === 'routine') return !definition.body;
  return definition.kind === 'variable' && definition.extern === true;
}
