// For all JavaScript in the repository. It is given with --config, so its patterns start at the top level.

import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['target/', '**/node_modules/', '**/.venv/'] },
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': ['error', { destructuring: 'all' }] } },
  {
    files: ['src/web/**'],
    languageOptions: { globals: globals.browser },
    rules: {
      'no-restricted-properties': [
        'error',
        ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({
          property,
          message: 'Data stays text.',
        })),
      ],
    },
  },
  { files: ['tests/**'], languageOptions: { globals: globals.node } },
  // These also hold functions that run in the page.
  { files: ['tests/browser/**'], languageOptions: { globals: globals.browser } },
];
