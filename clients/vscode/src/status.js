// The item in the status bar, and the menu that it opens.

const fs = require("node:fs");
const vscode = require("vscode");

/** @typedef {{project: string, state: string, text: string, detail: string}} Status */

/** @type {Record<string, string>} */
const ICONS = {
  off: "circle-slash",
  stopped: "debug-stop",
  paused: "debug-pause",
  reviewing: "sync~spin",
  queued: "clock",
  failed: "error",
  findings: "warning",
  clear: "check",
};

class StatusBar {
  #item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Left);
  /** @type {Map<string, Status>} */
  #projects = new Map();
  #listener = vscode.window.onDidChangeActiveTextEditor(() => this.#draw());

  /** @param {Status} status */
  update(status) {
    this.#projects.set(status.project, status);
    this.#draw();
  }

  /**
   * Forgets every project, and shows why the server is not running if there is a reason.
   * @param {string} [problem]
   */
  reset(problem) {
    this.#projects.clear();
    this.#item.hide();
    if (problem) this.#show("$(error) codexd: not running", problem, "codexd.start");
  }

  /** Returns the status of the active file's project, or else of the first project. */
  current() {
    const all = [...this.#projects.values()];
    const file = vscode.window.activeTextEditor?.document.uri.fsPath ?? "";
    const real = fs.existsSync(file) ? fs.realpathSync(file) : file;
    const holding = all.filter(({ project }) => real.startsWith(`${project}/`));
    return holding.sort((a, b) => b.project.length - a.project.length).at(0) ?? all.at(0);
  }

  async openMenu() {
    const status = this.current();
    const [label, command] =
      status?.state === "off"
        ? ["Turn reviews on", "codexd.turnOn"]
        : status?.state === "paused"
          ? ["Resume reviews", "codexd.resumeReviews"]
          : ["Pause reviews", "codexd.pauseReviews"];
    const choices = [
      { label: "Show the findings", command: "workbench.actions.view.problems" },
      { label: "Check the branch", command: "codexd.checkBranch" },
      { label: "Review this file now", command: "codexd.reviewFile" },
      { label, command },
    ];
    const choice = await vscode.window.showQuickPick(choices, { placeHolder: status?.project });
    if (choice) await vscode.commands.executeCommand(choice.command);
  }

  dispose() {
    this.#listener.dispose();
    this.#item.dispose();
  }

  #draw() {
    const status = this.current();
    if (!status) return;
    this.#show(`$(${ICONS[status.state]}) codexd: ${status.text}`, status.detail, "codexd.menu");
  }

  /**
   * @param {string} text
   * @param {string} tooltip
   * @param {string} command
   */
  #show(text, tooltip, command) {
    Object.assign(this.#item, { name: "codexd", text, tooltip, command }).show();
  }
}

module.exports = { StatusBar };
