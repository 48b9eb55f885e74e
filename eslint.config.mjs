import js from '@eslint/js';
import nx from '@nx/eslint-plugin';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';

const libraries = ['ptx', 'cuda-core', 'model-cache', 'multigpu', 'llm', 'conformance'];

/** What each `layer:` tag may import. Imports only go down, in tests too. */
const layers = {
  ptx: [],
  'cuda-core': ['ptx'],
  'model-cache': ['ptx', 'cuda-core'],
  multigpu: ['ptx', 'cuda-core'],
  llm: ['ptx', 'cuda-core', 'model-cache'],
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
