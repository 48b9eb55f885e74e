// The constants of cuda-core's /driver mirror C enums and structs. Each has a doc comment, but its
// members are NVIDIA's to explain, so this typedoc plugin points there instead of demanding more.
import { Comment, Converter, ReflectionKind } from 'typedoc';

/** The /driver constant that a reflection lies within, if any. */
function constantOf({ parent }) {
  if (!parent) return undefined;
  const found = parent.kindOf(ReflectionKind.Variable) && parent.parent.name === 'driver';
  return found ? parent : constantOf(parent);
}

export function load(app) {
  app.converter.on(Converter.EVENT_RESOLVE_END, ({ project }) => {
    for (const member of project.getReflectionsByKind(ReflectionKind.Property)) {
      const constant = constantOf(member);
      if (!constant) continue;
      member.comment ??= new Comment([{ kind: 'text', text: `See CUDA's ${constant.name}.` }]);
    }
  });
}
