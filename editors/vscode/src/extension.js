// Starts `tfdata-migrate server`, and starts it again when the way to find it changes.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { locate } = require("./locate");

const ID = "tfdata-migrate";
const INSTALL =
  "Install it with `pip install /path/to/your/clone` in any Python 3.11 or later. " +
  `If that is not the selected environment, name the executable in the setting ${ID}.path.`;

// Has the server ask once for a whole change set. VS Code's refactor preview would let half of one be applied.
const DIALOGS = {
  fillClientCapabilities(capabilities) {
    capabilities.experimental = { ...capabilities.experimental, asksInDialog: true, tellsFileSettings: true };
  },
  initialize() {},
  getState: () => ({ kind: "static" }),
  clear() {},
};

let client;
let restarts = Promise.resolve();

async function activate(context) {
  const log = vscode.window.createOutputChannel(ID, { log: true });
  let environments;
  const restart = () => {
    // One after the other, so that two servers never run.
    restarts = restarts
      .then(async () => {
        await stop();
        if (!environments && (environments = await pythonEnvironments(log))) {
          context.subscriptions.push(environments.onDidChangeActiveEnvironmentPath(restart));
        }
        await start(await interpreterOf(environments), log);
      })
      .catch((error) => log.error(error));
    return restarts;
  };
  context.subscriptions.push(
    log,
    vscode.commands.registerCommand(`${ID}.restart`, restart),
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.workspace.onDidChangeConfiguration((event) => event.affectsConfiguration(`${ID}.path`) && restart()),
  );
  await restart();
}

/** The Python extension's environments, if it is there. We work without it. */
async function pythonEnvironments(log) {
  try {
    return (await vscode.extensions.getExtension("ms-python.python")?.activate())?.environments;
  } catch (error) {
    log.warn(`The Python extension did not start: ${error}`);
  }
}

async function interpreterOf(environments) {
  // Resolving an environment runs its interpreter.
  if (!environments || !vscode.workspace.isTrusted) return undefined;
  const selected = environments.getActiveEnvironmentPath(vscode.workspace.workspaceFolders?.[0]?.uri);
  return (await environments.resolveEnvironment(selected))?.executable.uri?.fsPath;
}

async function start(interpreter, log) {
  const setting = vscode.workspace.getConfiguration(ID).get("path");
  const command = locate({
    setting,
    interpreter,
    folder: vscode.workspace.workspaceFolders?.[0]?.uri.fsPath,
    isTrusted: vscode.workspace.isTrusted,
    searchPath: process.env.PATH,
  });
  if (!command) {
    void reportMissing(setting, log);
    return;
  }
  log.info(`Starting ${command}`);
  const documentSelector = ["file", "untitled", "vscode-notebook-cell"].map((scheme) => ({
    scheme,
    language: "python",
  }));
  client = new LanguageClient(ID, ID, { command, args: ["server"] }, { documentSelector, outputChannel: log });
  client.registerFeature(DIALOGS);
  await client.start();
  client.onRequest("window/showMessageRequest", askInDialog);
  client.onRequest(`${ID}/fileSettings`, ({ uris }) => uris.map((uri) => fileSettings(vscode.Uri.parse(uri))));
}

/** How VS Code would open and save the file. It skips the edits of a read-only one, and makes the others. */
function fileSettings(uri) {
  const files = vscode.workspace.getConfiguration("files", { uri, languageId: "python" });
  const folder = vscode.workspace.getWorkspaceFolder(uri);
  const document = { uri, languageId: "python" };
  const matches = (glob) =>
    [glob, ...(folder ? [new vscode.RelativePattern(folder, glob)] : [])].some((pattern) =>
      vscode.languages.match({ pattern }, document),
    );
  const isListedIn = (setting) => Object.entries(files.get(setting) ?? {}).some(([glob, on]) => on && matches(glob));
  return {
    encoding: files.get("encoding"),
    isReadOnly: isListedIn("readonlyInclude") && !isListedIn("readonlyExclude"),
  };
}

/** The client library would ask in a notification, which shows only its first line. */
function askInDialog({ message, actions }) {
  const [question, ...details] = message.split("\n\n");
  return vscode.window.showWarningMessage(question, { modal: true, detail: details.join("\n\n") }, ...actions);
}

async function reportMissing(setting, log) {
  const problem = setting
    ? `The setting ${ID}.path names no executable.`
    : `${ID} is not in the selected Python environment or on PATH.`;
  const caveat = vscode.workspace.isTrusted ? "" : " (Nothing in an untrusted workspace counts.)";
  const message = `${problem}${caveat} ${INSTALL}`;
  log.warn(message);
  const choice = await vscode.window.showWarningMessage(message, "Open Setting", "Try Again");
  if (choice === "Open Setting") {
    await vscode.commands.executeCommand("workbench.action.openSettings", `${ID}.path`);
  } else if (choice === "Try Again") {
    await vscode.commands.executeCommand(`${ID}.restart`);
  }
}

async function stop() {
  const old = client;
  client = undefined;
  // A server that has died, or is too busy to answer, must not keep the next one from starting.
  await old?.dispose().catch(() => {});
}

module.exports = { activate, deactivate: stop };
