// Runs Perfetto's trace processor, which is built to be a browser's worker.
// Usage: node processor.cjs UI_FOLDER, with a TraceProcessorRpcStream on stdin. Its answers go to stdout.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const asset = (url) => fs.readFileSync(path.join(process.argv[2], path.basename(url)));

class XMLHttpRequest {
  open(_method, url) {
    Object.assign(this, { status: 200, response: asset(url) });
  }
  send() {}
}

const worker = vm.createContext({
  ...{ setTimeout, clearTimeout, TextDecoder, TextEncoder, URL, performance, XMLHttpRequest },
  crypto: require("crypto").webcrypto,
  console: new console.Console(process.stderr),
  location: { href: "file:///engine_bundle.js" },
  WorkerGlobalScope: class {},
});
worker.self = worker;
vm.runInContext(String(asset("engine_bundle.js")), worker);

const port = { postMessage: (bytes) => process.stdout.write(Buffer.from(bytes)) };
worker.onmessage({ data: port });
// The worker checks for its own realm's Uint8Array.
setTimeout(() => port.onmessage({ data: vm.runInContext("Uint8Array", worker).from(fs.readFileSync(0)) }));
