// Starts `codexd lsp`, which holds all the logic, and connects it to VS Code's own widgets.

const vscode = require("vscode");
const { LanguageClient, State } = require("vscode-languageclient/node");
const { FixViewer } = require("./fixes");
const { findProgram } = require("./program");
const { StatusBar } = require("./status");

/** @type {LanguageClient | undefined} */
let client;
/** Starts and stops take turns, so that two servers never run at once. */
let settled = Promise.resolve();

const settings = () => vscode.workspace.getConfiguration("codexd");
const program = () => findProgram(settings().get("path", "").trim());

/** @param {vscode.ExtensionContext} context */
function activate(context) {
  const [statusBar, fixes] = [new StatusBar(), new FixViewer()];
  const output = vscode.window.createOutputChannel("codexd", { log: true });
  const restart = () => (settled = settled.then(() => start(statusBar, fixes, output)));

  /**
   * Runs one of the server's commands, after trying again to start the server if it is down.
   * @param {string} command
   * @param {string | undefined} argument
   * @param {string} [lack] What to say if there is no argument.
   */
  async function run(command, argument, lack = "Open a folder first.") {
    if (!argument) return void vscode.window.showWarningMessage(`codexd: ${lack}`);
    await settled;
    if (!client?.isRunning()) await restart();
    if (client?.isRunning()) await vscode.commands.executeCommand(command, argument);
  }

  function project() {
    const root = statusBar.current()?.project;
    return (root ? vscode.Uri.file(root) : vscode.workspace.workspaceFolders?.[0]?.uri)?.toString();
  }

  /** Has the server look again. No hook reports a checkout or a `codexd init` in a terminal. */
  function refresh() {
    for (const { uri } of client?.isRunning() ? (vscode.workspace.workspaceFolders ?? []) : []) {
      vscode.commands.executeCommand("codexd.refresh", uri.toString());
    }
  }

  const commands = {
    "codexd.start": restart,
    "codexd.menu": () => statusBar.openMenu(),
    "codexd.turnOn": turnOn,
    "codexd.checkBranch": () => run("codexd.check", project()),
    "codexd.pauseReviews": () => run("codexd.pause", project()),
    "codexd.resumeReviews": () => run("codexd.resume", project()),
    "codexd.reviewFile": () => run("codexd.review", activeFile()?.toString(), "Open a file first."),
    "codexd.applyShownFix": () => run("codexd.apply", fixes.shown(), "Open a fix first."),
    "codexd.discardShownFix": () => run("codexd.discard", fixes.shown(), "Open a fix first."),
  };
  const watcher = vscode.workspace.createFileSystemWatcher("**/{.codex-pair/context.md,.git/HEAD}");
  context.subscriptions.push(
    statusBar,
    fixes,
    output,
    watcher,
    ...Object.entries(commands).map(([name, act]) => vscode.commands.registerCommand(name, act)),
    watcher.onDidCreate(refresh),
    watcher.onDidChange(refresh),
    watcher.onDidDelete(refresh),
    vscode.window.onDidChangeWindowState(({ focused }) => focused && refresh()),
    vscode.workspace.onDidChangeWorkspaceFolders(refresh),
    vscode.tasks.onDidEndTask(refresh),
    vscode.workspace.onDidChangeConfiguration((e) => e.affectsConfiguration("codexd") && restart()),
  );
  return restart();
}

/**
 * Replaces the running server, if any, with a new one.
 * @param {InstanceType<typeof StatusBar>} statusBar
 * @param {InstanceType<typeof FixViewer>} fixes
 * @param {vscode.LogOutputChannel} outputChannel
 */
async function start(statusBar, fixes, outputChannel) {
  await deactivate();
  statusBar.reset();
  try {
    client = new LanguageClient(
      "codexd",
      { command: program(), args: ["lsp"] },
      {
        documentSelector: [{ scheme: "file" }],
        outputChannel,
        initializationOptions: {
          reviewSaves: settings().get("reviewSaves"),
          handles: ["codexd/status", "codexd/input", "codexd/diff"],
        },
      },
    );
    client.onNotification("codexd/status", (status) => statusBar.update(status));
    client.onNotification("codexd/diff", (fix) => fixes.show(fix));
    client.onRequest("codexd/input", async ({ prompt }) => {
      return (await vscode.window.showInputBox({ prompt, ignoreFocusOut: true })) ?? "";
    });
    client.onDidChangeState(({ newState }) => {
      statusBar.reset(newState === State.Stopped ? "Click to start it again." : undefined);
    });
    await client.start();
  } catch (error) {
    const problem = error instanceof Error ? error.message : String(error);
    statusBar.reset(problem);
    vscode.window.showErrorMessage(problem, "Open Settings").then((chosen) => {
      if (chosen) vscode.commands.executeCommand("workbench.action.openSettings", "codexd.path");
    });
  }
}

function activeFile() {
  const uri = vscode.window.activeTextEditor?.document.uri;
  return uri?.scheme === "file" ? uri : undefined;
}

/** Runs `codexd init` in a terminal, where it says what is sent and asks for consent. */
async function turnOn() {
  const folders = vscode.workspace.workspaceFolders ?? [];
  if (!folders.length) return void vscode.window.showWarningMessage("codexd: Open a folder first.");
  const folder = folders.length > 1 ? await vscode.window.showWorkspaceFolderPick() : folders[0];
  if (!folder) return;
  const init = new vscode.ProcessExecution(program(), ["init"]);
  const task = new vscode.Task({ type: "process" }, folder, "init", "codexd", init);
  task.presentationOptions = { focus: true };
  await vscode.tasks.executeTask(task);
}

async function deactivate() {
  // A server that has crashed or hangs cannot be stopped politely, and is ended all the same.
  await client?.dispose().catch(() => {});
  client = undefined;
}

module.exports = { activate, deactivate };
