const cluster = require("cluster");
const http = require("http");

if (cluster.isPrimary) {
  const worker = cluster.fork().on("listening", ({ port }) =>
    http.get(`http://localhost:${port}/`, (reply) =>
      reply.on("data", (text) => console.log(`${text}`)).on("end", () => worker.kill()),
    ),
  );
} else {
  http.createServer((request, reply) => reply.end("from the worker")).listen(0);
}
