import js from '@eslint/js';

// tsc finds undefined names, and knows Node's globals.
export default [js.configs.recommended, { rules: { 'no-undef': 'off' } }];
