// (func (export "add") (param i32 i32) (result i32) local.get 0 local.get 1 i32.add)
const code = "0061736d0100000001070160027f7f017f030201000707010361646400000a09010700200020016a0b";
const memory = new WebAssembly.Memory({ initial: 1 });
memory.grow(10);
WebAssembly.instantiate(Buffer.from(code, "hex")).then(({ instance }) =>
  console.log(instance.exports.add(40, 2), memory.buffer.byteLength),
);
