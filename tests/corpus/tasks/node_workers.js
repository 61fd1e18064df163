const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");

if (isMainThread) {
  const total = new Int32Array(new SharedArrayBuffer(4));
  const work = () =>
    new Promise((done) => new Worker(__filename, { workerData: total }).on("message", done));
  Promise.all([work(), work(), work()]).then(() => console.log(total[0]));
} else {
  parentPort.postMessage(Atomics.add(workerData, 0, 14));
}
