// Supplies the kinds of doc comment that the source has no good place for.
import { Comment, Converter, ReflectionKind } from 'typedoc';

/** typedoc does not carry an interface's comments over to methods that are named by a symbol. */
const DISPOSAL = new Map([
  ['[dispose]', 'Disposes it. `using` calls this.'],
  ['[asyncDispose]', 'Disposes it, and resolves once it has been freed. `await using` calls this.'],
]);

/** The constant of cuda-core's /driver that a reflection lies within, if any. */
function driverConstantOf({ parent }) {
  if (!parent) return undefined;
  const found = parent.kindOf(ReflectionKind.Variable) && parent.parent.name === 'driver';
  return found ? parent : driverConstantOf(parent);
}

function textFor(member) {
  // An array's methods are made from the functions, which have the comments.
  if (member.kindOf(ReflectionKind.Property) && member.parent.name === 'NDArray') {
    return `The function ${member.name} of the namespace, with this array as its first argument.`;
  }
  // These constants mirror C enums and structs, whose members are NVIDIA's to explain.
  const constant = driverConstantOf(member);
  return constant ? `See CUDA's ${constant.name}.` : DISPOSAL.get(member.name);
}

export function load(app) {
  app.converter.on(Converter.EVENT_RESOLVE_END, ({ project }) => {
    const kinds = ReflectionKind.Property | ReflectionKind.CallSignature;
    for (const member of project.getReflectionsByKind(kinds)) {
      const text = textFor(member);
      if (text) member.comment ??= new Comment([{ kind: 'text', text }]);
    }
  });
}
