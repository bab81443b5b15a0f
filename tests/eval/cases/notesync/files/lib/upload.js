"use strict";

function encode(changes) {
  return Buffer.from(JSON.stringify(changes));
}

/** Splits changes into request bodies, each a JSON array. */
function bodies(changes, maxBytes) {
  const result = [];
  let batch = [];
  for (const change of changes) {
    if (encode([change]).length > maxBytes) throw new RangeError("the change is too large");
    if (encode([...batch, change]).length > maxBytes) {
      result.push(encode(batch));
      batch = [];
    }
    batch.push(change);
  }
  if (batch.length > 0) result.push(encode(batch));
  return result;
}

module.exports = { bodies };
