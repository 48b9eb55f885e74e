import js from '@eslint/js';
import nx from '@nx/eslint-plugin';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';

const libraries = [
  'ptx',
  'cuda-core',
  'model-cache',
  'multigpu',
  'llm',
  'server',
  'array',
  'conformance',
];

/** What each `layer:` tag may import. Imports only go down, in tests too. */
const layers = {
  ptx: [],
  'cuda-core': ['ptx'],
  'model-cache': ['ptx', 'cuda-core'],
  multigpu: ['ptx', 'cuda-core'],
  llm: ['ptx', 'cuda-core', 'model-cache'],
  server: ['ptx', 'cuda-core', 'model-cache', 'llm'],
  array: ['ptx', 'cuda-core', 'model-cache'],
  conformance: ['ptx', 'cuda-core', 'model-cache', 'multigpu'],
  app: libraries,
  tool: [...libraries, 'app'],
  generator: [],
  workspace: [],
};

const depConstraints = Object.entries(layers).map(([layer, below]) => ({
  sourceTag: `layer:${layer}`,
  onlyDependOnLibsWithTags: below.map((name) => `layer:${name}`),
}));

/** The folders of cuda-core, from the bottom up. None imports from a later row. Tests may. */
const coreLayers = [
  ['base'],
  ['driver', 'native', 'sim', 'nvrtc'],
  ['engine'],
  ['transfer'],
  ['api'],
  ['blas', 'nvtx', 'linux'],
];

const coreLayerRules = coreLayers.map((folders, level) => {
  const above = [...coreLayers.slice(level + 1).flat(), 'index'];
  const regex = `^(\\.\\./)+(${above.join('|')})(/|$)`;
  const message = `${folders.join(', ')} may import only from their own layer and those below.`;
  return {
    files: folders.map((folder) => `libs/cuda-core/src/${folder}/**`),
    ignores: ['**/*.spec.ts', '**/testing/**'],
    rules: { 'no-restricted-imports': ['error', { patterns: [{ regex, message }] }] },
  };
});

export default defineConfig(
  globalIgnores([
    '**/dist',
    '**/out-tsc',
    '**/coverage',
    'docs/api',
    '.nx',
    '.gpu-bundle',
    '.toolchain',
  ]),
  js.configs.recommended,
  typescript.configs.recommended,
  {
    plugins: { '@nx': nx },
    languageOptions: { globals: globals.node },
    linterOptions: { reportUnusedDisableDirectives: 'error' },
    rules: {
      '@nx/enforce-module-boundaries': [
        'error',
        {
          depConstraints,
          allow: ['../../jest.preset.js'],
          // A library may be loaded lazily in one place and statically in another.
          checkDynamicDependenciesExceptions: ['@warpline/.*'],
        },
      ],
      '@typescript-eslint/no-unused-vars': [
        'error',
        { argsIgnorePattern: '^_', ignoreRestSiblings: true, ignoreUsingDeclarations: true },
      ],
      eqeqeq: ['error', 'smart'],
    },
  },
  {
    ignores: ['libs/cuda-core/**'],
    rules: {
      'no-restricted-syntax': [
        'error',
        {
          selector:
            ':matches(ImportDeclaration, ImportExpression, ExportAllDeclaration, ExportNamedDeclaration, TSExternalModuleReference, CallExpression[callee.name="require"]) > Literal[value=/^koffi/]',
          message: 'Only cuda-core imports koffi.',
        },
      ],
    },
  },
  coreLayerRules,
  {
    files: ['**/*.js', '**/*.cjs'],
    rules: { '@typescript-eslint/no-require-imports': 'off' },
  },
  {
    files: ['**/*.spec.ts', '**/testing/**'],
    languageOptions: { globals: globals.jest },
    rules: {
      '@typescript-eslint/no-explicit-any': 'off',
      '@typescript-eslint/no-require-imports': 'off',
    },
  },
);
