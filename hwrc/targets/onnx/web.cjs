// Runs ONNX files on onnxruntime-web: one JSON request per line, and one response to each.
const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");

const ARRAY_TYPES = { uint8: Uint8Array, float32: Float32Array, int64: BigInt64Array };

async function serveRequests() {
  const ort = require(require.resolve("onnxruntime-web", { paths: [process.cwd()] }));
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "fatal";

  const decodeTensor = ({ type, shape, data }) => {
    const bytes = new Uint8Array(Buffer.from(data, "base64"));
    return new ort.Tensor(type, new ARRAY_TYPES[type](bytes.buffer), shape);
  };
  const encodeTensor = ({ type, dims, data }) => ({
    type,
    shape: dims,
    data: Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64"),
  });
  const mapTensors = (tensors, convert) =>
    Object.fromEntries(Object.entries(tensors).map(([name, tensor]) => [name, convert(tensor)]));

  let loaded;
  for await (const line of createInterface({ input: process.stdin })) {
    const { id, path, feeds } = JSON.parse(line);
    try {
      if (loaded?.id !== id) {
        const session = await ort.InferenceSession.create(readFileSync(path));
        await loaded?.session.release();
        loaded = { id, session };
      }
      const outputs = await loaded.session.run(mapTensors(feeds, decodeTensor));
      console.log(JSON.stringify({ outputs: mapTensors(outputs, encodeTensor) }));
    } catch (error) {
      console.log(JSON.stringify({ error: String(error) }));
    }
  }
}

serveRequests();
