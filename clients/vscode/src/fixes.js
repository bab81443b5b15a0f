// Shows a fix that is waiting as a diff. The user's files do not change until it is applied.

const fs = require("node:fs");
const path = require("node:path");
const { applyPatch, parsePatch } = require("diff");
const vscode = require("vscode");

const SCHEME = "codexd";

class FixViewer {
  /** @type {Map<string, string>} The text of each read-only document, by its URI. */
  #texts = new Map();
  #changed = /** @type {vscode.EventEmitter<vscode.Uri>} */ (new vscode.EventEmitter());
  #listeners = vscode.Disposable.from(
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
      onDidChange: this.#changed.event,
      provideTextDocumentContent: (uri) => this.#texts.get(uri.toString()),
    }),
    vscode.window.tabGroups.onDidChangeTabs(() => this.#offerButtons()),
    vscode.window.tabGroups.onDidChangeTabGroups(() => this.#offerButtons()),
  );

  /** Returns the id of the fix in the active tab, if that shows one. */
  shown() {
    return fixIn(vscode.window.tabGroups.activeTabGroup.activeTab);
  }

  /**
   * Opens a fix, or closes it if `diff` is empty.
   * @param {{id: string, project: string, diff: string}} fix
   */
  async show({ id, project, diff }) {
    const { tabGroups } = vscode.window;
    await tabGroups.close(tabGroups.all.flatMap(({ tabs }) => tabs.filter((t) => fixIn(t) === id)));
    if (!diff) return;
    const files = sides(project, diff)?.map(({ name, before, after }) => [
      vscode.Uri.file(path.join(project, name)),
      this.#document(`/${name}`, `${id}-before`, before),
      this.#document(`/${name}`, `${id}-after`, after),
    ]);
    const { executeCommand } = vscode.commands;
    if (!files) {
      await executeCommand("vscode.open", this.#document(`/Codex ${id}.diff`, "", diff));
    } else if (files.length === 1) {
      const [[file, before, after]] = files;
      const title = `Codex ${id}: ${path.basename(file.path)}`;
      await executeCommand("vscode.diff", before, after, title, { preview: false });
    } else {
      await executeCommand("vscode.changes", `Codex ${id}`, files);
    }
  }

  dispose() {
    this.#listeners.dispose();
  }

  /**
   * Makes a read-only document, and returns its URI.
   * @param {string} name
   * @param {string} version
   * @param {string} text
   */
  #document(name, version, text) {
    const uri = vscode.Uri.from({ scheme: SCHEME, path: name, query: version });
    this.#texts.set(uri.toString(), text);
    this.#changed.fire(uri);
    return uri;
  }

  #offerButtons() {
    vscode.commands.executeCommand("setContext", "codexd.fixIsShown", Boolean(this.shown()));
  }
}

/**
 * Reads a fix's id from a tab's label, since the API says nothing else of a tab with several diffs.
 * @param {vscode.Tab | undefined} tab
 */
function fixIn(tab) {
  return tab?.label.match(/^Codex (fix-\w+)/)?.[1];
}

/**
 * Returns each file's text without and with the fix. Returns nothing if those would not tell the
 * whole story: the diff has a note about a binary file or a mode, or no longer fits the files.
 * @param {string} project
 * @param {string} diff
 */
function sides(project, diff) {
  if (/^[^-+ @\n]/m.test(diff)) return undefined;
  try {
    return parsePatch(diff).map((patch) => {
      const isNew = patch.oldFileName === "/dev/null";
      const name = String(isNew ? patch.newFileName : patch.oldFileName).slice("a/".length);
      const saved = isNew ? "" : fs.readFileSync(path.join(project, name), "utf8");
      const before = saved.replace(/^\uFEFF/, "");
      const after = applyPatch(before, patch);
      if (after === false) throw new Error("The fix does not fit.");
      return { name, before, after };
    });
  } catch {
    return undefined;
  }
}

module.exports = { FixViewer };
