import js from '@eslint/js';

const MARKUP = ['innerHTML', 'outerHTML', 'insertAdjacentHTML'];

export default [
  { ignores: ['**/vendor/'] },
  js.configs.recommended,
  {
    rules: {
      // tsc finds undefined names, and knows the globals of Node.js and of browsers.
      'no-undef': 'off',
      eqeqeq: 'error',
      'no-eval': 'error',
      'no-restricted-properties': ['error', ...MARKUP.map((property) => ({ property, message: 'Text stays text.' }))],
      'prefer-const': 'error',
    },
  },
];
