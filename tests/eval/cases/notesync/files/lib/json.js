"use strict";

function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function child(node, key) {
  if (Array.isArray(node)) return /^(0|[1-9]\d*)$/.test(key) ? node[key] : undefined;
  return isObject(node) && Object.hasOwn(node, key) ? node[key] : undefined;
}

function lookup(note, pointer) {
  if (pointer === "") return note;
  if (!pointer.startsWith("/")) throw new SyntaxError("a pointer starts with a slash");
  if (pointer.includes("~")) throw new SyntaxError("escapes are not supported");
  const keys = pointer.slice(1).split("/");
  return keys.reduce(child, note);
}

/** Returns the patched value and leaves both arguments as they are. */
function merge(target, patch) {
  if (!isObject(patch)) return patch;
  const fields = new Map(isObject(target) ? Object.entries(target) : []);
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) fields.delete(key);
    else fields.set(key, merge(fields.get(key), value));
  }
  return Object.fromEntries(fields);
}

module.exports = { lookup, merge };
