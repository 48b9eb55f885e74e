import { unsupported } from '../errors';
import { stringAt } from './string-table';
import { Kind, type Vocabulary } from './vocabulary';

/** A token that is found by its name before the rest of the text is encoded. */
export interface AddedToken {
  readonly id: number;
  readonly name: string;
  /** Whether it structures a conversation, so that users' text must not produce it. */
  readonly isControl: boolean;
}

/** Many files leave tokens such as `<｜User｜>` unmarked. llama.cpp's converter goes by form too. */
const CONTROL_FORM = /^<([|｜].+[|｜]|(start|end)_of_turn)>$/;

/** Bounds the names that are tried at each position of a text. */
const MAX_NAME_LENGTH = 256;

/** A vocabulary's added and control tokens. */
export class AddedTokens {
  readonly #byName = new Map<string, AddedToken>();
  readonly #controls = new Set<number>();
  /** By a name's first code unit: the lengths that such names have, longest first. */
  readonly #lengths = new Map<string, number[]>();

  constructor({ kinds, names }: Vocabulary) {
    for (let id = 0; id < kinds.length; id++) {
      const kind = kinds[id];
      if (kind !== Kind.control && kind !== Kind.added && kind !== Kind.unknown) continue;
      const name = stringAt(names, id);
      if (name.length > MAX_NAME_LENGTH) throw unsupported('length of a token', name.length);
      const isControl = kind !== Kind.added || CONTROL_FORM.test(name);
      if (isControl) this.#controls.add(id);
      if (name === '') continue;
      this.#byName.set(name, { id, name, isControl });
      const lengths = this.#lengths.get(name[0]) ?? [];
      if (!lengths.includes(name.length)) this.#lengths.set(name[0], [...lengths, name.length]);
    }
    for (const lengths of this.#lengths.values()) lengths.sort((a, b) => b - a);
  }

  named(name: string): AddedToken | undefined {
    return this.#byName.get(name);
  }

  isControl(id: number): boolean {
    return this.#controls.has(id);
  }

  /** The longest token, of those that `counts`, whose name starts at a position of a text. */
  at(text: string, at: number, counts: (token: AddedToken) => boolean): AddedToken | undefined {
    const lengths = this.#lengths.get(text[at]);
    for (let i = 0; lengths && i < lengths.length; i++) {
      const token = this.#byName.get(text.slice(at, at + lengths[i]));
      if (token && counts(token)) return token;
    }
    return undefined;
  }
}
