import type { Command, Option } from 'commander';

function describe({ flags, mandatory, argChoices, defaultValue }: Option): string {
  return [
    flags,
    mandatory && '(required)',
    argChoices && `(one of ${argChoices.join(', ')})`,
    defaultValue !== undefined && `(default ${JSON.stringify(defaultValue)})`,
  ]
    .filter(Boolean)
    .join(' ');
}

/** A line for a command with its operands, and one for each flag, and so on for its subcommands. */
export function flags(command: Command, parents = ''): string[] {
  const name = parents + command.name();
  return [
    `${name} ${command.usage()}`,
    ...command.options.map((option) => `${name} ${describe(option)}`),
    ...command.commands.flatMap((child) => flags(child, `${name} `)),
  ].sort();
}
