// Holds 300 MB and makes far more garbage than the default memory limit.
const block = () => new Array(1 << 17).fill(0.5);
const held = Array.from({ length: 300 }, block);
for (let i = 0; i < 1500; i++) held[(i * 7) % held.length] = block();
console.log(held.length);
