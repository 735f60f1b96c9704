// Compiles so many functions, says "ready", and works for a minute.
// Usage: node --perf-prof many_functions.js FUNCTIONS
/* eslint-env node */
"use strict";

let sum = 0;
for (let i = 0; i < Number(process.argv[2]); i++) {
  sum += new Function("x", `for (let i = 0; i < 30; i++) x += i * ${i}; return x;`)(i);
}
console.log("ready");
for (const end = Date.now() + 60000; Date.now() < end;) sum++;
console.log(sum);
