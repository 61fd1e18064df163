const { execSync } = require("child_process");
const crypto = require("crypto");
const fs = require("fs");
const os = require("os");
const { pipeline } = require("stream/promises");
const zlib = require("zlib");

async function main() {
  const watcher = fs.watch(".");
  const changed = new Promise((done) => watcher.once("change", (kind, name) => done(name)));
  await fs.promises.writeFile("data", "text\n".repeat(1000));
  console.log(await changed);
  watcher.close();
  await fs.promises.copyFile("data", "copy");
  await pipeline(fs.createReadStream("copy"), zlib.createGzip(), fs.createWriteStream("copy.gz"));
  console.log(crypto.createHash("sha256").update(execSync("zcat copy.gz")).digest("hex"));
  console.log(os.userInfo().homedir === os.homedir(), "lo" in os.networkInterfaces());
}
main();
