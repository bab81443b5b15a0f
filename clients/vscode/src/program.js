// Finds the codexd program.

const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

/**
 * Returns the full path of codexd, or throws an error that says what to do.
 * @param {string} setting The value of `codexd.path`.
 */
function findProgram(setting) {
  if (setting) {
    const given = setting.replace(/^~(?=\/)/, () => os.homedir());
    if (isProgram(given)) return given;
    throw new Error(`The setting codexd.path is "${setting}", which is not the full path of a program.`);
  }
  // An editor that was started from the desktop often lacks the PATH that a shell has.
  const { PATH = "", UV_TOOL_BIN_DIR, XDG_BIN_HOME, XDG_DATA_HOME } = process.env;
  const folders = [
    ...PATH.split(path.delimiter),
    UV_TOOL_BIN_DIR,
    XDG_BIN_HOME,
    XDG_DATA_HOME && path.join(XDG_DATA_HOME, "../bin"),
    path.join(os.homedir(), ".local/bin"),
  ];
  const found = folders.map((folder) => path.join(folder ?? "", "codexd")).find(isProgram);
  if (found) return found;
  throw new Error("codexd is not on PATH or in ~/.local/bin. Install it, or set codexd.path.");
}

/**
 * Tells whether a file can be run. A relative path cannot, since it might name a workspace's file.
 * @param {string} file
 */
function isProgram(file) {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return path.isAbsolute(file) && fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

module.exports = { findProgram };
